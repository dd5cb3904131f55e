"""What the sampler records, and what the verdict makes of samples that are known exactly."""

import itertools
import select
import socket

import batch_tables
import clock_truth
import h5py
import numpy as np
import pytest
import sampled_jobs
from cramped import limited
from harness import PROGRAMS, messages, script, traced
from sampled_jobs import BLOCKED, BLOCKED_IN_IO, EXP, FORCE, READ, RUNNING, STRIPPED


def rows(job, table):
    """Returns the table's columns over all batches, with the differences added up."""
    with h5py.File(job.trace, swmr=True) as trace:
        index = batch_tables.committed(trace, "batches" if table == "events" else "sampled_batches")
        parts = [batch_tables.columns(trace, batch, table) for batch in index if batch[f"{table}_count"]]
    summed = ("time", "step") if table == "samples" else ("start",)
    return {
        name: np.concatenate([np.cumsum(part[name]) if name in summed else part[name] for part in parts])
        for name in (parts[0] if parts else ())
    }


def tables_with_rows(job):
    return {table for table in ("thread_times", "readings", "frames") if rows(job, table)}


@pytest.mark.parametrize(
    "sources, tables",
    [
        ("nvtx,os,stacks", {"thread_times", "readings", "frames"}),
        ("nvtx,os", {"thread_times", "readings"}),
        ("nvtx,stacks", {"frames"}),
        ("nvtx", set()),
    ],
)
def test_each_source_records_its_own_rows(job, sources, tables):
    command = script("mark m sleep 500 await go", "script")
    job.run_until(lambda: tables_with_rows(job) >= tables, command, f"--sources {sources}")
    assert tables_with_rows(job) == tables


@pytest.mark.parametrize("limit, is_sampled", [(259, False), (260, True)])
def test_too_few_descriptors_for_sampling_get_one_message(job, limit, is_sampled):
    job.launcher = limited(f"-n {limit}", ["mpirun"])
    command = script("init mark m sleep 500 await go finalize")
    said = messages(
        job.run_until(
            lambda: not is_sampled or rows(job, "thread_times"), command, "--sources nvtx,os", ranks=2
        )
    )
    assert ["no descriptors for sampling" in line for line in said] == ([] if is_sampled else [True])
    assert bool(rows(job, "thread_times")) == is_sampled and job.counts() == {(0, "m"): 1, (1, "m"): 1}


def test_no_server_is_asked_for_the_symbols_of_stripped_code(job):
    job.execute(["strip", "-o", "stripped", PROGRAMS / "script"])
    with socket.create_server(("127.0.0.1", 0)) as server:
        job.environment["DEBUGINFOD_URLS"] = f"http://127.0.0.1:{server.getsockname()[1]}"
        job.environment["DEBUGINFOD_CACHE_PATH"] = str(job.folder.parent / "cache")
        job.run_until(
            lambda: rows(job, "frames"), ["./stripped", "mark", "m", "until", "go", "[", "sleep", 50, "]"]
        )
        assert "stripped+0x" in job.tool("summary trace.h5").stdout
        assert select.select([server], [], [], 0)[0] == []


def test_only_the_steps_of_windows_are_sampled(job):
    def blocked_steps():
        samples = rows(job, "samples")
        return set(samples["step"][samples["state"] == BLOCKED]) if samples else set()

    command = script("until go [ push step sleep 100 pop ]", "script")
    job.run_until(lambda: len(blocked_steps()) >= 2, command, "--step-range step --wait 1 --warmup 1")
    assert set(rows(job, "samples")["step"] % 3) == {step % 3 for step in blocked_steps()} == {2}


@pytest.mark.skipif(bool(clock_truth.why_impossible()), reason=str(clock_truth.why_impossible()))
def test_running_samples_are_on_the_clock_of_a_time_namespace(job):
    command = traced(script("mark m sleep 100 repeat 20 [ spin 30 ] mark m", "script"))
    job.execute([*clock_truth.UNSHARE, "--fork", "--monotonic=1000", *command])
    first, last = rows(job, "events")["start"][[0, -1]]
    samples = rows(job, "samples")
    times = samples["time"][(samples["state"] == RUNNING) & (samples["frame"] > 0)]
    assert np.count_nonzero((first < times) & (times < last)) > len(times) / 2


def first_finding(job, late, usual):
    """Rank 1 does `late` in each step, and the others `usual`."""
    sampled_jobs.write(job, sampled_jobs.simulate(lambda rank: late if rank == 1 else usual, steps=30))
    return job.stragglers()["findings"][0]


@pytest.mark.parametrize(
    "extra, mechanism, function, location, stack, gain",
    [
        ((FORCE, RUNNING, 20), "computing", "force", "pair.c:12", ["main", "force"], "gain_if_balanced"),
        ((EXP, RUNNING, 20), "computing", "force", "pair.c:14", ["main", "force", "exp"], "gain_if_balanced"),
        (
            (READ, BLOCKED, 20),
            "blocked",
            "read_shard",
            "data.py:8",
            ["main", "read_shard", "read"],
            "gain_if_removed",
        ),
        (
            (READ, BLOCKED_IN_IO, 20),
            "io",
            "read_shard",
            "data.py:8",
            ["main", "read_shard", "read"],
            "gain_if_removed",
        ),
    ],
)
def test_the_verdict_on_known_samples(job, extra, mechanism, function, location, stack, gain):
    usual = [(FORCE, RUNNING, 10), (STRIPPED, RUNNING, 5)]
    finding = first_finding(job, [*usual, extra], usual)
    told = [finding[key] for key in ("ranks", "mechanism", "function", "location", "stack", "between")]
    assert told == [[1], mechanism, function, location, stack, None]
    assert finding["mechanism_shares"] == {mechanism: 1}
    assert finding["gain"] == finding[gain] and finding["gain_if_balanced"] < finding["gain_if_removed"]
    in_sections = job.stragglers("--memory 1K")
    assert in_sections["sections"] > 1 and in_sections["findings"][0] == finding


def test_a_thread_time_that_spans_sections_counts_as_a_whole(job):
    """One row says that rank 1 ran for 30 ms in 30 steps. That bounds its samples, which claim 120 ms."""
    ranks = sampled_jobs.simulate(lambda rank: [(READ, BLOCKED, 39 if rank == 1 else 1)], steps=30)
    for rank in ranks:
        times = [row for row in rank.rows if row[0] == "times"]
        whole = ("times", times[0][1], *np.sum([row[2:-1] for row in times], axis=0), times[0][-1])
        rank.rows = [whole, *(row for row in rank.rows if row[0] not in ("times", "sample"))]
    for step in range(30):
        ranks[1].sample(40 * step + 1, FORCE, weight=4, step=step)
    sampled_jobs.write(job, ranks)
    whole, cut = job.stragglers(), job.stragglers("--memory 1K")
    assert whole.pop("sections") == 1 < cut.pop("sections") and cut == whole
    assert whole["findings"][0]["mechanism_shares"] == {
        "computing": round(1 / 38, 4),
        "blocked": round(37 / 38, 4),
    }


def test_a_delay_with_no_leading_mechanism_gets_none_and_both_gains(job):
    usual = [(FORCE, RUNNING, 10)]
    finding = first_finding(job, [(FORCE, RUNNING, 18), (READ, BLOCKED, 6), (READ, BLOCKED_IN_IO, 6)], usual)
    assert finding["mechanism"] is None
    assert finding["mechanism_shares"] == {"computing": 0.4, "blocked": 0.3, "io": 0.3}
    assert "if it could vanish" in job.tool("stragglers trace.h5").stdout


def test_computing_in_a_step_is_told_with_both_gains(job):
    first_finding(job, [(FORCE, RUNNING, 29)], [(FORCE, RUNNING, 9)])
    second = job.tool("stragglers trace.h5").stdout.splitlines()[1]
    assert second.endswith("sharing that work evenly would save 44% of the run, and removing it 67%.")


def test_a_delay_with_two_causes_names_both(job):
    finding = first_finding(job, [(FORCE, RUNNING, 18), (READ, BLOCKED, 12)], [(FORCE, RUNNING, 10)])
    assert (finding["mechanism"], finding["function"]) == ("blocked", "read_shard")
    assert finding["other_causes"] == [
        {"mechanism": "computing", "function": "force", "location": "pair.c:12"}
    ]
    first, _, third = job.tool("stragglers trace.h5").stdout.splitlines()[:3]
    assert first == "Rank 1 spends 20.0 ms more in (unannotated code) in every step."
    assert third == (
        "It has several causes, and the gain is for all of them. "
        "60% of it is spent blocked, in read_shard (data.py:8), from main. "
        "40% of it is computing, in force (pair.c:12), from main."
    )


def test_the_present_gain_of_an_onset_in_computing_is_told_as_the_balanced_one(job):
    ranks = [sampled_jobs.Rank() for _ in range(3)]
    for number, rank in enumerate(ranks):
        for step in range(30):
            rank.step(step, 40, [(FORCE, RUNNING, 39 if number == 1 and step >= 20 else 9)])
    sampled_jobs.write(job, ranks)
    now = job.stragglers()["findings"][0]["gain_now"]
    assert f" Sharing it would now save {now:.0%} of the time.\n" in job.tool("stragglers trace.h5").stdout


def in_python(function, line):
    return sampled_jobs.Place(0, function, "/src/train.py", line, "", "")


FOR_THE_GIL = (in_python("update", 7), sampled_jobs.in_library(0x70, "pthread_cond_timedwait"))
FOR_A_LOCK = (in_python("update", 7), sampled_jobs.in_library(0x80, "sem_wait"))
IN_BYTECODE = (in_python("log_metrics", 20),)
IN_AN_EXTENSION = (*IN_BYTECODE, sampled_jobs.in_library(0x90, "sgemm", "/lib/libblas.so"))


@pytest.mark.parametrize(
    "wait, meanwhile, busy_ranks, function, location",
    [
        (FOR_THE_GIL, IN_BYTECODE, [1], "log_metrics", "train.py:20"),
        (FOR_THE_GIL, IN_BYTECODE, [], "update", "train.py:7"),
        (FOR_THE_GIL, IN_AN_EXTENSION, [1], "update", "train.py:7"),
        (FOR_A_LOCK, IN_BYTECODE, [1], "update", "train.py:7"),
    ],
    ids=["the GIL", "no holder", "an extension", "a lock"],
)
def test_a_wait_for_the_gil_names_its_holder(job, wait, meanwhile, busy_ranks, function, location):
    ranks = sampled_jobs.simulate(
        lambda rank: [(FORCE, RUNNING, 9), *([(wait, BLOCKED, 20)] if rank == 1 else [])], steps=30
    )
    for rank, step, tick in itertools.product(busy_ranks, range(30), range(9, 29)):
        ranks[rank].sample(30 * step + tick + 0.5, meanwhile, step=step, thread=101)
    sampled_jobs.write(job, ranks)
    finding = job.stragglers()["findings"][0]
    told = [finding[key] for key in ("ranks", "mechanism", "cause", "function", "location")]
    assert told == [[1], "blocked", function, function, location]
    assert ("holds Python's GIL" in job.tool("stragglers trace.h5").stdout) == (function == "log_metrics")


def test_stripped_code_with_no_named_caller_is_named_by_its_offset(job):
    finding = first_finding(job, [(FORCE, RUNNING, 10), (STRIPPED, RUNNING, 20)], [(FORCE, RUNNING, 10)])
    assert (finding["function"], finding["location"]) == ("libfft.so+0x3a10", None)


def test_the_sentence_names_the_function_its_line_and_its_caller(job):
    first_finding(job, [(FORCE, RUNNING, 10), (READ, BLOCKED, 30)], [(FORCE, RUNNING, 10)])
    assert job.tool("stragglers trace.h5").stdout.splitlines()[0] == (
        "Rank 1 is blocked for 30.0 ms longer in every step, in read_shard (data.py:8), from main."
    )
