"""What slows all ranks, and where the trace is blind."""

import re

import pytest
from harness import ROOT
from importing import run_import, save
from profiles import host, kernel
from training import Step, record, slow_loader, train
from verdicts_told import judge


def bottlenecks(verdict):
    return [(found["kind"], found["cause"], found["share"]) for found in verdict["bottlenecks"]]


def test_the_efficiencies_are_those_of_the_gpus(job):
    train(job, lambda rank, _: Step(load=1000, gemm=40000 if rank == 0 else 20000))
    assert judge(job)["efficiency"] == {
        "parallel": round(25000 / 43020, 4),
        "load_balance": 0.625,
        "serialisation": round(40000 / 41020, 4),
        "transfer": round(41020 / 43020, 4),
    }


@pytest.mark.parametrize(
    ("step", "expected", "words"),
    [
        (Step(load=30000), ("input", "data_load", 30000 / 52020), "Input: ranks spend 58% of the run"),
        (Step(load=30000, loader="plan"), ("launch", "plan", 30000 / 52020), "Launches: GPUs spend 58%"),
        (
            Step(load=1000, transfer=30000),
            ("transfer", "ncclDevKernel_allreduce", 30000 / 51020),
            "Communication: ranks spend 59%",
        ),
    ],
)
def test_no_straggler_says_what_does_limit_the_job(job, step, expected, words):
    train(job, lambda *_: step)
    verdict = judge(job)
    assert verdict["verdict"] == "none"
    assert bottlenecks(verdict) == [(*expected[:2], pytest.approx(expected[2], abs=5e-4))]
    assert words in job.tool("stragglers trace.h5").stdout


def test_one_ranks_delay_is_no_bottleneck_of_all(job):
    train(job, lambda rank, _: Step(load=50000 if rank == 2 else 1000))
    verdict = judge(job)
    assert bottlenecks(verdict) == []
    assert verdict["waiting"]["findings"] == round(0.75 * 49000 / 72020, 4)


def test_the_share_that_is_inferred_replaces_the_unchanged_replay(job):
    train(job, slow_loader)
    text = job.tool("stragglers trace.h5").stdout
    inferred = judge(job)["replay"]["inferred"]
    assert 0 < inferred < 0.5 and f"critical path, {100 * inferred:.0f}% are inferred" in text
    assert "Replayed" not in text


def test_unmatched_communication_gives_no_all_clear(job):
    """Rank 0 spends two long times in a receive that nobody is seen to serve."""
    for rank, events in enumerate(
        record(2, 8, lambda _, step: Step(load=100000 if step in (2, 5) else 1000))
    ):
        for event in events:
            if rank == 0 and event["dur"] == 100000:
                event["name"] = "gloo:recv"
        save(job, f"in/rank{rank}.json", events)
    run_import(job)
    verdict = judge(job)
    assert (verdict["verdict"], verdict["matched"], verdict["unmatched"]) == ("unknown", 8, 2)
    assert verdict["reason"].startswith(
        "26% of the time is spent in communication whose other side is unknown"
    )


def test_the_tracers_time_gives_no_all_clear(job):
    for rank, events in enumerate(record(2, 8, lambda *_: Step(load=7000))):
        loads = [event for event in events if event["name"] == "data_load"]
        pauses = [host("flush", 0, 6000, "overhead") | {"ts": event["ts"]} for event in loads]
        save(job, f"in/rank{rank}.json", events + pauses)
    run_import(job)
    verdict = judge(job)
    assert verdict["verdict"] == "unknown"
    assert verdict["reason"].startswith("21% of the time is the tracer's own")


def test_dropped_events_give_no_all_clear(job):
    for rank, events in enumerate(record(2, 8, lambda *_: Step())):
        timeless = [kernel("lost", 1000 + number, 0, 0) | {"ts": 0} for number in range(5)]
        save(job, f"in/rank{rank}.json", events + timeless)
    run_import(job)
    verdict = judge(job)
    assert verdict["verdict"] == "unknown" and verdict["reason"].startswith("10 events were dropped")


def test_the_manual_has_the_parameters():
    source = (ROOT / "lib/analysis/verdict/parameters.c").read_text()
    values = {
        name: float(value) / float(divisor or 1)
        for name, value, divisor in re.findall(r"\.(\w+) = ([\d.]+)(?: / (\d+))?,", source)
    }
    listed = re.findall(r"^\| `(\w+)` \| ([\d.]+) \|", (ROOT / "docs/method.md").read_text(), re.MULTILINE)
    assert {name: float(value) for name, value in listed} == pytest.approx(values, abs=1e-3) and values
