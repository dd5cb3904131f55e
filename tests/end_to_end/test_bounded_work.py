"""Programs that use NVTX to excess are traced and read in bounded memory, and lose nothing."""

import json
from collections import Counter

import pytest
from harness import PROGRAMS, TRACEGATHER, messages, script, traced

OPEN_RANGES = 65536
FOLDED = "There are too many names to keep apart"


def within(megabytes, command):
    """The limit is on each process's private memory, and so leaves out the spool."""
    return ["prlimit", f"--data={megabytes << 20}", *command]


def record(job, way, count, megabytes=64):
    result = job.execute(within(megabytes, traced([PROGRAMS / "excess", way, count])))
    info = job.info()
    assert (messages(result), info["complete"], info["dropped"]) == ([], True, 0)
    return info["events"]


def read(job, megabytes, *arguments):
    return job.execute(within(megabytes, [TRACEGATHER, *arguments, "trace.h5"])).stdout


def range_counts(summary):
    return {row["name"]: row["count"] for row in json.loads(summary)["job"]["top_ranges"]}


def unfinished(event):
    return bool(event.args.get("unfinished"))


@pytest.mark.parametrize("way, names", [("pushes", ["leak", "tidy"]), ("starts", ["leak"])])
def test_ranges_that_never_end_are_all_kept(job, way, names):
    assert record(job, way, 500_000) == 500_000 * len(names)
    assert range_counts(read(job, 48, "summary", "--json")) == dict.fromkeys(names, 500_000)


def test_only_the_oldest_of_too_many_overlapping_ranges_are_unfinished(job):
    record(job, "overlaps", OPEN_RANGES + 1)
    events = job.chrome().own()
    assert Counter(map(unfinished, events)) == {True: OPEN_RANGES // 2, False: OPEN_RANGES // 2 + 1}
    assert max(e.start for e in events if unfinished(e)) <= min(e.start for e in events if not unfinished(e))


def test_long_ranges_do_not_make_a_reader_load_the_whole_trace(job):
    record(job, "backlog", 2_000_000)
    assert range_counts(read(job, 48, "summary", "--json")) == {"request": 1000, "work": 2_000_000}


def test_the_pop_of_a_range_that_was_written_out_ends_no_other(job):
    """The program also checks the depth that each push and pop returns."""
    record(job, "nesting", 70_000)
    assert Counter((event.name, unfinished(event)) for event in job.chrome().own()) == {
        ("first", True): OPEN_RANGES // 2,
        ("first", False): 35_000 - OPEN_RANGES // 2,
        ("second", False): 35_000,
    }


def test_depths_stay_right_beyond_what_a_thread_remembers(job):
    assert record(job, "nesting", 300_000) == 300_000


def test_a_deep_range_still_marks_a_step(job):
    job.run(
        script("repeat 100 [ push leak ] repeat 3 [ push step mark m pop ]", "script"), "--step-range step"
    )
    assert [event.args["step"] for event in job.chrome().named("m")] == [0, 1, 2]


def test_a_lane_is_used_again_once_its_range_has_ended(job):
    spans = [(10 * i, 95) for i in range(100)] + [(500, 1), (2000, 1)]
    rows = [{"ph": "X", "name": "r", "pid": 1, "tid": 1, "ts": ts, "dur": dur} for ts, dur in spans]
    (job.folder / "rank0.json").write_text(json.dumps({"traceEvents": rows}))
    job.tool("import rank0.json -o trace.h5")
    lanes = [int((event.track + " #1").split("#")[1].split()[0]) for event in job.chrome().named("r")]
    in_turn = [i % 10 + 1 for i in range(100)]
    assert lanes == [*in_turn[:51], 1, *in_turn[51:], 1]


def test_too_many_open_ranges_are_not_all_projected_on_the_gpu(gpu):
    gpu.run(script("cuda repeat 300 [ push leak launch k 7 1 ]", "script"))
    (message,) = messages(gpu.tool("convert trace.h5 --to chrome -o out.json"))
    assert "rank 0 has too many ranges open at once, so 128 may be" in message


def test_too_many_names_are_folded_and_the_costly_ones_kept(job):
    assert record(job, "names", 600_000) == 659_999
    summary = read(job, 96, "summary", "--json")
    counts = range_counts(summary)
    assert (counts["batch 0"], counts["layer 1"]) == (1, 59_999) and counts["batch *"] > 500_000
    assert json.loads(summary)["names_folded_up_to_ns"] < 30_000_000
    verdict = json.loads(read(job, 112, "stragglers", "--json", "--memory", "32M", "--threads", "1"))
    assert verdict["sections"] > 1 and "names_folded_up_to_ns" in verdict
    read(job, 40, "convert", "--to", "chakra", "-o", "et/", "--threads", "1")


def test_names_are_not_folded_below_the_limit(job):
    record(job, "names", 130_000)
    summary = job.tool("summary trace.h5 --json").stdout
    assert "batch *" not in range_counts(summary) and "names_folded_up_to_ns" not in json.loads(summary)


def test_a_straggler_is_found_among_folded_names(job):
    job.run([PROGRAMS / "excess-mpi", "straggler", 140_000], "--step-range step", ranks=2)
    finding = job.stragglers()["findings"][0]
    assert (finding["ranks"], finding["cause"]) == ([1], "data_load")
    for command in ["summary trace.h5", "stragglers trace.h5", "diff trace.h5 trace.h5"]:
        assert FOLDED in job.tool(command).stdout
    job.tool("report trace.h5 -o report.html")
    assert FOLDED in (job.folder / "report.html").read_text()


@pytest.mark.parametrize("way, key", [("domains", "domain"), ("categories", "category")])
def test_each_of_many_domains_and_categories_keeps_its_name(job, way, key):
    record(job, way, 5000)
    assert [event.args[key] for event in job.chrome().own()] == [f"{key} {i}" for i in range(5000)]


def test_a_thread_may_be_renamed_for_every_task(job):
    assert record(job, "renames", 1_000_000, megabytes=48) == 1_000_000


def test_short_lived_threads_keep_their_names(job):
    record(job, "threads", 5000, megabytes=64)
    assert [(event.name, event.track) for event in job.chrome().own()] == [
        (f"task {i}", f"task {i}") for i in range(5000)
    ]


def test_a_spool_limit_below_the_least_is_refused(job):
    assert "from 64K to 1T" in job.run(["true"], "--spool-limit 512", status=2).stderr
