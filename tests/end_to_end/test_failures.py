"""The job comes first, and nothing is lost in silence."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import pytest
from harness import BUILD, MODES, PROGRAMS, TRACEGATHER, fault, messages, script, stopped, traced, wait_until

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


def test_a_stopped_witness_does_not_keep_a_signal_from_the_program(job):
    process = job.start(traced(script("announce pid await never", "script")))
    job.announced("pid", 0)
    wait_until(lambda: len(children_of(process.pid)) == 3, "the witnesses")
    os.kill(children_of(process.pid)[1], signal.SIGSTOP)
    process.terminate()
    job.finish(process, status=-signal.SIGTERM)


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


def test_the_library_cannot_reach_the_allocator_that_ends_the_process(job):
    def symbols(file):
        return {name.split(".")[0] for name in job.execute(["nm", "-j", BUILD / file]).stdout.split()}

    fatal = {"tg_allocate", "tg_enlarge", "tg_out_of_memory", "tg_explain_out_of_memory"}
    assert fatal <= symbols("libexec/tracegather-agent")
    assert symbols("lib/libtracegather.so") & (fatal | {"tg_try_grow"}) == {"tg_try_grow"}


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
        ["mpirun", "-n", 2, *limited, *traced([*unlimited, *script("init step barrier finalize")])]
    )
    (message,) = messages(result)
    assert "rank 1: cannot spool" in message and job.counts() == {(0, "MPI_Barrier"): 1, (0, "step 0"): 1}
    assert not job.info()["complete"]


def test_a_stuck_agent_is_given_up(job):
    process = job.start(traced(script("mark m announce pid await go", "script"), "--timeout 0.3"))
    job.announced("pid", 0)
    agent = wait_until(job.agents, "the agent")[0]
    wait_until(job.live_info, "the trace")
    with stopped(agent):
        (job.folder / "go").touch()
        assert process.wait(60) == 0
    assert "--timeout" in job.finish(process).stderr
    job.await_end()  # An agent that was given up may close standard error before it has finished.
    assert job.counts() == {(0, "m"): 1}


WINDOWS = "init repeat 4 [ start mark m stop flush at 0 [ barrier announce armed ] ] print ok finalize"


@pytest.mark.parametrize(
    "ranks, mode, program", [(1, "auto", "script"), (3, "program", "script-mpi"), (3, "agent", "script")]
)
@pytest.mark.parametrize("write", [1, 12])
def test_a_full_output_costs_one_message_and_merge_adds_the_rest(job, ranks, mode, program, write):
    full = fault("full", path=job.trace, after=job.folder / "armed.0", at=write)
    result = job.run(script(WINDOWS, program), f"--mpi {mode} --capture api --sources nvtx", ranks, **full)
    (message,) = messages(result)
    assert "No space left on device" in message and "merge" in message and result.stdout.count("ok") == ranks
    assert job.info()["mergeable"] and job.counts()[0, "m"] == 1
    assert "is complete" in job.tool("merge trace.h5").stdout
    assert job.counts() == {(rank, "m"): 4 for rank in range(ranks)}


def test_with_a_full_output_the_backlog_is_bounded_and_the_rest_counted(job):
    text = "mark first flush announce armed repeat 30 [ start noise 30000 stop flush ]"
    full = fault("full", path=job.trace, after=job.folder / "armed.0", at=1)
    job.run(script(text, "script"), "--capture api --spool-limit 256K", **full)
    job.tool("merge trace.h5")
    info = job.info()
    assert (info["events"], info["dropped"]) == (9, 21) and "--spool-limit" in info["drops"][0]["reason"]


def test_an_output_that_is_full_at_the_start_leaves_the_earlier_trace(job):
    job.trace.write_text("precious")
    result = job.run(script("init mark m print ok finalize"), ranks=2, **fault("full", path=job.folder, at=1))
    (message,) = messages(result)
    assert "No space left" in message and result.stdout == "ok\n" * 2
    assert job.files() == ["trace.h5"] and job.trace.read_text() == "precious"


def test_a_slow_output_loses_nothing(job):
    slow = fault("slow", path=".h5", at=1, milliseconds=2)
    result = job.run(script(WINDOWS), "--capture api --sources nvtx", ranks=2, **slow)
    assert messages(result) == [] and job.counts() == {(0, "m"): 4, (1, "m"): 4} and job.info()["complete"]


def test_an_output_that_hangs_does_not_hold_the_job(job):
    hung = fault("slow", path=job.trace, after=job.folder / "armed.0", at=1, milliseconds=600_000)
    result = job.run(script(WINDOWS), "--capture api --sources nvtx --timeout 1", ranks=2, **hung)
    (message,) = messages(result)
    assert "may be too slow" in message and result.stdout.count("ok") == 2
    job.kill_outright()
    job.tool("merge trace.h5")
    assert job.counts() == {(0, "m"): 4, (1, "m"): 4} and job.info()["complete"]


def test_an_agent_out_of_memory_loses_nothing(job):
    command = script("push open repeat 2 [ start push a mark m pop stop flush ] print ok", "script")
    said = []
    for allocation in (1, 2, 3, 5, 8, 13, 21, 34, 55):
        short = fault("memory", at=allocation, after=job.trace, sign=job.folder / "struck")
        result = job.run(command, "--capture api", **short)
        (job.folder / "struck").unlink()
        assert result.stdout.endswith("ok\n")
        said += messages(result)
        job.await_end()
        job.tool("merge trace.h5")
        assert job.counts() == {(0, "a"): 2, (0, "m"): 2} and job.info()["complete"]
        job.trace.unlink()
    assert any("the agent is out of memory" in line for line in said)


def test_an_agent_with_no_memory_to_list_the_spools_loses_nothing(job):
    result = job.run(script("mark m print ok", "script"), **fault("listing", path=job.spool))
    assert "the agent is out of memory" in messages(result)[0] and result.stdout == "ok\n"
    job.await_end()
    job.tool("merge trace.h5")
    assert job.counts() == {(0, "m"): 1} and job.info()["dropped"] == 0


@pytest.mark.parametrize("allocation", [1, 4])
def test_a_proxy_out_of_memory_leaves_the_job_alone(job, allocation):
    sign = job.folder.parent / "struck"
    short = fault("memory", "-proxy", at=allocation, sign=sign)
    result = job.run(script("mark m print ok", "script"), "--mpi agent", ranks=2, **short)
    job.tool("merge trace.h5")
    assert sign.exists() and result.stdout == "ok\n" * 2 and job.counts() == {(0, "m"): 1, (1, "m"): 1}


def test_two_jobs_with_one_output_both_keep_their_traces(job):
    text = "init mark {0} flush announce {0} await go.{0} finalize mark after-{0}"
    processes = {}
    for name in ("first", "second"):
        processes[name] = job.start(traced(script(text.format(name)), "--sources nvtx", ranks=2))
        job.announced(name, 0)
    for name, process in processes.items():
        (job.folder / f"go.{name}").touch()
        said = messages(job.finish(process))
        assert ["another job is writing trace.h5" in line for line in said] == [True] * (name == "second")
    for name, trace in (("first", "trace.h5.1"), ("second", "trace.h5")):
        names = sorted(event.name for event in job.chrome(trace=trace).own())
        assert names == [f"after-{name}"] * 2 + [name] * 2 and job.info(trace)["complete"]
    assert not list(job.folder.glob("*parts*"))


@pytest.mark.parametrize("mode, program", [("program", "script-mpi"), ("agent", "script")])
def test_without_locks_the_trace_still_has_one_writer(job, mode, program):
    lockless = fault("locks", program="", path=job.folder.parent)
    text = "init mark m flush announce pid await go finalize mark late"
    process = job.start(traced(script(text, program), f"--mpi {mode} --sources nvtx", ranks=4), **lockless)
    job.announced("pid", 0)
    assert "still being written" in job.execute([TRACEGATHER, "merge", "trace.h5"], 1, **lockless).stderr
    (job.folder / "go").touch()
    assert messages(job.finish(process)) == []
    assert job.counts() == {(rank, name): 1 for rank in range(4) for name in ("m", "late")}
    assert [name for name in job.files() if not name.startswith(("go", "pid"))] == ["trace.h5"]


def test_without_locks_an_agent_outlives_the_list_of_its_locks_holders(job):
    """An agent that ends removes its folder's files in no certain order, while its rank looks at the lock."""
    command = traced(script("mark m flush announce pid await go", "script"), "--sources nvtx")
    process = job.start(command, **fault("locks", program="", path=job.folder.parent))
    job.announced("pid", 0)
    with stopped(job.agents()[0]):
        (lock,) = job.spool.glob("*/agent")
        lock.with_name(f"holder-{lock.stat().st_ino}").unlink()
        (job.folder / "go").touch()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
    assert messages(job.finish(process)) == [] and job.counts() == {(0, "m"): 1}


def test_without_locks_merges_take_turns_after_a_kill(job):
    lockless = fault("locks", program="", path=job.folder.parent)
    job.start(traced(script("init mark m announce pid await never"), "--sources nvtx", ranks=3), **lockless)
    for rank in range(3):
        job.announced("pid", rank)
    wait_until(job.live_info, "the trace")
    job.kill_outright()
    for process in [job.start([TRACEGATHER, "merge", "trace.h5"], **lockless) for _ in range(4)]:
        job.finish(process)
    assert job.counts() == {(rank, "m"): 1 for rank in range(3)} and job.info()["complete"]
    assert [name for name in job.files() if not name.startswith("pid")] == ["trace.h5"]


def test_spools_and_packets_are_private(job):
    command = traced(script("mark m flush announce pid await go", "script"), "--defer")
    process = job.start(["sh", "-c", 'umask 0; exec "$@"', "sh", *command])
    job.announced("pid", 0)
    modes = {path.name: path.stat().st_mode & 0o077 for path in job.spool.rglob("*")}
    (job.folder / "go").touch()
    job.finish(process)
    (parts,) = job.folder.glob("*.parts-*")
    modes |= {path.name: path.stat().st_mode & 0o077 for path in (parts, *parts.iterdir())}
    assert {"spool.0", "outbox", "rank-0.packets"} < set(modes) and set(modes.values()) == {0}


def test_planted_links_are_not_followed(job):
    victim = job.folder.parent / "victim"
    victim.mkdir()
    (victim / "rank-0.packets").write_text("precious")
    job.trace.symlink_to(victim / "rank-0.packets")
    (job.spool / "tracegather-planted").symlink_to(victim)
    process = job.start(traced(script("mark m flush announce pid await go", "script"), "--defer"))
    job.announced("pid", 0)
    with h5py.File(job.trace, swmr=True) as trace:
        parts = job.folder / f"trace.h5.parts-{int(trace.attrs['job']) & 0xFFFFFFFF:08x}"
    parts.symlink_to(victim)
    (job.folder / "go").touch()
    assert f"cannot write in {parts}" in job.finish(process).stderr
    assert "is a link or another user's" in job.tool("merge trace.h5", status=1).stderr
    assert [(path.name, path.read_text()) for path in victim.iterdir()] == [("rank-0.packets", "precious")]
    parts.unlink()
    job.tool("merge trace.h5")
    assert job.counts() == {(0, "m"): 1}
    (job.spool / "tracegather-planted").unlink()


@pytest.mark.parametrize("mode, program", [("program", "script-mpi"), ("agent", "script")])
def test_a_thousand_windows_leave_memory_and_descriptors_flat(job, mode, program):
    def use():
        found = {}
        for process, (command, _) in job.processes().items():
            if not command[0].endswith(b"mpirun"):
                status = Path(f"/proc/{process}/status").read_text()
                found[process] = (
                    min(len(os.listdir(f"/proc/{process}/fd")) for _ in range(20)),
                    int(re.search(r"RssAnon:\s*(\d+)", status)[1]),
                )
        return found

    windows = (
        "repeat {} [ repeat 50 [ start repeat 20 [ mark w ] stop ] flush ] announce {name} await go.{name}"
    )
    text = f"init {windows.format(6, name='warm')} {windows.format(20, name='late')} finalize"
    process = job.start(traced(script(text, program), f"--mpi {mode} --capture api --sources nvtx", ranks=2))
    measured = []
    for name in ("warm", "late"):
        job.announced(name, 0), job.announced(name, 1)
        measured.append(use())
        (job.folder / f"go.{name}").touch()
    job.finish(process)
    for process, (descriptors, kilobytes) in measured[1].items():
        assert descriptors == measured[0][process][0] and kilobytes <= measured[0][process][1] + 1024
    assert (len(job.windows()), job.info()["events"]) == (1300, 2 * 1300 * 20)
