"""--time, on made-up jobs with exact times."""

import json

import pytest
from profiles import host, load
from python_jobs import program, reports
from training import Step, train
from verdicts_told import MS, judge, told

HEALTHY_STEP = 27_020_000


def slow_start(rank, step):
    """Rank 0 loads for a second in step 0, and rank 2 is 15 ms late in every later step."""
    return Step(load=5000 + (1_000_000 * (rank == 0) if step == 0 else 15000 * (rank == 2)))


def seconds(nanoseconds):
    return f"{nanoseconds / 1e9:.9f}"


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("0.002:0.005", [("outer", 2, 5, True), ("second", 3, 4, False)]),
        (":.0015", [("outer", 0, 1.5, True), ("first", 1, 1.5, True)]),
        ("0.0035:", [("outer", 3.5, 10, False), ("second", 3.5, 4, False), ("third", 5, 6, False)]),
    ],
)
def test_events_are_cut_at_the_edges(job, time, expected):
    inner = [host(name, start, 1000) for name, start in (("first", 1000), ("second", 3000), ("third", 5000))]
    load(job, [host("outer", 0, 10000), *inner])
    events = job.chrome(f"--time {time}").events
    assert [(e.name, e.start / MS, e.end / MS, "unfinished" in e.args) for e in events] == expected


def test_it_leaves_out_a_slow_start(job):
    train(job, slow_start)
    assert told(judge(job), "ranks") == [([0],), ([2],)]
    option = f"--time {seconds(1000 * MS + HEALTHY_STEP)}:"
    verdict = judge(job, option)
    assert told(verdict, "ranks", "steps", "gain") == [([2], list(range(1, 12)), round(15000 / 42020, 4))]
    assert verdict == judge(job, "--steps 1:12")
    assert json.loads(job.tool(f"diff trace.h5 trace.h5 --json {option}").stdout) == json.loads(
        job.tool("diff trace.h5 trace.h5 --json --steps 1:12").stdout
    )
    assert len(job.chakra(option).named("gemm", 0)) == 11
    assert "Rank 2 spends 15.0 ms" in job.tool(f"report trace.h5 -o - {option}").stdout


def test_only_the_selected_part_of_a_wait_counts(job):
    train(job, slow_start, steps=48)
    verdict = judge(job, "--time 0.9:")
    assert verdict["replay"]["measured_ns"] == 100 * MS + HEALTHY_STEP + 47 * (HEALTHY_STEP + 15 * MS)
    assert verdict["ranks"][0]["caused_ns"] == pytest.approx(3 * 125 * MS, rel=1e-3)
    cut = judge(job, "--time 0.9: --memory 50K")
    assert cut["sections"] > 1 and cut | {"sections": 1} == verdict


def test_python_takes_a_pair_of_seconds(job):
    train(job, slow_start)
    text = """
        trace = tg.open("trace.h5")
        report(trace.events(time=(1e-3, 0.002), ranks=0, kinds="range")["duration"].tolist())
        report([trace.stragglers(time=(1.2, None)), trace.summary(time=":1.1")])
        """
    durations, analyses = reports(job.execute(program(job, text)))
    summary = json.loads(job.tool("summary trace.h5 --json --time :1.1").stdout)
    assert durations == [MS, MS] and analyses == [job.stragglers("--time 1.2:"), summary]
    assert summary != json.loads(job.tool("summary trace.h5 --json").stdout)


@pytest.mark.parametrize("time", ["3", "2:1", "1:1", "-1:2", "1s:2s", ".:2", "1:2:3", "0:1e3", "9999999999:"])
def test_a_bad_interval_is_a_usage_error(job, time):
    assert "is not A:B in seconds" in job.tool(f"summary trace.h5 --time={time}", status=2).stderr


def test_a_time_after_the_end_is_refused(job):
    train(job, slow_start)
    assert "no event of trace.h5" in job.tool("stragglers trace.h5 --time 5:", status=1).stderr
