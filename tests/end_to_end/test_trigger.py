"""`trigger`, on running jobs."""

import re

import pytest
from harness import script, traced, wait_until

TRIGGERED = "--step-range step --capture trigger"


def start(job, text, options, ranks=None, program="script-mpi"):
    process = job.start(traced(script(text, program), options, ranks), OMPI_MCA_odls_base_sigkill_timeout=0)
    for rank in range(ranks or 1):
        job.announced("ready", rank)
    wait_until(job.live_info, "the trace")
    return process


def trigger(job, options=""):
    result = job.tool(f"trigger trace.h5 {options}")
    assert result.stderr == ""
    first, last = re.fullmatch(r"recording steps (\d+)-(\d+)\n", result.stdout).groups()
    return int(first), int(last)


def await_windows(job, count):
    wait_until(lambda: sum(window["complete"] for window in job.info()["windows"]) >= count, "the windows")


def test_every_rank_records_the_same_steps(job):
    text = "init repeat 99000 [ push step sleep 10 allreduce pop at 20 [ announce ready ] ]"
    start(job, text, f"{TRIGGERED} --active 2", ranks=3)
    windows = [trigger(job, "--steps 4"), trigger(job), trigger(job, "--seconds 0.3")]
    assert [last - first + 1 for first, last in windows[:2]] == [4, 2] and 2 < windows[2][1] - windows[2][
        0
    ] < 40
    await_windows(job, 3)
    assert job.windows() == windows
    steps = [step for first, last in windows for step in range(first, last + 1)]
    timeline = job.chrome()
    for rank in range(3):
        assert [event.args["step"] for event in timeline.named("MPI_Allreduce", rank)] == steps


def test_ranks_that_are_steps_apart_and_a_schedule_that_overlaps(job):
    """Nothing ties these ranks together, and both have paused before their first step."""
    text = "on 1 [ step ] announce ready await go repeat 12 [ step ]"
    process = start(job, text, "--steps 4:7 --mpi agent", ranks=2, program="script")
    assert trigger(job, "--steps 3") == (2, 4)
    (job.folder / "go").touch()
    assert job.finish(process).stderr == ""
    assert job.counts() == {(rank, f"step {step}"): 1 for rank in (0, 1) for step in range(2, 7)}
    assert job.windows() == [(2, 6)] and [name for name in job.files() if "trace" in name] == ["trace.h5"]


def test_a_program_without_steps_gets_a_window_of_time(job):
    text = "announce ready repeat 99000 [ work tick 5 ]"
    start(job, text, "--capture trigger --window-seconds 999", program="script")
    assert job.tool("trigger trace.h5 --seconds 0.3").stdout.startswith("recording 300")
    await_windows(job, 1)
    assert job.windows() == [(None, None)] and job.chrome().named("tick")


@pytest.mark.parametrize("options, cause", [("", "whole run"), ("--capture api", "its own windows")])
def test_a_job_that_cannot_be_triggered(job, options, cause):
    process = start(job, "announce ready await go", options, program="script")
    assert cause in job.tool("trigger trace.h5", status=1).stderr
    (job.folder / "go").touch()
    job.finish(process)
    assert "has ended" in job.tool("trigger trace.h5", status=1).stderr
    assert job.files() == ["go", "ready.0", "trace.h5"]


@pytest.mark.parametrize("options", ["--steps 0", "--steps 1:2", "--seconds x", "--steps 1 --seconds 1"])
def test_bad_usage(job, options):
    assert "usage: tracegather trigger" in job.tool(f"trigger trace.h5 {options}", status=2).stderr
