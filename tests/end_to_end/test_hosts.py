"""Jobs that span several hosts, with MPI and gloo over TCP. hosts.py says what a host is."""

import os
import re
import signal
from pathlib import Path

import clock_truth
import pytest
from harness import MODES, TRACEGATHER, fault, messages, script, traced, wait_until
from hosts import SHIFT_SECONDS
from monitored_jobs import MONITOR, await_alert, finish
from python_jobs import steps_of, warnings
from torch_jobs import PYTHON, TORCHRUN, with_torch

pytestmark = pytest.mark.namespaces
needs_torch = pytest.mark.skipif(not Path(PYTHON).with_name("torchrun").exists(), reason="needs PyTorch")

EACH_STEP = "--step-range step --wait 0 --warmup 0 --active 1"
LIVE_VERDICT = r"tracegather: window (\d), steps (\d+-\d+): Rank (\d) spends [\d.]+ ms more in (\w+) "


def host_names(job):
    return [row["host"] for row in job.info()["hosts"]]


def check_clocks(job, probes_per_rank, ranks_per_node=1):
    """Holds each rank's offset and each probe's time to the truth, and returns the ranks' bounds."""
    clocks = job.info()["clocks"]
    bounds = [clock["error_ns"] for clock in clocks]
    assert bounds[:ranks_per_node] == [0] * ranks_per_node and all(bounds[ranks_per_node:])
    for rank, clock in enumerate(clocks):
        assert abs(clock["offset_ns"] - rank // ranks_per_node * SHIFT_SECONDS * 10**9) <= bounds[rank]
    probes = list(clock_truth.probes_of(job, ranks_per_node))
    assert len(probes) == probes_per_rank * len(clocks)
    assert [(rank, error) for rank, error, _ in probes if error > bounds[rank]] == []
    return bounds


@pytest.mark.parametrize("mode, name", MODES[1:])
def test_the_gather_and_the_clocks(job, hosts, mode, name):
    hosts.boot(3)
    # The noise takes several rounds of the gather.
    text = (
        "init repeat 1000 [ push a mark b pop ] repeat 10 [ truth sleep 20 barrier ] on 5 [ noise 3000000 ]"
    )
    command = traced(script(f"{text} finalize", name), f"--mpi {mode}")
    job.execute(hosts.mpirun(command, ranks_per_node=2))
    counts = job.counts()
    assert [(counts[rank, "a"], counts[rank, "b"]) for rank in range(6)] == [(1000, 1000)] * 6
    assert [(rank, count) for (rank, name), count in counts.items() if len(name) > 1000] == [(5, 1)]
    assert host_names(job) == [f"node{rank // 2}" for rank in range(6)]
    assert (job.info()["complete"], job.info()["drops"], job.files()) == (True, [], ["trace.h5"])
    check_clocks(job, 10, ranks_per_node=2)


@pytest.mark.parametrize("mode, name", [("program", "script-mpi"), ("agent", "script")])
def test_a_slow_link_widens_the_bound_and_keeps_it_true(job, hosts, mode, name):
    hosts.boot(4, delays={"node1": (2, 2), "node2": (6, 0), "node3": (0, 6)})
    command = traced(script("init repeat 10 [ truth sleep 20 barrier ] finalize", name), f"--mpi {mode}")
    job.execute(hosts.mpirun(command))
    bounds = check_clocks(job, 10)
    # Nothing can tell which way took the time, so an honest bound is at least half of the round trip.
    assert bounds[1] >= 2_000_000 and min(bounds[2:]) >= 3_000_000


@pytest.mark.parametrize("mode, name", MODES[1:])
def test_the_gather_needs_no_shared_folder(job, hosts, mode, name):
    hosts.boot(2)
    command = traced(script("init mark m finalize", name), f"--mpi {mode} -o /tmp/trace.h5 --sources nvtx")
    job.execute(hosts.mpirun(command, ranks_per_node=2))
    job.execute(hosts.on("node0", ["cp", "/tmp/trace.h5", job.trace]))
    assert job.counts() == {(rank, "m"): 1 for rank in range(4)} and job.info()["complete"]


def test_a_host_that_is_not_traced_does_not_hang_the_others(job, hosts):
    """The folder lies on a local disk, so rank 0 cannot know that the other host would have used it too."""
    hosts.boot(2)
    run = f"{TRACEGATHER} run --timeout 1 --sources nvtx --"
    wrapper = ["sh", "-c", f'[ $OMPI_COMM_WORLD_RANK = 1 ] || exec {run} "$@"; exec "$@"', "sh"]
    result = job.execute(hosts.mpirun([*wrapper, *script("init mark m barrier print ok finalize")]))
    (message,) = messages(result)
    assert result.stdout == "ok\n" * 2 and "start every rank" in message
    assert job.counts() == {(0, "m"): 1} and not job.info()["complete"]


def test_live_names_the_straggler(job, hosts):
    hosts.boot(3)
    step = "push step work solve 5 on 2 [ work read 100 ] allreduce pop"
    options = "--live --step-range step --wait 0 --warmup 1 --active 5"
    result = job.execute(hosts.mpirun(traced(script(f"init repeat 12 [ {step} ] finalize"), options)))
    assert re.findall(LIVE_VERDICT, result.stderr) == [("0", "1-5", "2", "read"), ("1", "7-11", "2", "read")]
    assert len(messages(result)) == 2


@pytest.mark.parametrize("step", ["step", ""])
def test_the_monitor_judges_a_window_long_after_the_clocks_were_measured(job, hosts, step):
    """So large a drift makes seconds as bad for the clocks' bound as an hour."""
    hosts.boot(2)
    text = f"init all-until go [ {step} work solve 20 on 1 [ work read 15 ] allreduce ] finalize"
    # The window's second part then often arrives while the clocks are being bounded by its first.
    slow = fault("slow", path="memfd:clocks", at=1, milliseconds=150)
    command = ["env", *(f"{name}={value}" for name, value in slow.items())]
    process = job.start(hosts.mpirun([*command, *traced(script(text), f"{MONITOR} --max-drift 100000")]))
    (finding,) = await_alert(job)["findings"]
    finish(job, process)
    assert (finding["ranks"], finding["hosts"]) == ([1], ["node1"])
    assert (finding["cause"], finding["function"]) == ("read", "pause_for")


def await_window(job, last_step):
    def is_complete():
        windows = (job.live_info() or {"windows": []})["windows"]
        return any(window["complete"] and window["last_step"] == last_step for window in windows)

    wait_until(is_complete, f"the window that ends with step {last_step}")


def crash_in_the_second_window(job, hosts, victim):
    hosts.boot(3)
    text = "init push step mark early pop await go push step mark late announce ready await never"
    launcher = job.start(hosts.mpirun(traced(script(text), f"{EACH_STEP} --sources nvtx")))
    await_window(job, 0)
    # An agent also sends parts of an open window, at times of its own.
    os.kill(job.agents()[victim], signal.SIGSTOP)
    (job.folder / "go").touch()
    for rank in range(3):
        job.announced("ready", rank)
    hosts.crash(f"node{victim}")
    assert job.finish(launcher, status=None).returncode != 0
    job.await_end()


def merge_on(job, hosts, node):
    return job.execute(hosts.on(node, [TRACEGATHER, "merge", "trace.h5"])).stdout


def marks(job):
    timeline = job.chrome()
    return [[event.rank for event in timeline.named(name)] for name in ("early", "late")]


@pytest.mark.parametrize("lost", [0, 1])
def test_a_lost_node_takes_only_its_open_window(job, hosts, lost):
    crash_in_the_second_window(job, hosts, lost)
    hosts.wipe(f"node{lost}")
    for node in hosts.nodes:
        assert f"lacks the end of ranks {lost}." in merge_on(job, hosts, node)
    assert marks(job) == [[0, 1, 2], [rank for rank in range(3) if rank != lost]]
    info = job.info()
    assert (info["complete"], [window["complete"] for window in info["windows"]]) == (False, [True, False])


def test_a_merge_on_the_node_that_crashed_completes_the_trace(job, hosts):
    crash_in_the_second_window(job, hosts, 1)
    merge_on(job, hosts, "node0")
    assert marks(job) == [[0, 1, 2], [0, 2]] and not job.info()["complete"]
    merge_on(job, hosts, "node1")
    assert marks(job) == [[0, 1, 2]] * 2 and job.info()["complete"] and job.info()["drops"] == []


def start_torchruns(job, hosts, command):
    """Starts one torchrun of two ranks on each node."""
    options = [f"--nnodes={len(hosts.nodes)}", "--nproc-per-node=2", "--master-addr=node0", "--no-python"]
    return [
        job.start(
            hosts.on(node, [*TORCHRUN, *options, f"--node-rank={number}", *command]),
            GLOO_SOCKET_IFNAME="eth0",
            OMP_NUM_THREADS=1,
        )
        for number, node in enumerate(hosts.nodes)
    ]


TRAINING = """
    dist.init_process_group("gloo")
    schedule = tg.schedule(warmup=1, active=5)
    with tg.profile(schedule=schedule, settings={"live": True}) as profiler:
        for step in range(12):
            if step == 6:
                wait_for("go")
            before = time.monotonic_ns()
            tg.mark("probe")
            tg.mark(f"truth {before} {time.monotonic_ns()}")
            with tg.annotate("read"):
                time.sleep(0.15 if RANK == 3 else 0.005)
            dist.all_reduce(torch.ones(4))
            # No rank is late for this one, so it bounds the clocks closely.
            dist.barrier()
            profiler.step()
    dist.destroy_process_group()
"""


@needs_torch
@pytest.mark.parametrize("prefix", [[], [TRACEGATHER, "run", "--"]], ids=["package", "run"])
def test_torchrun_with_gloo(job, hosts, prefix):
    hosts.boot(2, delays={"node1": (4, 0)})
    launchers = start_torchruns(job, hosts, [*prefix, *with_torch(job, TRAINING)])
    await_window(job, 5)
    wait_until(lambda: job.info()["clocks"][3]["error_ns"], "a bound while the job runs")
    check_clocks(job, 5, ranks_per_node=2)
    (job.folder / "go").touch()
    said = [line for launcher in launchers for line in warnings(job.finish(launcher))]
    verdicts = [("0", "1-5", "3", "read"), ("1", "7-11", "3", "read")]
    assert re.findall(LIVE_VERDICT, "\n".join(said)) == verdicts and len(said) == 2
    assert steps_of(job, "read") == {rank: [1, 2, 3, 4, 5, 7, 8, 9, 10, 11] for rank in range(4)}
    assert host_names(job) == ["node0", "node0", "node1", "node1"]
    assert job.info()["complete"] and job.files() == ["go", "trace.h5"]
    check_clocks(job, 10, ranks_per_node=2)
    verdict = job.stragglers()
    assert (verdict["matched"], verdict["unmatched"]) == (20, 0)
    assert [(finding["ranks"], finding["cause"]) for finding in verdict["findings"]] == [([3], "read")]


@needs_torch
def test_under_torchrun_a_window_outlives_its_node(job, hosts):
    hosts.boot(2)
    text = "push step mark early pop await go push step mark late announce ready await never"
    launchers = start_torchruns(job, hosts, traced(script(text, "script"), EACH_STEP))
    await_window(job, 0)
    for rank in (2, 3):
        os.kill(job.agents()[rank], signal.SIGSTOP)
    (job.folder / "go").touch()
    for rank in range(4):
        job.announced("ready", rank)
    hosts.crash("node1")
    hosts.wipe("node1")
    (job.folder / "never").touch()
    wait_until(lambda: not hosts.spools("node0"), "the end of node0's ranks")
    # Its torchrun would wait five minutes for the other one.
    hosts.crash("node0")
    for launcher in launchers:
        job.finish(launcher, status=None)
    assert "lacks the end of ranks 2-3." in merge_on(job, hosts, "node0")
    assert marks(job) == [[0, 1, 2, 3], [0, 1]] and not job.info()["complete"]
