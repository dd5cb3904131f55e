"""With no MPI launcher, each window reaches the trace through the shared folder while the job runs."""

import os
import re
import shutil
import signal
import subprocess
import time

import pytest
from harness import TRACEGATHER, fault, messages, script, stopped, traced, wait_until
from needs import not_applicable
from python_jobs import mpirun, program, reports, steps_of, warnings

WINDOW = "start mark {} stop"


def launch(job, command, size, ranks=None, **variables):
    """Starts ranks as torchrun does."""
    shared = {"WORLD_SIZE": size, "TORCHELASTIC_RUN_ID": "none", **variables}
    return [job.start(command, RANK=rank, **shared) for rank in ranks or range(size)]


def windows_script(text):
    return traced(script(text, "script"), "--capture api")


def await_windows(job, count):
    def complete():
        return [window["complete"] for window in (job.live_info() or {}).get("windows", [])]

    wait_until(lambda: complete() == [True] * count, f"{count} windows")


def finish(job, processes, sign):
    (job.folder / sign).touch()
    said = [line for process in processes for line in warnings(job.finish(process))]
    (job.folder / sign).unlink()
    return said


def on_all(ranks, **counts):
    return {(rank, name): count for rank in range(ranks) for name, count in counts.items()}


def test_each_window_can_be_read_while_the_job_runs(job):
    text = f"{WINDOW.format('a')} await ../next {WINDOW.format('b')} await done"
    ranks = launch(job, windows_script(text), 3)
    await_windows(job, 1)
    assert job.counts() == on_all(3, a=1)
    (job.folder.parent / "next").touch()
    await_windows(job, 2)
    assert job.counts() == on_all(3, a=1, b=1)
    assert finish(job, ranks, "done") == []
    assert job.files() == ["trace.h5"] and job.info()["complete"] and job.counts() == on_all(3, a=1, b=1)


def test_live_and_follow_print_each_window(job):
    command = traced(
        script(f"repeat 2 [ {WINDOW.format('m')} ] await done", "script"), "--capture api --live"
    )
    ranks = launch(job, command, 2)
    await_windows(job, 2)
    follower = job.start([TRACEGATHER, "stragglers", "--follow", "trace.h5"])
    for stream in (follower.stdout, ranks[0].stderr):
        assert [stream.readline().split(":")[1] for _ in range(2)] == [" window 0", " window 1"]
    finish(job, ranks, "done")
    job.finish(follower)


def test_workers_that_live_on_leave_complete_traces(job):
    text = """
        for name in ("first", "second"):
            with tg.profile(name=name) as profiler:
                loop(profiler, 3)
            open(f"../{name}.{RANK}", "w").close()
            wait_for(f"../after-{name}")
        """
    workers = launch(job, program(job, text), 2)
    for name in ("first", "second"):
        wait_until(lambda: all((job.folder.parent / f"{name}.{rank}").exists() for rank in (0, 1)), name)  # noqa: B023
        wait_until(lambda: job.info(f"{name}.h5")["complete"], name)  # noqa: B023
        assert steps_of(job, trace=f"{name}.h5") == {0: [0, 1, 2], 1: [0, 1, 2]}
        (job.folder.parent / f"after-{name}").touch()
    assert finish(job, workers, "done") == [] and job.files() == ["first.h5", "second.h5"]


def test_a_callback_finds_its_window_and_a_flush_every_ranks(job):
    text = """
        def ranks_seen():
            return tg.open("trace.h5").events(kinds="range")["rank"].tolist()

        seen = []
        schedule = tg.schedule(every=2)
        with tg.profile(schedule=schedule, on_trace_ready=lambda _: seen.append(ranks_seen())) as p:
            assert p.flush()
            time.sleep(0.3 * RANK)
            loop(p, 2)
            report([seen[0].count(RANK), p.flush(), ranks_seen()])
        """
    results = [job.finish(process) for process in launch(job, program(job, text), 2)]
    assert [reports(result) for result in results] == [[[1, True, [0, 1]]]] * 2


def test_a_flush_waits_for_a_rank_0_that_starts_late(job):
    command = traced(script("mark m announce flushing flush", "script"))
    (early,) = launch(job, command, 2, ranks=[1])
    job.announced("flushing", 1)
    time.sleep(1.2)
    (late,) = launch(job, command, 2, ranks=[0])
    assert [job.finish(process).stdout for process in (late, early)] == ["flush 0\n"] * 2


def test_a_rank_hears_of_its_flush_though_rank_0_ends_first(job):
    text = "mark m flush mark m on 0 [ await go ] flush announce through"
    ranks = launch(job, traced(script(text, "script")), 2)
    wait_until(lambda: job.live_info() and job.counts().get((1, "m")) == 2, "rank 1's second flush")
    with stopped(job.agents()[1]):
        (job.folder / "go").touch()
        job.announced("through", 0)
        time.sleep(0.5)  # A rank 0 that did not wait would be gone by now.
    assert [job.finish(process).stdout for process in ranks] == ["flush 0\n" * 2] * 2
    assert job.files() == ["go", "through.0", "through.1", "trace.h5"] and job.info()["complete"]


def test_a_flush_takes_its_sign_back_though_the_trace_is_renamed_meanwhile(job):
    """Rank 0 would wait for the sign at its end, for all of --timeout."""
    text = "mark m flush on 0 [ await go ] flush announce through await done"
    ranks = launch(job, traced(script(text, "script")), 2)
    wait_until(lambda: list(job.folder.glob("*.relay/*-2-1")), "rank 1's sign")
    job.run(script("mark other", "script"))
    (job.folder / "go").touch()
    job.announced("through", 1)
    (folder,) = job.folder.glob("trace.h5.1.*.relay")
    wait_until(lambda: os.listdir(folder) == ["receipts"], "the sign's removal", 20)
    assert finish(job, ranks, "done") == [] and job.info("trace.h5.1")["complete"]


def test_a_flush_that_other_ranks_never_join_gives_up(job):
    command = traced(
        script("mark m on 0 [ flush flush announce through ] await done", "script"), "--timeout 1"
    )
    ranks = launch(job, command, 2)
    job.announced("through", 0)
    (job.folder / "done").touch()
    assert [job.finish(process).stdout for process in ranks] == ["flush 1\n" * 2, ""]
    assert job.counts() == on_all(2, m=1) and job.info()["complete"]


def test_a_rank_has_one_file_in_the_folder_however_far_rank_0_lags(job):
    text = "start mark a stop await go repeat 50 [ start mark b stop sleep 5 ] announce through await done"
    ranks = launch(job, windows_script(text), 3)
    await_windows(job, 1)
    with stopped(job.agents()[0]):
        (job.folder / "go").touch()
        for rank in range(3):
            job.announced("through", rank)
        (folder,) = job.folder.glob("*.relay")
        expected = ["rank-1-0.packets", "rank-2-0.packets", "receipts"]
        wait_until(lambda: sorted(os.listdir(folder)) == expected, "the parts")
        shutil.rmtree(folder)
    await_windows(job, 51)
    assert finish(job, ranks, "done") == [] and job.counts() == on_all(3, a=1, b=50)


def test_a_rank_of_a_large_job_delivers_seldom(job):
    """Of 4,096 ranks, each may deliver three times at once, and then every 10.24 s."""
    text = f"repeat 40 [ {WINDOW.format('m')} sleep 100 ] announce through await done"
    began = time.monotonic()
    ranks = launch(job, windows_script(text), 4096, [0, 4095])
    seen = set()
    while not (job.folder / "through.4095").exists():
        if job.live_info():
            seen.add(job.counts()[4095, "m"])
    assert len(seen - {0}) <= 3 + (time.monotonic() - began) // 10.24
    assert finish(job, ranks, "done") == [] and job.counts() == {(0, "m"): 40, (4095, "m"): 40}


def test_a_lost_node_leaves_its_closed_windows(job):
    job.expects_clean_spool = False
    launch(job, windows_script(f"{WINDOW.format('a')} await never"), 2)
    await_windows(job, 1)
    job.kill_outright()
    shutil.rmtree(job.spool)
    assert "lacks the end of ranks 0-1" in job.tool("merge trace.h5").stdout.replace("0,1", "0-1")
    assert job.counts() == on_all(2, a=1) and job.files() == ["trace.h5"]


def test_merge_adds_what_a_killed_rank_0_had_not_taken(job):
    job.expects_clean_spool = False
    launch(
        job, windows_script(f"{WINDOW.format('a')} await ../go on 1 [ {WINDOW.format('b')} ] await never"), 2
    )
    await_windows(job, 1)
    os.kill(job.agents()[0], signal.SIGSTOP)
    (job.folder.parent / "go").touch()
    wait_until(lambda: list(job.folder.glob("*.relay/*.packets")), "the part")
    job.kill_outright()
    shutil.rmtree(job.spool)
    assert job.info()["mergeable"]
    job.tool("merge trace.h5")
    assert job.counts() == on_all(2, a=1) | {(1, "b"): 1} and job.files() == ["trace.h5"]


def test_an_elastic_restart_gets_a_trace_of_its_own(job):
    """Each node counts its own restarts, and the new rank 1 starts while the old rank 0 still writes."""

    def attempt(name):
        return windows_script(f"{WINDOW.format(name)} await {name} {WINDOW.format(name)}")

    old = launch(job, attempt("old"), 2, TORCHELASTIC_RESTART_COUNT=0)
    await_windows(job, 1)
    new = launch(job, attempt("new"), 2, [1], TORCHELASTIC_RESTART_COUNT=1)
    wait_until(lambda: len(list(job.spool.glob("*/outbox"))) == 3, "the new rank")
    new += launch(job, attempt("new"), 2, [0], TORCHELASTIC_RESTART_COUNT=0)
    wait_until((job.folder / "trace.h5.1").exists, "the new trace")
    await_windows(job, 1)
    assert finish(job, old, "old") == []
    (message,) = finish(job, new, "new")
    assert "its trace is now" in message and job.files() == ["trace.h5", "trace.h5.1"]
    for trace, name in (("trace.h5", "new"), ("trace.h5.1", "old")):
        events = sorted((event.rank, event.name) for event in job.chrome(trace=trace).own())
        assert events == [(0, name)] * 2 + [(1, name)] * 2 and job.info(trace)["complete"]


def test_an_attempt_that_failed_before_rank_0_began_stays_apart(job):
    (failed,) = launch(job, traced(script("mark old exit 3", "script")), 2, [1])
    (message,) = messages(job.finish(failed, status=3))
    assert "rank 0 has begun no trace" in message
    assert finish(job, launch(job, traced(script("mark new", "script")), 2), "done") == []
    assert "their events go to trace.h5.1" in job.tool("merge trace.h5").stderr
    assert job.counts() == on_all(2, new=1) and job.files() == ["trace.h5", "trace.h5.1"]
    assert [(event.rank, event.name) for event in job.chrome(trace="trace.h5.1").own()] == [(1, "old")]


def test_a_profile_under_mpirun_is_relayed_until_mpi_starts(job):
    """A library may start MPI at any step, so no proxy may have taken the rank's only MPI_Init."""
    text = """
        with tg.profile(schedule=tg.schedule(every=2)) as profiler:
            loop(profiler, 4)
            wait_for("../go")
            from mpi4py import MPI
            for _ in range(4):
                MPI.COMM_WORLD.Barrier()
                loop(profiler, 1)
        """
    process = job.start([*mpirun(2), *program(job, text)])
    await_windows(job, 2)
    (job.folder.parent / "go").touch()
    assert warnings(job.finish(process)) == []
    assert steps_of(job) == {0: [1, 3, 5, 7], 1: [1, 3, 5, 7]} and job.stragglers()["matched"] == 2
    assert job.files() == ["trace.h5"] and job.info()["complete"]


def test_locks_that_exclude_nobody_are_not_trusted(job):
    local = fault("local_locks", program="", path=job.folder)
    command = traced(script("repeat 200 [ noise 2000 ] await done", "script"), "--defer")
    ranks = launch(job, command, 8, **local)
    wait_until(job.live_info, "the trace")
    assert "still being written" in job.execute([TRACEGATHER, "merge", "trace.h5"], 1, **local).stderr
    finish(job, ranks, "done")
    for process in [job.start([TRACEGATHER, "merge", "trace.h5"], **local) for _ in range(8)]:
        job.finish(process)
    info = job.info()
    assert (info["events"], info["complete"], job.files()) == (8 * 200, True, ["trace.h5"])


def test_a_commit_and_a_last_part_are_synced_before_their_copies_go(job):
    strace = shutil.which("strace") or pytest.skip("strace is not installed")
    if subprocess.run([strace, "-o", os.devnull, "true"], check=False).returncode != 0:
        pytest.skip(not_applicable("this system allows no ptrace"))

    def calls(options):
        watch = [
            strace,
            "-f",
            "-y",
            "-o",
            "../calls",
            "-e",
            "trace=pwrite64,fdatasync,fallocate,renameat,renameat2",
        ]
        job.execute([*watch, *traced(script("mark m flush mark m", "script"), options)])
        return (job.folder.parent / "calls").read_text().splitlines()

    is_synced, discards = True, 0
    for line in calls(""):
        if "trace.h5>" in line:
            is_synced = "fdatasync" in line
        elif "PUNCH_HOLE" in line and discards < 2:
            assert is_synced
            discards += 1
    assert discards == 2
    names = [re.search(r"(\w+)\(", line)[1] for line in calls("--defer") if "packets.unready" in line]
    assert names[-2] == "fdatasync" and names[-1].startswith("renameat")
