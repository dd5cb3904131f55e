"""Stack samples in `summary`, `diff`, the exports and the Python package, on traces with exact times."""

import json

import exports
import perfetto_processor
import pytest
from python_jobs import program, reports
from sampled_jobs import (
    BLOCKED,
    BLOCKED_IN_IO,
    FORCE,
    IN_MPI,
    MAIN,
    MS,
    POOL,
    READ,
    RUNNING,
    START,
    Place,
    Rank,
    in_library,
    simulate,
    usual_work,
    write,
)
from training import slow_loader, train


def times(part):
    keys = ("running_ns", "blocked_ns", "mpi_ns")
    return [(row["name"], *(row[key] / MS for key in keys)) for row in part["functions"]]


def test_the_summary_lists_the_programs_own_functions_with_mpi_apart(job):
    write(job, simulate())
    summary = exports.summary(job)
    assert times(summary["job"]) == [
        ("force", 500, 0, 0),
        ("read_shard", 0, 150, 0),
        ("libfft.so+0x3a10", 90, 0, 0),
        ("exchange", 0, 0, 430),
    ]
    top = summary["job"]["functions"][0]
    assert (top["file"], top["rank_mean_ns"]) == ("/src/pair.c", 500 * MS // 3)
    assert (top["total_ns"], top["busiest_rank"], top["busiest_total_ns"]) == (500 * MS, 1, 300 * MS)
    assert times(summary["ranks"][2])[::3] == [("force", 100, 0, 0), ("exchange", 0, 0, 210)]
    assert times(exports.summary(job, "--ranks 1 --steps 2:4")["job"])[0] == ("force", 60, 0, 0)
    lines = job.tool("summary trace.h5").stdout.split("Functions, by samples: the mean of a rank\n")[1]
    assert " ".join(lines.splitlines()[1].split()) == "166.7 ms 0 ns 0 ns 1 300.0 ms force (pair.c)"


def test_the_summary_leaves_out_only_the_sleep_of_idle_threads(job):
    (rank,) = simulate(lambda _: [(READ, BLOCKED, 9)], ranks=1)
    callback = (*IN_MPI, Place(0x500, "add\033[2J"))
    for thread, stack, state, weight in [
        (101, POOL, BLOCKED, 5000),
        (101, POOL, RUNNING, 2),
        (101, POOL, BLOCKED_IN_IO, 3),
        (102, FORCE, RUNNING, 30),
        (102, FORCE, BLOCKED, 20),
        (103, [in_library(0x70, "sgemm")], RUNNING, 7),
        (104, (), BLOCKED, 5000),
        (100, (), RUNNING, 6),
        (100, callback, RUNNING, 1),
    ]:
        rank.sample(99.9, stack, state, weight, thread=thread)
    write(job, [rank])
    summary = exports.summary(job)["job"]
    assert times(summary) == [
        ("read_shard", 0, 90, 0),
        ("force", 30, 20, 0),
        ("pool_worker", 2, 3, 0),
        ("add\033[2J", 1, 0, 0),
        ("exchange", 0, 0, 10),
    ]
    assert (summary["libraries_only_ns"], summary["no_stack_ns"]) == (7 * MS, 6 * MS)
    text = job.tool("summary trace.h5").stdout
    assert "6.0 ms has no stack" in text and "\033" not in text


def test_a_rank_without_events_counts_its_main_threads_sleep(job):
    rank = Rank()
    rank.sample(0, READ, BLOCKED, 50)
    rank.sample(0, POOL, BLOCKED, 50, thread=101)
    write(job, [rank])
    assert times(exports.summary(job)["job"]) == [("read_shard", 0, 50, 0)]


def diff(job, before="before.h5"):
    return json.loads(job.tool(f"diff {before} trace.h5 --json").stdout)


def test_diff_compares_functions_by_the_step_and_across_builds(job):
    before = simulate()
    before[0].sample(400, FORCE, weight=1000)  # This is in no step.
    write(job, before, "before.h5")
    rebuilt = (*MAIN, Place(0x280, "force", "/other/pair.c", 13))
    write(
        job, simulate(lambda rank: [(rebuilt, RUNNING, 10), ((), RUNNING, 2), *usual_work(rank)[2:]], steps=7)
    )
    keys = ("name", "file", "change_ns", "rank", "rank_change_ns")
    assert [tuple(row[key] for key in keys) for row in diff(job)["functions"]] == [
        ("force", "pair.c", -6_666_667, 1, -20 * MS),
        ("(no stack)", "", 2 * MS, 0, 2 * MS),
        ("read_shard", "data.py", 0, None, 0),
        ("libfft.so+0x3a10", "", 0, None, 0),
    ]
    first = job.tool("diff before.h5 trace.h5").stdout.split("\nfunctions\n")[1].splitlines()[0]
    assert " ".join(first.split()) == "16.7 ms 10.0 ms -6.7 ms -20.0 ms on rank 1 force (pair.c)"


def test_a_trace_without_samples_has_no_functions(job):
    train(job, slow_loader)
    write(job, simulate(), "before.h5")
    assert "functions" not in diff(job)
    assert "unctions" not in job.tool("summary trace.h5").stdout + job.tool("summary trace.h5 --json").stdout


def test_calls_have_their_sites_in_every_timeline(job):
    write(job, simulate())
    sites = [event.args["site"] for event in exports.timelines(job).events if event.category == "mpi"]
    assert sites == ["exchange (/src/halo.c:40)"] * 30


STACKS = """
    with recursive path(id, names) as (
      select c.id, f.name from stack_profile_callsite c join stack_profile_frame f on f.id = frame_id
      where parent_id is null
      union all
      select c.id, names || ';' || f.name from path join stack_profile_callsite c on parent_id = path.id
      join stack_profile_frame f on f.id = frame_id)
    select printf('%s %s %d %d', thread.name, names, count(*), min(ts)) as line
    from perf_sample join path on path.id = callsite_id join thread using (utid) join process using (upid)
    where process.name glob 'rank 1*' group by utid, names order by min(ts)"""
FRAMES = """
    select distinct printf('%s %s %s %x', f.name, m.name, m.build_id, rel_pc) as line
    from stack_profile_frame f join stack_profile_mapping m on m.id = mapping
    where f.name in ('main', 'read_shard', 'libfft.so+0x3a10') order by 1"""
COUNTERS = """
    select printf('%s %d %d', name, ts / 1e6, value) as line
    from counter join counter_track t on t.id = track_id where name glob 'os: *' order by ts"""
WEIGHTS = """
    select printf('%d %d', count(*), sum(value)) as line
    from counter join counter_track t on t.id = track_id where name = 'sample weight (ns)' """


@pytest.mark.perfetto
def test_perfetto_reads_the_stacks_the_modules_and_the_readings(job):
    ranks = simulate()
    ranks[1].sample(-1, FORCE, step=2)  # This precedes the first event.
    ranks[1].sample(110, (), step=2)
    ranks[1].sample(120, POOL, BLOCKED, 500, step=3, thread=101)
    for start, value in [(0, 1), (80, 1400), (90, 1200), (130, 900), (300, 1)]:
        ranks[1].reading(start, "gpu_clock", value, unit=3)
    ranks[1].reading(80, "no_stacks", 0, detail="refused")
    write(job, ranks)
    path, _ = exports.export(job, "perfetto", "--steps 2:4")
    lists = {"stacks": STACKS, "frames": FRAMES, "counters": COUNTERS, "weights": WEIGHTS}
    questions = {name: f"select group_concat(line, '|') from ({sql})" for name, sql in lists.items()}
    found = perfetto_processor.load(path, questions | {"errors": perfetto_processor.QUESTIONS["errors"]})
    main = "__libc_start_main;main"
    assert found["stacks"].split("|") == [
        f"thread 100 {main};force 52 78500000",
        f"thread 100 {main};force;exp 8 104500000",
        f"thread 100 (blocked in I/O);{main};read_shard;read 10 108500000",
        f"thread 100 {main};libfft.so+0x3a10 6 113500000",
        f"thread 100 {main};exchange;PMPI_Allreduce;poll 2 116500000",
        "thread 101 (blocked);pool_worker;pthread_cond_wait 1 120000000",
    ]
    assert found["frames"].split("|") == [
        "libfft.so+0x3a10 /opt/libfft.so beef 3a10",
        "main /opt/md 00ab12 100",
        "read_shard /src/data.py  8",
    ]
    values = [(80, 1400), (90, 1200), (100, 0), (130, 900), (140, 0)]
    assert found["counters"].split("|") == [f"os: gpu_clock 3 {time} {value}" for time, value in values]
    assert found["weights"] == f"235 {734 * MS}"
    assert found["errors"] == ""


def test_the_package_reads_samples_thread_times_readings_and_sites(job):
    ranks = simulate()
    ranks[1].sample(78.1, (), BLOCKED, 9, step=2, thread=101)
    ranks[1].reading(80, "gpu_clock", 1400, unit=3)
    ranks[1].reading(0, "no_stacks", 0, detail="refused")
    write(job, ranks)
    code = """
        def rows(columns):
            return [dict(zip(columns, row)) for row in zip(*(column.tolist() for column in columns.values()))]

        trace = tg.open("trace.h5")
        report(rows(trace.samples(ranks=1, steps=2)))
        report(rows(trace.thread_times(ranks=2, time=(0.011, 0.012))))
        report(rows(trace.readings()))
        report(trace.frame(kinds="mpi", sites=True)[["function", "file", "line", "stack"]].values.tolist())
        report([len(column) for column in trace.samples(steps=99).values()])
    """
    samples, thread_times, readings, sites, none = reports(job.execute(program(job, code)))
    thread = {"process": 100, "thread": 100, "track": ""}
    assert len(samples) == 40 and none == [0] * 18
    assert [samples[0][key] for key in ("thread", "weight", "function", "stack")] == [101, 9 * MS, "", []]
    assert samples[31] == thread | {
        "rank": 1,
        "window": 0,
        "step": 2,
        "time": START + 108_500_000,
        "weight": MS,
        "state": "blocked_in_io",
        "function": "read_shard",
        "file": "/src/data.py",
        "line": 8,
        "module": "",
        "build_id": "",
        "offset": 0,
        "owner": "own",
        "stack": ["__libc_start_main", "main", "read_shard", "read"],
        "places": [
            ["__libc_start_main", "", 0, "/lib/libc.so.6", "c0ffee", 0x10, "library"],
            ["main", "/src/md.c", 90, "/opt/md", "00ab12", 0x100, "own"],
            ["read_shard", "/src/data.py", 8, "", "", 0, "own"],
            ["read", "", 0, "/lib/libc.so.6", "c0ffee", 0x30, "library"],
        ],
    }
    stripped = [samples[36][key] for key in ("function", "module", "build_id", "offset")]
    assert stripped == ["libfft.so+0x3a10", "/opt/libfft.so", "beef", 0x3A10]
    spent = {"start": START + 10 * MS, "duration": 5 * MS, "running": 0, "runnable": 0, "blocked": 5 * MS}
    assert thread_times == [{"rank": 2, "window": 0} | thread | spent]
    assert [
        [row[key] for key in ("rank", "start", "name", "value", "unit", "detail")] for row in readings
    ] == [
        [1, START, "no_stacks", 0, -1, "refused"],
        [1, START + 80 * MS, "gpu_clock", 1400, 3, ""],
    ]
    assert sites == [["exchange", "/src/halo.c", 40, ["__libc_start_main", "main", "exchange"]]] * 30
