"""The job comes first, and nothing is lost in silence."""

import os
import signal
import sys
import time
from pathlib import Path

import h5py
import pytest
from harness import BUILD, MODES, PROGRAMS, messages, script, stopped, traced, wait_until

every_mode = pytest.mark.parametrize("mode, program", MODES)


@pytest.mark.parametrize("mode", ["auto", "program", "agent"])
@pytest.mark.parametrize("ending, status", [("exit 0", 0), ("exit 7", 7), ("raise 15", -15), ("raise 9", -9)])
def test_the_status_is_the_programs(job, mode, ending, status):
    job.run(script(f"work done 0 push open {ending}", "script"), f"--mpi {mode}", status=status)
    wait_until(lambda: job.info()["complete"], "the agent")
    assert [(event.name, event.args) for event in job.chrome().events] == [
        ("done", {}),
        ("open", {"unfinished": True}),
    ]


def test_the_standard_streams_are_the_programs(job):
    result = job.execute(traced(["sh", "-c", "cat; echo problem >&2; wait"]), stdin="input\n")
    assert (result.stdout, result.stderr) == ("input\n", "problem\n")


def test_the_thread_level_is_the_programs(job):
    assert job.run(script("init print-level finalize"), ranks=2).stdout == "level 0\n" * 2


def signal_every_process(leader, number):
    for process in [leader, *children_of(leader)]:
        os.kill(process, number)


def children_of(process):
    return [int(word) for word in Path(f"/proc/{process}/task/{process}/children").read_text().split()]


@pytest.mark.parametrize("send", [os.kill, os.killpg, signal_every_process])
@pytest.mark.parametrize("prefix", ["", "lead-group"])
def test_a_signal_arrives_once(job, send, prefix):
    number = signal.SIGRTMIN + 1  # these queue, so a repeat cannot hide
    process = job.start(
        traced(script(f"{prefix} catch {number} announce pid await done print-caught", "script"))
    )
    job.announced("pid", 0)
    wait_until(lambda: len(children_of(process.pid)) == 3, "the witnesses")
    wait_until(lambda: os.getpgid(children_of(process.pid)[2]) != process.pid, "a group of its own")
    send(process.pid, number)
    time.sleep(0.5)
    (job.folder / "done").touch()
    assert job.finish(process).stdout == "caught 1\n"


def test_a_rank_that_skips_mpi_init_fails_the_job_as_it_would_untraced(job):
    command = f"[ $OMPI_COMM_WORLD_RANK = 1 ] || {PROGRAMS / 'script-mpi'} init barrier finalize"
    result = job.run(["sh", "-c", command], ranks=2, status=1)
    assert "rank 1: the program did not call MPI_Init" in result.stderr


def test_a_serial_stand_in_for_mpi_keeps_working(job):
    stub = PROGRAMS / "doubles/libserial_mpi.so"
    result = job.run([sys.executable, "-c", f"import ctypes; print(ctypes.CDLL('{stub}').solve())"])
    assert result.stdout == "42\n" and "not Open MPI" in result.stderr


def test_the_process_gains_only_our_library(job):
    def libraries():
        return {
            line.split("/")[-1] for line in (job.folder / "maps").read_text().splitlines() if ".so" in line
        }

    command = script("mark m copy-maps maps", "script")
    job.execute(command)
    untraced = libraries()
    job.run(command)
    assert [name.split(".")[0] for name in libraries() - untraced] == ["libtracegather"]
    symbols = job.execute(
        ["nm", "-D", "--defined-only", "-j", BUILD / "lib/libtracegather.so"]
    ).stdout.split()
    assert sorted(name for name in symbols if not name.startswith(("MPI_", "tracegather_"))) == [
        "InitializeInjection",
        "InitializeInjectionNvtx2",
        "InitializeInjectionNvtxExtension",
        "ncclProfiler_v4",
    ]


@every_mode
@pytest.mark.parametrize("ending, status", [("exit 3", 3), ("raise 9", 137)])
def test_a_failing_rank_ends_the_job_and_merge_adds_the_rest(job, mode, program, ending, status):
    failure = f"await ready.0 await ready.2 push doomed {ending}"
    text = f"init work done 0 announce ready on 1 [ {failure} ] await never"
    job.run(script(text, program), f"--mpi {mode} --sources nvtx", ranks=3, status=status)
    wait_until(lambda: not job.agents(), "the agents")
    assert not job.info()["complete"]
    job.tool("merge trace.h5")
    assert job.counts() == {(0, "done"): 1, (1, "done"): 1, (2, "done"): 1, (1, "doomed"): 1}
    assert job.info()["complete"]


@pytest.mark.parametrize("mode", ["auto", "agent"])
def test_a_late_failure_does_not_hang_the_ranks_that_are_done(job, mode):
    job.run(script("mark m on 1 [ sleep 700 exit 4 ]", "script"), f"--mpi {mode}", ranks=2, status=4)


@every_mode
@pytest.mark.parametrize("output", ["/proc/no/trace.h5", "."])
def test_an_unwritable_output_costs_one_message(job, mode, program, output):
    result = job.run(
        script("init mark m barrier print ok finalize", program), f"--mpi {mode} -o {output}", ranks=2
    )
    assert result.stdout == "ok\n" * 2 and job.files() == []
    assert ["cannot write" in line for line in messages(result) if "--mpi agent" not in line] == [True]


def test_an_unusable_spool_folder_is_replaced(job):
    (message,) = messages(job.run(script("mark m", "script"), "--spool-dir /proc/none"))
    assert "cannot spool in /proc/none" in message and job.counts() == {(0, "m"): 1}


def test_a_rank_that_can_write_no_file_still_joins_the_gather(job):
    limited = ["sh", "-c", '[ "$OMPI_COMM_WORLD_RANK" = 0 ] || ulimit -S -f 100; exec "$@"', "sh"]
    unlimited = ["sh", "-c", 'ulimit -S -f unlimited; exec "$@"', "sh"]
    result = job.execute(
        ["mpirun", "-n", 2, *limited, *traced([*unlimited, *script("init barrier finalize")])]
    )
    (message,) = messages(result)
    assert "rank 1: cannot spool" in message and job.counts() == {(0, "MPI_Barrier"): 1}
    assert not job.info()["complete"]


@pytest.mark.parametrize("mode, program", [("program", "script-mpi"), ("agent", "script")])
@pytest.mark.parametrize("victim", [0, 1])
def test_the_job_outlives_its_agent(job, mode, program, victim):
    job.expects_clean_spool = False
    text = "init mark m flush announce pid await go mark m barrier print ok finalize"
    process = job.start(traced(script(text, program), f"--mpi {mode} --sources nvtx", ranks=2))
    job.announced("pid", 0)
    job.announced("pid", 1)
    os.kill(job.agents()[victim], signal.SIGKILL)
    (job.folder / "go").touch()
    result = job.finish(process)
    (message,) = messages(result)
    assert result.stdout.count("ok\n") == 2 and f"rank {victim}: the agent has died" in message
    assert job.counts()[victim, "m"] == 1 and not job.info()["complete"]


def test_a_stuck_agent_is_given_up(job):
    job.expects_clean_spool = False
    process = job.start(traced(script("mark m announce pid await go", "script"), "--timeout 0.3"))
    job.announced("pid", 0)
    agent = wait_until(job.agents, "the agent")[0]
    with stopped(agent):
        (job.folder / "go").touch()
        assert process.wait(60) == 0
    assert "--timeout" in job.finish(process).stderr


def test_a_commit_survives_a_kill_before_any_write(job):
    job.expects_clean_spool = False
    command = script("repeat 3 [ start mark m stop flush ]", "script")
    for write in range(1, 1000, 3):
        job.trace.unlink(missing_ok=True)
        result = job.run(
            command, "--capture api", LD_PRELOAD=PROGRAMS / "doubles/libkill_at_write.so", KILL_AT_WRITE=write
        )
        committed = result.stdout.count("flush 0")
        if committed:
            assert committed <= len(job.chrome().named("m")) <= committed + 1
        if not result.stderr:
            break
    assert write > 100 and committed == 3 and job.info()["complete"]


def test_merge_repairs_and_continues_a_killed_trace(job):
    job.expects_clean_spool = False
    text = "init mark m flush announce pid await go on 1 [ mark late ] announce marked await never"
    process = job.start(traced(script(text), "--sources nvtx", ranks=2))
    job.announced("pid", 0)
    rank_1, agent = job.announced("pid", 1), job.agents()[0]
    os.kill(agent, signal.SIGSTOP)
    (job.folder / "go").touch()
    job.announced("marked", 1)
    os.kill(rank_1, signal.SIGKILL)
    os.kill(agent, signal.SIGKILL)
    job.finish(process, status=137)
    wait_until(lambda: not job.agents(), "the agents")
    assert "still lacks the end of ranks 0" in job.tool("merge trace.h5").stdout
    assert job.counts() == {(0, "m"): 1, (1, "m"): 1, (1, "late"): 1}
    h5py.File(job.trace).close()  # no longer marked as open
