"""Unmodified training jobs under the bare prefix: each is healthy, or has a fault on rank 1."""

import json

import pytest
from harness import ROOT, TRACEGATHER, messages, traced
from python_jobs import mpirun
from torch_jobs import PYTHON, TORCHRUN, pytestmark, run_without_package  # noqa: F401

PROGRAM = ROOT / "tests/programs/frameworks.py"
STEPS = 6

# Each job has the cause and the function of its fault.
FAULTS = {
    "ddp": ("data_load", "read_shard"),
    "loader_workers": ("data_load", "read_shard"),
    "buffers": ("data_load", "read_shard"),
    "trainer": ("data_load", "read_shard"),
    "accelerate": ("forward", "look_up_experts"),
    "lightning": ("data_load", "read_shard"),
    "fsdp2": ("forward", "look_up_experts"),
    "tensor_parallel": ("forward", "look_up_experts"),
    "fsdp2_and_tensor_parallel": ("forward", "look_up_experts"),
    "pipeline": ("forward", "look_up_experts"),
}
TOKENS = {
    "long_sequences": {"own": 32, "peers": 16, "module": "Block"},
    "experts": {"own": 160, "peers": 40, "module": "all_to_all"},
}
HEALTHY = ["ddp", "trainer", "accelerate", "lightning", "fsdp2", "tensor_parallel", "pipeline", "experts"]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    names = [f"{name}:1" for name in (*FAULTS, *TOKENS)] + HEALTHY
    job, result = run_without_package(tmp_path_factory.mktemp("frameworks"), [PYTHON, PROGRAM, *names])
    assert messages(result) == []
    return job


def judged(job, name):
    """In the first step the ranks load code, for which they compete with the other tests."""
    assert job.info(f"{name}.h5")["complete"]
    verdict = json.loads(job.tool(f"stragglers {name}.h5 --json --steps 1:{STEPS}").stdout)
    assert verdict["unmatched"] == 0 < verdict["matched"]
    return verdict


def only_finding(verdict):
    (finding,) = verdict["findings"]
    assert (verdict["verdict"], finding["ranks"], finding["shape"]) == ("straggler", [1], "steady")
    return finding


@pytest.mark.parametrize("name", FAULTS)
def test_the_slow_rank_and_its_function_are_named(jobs, name):
    finding = only_finding(judged(jobs, f"{name}:1"))
    assert (finding["cause"], finding["function"], finding["mechanism"]) == (*FAULTS[name], "blocked")
    assert finding["location"].startswith("frameworks.py:") and finding["tokens"] is None
    assert finding["kind"] == "unknown", "without operators, nothing shows that the host does no more work"
    assert not {"wrapper", "_forward", "_load"} & set(finding["stack"][-6:])


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_job_has_no_straggler(jobs, name):
    assert judged(jobs, name)["verdict"] == "none"


@pytest.mark.parametrize("name", HEALTHY)
def test_each_update_is_a_step(jobs, name):
    events = [event for event in jobs.chrome(trace=f"{name}.h5").events if event.rank == 1]
    assert [event.args["step"] for event in events if event.name == "optimizer"] == list(range(STEPS))
    assert {event.args["step"] for event in events if event.name == "backward"} == set(range(STEPS))


@pytest.mark.parametrize(
    "name, place",
    [
        ("fsdp2_and_tensor_parallel", {"data": 0, "tensor": 1, "pipeline": None, "mesh": {"dp": 0, "tp": 1}}),
        ("pipeline", {"data": 0, "tensor": None, "pipeline": 1, "mesh": {"dp": 0, "pp": 1}}),
    ],
)
def test_the_place_in_the_device_mesh(jobs, name, place):
    assert only_finding(judged(jobs, f"{name}:1"))["coordinates"] == [{"rank": 1, **place}]


@pytest.mark.parametrize("name", TOKENS)
def test_a_rank_with_more_tokens(jobs, name):
    finding = only_finding(judged(jobs, f"{name}:1"))
    assert (finding["kind"], finding["tokens"]) == ("more_work", TOKENS[name])
    assert finding["gain"] == finding["gain_if_balanced"]


def test_the_set_up_is_left_out_unless_it_is_asked_for(jobs):
    default, whole = (
        json.loads(jobs.tool(f"stragglers ddp:1.h5 --json {options}").stdout) for options in ("", "--time 0:")
    )
    assert (default["steps_only"], whole["steps_only"]) == (True, False)
    # DDP compares the ranks' parameters in two operations, and copies them in a third.
    assert whole["matched"] - default["matched"] == 3


SCHEDULE = "--wait 1 --warmup 0 --active 4"
LAUNCHES = {
    "around_torchrun": traced([*TORCHRUN, "--nproc-per-node=2"], SCHEDULE),
    "inside_torchrun": [*TORCHRUN, "--nproc-per-node=2", "--no-python", *traced([PYTHON], SCHEDULE)],
    "inside_mpirun": [*mpirun(2), TRACEGATHER, "run", "--mpi", "agent", *SCHEDULE.split(), "--", PYTHON],
}


@pytest.mark.parametrize("launch", LAUNCHES)
def test_the_prefix_and_a_schedule_under_a_launcher(torch, launch):
    del torch.environment["PYTHONPATH"]
    assert messages(torch.execute([*LAUNCHES[launch], PROGRAM, "ddp:1"])) == []
    assert (torch.windows(), torch.files()) == ([(1, 4)], ["trace.h5"])
    finding = only_finding(torch.stragglers())
    assert (finding["cause"], finding["function"]) == FAULTS["ddp"]
