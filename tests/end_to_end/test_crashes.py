"""Whatever dies, `merge` adds all that was recorded, once."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import batch_tables
import clock_truth
import h5py
import pytest
from harness import BUILD, TRACEGATHER, fault, messages, script, stopped, traced, wait_until
from python_jobs import program as python_program

READERS = [
    "info {}",
    "stragglers {}",
    "summary {}",
    "report {} -o ../out.html",
    "diff {0} {0}",
    *(
        f"convert {{}} --to {form} -o ../out.{form}"
        for form in ("chrome", "kineto", "perfetto", "chakra", "otf2")
    ),
]


def unfinished(job):
    return sorted((event.rank, event.name) for event in job.chrome().own() if event.args.get("unfinished"))


def leftovers(job):
    return [name for name in job.files() if name.startswith(("trace.h5.", "."))] + os.listdir(job.spool)


def await_ranks(job, name, ranks):
    return [job.announced(name, rank) for rank in range(ranks)]


@pytest.mark.parametrize(
    "mode, program, victim, ending, status",
    [
        ("program", "script-mpi", 0, "raise 9", 137),
        ("program", "script-mpi", 1, "raise 11", 139),
        ("program", "script-mpi", 0, "abort 5", 5),
        ("auto", "script-mpi", 1, "_exit 0", 1),
        ("auto", "script-mpi", 1, "exit 3", 3),
        ("auto", "script", 0, "raise 11", 139),
        ("auto", "script", 1, "exit 3", 3),
        ("agent", "script", 0, "_exit 4", 4),
        ("agent", "script", 1, "raise 9", 137),
    ],
)
def test_a_failing_rank_ends_the_job_as_it_would_untraced(job, mode, program, victim, ending, status):
    failure = f"await ready.0 await ready.1 await ready.2 push doomed {ending}"
    text = f"init work done 0 announce ready on {victim} [ {failure} ] await never"
    quick = {"OMPI_MCA_odls_base_sigkill_timeout": 0}
    job.run(script(text, program), f"--mpi {mode} --sources nvtx", ranks=3, status=status, **quick)
    job.await_end()
    assert not job.info()["complete"] and job.info()["mergeable"]
    job.tool("merge trace.h5")
    assert job.counts() == {(0, "done"): 1, (1, "done"): 1, (2, "done"): 1, (victim, "doomed"): 1}
    assert unfinished(job) == [(victim, "doomed")] and job.info()["complete"] and leftovers(job) == []


def has_socket(process):
    with suppress(OSError):
        return any(os.readlink(file).startswith("socket:") for file in Path(f"/proc/{process}/fd").iterdir())


def test_a_rank_fails_while_its_proxy_greets_the_launcher(job):
    """mpirun deadlocks at its end if a process has gone away between its greeting and the answer."""
    text = "announce pid await start mark m on 1 [ await crash raise 9 ] await never"
    command = traced(script(text, "script"), "--mpi agent", ranks=2)
    process = job.start(command, OMPI_MCA_odls_base_sigkill_timeout=0)
    victim = await_ranks(job, "pid", 2)[1]
    with stopped(process.pid):
        (job.folder / "start").touch()
        wait_until(lambda: has_socket(job.agents("proxy")[1]), "the greeting")
        (job.folder / "crash").touch()
        wait_until(lambda: victim not in job.processes(), "the crash")
        time.sleep(0.3)  # A proxy that did not stay would be gone by now.
    result = job.finish(process, status=137)
    assert "PMIX ERROR" not in result.stderr and "MPI_Init" not in result.stderr


def test_a_killed_launcher_leaves_no_process_behind(job):
    process = job.start(traced(script("init push open announce pid await never"), "--sources nvtx", ranks=2))
    await_ranks(job, "pid", 2)
    process.kill()
    job.await_end()
    job.tool("merge trace.h5")
    assert unfinished(job) == [(0, "open"), (1, "open")] and job.info()["complete"]


def test_a_killed_run_takes_its_program_with_it(job):
    process = job.start(traced(script("push open announce pid await never", "script")))
    job.announced("pid", 0)
    process.kill()
    job.await_end()
    assert unfinished(job) == [(0, "open")] and job.info()["complete"]


@pytest.mark.parametrize("mode, program", [("program", "script-mpi"), ("agent", "script")])
@pytest.mark.parametrize("victim", [0, 1])
def test_the_job_outlives_its_agent_and_loses_nothing(job, mode, program, victim):
    text = (
        "init push all mark m flush announce pid await go mark m flush mark m barrier pop print ok finalize"
    )
    process = job.start(traced(script(text, program), f"--mpi {mode} --sources nvtx", ranks=2))
    await_ranks(job, "pid", 2)
    os.kill(job.agents()[victim], signal.SIGKILL)
    (job.folder / "go").touch()
    result = job.finish(process)
    (message,) = messages(result)
    assert result.stdout.count("ok\n") == 2 and f"rank {victim}: the agent has died" in message
    assert job.counts() == {(0, "all"): 1, (0, "m"): 3, (1, "all"): 1, (1, "m"): 3}
    assert job.info()["complete"] and unfinished(job) == [] and leftovers(job) == []
    h5py.File(job.trace).close()  # no longer marked as open


def test_the_job_outlives_its_proxy(job):
    text = "mark m flush announce pid await go mark m flush print ok"
    process = job.start(traced(script(text, "script"), "--mpi agent", ranks=3))
    await_ranks(job, "pid", 3)
    os.kill(job.agents("proxy")[1], signal.SIGKILL)
    (job.folder / "go").touch()
    result = job.finish(process)
    (message,) = messages(result)
    assert result.stdout.count("ok\n") == 3 and "carries the gather over MPI has died" in message
    assert [job.counts()[rank, "m"] for rank in range(3)] == [2, 2, 2] and leftovers(job) == []


def test_the_sign_off_for_a_dead_proxy_reaches_a_launcher_that_is_busy(job):
    """Each mpirun dozes at another point of the exchange, for longer than PMIx waits for its answer."""
    proxy = BUILD / "libexec/tracegather-proxy"
    launched = {}
    for wake_up in range(1, 9):
        begun, sign = (job.folder / f"{name}.{wake_up}" for name in ("begun", "dozed"))
        busy = fault("doze", "mpirun", after=begun, at=wake_up, milliseconds=3000, sign=sign)
        command = ["mpirun", "-n", 1, "sh", "-c", 'touch "$0"; "$1" none sign-off', begun, proxy]
        launched[sign] = job.start(command, **busy)
    for process in launched.values():
        assert job.finish(process).stderr == ""
    assert any(sign.exists() for sign in launched)


def events_in(trace):
    """By h5py, which is quicker to start than the command."""
    with h5py.File(trace, swmr=True) as file:
        return int(batch_tables.committed(file, "batches")["events_count"].sum())


def test_the_writer_is_killed_before_each_of_its_writes(job):
    """The program ends its own parent, so that no successor hides what the kill has left."""
    text = "repeat 2 [ start mark m stop flush ]"
    command = ["sh", "-c", '"$@"; kill -KILL $PPID', "sh", *script(text, "script")]
    sign = job.folder.parent / "struck"
    for write in itertools.count(1):
        deadly = fault("kill", path=".h5", at=write, sign=sign)
        result = job.run(command, "--capture api --sources nvtx", status=-9, **deadly)
        committed = result.stdout.count("flush 0")
        assert events_in(job.trace) >= committed if job.trace.exists() else committed == 0
        assert job.execute([TRACEGATHER, "merge", "trace.h5"]).stdout.endswith("the trace is complete\n")
        assert (events_in(job.trace), leftovers(job)) == (2, []), write
        if not sign.exists():
            break
        sign.unlink()
        job.trace.unlink()
    assert write > 50 and job.counts() == {(0, "m"): 2}


def test_the_agent_is_killed_before_each_change_to_its_spool_folder(job):
    """With blocks that are used again and again, threads, a child and ranges that stay open throughout."""
    busy = "repeat 3 [ repeat 700 [ push a mark m pop ] thread [ mark t ] flush ] fork [ push child ]"
    command = script(f"begin span push outer {busy} pop end", "script")
    sign = job.folder.parent / "struck"
    for change in range(1, 60, 4):
        deadly = fault("kill", path=job.spool, at=change, sign=sign)
        job.run(command, "--spool-limit 1M", **deadly)
        job.await_end()
        job.execute([TRACEGATHER, "merge", "trace.h5"], status=None)
        if change > 2:  # before that it has not yet written which trace it works for
            counts = {name: count for (_, name), count in job.counts().items()}
            assert counts == {"span": 1, "outer": 1, "a": 2100, "m": 2100, "t": 3, "child": 1}, change
            assert unfinished(job) == [(0, "child")]
        for folder in job.spool.iterdir():
            shutil.rmtree(folder)
        job.trace.unlink(missing_ok=True)
    assert sign.exists()


HUNG = "init start push step mark early flush barrier mark late on 1 [ push load ] announce pid await never"


def kill_a_hung_job(job, options="--capture api"):
    job.start(traced(script(HUNG), f"--sources nvtx {options}", ranks=2))
    await_ranks(job, "pid", 2)
    job.kill_outright()


def assert_whole(job):
    assert job.counts() == {(1, "load"): 1} | {
        (rank, n): 1 for rank in (0, 1) for n in ("step", "early", "late")
    }
    assert unfinished(job) == [(0, "step"), (1, "load"), (1, "step")]
    assert job.info()["complete"] and leftovers(job) == []


@pytest.mark.parametrize("options", ["--capture api", ""])
def test_merge_collects_the_spools_of_a_job_that_was_killed_outright(job, options):
    kill_a_hung_job(job, options)
    del job.environment["TRACEGATHER_SPOOL_DIR"]  # the trace knows where they are
    later = ["unshare", "--time", "--fork", "--monotonic=100000"] if not clock_truth.why_impossible() else []
    assert "the trace is complete" in job.execute([*later, TRACEGATHER, "merge", "trace.h5"]).stdout
    assert_whole(job)
    assert job.info()["duration_ns"] < 100 * 10**9
    before = job.trace.read_bytes()
    assert "added 0 events" in job.tool("merge trace.h5").stdout and job.trace.read_bytes() == before


def test_every_subcommand_reads_a_live_and_a_killed_trace(job):
    job.start(traced(script(HUNG), ranks=2))
    await_ranks(job, "pid", 2)
    for state in ("its job is still running", "'tracegather merge' would add more"):
        for line in READERS:
            result = job.tool(line.format("trace.h5"))
            assert state in result.stdout + result.stderr, line
        job.kill_outright()
    job.tool("merge trace.h5")
    assert "incomplete" not in job.tool("summary trace.h5").stderr


def test_merge_is_launched_on_the_nodes(job):
    """Each rank's spool folder stands for a node that the others cannot see."""
    nodes = job.folder.parent / "nodes"
    on_node = ["sh", "-c", f'TRACEGATHER_SPOOL_DIR={nodes}/$OMPI_COMM_WORLD_RANK exec "$@"', "sh"]
    job.start(["mpirun", "-n", 2, *on_node, *traced(script(HUNG), "--sources nvtx")])
    await_ranks(job, "pid", 2)
    job.kill_outright()
    assert "still lacks the end of ranks 1" in job.tool("merge trace.h5").stdout
    assert "on their nodes" in job.tool("info trace.h5").stdout
    job.execute(["mpirun", "-n", 2, *on_node, TRACEGATHER, "merge", "trace.h5"])
    assert_whole(job)
    assert list(nodes.glob("*/*")) == []


def test_merge_collects_a_python_profile(job):
    text = """
        with tg.profile(schedule=tg.schedule(wait=0, warmup=0, active=2)) as profiler:
            loop(profiler, 3)
            with tg.annotate("stuck"):
                time.sleep(0.2)
                open("ready", "w").close()
                wait_for("never")
        """
    job.start(python_program(job, text))
    wait_until((job.folder / "ready").exists, "the program")
    job.kill_outright()
    job.tool("merge trace.h5")
    assert (job.counts()[0, "work"], unfinished(job)) == (3, [(0, "stuck")]) and job.info()["complete"]


class Snapshot:
    """A killed job's files, to start from again and again."""

    def __init__(self, job):
        self.folders = {folder: folder.with_suffix(".kept") for folder in (job.folder, job.spool)}
        for folder, kept in self.folders.items():
            subprocess.run(["cp", "-a", folder, kept], check=True)

    def restore(self):
        for folder, kept in self.folders.items():
            shutil.rmtree(folder)
            subprocess.run(["cp", "-a", kept, folder], check=True)


@pytest.mark.parametrize("program, stride", [("tracegather", 4), ("-agent", 1)])
def test_merge_can_be_killed_at_any_point(job, program, stride):
    kill_a_hung_job(job)
    snapshot, sign = Snapshot(job), job.folder.parent / "struck"
    totals = set()
    for change in itertools.chain(range(1, 9), itertools.count(9, stride)):
        snapshot.restore()
        job.execute([TRACEGATHER, "merge", "trace.h5"], None, **fault("kill", program, at=change, sign=sign))
        assert job.execute([TRACEGATHER, "merge", "trace.h5"]).stdout.endswith("is complete\n"), change
        totals.add(events_in(job.trace))
        if not sign.exists():
            break
        sign.unlink()
    assert change > 10 and len(totals) == 1
    assert_whole(job)


def test_damaged_spool_folders_never_spoil_the_trace(job):
    job.expects_clean_spool = False
    kill_a_hung_job(job)
    snapshot, generator, outcomes = Snapshot(job), random.Random(7), Counter()
    committed = job.counts()
    assert committed[0, "early"] == 1
    for _ in range(40):
        snapshot.restore()
        path = generator.choice(sorted(path for path in job.spool.glob("*/*") if path.stat().st_size > 0))
        data = bytearray(path.read_bytes())
        used = [index for index, byte in enumerate(data) if byte] or [0]
        for index in generator.choices(used, k=generator.choice([1, 4, 30])):
            data[min(index + generator.randrange(8), len(data) - 1)] = generator.choice([0, 1, 127, 128, 255])
        path.write_bytes(data[: generator.randrange(len(data))] if generator.random() < 0.2 else data)
        result = job.tool("merge trace.h5", status=None)
        assert "by a signal" not in result.stderr and (result.returncode == 0 or messages(result)), path
        assert job.counts() >= committed, path
        outcomes[result.returncode] += 1
    assert set(outcomes) == {0, 1}


def test_a_wrong_count_of_blocks_in_a_spool_repeats_no_event(job):
    kill_a_hung_job(job)
    for spool in job.spool.glob("*/spool.0"):
        with spool.open("r+b") as file:
            file.seek(16)  # taken_count
            assert file.read(1) == b"\1"
            file.seek(16)
            file.write(b"\x7f")
    job.tool("merge trace.h5")
    assert_whole(job)


def test_a_wrong_trace_id_in_a_control_page_does_not_displace_the_trace(job):
    kill_a_hung_job(job)
    with h5py.File(job.trace, swmr=True) as trace:
        identity = int(trace.attrs["job"]).to_bytes(8, "little")
    for control in job.spool.glob("*/control"):
        assert identity in control.read_bytes()
        control.write_bytes(control.read_bytes().replace(identity, b"12345678"))
    job.tool("merge trace.h5")
    assert_whole(job)


def test_a_damaged_part_gives_up_what_lies_before_the_damage(job):
    job.run(script("mark a flush noise 5000 flush", "script"), "--defer --sources nvtx")
    (part,) = job.folder.glob("*/rank-0.packets")
    part.write_bytes(part.read_bytes()[:-3000])
    assert "is damaged or cut off at byte" in job.tool("merge trace.h5", status=1).stderr
    assert job.counts() == {(0, "a"): 1} and not job.info()["complete"] and part.exists()
