"""The recorder does not harm a program that is short of something, and loses nothing of it in silence."""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from cramped import cramped, limited, losses, warnings
from harness import BUILD, PROGRAMS, messages, script, stopped, traced, wait_until

NO_DESCRIPTOR = "the program had no free file descriptor"
REENTRY = "a signal handler interrupted the recorder"


def totals(job):
    info = job.info()
    assert info["complete"]
    return info["events"], info["dropped"]


def python(job, text):
    job.environment["PYTHONPATH"] = str(BUILD / "lib/python")
    return [sys.executable, "-c", text]


def reach(job, number):
    wait_until((job.folder / f"at.{number}").exists, f"the program's meeting {number}")


def release(job, number):
    (job.folder / f"go.{number}").touch()


# Descriptors


@pytest.mark.parametrize("program", ["cramped", "cramped-linked"])
def test_a_program_has_all_its_descriptors_and_its_events_are_counted(job, program):
    command = cramped("ranges 1 leak 1 ranges 100000 exit 3", program)
    untraced = job.execute(limited("-n 100", command), 3, TRACEGATHER_OFF=1)
    result = job.execute(limited("-n 100", traced(command) if program == "cramped" else command), 3)
    events, dropped = totals(job)
    assert result.stdout == untraced.stdout == "97 descriptors\n" and events + dropped == 100001
    assert losses(result) == [(dropped, f"{NO_DESCRIPTOR} ({dropped})")]


@pytest.mark.parametrize("ending, status", [("exit 3", 3), ("finalize 0", 0)])
def test_mpi_ranks_without_descriptors_end_with_their_status(job, ending, status):
    command = cramped(f"init 0 ranges 1 barriers 1 leak 0 ranges 10 barriers 1 {ending}", "cramped-mpi")
    job.execute(["mpirun", "-n", 2, *limited("-n 200", traced(command, "--timeout 1000"))], status)
    job.await_end()
    job.tool("merge trace.h5")
    assert [job.counts()[rank, "work"] for rank in (0, 1)] == [11, 11]


LEAK = """
import os, tracegather as tg
count = 0
with tg.profile(output="trace.h5"):
    tg.mark("m")
    try:
        while True:
            os.open("/dev/null", os.O_RDONLY)
            count += 1
    finally:
        print(count)
"""


def test_a_profile_costs_no_descriptor_and_ends_without_one(job):
    result = job.execute(limited("-n 100", python(job, LEAK)), 1, TRACEGATHER_TIMEOUT=1000)
    job.await_end()
    assert (result.stdout, job.counts()[0, "m"], totals(job)[1]) == ("97\n", 1, 0)


# Address space


@pytest.mark.parametrize("limit, workers", [("-v 4000000", 16), ("-v 300000", 100), ("-n 14", 16)])
def test_all_workers_are_recorded_under_a_limit(job, limit, workers):
    result = job.execute(limited(limit, traced(cramped(f"workers {workers}"))))
    said = ["no descriptors for sampling" in line for line in result.stderr.splitlines()]
    assert (said, totals(job)) == ([True] if limit.startswith("-n") else [], (workers * 1000, 0))


def test_a_full_spool_leaves_the_address_space_to_the_program(job):
    command = cramped("ranges 1 meet 0 ranges 2000000 allocate 920 meet 1")
    process = job.start(limited("-v 1000000", traced(command)))
    reach(job, 0)
    with stopped(wait_until(job.agents, "the agent")[0]):
        release(job, 0)
        reach(job, 1)
    release(job, 1)
    result = job.finish(process)
    events, dropped = totals(job)
    assert result.stdout == "allocated\ndone\n" and events + dropped == 2000001
    assert losses(result) == [(dropped, f"the spool reached its share of ulimit -v ({dropped})")]


def test_a_spool_is_mapped_only_as_it_grows(job):
    job.run(script("mark m copy-maps maps", "script"))
    lines = [line for line in (job.folder / "maps").read_text().splitlines() if "/spool.0" in line]
    ends = [[int(end, 16) for end in line.split()[0].split("-")] for line in lines]
    assert -(-sum(end - start for start, end in ends) // 65536) == 4


# AddressSanitizer

LEAKY = """
#include <stdlib.h>
void *volatile kept;
int main(void) { for (int i = 0; i < 9; i++) kept = malloc(7); return kept ? ((char *)kept)[7] : 0; }
"""


@pytest.mark.parametrize(
    "compiler, runtime",
    [("gcc", []), ("gcc", ["-static-libasan"]), ("clang", ["-shared-libasan"]), ("clang", [])],
    ids=["gcc-shared", "gcc-static", "clang-shared", "clang-static"],
)
def test_address_sanitizer_starts_behind_a_wrapper_with_the_users_options(job, compiler, runtime):
    (job.folder / "app.c").write_text(LEAKY)
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    if job.execute([compiler, "-fsanitize=address", *runtime, "app.c", "-o", "app"], None).returncode:
        pytest.skip(f"{compiler} has no AddressSanitizer")
    if compiler == "clang":
        job.environment["LD_LIBRARY_PATH"] = job.execute([compiler, "-print-runtime-dir"]).stdout.strip()
    # Older runtimes need low addresses.
    app = ["setarch", "-R", "./app"]
    for command, variables in [
        (["env", "A=1", *app], {"ASAN_OPTIONS": "exitcode=42"}),
        (["sh", "-c", 'ASAN_OPTIONS=$ASAN_OPTIONS:exitcode=42 "$@"', "sh", *app], {}),
    ]:
        process = job.start(traced(command), **variables)
        assert "heap-buffer-overflow" in process.communicate()[1] and process.returncode == 42


# Signal handlers


def test_a_threads_first_events_in_a_handler_need_no_malloc(job):
    result = job.run([PROGRAMS / "handlers", "first"])
    assert (result.stdout, result.stderr, totals(job)) == ("50\n", "", (50, 0))


def test_a_handler_inside_the_recorder_drops_its_events_but_not_its_other_calls(job):
    result = job.run([PROGRAMS / "handlers", "inside"], "--capture api")
    assert (result.stdout, totals(job), losses(result)) == ("11\n", (4, 7), [(7, f"{REENTRY} (7)")])
    events = sorted((event.name, "unfinished" in event.args) for event in job.chrome().events)
    assert events == [("", False), ("main", False), ("span", False), ("step 0", False)]


def test_recording_goes_on_after_a_handler_has_jumped_out_of_the_recorder(job):
    result = job.run([PROGRAMS / "handlers", "jump"])
    assert (result.stderr, job.counts()) == ("", {(0, "main"): 1, (0, "after"): 1})


def test_every_event_under_a_fast_timer_is_recorded_or_counted(job):
    result = job.run([PROGRAMS / "handlers", "timer"], ranks=1)
    events, dropped = job.chrome().own(), totals(job)[1]
    names = Counter(event.name for event in events)
    assert len(events) + dropped == int(result.stdout) and not warnings(result)
    assert losses(result) == [(dropped, f"{REENTRY} ({dropped})")]
    assert (names["work"], names["MPI_Barrier"]) == (210000, 100000)
    assert not [event for event in events if "unfinished" in event.args]


# Stacks


@pytest.mark.parametrize("stack", ["on-thread 0", "in-handler 2048"])
@pytest.mark.parametrize("ending, status", [("back", 0), ("exit 5", 5)])
def test_a_session_starts_warns_and_ends_on_a_small_stack(job, stack, ending, status):
    text = f"{stack} ranges 10000 workers 1 limit-files 1000 workers 1 {ending}"
    result = job.execute(cramped(text, "cramped-linked"), status)
    (warning,) = warnings(result)
    assert "cannot spool" in warning and totals(job) == (11000, 1000)


def test_nvtx_starts_on_a_small_stack(job):
    result = job.run(cramped("on-thread 0 ranges 10000 workers 1 back"))
    assert (result.stderr, totals(job)) == ("", (11000, 0))


def test_mpi_calls_carry_the_gather_on_a_small_stack(job):
    command = cramped("init 0 on-thread 0 barriers 200 back finalize 0", "cramped-mpi")
    assert job.run(command, "--window-seconds 0.02", ranks=2).stderr == ""
    assert job.counts() == {(0, "MPI_Barrier"): 200, (1, "MPI_Barrier"): 200}


# Standard error

WARNS = "limit-files 1000 ranges 5"


def test_a_warning_reaches_the_user_and_not_the_programs_file(job):
    result = job.run(cramped(f"reuse-stderr 0 {WARNS}"))
    (warning,) = warnings(result)
    assert (job.folder / "data").read_text() == "result\n" and "cannot spool" in warning


def test_an_agent_does_not_inherit_the_programs_file_as_standard_error(job):
    job.execute(cramped("reuse-stderr 0 ranges 1 limit-files 1000 workers 1", "cramped-linked"))
    assert (job.folder / "data").read_text() == "result\n" and totals(job) == (1, 1000)


def broken_pipe(_):
    reader, writer = os.pipe()
    os.close(reader)
    return [writer]


def full_pipe(_):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    return [writer, reader]


def file_at_its_limit(job):
    file = os.open(job.folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.ftruncate(file, 4000 * 1024)
    return [file]


@pytest.mark.parametrize("stream", [broken_pipe, full_pipe, file_at_its_limit])
def test_a_standard_error_that_takes_no_warning_does_not_stop_the_job(job, stream):
    """`run` warns of the unknown variable, the program of its spool, and the agent of the dropped events."""
    files = stream(job)
    result = subprocess.run(
        limited("-f 4000", traced(cramped(WARNS))),
        cwd=job.folder,
        env=job.environment | {"TRACEGATHER_STEP": "1"},
        stdout=subprocess.PIPE,
        stderr=files[0],
        timeout=60,
        check=True,
    )
    for file in files:
        os.close(file)
    assert (result.stdout, totals(job)) == (b"done\n", (0, 5))


@pytest.mark.parametrize("closed", range(1, 8))
def test_closed_standard_streams_stay_closed_and_no_file_of_ours_takes_them(job, closed):
    closing = " ".join(f"{stream}>&-" for stream in range(3) if closed >> stream & 1)
    command = traced(cramped("ranges 3 limit-files 1000 workers 1 exit-with-closed-streams 0"))
    job.execute(["sh", "-c", f'exec "$@" {closing}', "sh", *command], closed, TRACEGATHER_STEP=1)
    assert totals(job) == (3, 1000)


# Late and lost files


@pytest.mark.parametrize("before", [0, 7])
@pytest.mark.parametrize("ranks", [None, 2])
def test_a_daemon_is_recorded_after_its_job_has_ended(job, ranks, before):
    daemon = " ".join(map(str, cramped(f"daemon 0 ranges {before} meet 0 ranges 20000")))
    result = job.run(["sh", "-c", f"{daemon}; until [ -e at.0 ]; do sleep 0.01; done"], ranks=ranks)
    assert not losses(result) and totals(job) == (before * (ranks or 1), 0)
    release(job, 0)
    job.await_end()
    assert totals(job) == ((before + 20000) * (ranks or 1), 0) and not job.info()["mergeable"]


def test_a_program_that_a_daemon_starts_after_the_job_is_recorded(job):
    later = f"until [ -e go ]; do sleep 0.01; done; exec {shlex.join(map(str, cramped('ranges 9')))}"
    job.run(["sh", "-c", f"({later}) >/dev/null 2>&1 &"])
    wait_until(lambda: list(job.spool.glob("*/control")), "the folder's return")
    (job.folder / "go").touch()
    job.await_end()
    assert totals(job) == (9, 0)


def test_a_program_whose_rank_is_gone_says_that_it_is_not_traced(job):
    (message,) = messages(job.run(["env", f"TG_SLOT={job.spool}/gone", *cramped("ranges 9")]))
    assert "is not traced: the rank that started it has ended" in message


def test_a_daemon_that_records_nothing_leaves_the_trace_alone(job):
    job.run(cramped("ranges 1 daemon 0 meet 0"))
    written = job.trace.stat().st_mtime_ns
    release(job, 0)
    job.await_end()
    assert (job.trace.stat().st_mtime_ns, totals(job)) == (written, (1, 0))


def delete_spool_folders(job):
    # A rename is one step, so no agent can repair a folder while it is being emptied.
    for folder in list(job.spool.iterdir()):
        shutil.rmtree(folder.rename(job.folder.parent / "deleted"))


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_deleted_spool_folder_costs_one_message_and_no_event(job, ranks):
    work = "repeat 20000 [ mark tick ] barrier"
    text = f"init {work} flush announce pid await go {work} fork [ work forked 0 ] flush finalize"
    process = job.start(traced(script(text), ranks=ranks))
    for rank in range(ranks):
        job.announced("pid", rank)
    delete_spool_folders(job)
    (job.folder / "go").touch()
    result = job.finish(process)
    assert ["has deleted files in" in line for line in messages(result)] == [True] * ranks
    each = {"tick": 40000, "MPI_Barrier": 2, "forked": 1}
    counts = job.counts()
    assert [{name: counts[rank, name] for name in each} for rank in range(ranks)] == [each] * ranks
    assert totals(job)[1] == 0 and result.stdout == "flush 0\n" * 2 * ranks
    assert job.stragglers()["unmatched"] == 0


def test_a_spool_that_was_deleted_unseen_is_counted_and_told(job):
    process = job.start(traced(cramped("meet 0 ranges 5 meet 1")))
    reach(job, 0)
    wait_until(job.live_info, "the trace")
    with stopped(job.agents()[0]):
        release(job, 0)
        reach(job, 1)
        next(job.spool.glob("*/spool.0")).unlink()
    release(job, 1)
    assert losses(job.finish(process)) == [(1, "a spool could not be read, and counts as one event (1)")]
    assert totals(job) == (0, 1)


# The last word


def test_each_rank_that_dropped_says_so_once(job):
    ranks = [cramped(f"init 0 {text} finalize 0", "cramped-mpi") for text in ("ranges 1", "ranges 2")]
    drops = cramped("limit-files 1000 ranges 5")
    first = ["sh", "-c", f'{" ".join(map(str, drops))} && exec "$@"', "sh", *ranks[0]]
    result = job.execute(["mpirun", "-n", 1, *traced(ranks[1]), ":", "-n", 1, *traced(first)])
    assert [line for line in messages(result) if line not in warnings(result)] == [
        "tracegather: rank 1: 5 events were dropped: the spool's storage failed (5)"
    ]


def test_the_owner_tells_of_losses_if_the_agent_is_stuck(job):
    process = job.start(traced(cramped(f"meet 0 {WARNS}"), "--timeout 0.3"))
    reach(job, 0)
    wait_until(job.live_info, "the trace")
    with stopped(job.agents()[0]):
        release(job, 0)
        assert process.wait(60) == 0
    assert losses(job.finish(process)) == [(5, "the spool's storage failed (5)")]


PROFILE_THAT_DROPS = """
import resource, tracegather as tg
with tg.profile(output="trace.h5"):
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, -1))
    tg.mark("m" * 200000)
"""


def test_a_profile_that_dropped_says_so(job):
    result = job.execute(python(job, PROFILE_THAT_DROPS))
    assert totals(job)[1] == 1 and losses(result) == [(1, "the spool's storage failed (1)")]
