"""The code inside the traced process, short of space and memory, damaged, and under ThreadSanitizer."""

import itertools
import os
import platform
import re

import h5py
import pytest
from cramped import warnings
from harness import PROGRAMS, script, stopped, traced, wait_until
from needs import not_applicable

NCCL = PROGRAMS / "doubles/libnccl.so.2"


def reasons(job):
    with h5py.File(job.trace) as trace:
        return {row["reason"].decode() for row in trace["drops"]}


def test_recording_resumes_once_a_full_spool_is_drained(job):
    burst = "repeat 9000 [ push call barrier pop ]"
    text = f"init announce pid await go {burst} announce through await on flush work later 0 finalize"
    process = job.start(traced(script(text), "--spool-limit 64K --capture schedule", ranks=1))
    job.announced("pid", 0)
    with stopped(wait_until(job.agents, "the agent")[0]):
        (job.folder / "go").touch()
        job.announced("through", 0)
        (job.folder / "on").touch()
    assert job.finish(process).stdout == "flush 0\n"
    counts, dropped = job.counts(), job.info()["dropped"]
    lost = 18000 - counts[0, "call"] - counts[0, "MPI_Barrier"]
    assert 15000 < lost <= dropped and counts[0, "later"] == 1  # the polls of `await` may be dropped too
    assert reasons(job) == {"the spool reached --spool-limit"}
    assert not [event for event in job.chrome().events if "unfinished" in event.args]


def test_a_spool_that_cannot_grow_costs_one_message(job):
    """Passing the file size limit would raise SIGXFSZ, as writing to a full disk's mapping would SIGBUS."""
    command = script(
        "mark first announce pid await go repeat 50000 [ push tick pop ] announce through", "script"
    )
    process = job.start(traced(["sh", "-c", 'ulimit -f 600; exec "$@"', "sh", *command]))
    job.announced("pid", 0)
    with stopped(wait_until(job.agents, "the agent")[0]):
        (job.folder / "go").touch()
        job.announced("through", 0)
    (message,) = warnings(job.finish(process))
    info = job.info()
    assert "cannot spool" in message and info["events"] + info["dropped"] == 50001 and info["dropped"] > 0
    assert reasons(job) == {"the spool's storage failed"}


def test_a_link_in_a_spools_place_is_not_followed(job):
    victim = job.folder.parent / "victim"
    victim.write_text("precious")
    text = f"load-nccl {NCCL} announce pid await go join plain 7 2 0 mark m sleep 1100 mark m"
    process = job.start(traced(script(text, "script"), "--sources nvtx"), LD_LIBRARY_PATH=NCCL.parent)
    job.announced("pid", 0)
    (slot,) = job.spool.iterdir()
    for name in ("spool.0.new", "spool.0", "members"):
        (slot / name).symlink_to(victim)
    (job.folder / "go").touch()
    job.finish(process)
    info = job.info()
    assert victim.read_text() == "precious" and (info["events"], info["dropped"]) == (1, 2)


def test_a_program_that_scribbles_on_its_spool_loses_only_what_it_hit(job):
    text = "repeat 3000 [ work before 0 ] announce pid await go thread [ work after 0 ]"
    process = job.start(traced(script(text, "script"), "--window-seconds 999"))
    job.announced("pid", 0)
    (spool,) = job.spool.glob("*/spool.0")
    with spool.open("r+b") as file:
        places = [found.start() for found in re.finditer(b"before", file.read())]
        file.seek(places[100] - 8)
        file.write(b"\xee" * 64)
    (job.folder / "go").touch()
    job.finish(process)
    assert job.counts() == {(0, "before"): 100, (0, "after"): 1} and reasons(job) == {"the spool was damaged"}


def without_memory(job, command, ranks, spans):
    """Runs the command with each span of allocations failing in turn, and yields its trace's info."""
    sign = job.folder.parent / "sign"
    for turn, (first, last) in enumerate(spans):
        sign.unlink(missing_ok=True)
        job.trace.unlink(missing_ok=True)
        settings = [f"NO_MEMORY_FROM={first}", f"NO_MEMORY_TO={last}", f"NO_MEMORY_SIGN={sign}"]
        result = job.run(
            ["env", *settings, *command], ranks=ranks, LD_PRELOAD=PROGRAMS / "doubles/libno_memory.so"
        )
        assert result.stdout == "ok\n" * (ranks or 1) and len(warnings(result)) <= 1, first
        if not sign.exists():
            assert turn > 3, "too few allocations failed"
            return
        yield job.info()


@pytest.mark.parametrize("failures", [1, 10**6])
def test_each_allocation_for_ranges_fails_in_turn(job, failures):
    deep = "push level " * 20 + "noise 70000 " + "pop " * 20
    command = script(f"push outer {deep} thread [ begin span work inner 0 end ] pop print ok", "script")
    for info in without_memory(job, command, None, ((n, n + failures - 1) for n in itertools.count(1))):
        assert (info["complete"], info["events"] + info["dropped"]) == (True, 24)
        assert not [event for event in job.chrome().events if "unfinished" in event.args]


def test_each_allocation_for_a_gpu_fails_in_turn(gpu):
    work = "push step launch kernel 7 10 nccl ncclAllReduce 7 4 0 nccl ncclSend 7 4 1 copy 64 pop"
    command = script(f"cuda load-nccl {NCCL} join plain 7 2 0 {work} print ok", "script")
    for info in without_memory(gpu, command, None, ((n, n) for n in itertools.count(1))):
        kernels = [event for event in gpu.chrome().events if event.category == "kernel"]
        assert info["complete"] and (len(kernels) == 3 or info["dropped"] > 0)


def test_allocations_for_mpi_fail(job):
    command = ["sh", "-c", f"{PROGRAMS / 'mpi-calls'} messages && echo ok"]
    spans = ((n * n, n * n + (1 if n % 2 else 10**6)) for n in itertools.count(1))
    for info in without_memory(job, command, 4, spans):
        assert info["complete"]


def under_thread_sanitizer(job, command, launcher=(), **variables):
    """The program links a sanitized copy of the library, and so needs no `run`.

    NVTX's own start is racy, so a script uses it once before it starts threads.
    """
    library = PROGRAMS / "librecorder-tsan.so"
    result = job.execute(
        [*launcher, "setarch", platform.machine(), "-R", *command],  # older runtimes need low addresses
        NVTX_INJECTION64_PATH=library,
        CUDA_INJECTION64_PATH=library,
        NCCL_PROFILER_PLUGIN=library,
        TSAN_OPTIONS="ignore_noninstrumented_modules=1 die_after_fork=0",
        **variables,
    )
    assert result.stderr == ""


@pytest.mark.parametrize("options", [{}, {"TRACEGATHER_WARMUP": 0, "TRACEGATHER_EVERY": 2}])
def test_threads_record_without_a_race(job, options):
    work = "repeat 300 [ push outer begin span mark m end at 7 [ noise 40000 ] pop ]"
    text = (
        f"mark first repeat 4 [ step threads 8 [ {work} ] ] threads "
        "4 [ repeat 50 [ step repeat 5 [ mark n ] ] flush ]"
    )
    under_thread_sanitizer(job, script(text, "script-tsan"), **options)
    counts = job.counts()
    assert counts[0, "outer"] == counts[0, "m"] == 300 * 8 * (2 if options else 4)


def test_threads_call_mpi_without_a_race(job):
    under_thread_sanitizer(job, [PROGRAMS / "mpi-calls-tsan", "threads"], ["mpirun", "-n", 2])
    assert job.stragglers()["matched"] == 800


def test_gpu_work_is_collected_without_a_race(gpu):
    text = "mark first cuda repeat 6 [ step threads 4 [ repeat 20 [ push work launch kernel 7 10 pop ] ] ]"
    under_thread_sanitizer(gpu, script(text, "script-tsan"), TRACEGATHER_EVERY=3)
    assert gpu.counts()[0, "kernel"] == 2 * 4 * 20


def test_stamps_stay_with_the_kernels_clock(job):
    """Marks in a burst are stamped from the processor's counter. Each lies between two true readings."""
    job.run(script("repeat 20000 [ truth ]", "script"))
    marks = [event for event in job.chrome().events if event.name != "warm"]
    bounds = [[int(word) for word in event.name.split()[1:]] for event in marks[1::2]]
    assert [event.name for event in marks[::2]] == ["probe"] * 20000
    earliest = max(before - probe.start for probe, (before, _) in zip(marks[::2], bounds, strict=True))
    latest = min(after - probe.start for probe, (_, after) in zip(marks[::2], bounds, strict=True))
    assert earliest - latest <= 150, "no one origin puts every mark between its readings"


@pytest.mark.parametrize("ranks", [1, 2])
def test_agents_leave_their_ranks_cores_only_for_spare_ones(job, ranks):
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        pytest.skip(not_applicable("it needs two cores"))
    bind = f'exec taskset -c $((OMPI_COMM_WORLD_RANK ? {cores[1]} : {cores[0]})) "$@"'
    launcher = ["taskset", "-c", ",".join(map(str, cores)), "mpirun", "-n", ranks, "sh", "-c", bind, "sh"]
    process = job.start([*launcher, *traced(script("init flush announce pid await done finalize"))])
    job.announced("pid", 0)
    allowed = {rank: os.sched_getaffinity(agent) for rank, agent in job.agents().items()}
    (job.folder / "done").touch()
    job.finish(process)
    assert allowed == ({0: set(cores)} if ranks == 1 else {0: {cores[0]}, 1: {cores[1]}})
