from collections import Counter

import clock_truth
import h5py
import pytest
from harness import MODES, script, traced

pytestmark = pytest.mark.skipif(bool(clock_truth.why_impossible()), reason=str(clock_truth.why_impossible()))


def check_bounds(job, probes, ranks):
    bounds = {clock["rank"]: clock["error_ns"] for clock in job.info()["clocks"]}
    assert len(probes) == 11 * ranks and bounds[0] == 0
    for rank, least_error, _ in probes:
        assert least_error <= bounds[rank]


@pytest.mark.parametrize("mode, program", MODES[1:])
def test_the_true_error_lies_within_the_bound(job, mode, program):
    check_bounds(job, list(clock_truth.run(job, 3, mode, program, drift=True)), 3)


def test_ranks_on_one_clock_share_one_estimate(job):
    check_bounds(job, list(clock_truth.run(job, 6, "program", "script-mpi", drift=False, sharing=2)), 6)
    clocks = job.info()["clocks"]
    assert clocks[1] == {"rank": 1, "offset_ns": 0, "error_ns": 0}
    for clock in clocks[2:]:
        assert abs(clock["offset_ns"] - clock["rank"] // 2 * 5 * 10**9) <= clock["error_ns"] > 0
    assert job.stragglers()["unmatched"] == 0


def test_a_faked_clock_is_not_taken_for_the_hosts(job):
    wrapper = f'[ $OMPI_COMM_WORLD_RANK = 0 ] && exec "$@"; exec {clock_truth.DRIFTING} 1.0001 "$@"'
    job.execute(["mpirun", "-n", 2, "sh", "-c", wrapper, "sh", *traced(script("init barrier finalize"))])
    first, second = job.chrome().named("MPI_Barrier")
    error = job.info()["clocks"][1]["error_ns"]
    assert error > 0 and first.start <= second.end + error and second.start <= first.end + error


def test_an_unmeasured_clock_has_no_bound(job):
    command = traced(script("mark m", "script"))
    job.execute(command, RANK=0, WORLD_SIZE=2)
    job.execute([*clock_truth.UNSHARE, "--fork", "--monotonic=1000", *command], RANK=1, WORLD_SIZE=2)
    clock = job.info()["clocks"][1]
    assert clock["error_ns"] is None and round(clock["offset_ns"] / 1e9) == 1000


@pytest.mark.parametrize("rate", ["$rate", "0.95"], ids=["usual", "slow"])
def test_the_collectives_of_a_job_that_died_bound_its_clocks(job, rate):
    steps = "repeat 25 [ push step truth on 2 [ work load 30 ] sleep 10 allreduce pop ]"
    command = script(f"init {steps} barrier announce done await never")
    wrapper = clock_truth.OWN_CLOCK.format(sharing=1, shift=5, drift=f"{clock_truth.DRIFTING} {rate}")
    job.start(
        [
            "mpirun",
            "-n",
            3,
            "sh",
            "-c",
            wrapper,
            "sh",
            *traced(command, "--step-range step --steps 0:99 --max-drift 100000"),
        ]
    )
    for rank in range(3):
        job.announced("done", rank)
    job.kill_outright()
    job.tool("merge trace.h5")
    bounds = {clock["rank"]: clock["error_ns"] for clock in job.info()["clocks"]}
    probes = list(clock_truth.probes_of(job))
    assert len(probes) == 75 and all(least_error <= bounds[rank] for rank, least_error, _ in probes)
    with h5py.File(job.trace) as trace:
        assert min(Counter(trace["clocks"]["rank"].tolist())[rank] for rank in (1, 2)) > 2
    (finding,) = job.stragglers()["findings"]
    assert (finding["ranks"], finding["cause"]) == ([2], "load")
    before = job.trace.read_bytes()
    job.tool("merge trace.h5")
    assert job.trace.read_bytes() == before


def test_collectives_bound_clocks_that_were_never_measured(job):
    """As under torchrun, but for the library: the samples are taken out of an MPI job's trace."""
    list(clock_truth.run(job, 4, "program", "script-mpi", drift=False, sharing=2))
    with h5py.File(job.trace, "r+") as trace:
        last = trace["commits"][-1]
        last["clocks"] = 0
        trace["commits"][-1] = last
    assert [clock["error_ns"] for clock in job.info()["clocks"]] == [0, 0, None, None]
    assert "clocks were never measured" in job.stragglers()["reason"]
    job.tool("merge trace.h5")
    check_bounds(job, list(clock_truth.probes_of(job, sharing=2)), 4)
    info = job.info()
    for clock in info["clocks"][2:]:
        assert abs(clock["offset_ns"] - 5 * 10**9) <= clock["error_ns"] > 0
    assert (info["complete"], info["drops"]) == (True, [])
    # On a busy machine the tracer's own time may still rule out an all-clear.
    verdict = job.stragglers()
    assert verdict["verdict"] != "unknown" or "is the tracer's own" in verdict["reason"]
