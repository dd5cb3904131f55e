from pathlib import Path

import pytest
from harness import MODES, PROGRAMS, messages, script, stopped, traced, wait_until

every_mode = pytest.mark.parametrize("mode, program", MODES)
live_modes = pytest.mark.parametrize("mode, program", [("program", "script-mpi"), ("agent", "script")])


@every_mode
@pytest.mark.parametrize("ranks", [None, 1, 3])
def test_one_trace_and_nothing_else(job, mode, program, ranks):
    text = "init repeat 6 [ push step mark m pop ] finalize"
    result = job.run(script(text, program), f"--mpi {mode} --step-range step --active 2", ranks)
    size, info = ranks or 1, job.info()
    assert (info["world_size"], info["ranks"], info["complete"]) == (size, list(range(size)), True)
    assert job.windows() == [(1, 2), (4, 5)] and job.files() == ["trace.h5"]
    assert job.counts() == {(rank, name): 4 for rank in range(size) for name in ("step", "m")}
    gathers_late = (mode, program, size) == ("auto", "script", 3)
    assert ["--mpi agent would" in line for line in result.stderr.splitlines()] == [True] * gathers_late


@every_mode
def test_unequal_window_counts(job, mode, program):
    window = "start mark m stop"
    text = f"init on 1 [ repeat 5 [ {window} ] ] on 2 [ {window} ] finalize"
    job.run(script(text, program), f"--mpi {mode} --capture api", ranks=3)
    assert job.counts() == {(1, "m"): 5, (2, "m"): 1}
    assert [window["complete"] for window in job.info()["windows"]] == [True] * 5


@every_mode
def test_rank_0_writes_without_recording(job, mode, program):
    job.run(script("init mark m finalize", program), f"--mpi {mode} --ranks 1,3", ranks=4)
    assert job.counts() == {(1, "m"): 1, (3, "m"): 1}
    assert (job.info()["ranks"], job.info()["complete"]) == ([1, 3], True)


def test_chosen_ranks_match_among_themselves(job):
    job.run(script("init allreduce on 0 [ send 1 ] on 1 [ recv 0 ] finalize"), "--ranks 0,2", ranks=3)
    verdict, graphs = job.stragglers(), job.chakra()
    assert (verdict["matched"], verdict["unmatched"], graphs.groups, len(graphs.ranks)) == (
        1,
        1,
        {"1": [0, 2]},
        3,
    )


@live_modes
def test_a_window_is_committed_while_the_job_runs(job, mode, program):
    text = "init repeat 2 [ push step mark m pop ] await done finalize"
    process = job.start(traced(script(text, program), f"--mpi {mode} --step-range step --active 1", ranks=3))
    wait_until(lambda: [w for w in (job.live_info() or {}).get("windows", []) if w["complete"]], "the commit")
    assert not job.info()["complete"] and job.counts()[2, "m"] == 1
    assert "still being written" in job.tool("merge trace.h5", status=1).stderr
    (job.folder / "done").touch()
    job.finish(process)


@live_modes
def test_flush_returns_when_everything_is_committed(job, mode, program):
    text = "init on 1 [ sleep 200 ] mark m flush announce flushed await done finalize"
    process = job.start(traced(script(text, program), f"--mpi {mode} --window-seconds 999", ranks=2))
    job.announced("flushed", 0)
    assert [job.counts()[rank, "m"] for rank in (0, 1)] == [1, 1]
    (job.folder / "done").touch()
    assert job.finish(process).stdout == "flush 0\n" * 2


def test_flush_says_when_no_gather_is_running(job):
    assert job.run(script("mark m flush", "script"), ranks=2).stdout == "flush 1\n" * 2


def test_no_rank_waits_for_another(job):
    """Rank 0 is stopped, and yet rank 1 gets through its windows and its MPI calls."""
    steps = "repeat 300 [ push step noise 9000 send 1 recv 1 sleep 1 pop ]"
    text = f"init announce pid on 1 [ await go {steps} announce through ] finalize"
    process = job.start(traced(script(text), "--step-range step --warmup 0", ranks=2))
    root = job.announced("pid", 0)
    with stopped(root):
        (job.folder / "go").touch()
        job.announced("through", 1)
    job.finish(process)
    assert len(job.windows()) == 300


def test_a_full_spool_drops_and_counts(job):
    text = "mark first announce pid await go repeat 20000 [ push outer push inner pop pop ] announce through"
    process = job.start(traced(script(text, "script"), "--spool-limit 128K"))
    job.announced("pid", 0)
    agent = wait_until(job.agents, "the agent")[0]
    with stopped(agent):
        (job.folder / "go").touch()
        job.announced("through", 0)
    job.finish(process)
    info = job.info()
    assert info["events"] + info["dropped"] == 40001 and info["events"] < 6000
    assert not [event for event in job.chrome().events if event.args]
    assert "--spool-limit" in job.tool("info trace.h5").stdout


@every_mode
def test_defer_leaves_the_work_to_merge(job, mode, program):
    job.run(script("init mark m finalize", program), f"--mpi {mode} --defer", ranks=2)
    assert (job.info()["complete"], job.info()["events"]) == (False, 0)
    for _ in range(2):
        assert "is complete" in job.tool("merge trace.h5").stdout
        assert job.counts() == {(0, "m"): 1, (1, "m"): 1} and job.files() == ["trace.h5"]


def test_events_after_finalize_reach_the_trace(job):
    result = job.run(script("push main init finalize on 1 [ work output 0 ] pop"), ranks=3)
    assert job.counts() == {(0, "main"): 1, (1, "main"): 1, (2, "main"): 1, (1, "output"): 1}
    assert (result.stderr, job.info()["complete"], job.files()) == ("", True, ["trace.h5"])


def test_ranks_with_no_mpi_launcher_still_make_one_trace(job):
    command = traced(script("mark m", "script"))
    for process in [job.start(command, RANK=rank, WORLD_SIZE=3) for rank in (2, 0, 1)]:
        assert job.finish(process).stderr == ""
    assert job.counts() == {(rank, "m"): 1 for rank in range(3)} and job.files() == ["trace.h5"]


def test_a_program_that_never_starts_mpi_still_makes_one_trace(job):
    for mode in ("auto", "program"):
        job.run(script("mark m"), f"--mpi {mode}", ranks=3)
        assert job.counts() == {(rank, "m"): 1 for rank in range(3)} and job.info()["complete"]


def test_a_stuck_writer_does_not_hold_up_mpi_finalize(job):
    process = job.start(
        traced(script("init mark m announce pid await go finalize"), "--timeout 0.3", ranks=2)
    )
    ranks = [job.announced("pid", rank) for rank in (0, 1)]
    with stopped(job.agents()[0]):
        (job.folder / "go").touch()
        wait_until(lambda: not any(Path(f"/proc/{rank}/fd/1").exists() for rank in ranks), "the ranks' end")
    assert "--timeout" in job.finish(process).stderr
    wait_until(lambda: not job.agents(), "the agents")
    job.tool("merge trace.h5")
    assert [job.counts()[rank, "m"] for rank in (0, 1)] == [1, 1]


def test_a_rerun_with_no_launcher_keeps_the_runs_apart(job):
    for name in ("first", "second"):
        for rank in (1, 0):
            job.execute(traced(script(f"mark {name}", "script")), RANK=rank, WORLD_SIZE=2)
    assert job.counts() == {(0, "second"): 1, (1, "second"): 1}
    assert [event.name for event in job.chrome(trace="trace.h5.1").events] == ["first", "first"]
    assert job.files() == ["trace.h5", "trace.h5.1"]


def test_an_mpi_program_under_mpi_agent_is_unharmed(job):
    (message,) = messages(
        job.run(script("mark early sleep 50 init barrier finalize"), "--mpi agent", ranks=2)
    )
    assert "links MPI" in message and job.stragglers()["matched"] == 1


def test_a_launcher_inside_run_is_pointed_out(job):
    (message,) = messages(
        job.run(["mpirun", "-n", 2, PROGRAMS / "script-mpi", "init", "barrier", "finalize"])
    )
    assert "put the launcher first" in message
