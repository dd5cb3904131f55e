"""The verdict on the sample data: traces of real programs, whose truth was planted or measured by a rerun."""

import json
import random
import shutil

import pytest
from importing import moved, original, run_import, save
from profiles import DATA, load_sample, needs_samples
from verdicts_told import MS, judge, told

HARD = json.loads((DATA / "verdicts/expected.json").read_text()) if DATA.exists() else {}


def load_hard(job, name):
    if name.endswith(".h5"):
        shutil.copyfile(DATA / "verdicts" / name, job.trace)
    else:
        load_sample(job, f"verdicts/{name}")


@needs_samples
@pytest.mark.parametrize("name", [name for name in HARD if not name.startswith("import_")])
def test_hard_cases(job, name):
    load_hard(job, name)
    expected, verdict = HARD[name], judge(job)
    assert verdict["verdict"] in expected["verdict"]
    assert judge(job, "--memory 1K") | {"sections": 1} == verdict
    if verdict["verdict"] == "unknown":
        return
    findings = verdict["findings"]
    found = (findings[0] if findings else {}) | verdict["efficiency"]
    found |= {"ranks": sorted({rank for finding in findings for rank in finding["ranks"]})}
    found |= {"findings": len(findings), "matched": verdict["matched"]}
    for key, value in expected.items():
        if key == "bottleneck":
            assert value in [bottleneck["kind"] for bottleneck in verdict["bottlenecks"]]
        elif key not in ("truth", "verdict"):
            assert found[key] == (pytest.approx(value, abs=0.05) if isinstance(value, float) else value), key


@needs_samples
@pytest.mark.parametrize(
    ("name", "sentences"),
    [
        (
            "lammps_half.h5",
            [
                "in each iteration",
                "would save 48% of the run, and 95% if it could vanish",
                "in 300 iterations",
            ],
        ),
        ("onset.h5", ["in load in each step since step 344.", "It now costs 41% of the time."]),
        ("python_stack.h5", ["Rank 1 spends 50.0 ms more in read_shard (with_stack.py:4) in every step."]),
        ("slow_link.h5", ["Messages from rank 2 to rank 3 take", "Rank 2 runs on host node2."]),
        ("farm_healthy.h5", ["No straggler", "Ranks wait 25% of their time: 25% as an idle master."]),
        ("farm_slow_worker.h5", ["The master deals it fewer tasks", "would save 22% of the run."]),
        (
            "poll_with_sleep.h5",
            ["No verdict: 25% of the time lies between tests", "mark the work with ranges"],
        ),
        ("two_groups", ["Rank 2 waits for it; curing it would save 47% of its group's run."]),
    ],
)
def test_their_sentences(job, name, sentences):
    load_hard(job, name)
    text = job.tool("stragglers trace.h5").stdout
    assert [sentence for sentence in sentences if sentence not in text] == []


@needs_samples
@pytest.mark.parametrize("name", sorted(path.name for path in DATA.glob("gloo/*") if path.is_dir()))
def test_gloo_samples(job, name):
    expected = json.loads((DATA / "gloo/expected.json").read_text())[name]
    load_sample(job, f"gloo/{name}")
    verdict = judge(job)
    planted = [([expected["rank"]], expected["cause"], expected["pattern"])] if expected["cause"] else []
    assert told(verdict, "ranks", "cause", "pattern")[:1] == planted
    assert verdict["verdict"] == ("straggler" if planted else "none")


def load_moved(job, name, seed):
    """Each rank's clock is moved by up to 25 ms, unless the seed is None."""
    if seed is None:
        return load_sample(job, name)
    chance = random.Random(seed)
    for path in sorted((DATA / name).iterdir()):
        document = original(path)
        events = moved(document.pop("traceEvents"), chance.randint(-25000, 25000))
        save(job, f"in/{document['distributedInfo']['rank']}.json", events, **document)
    return run_import(job)


@needs_samples
@pytest.mark.parametrize("seed", [None, 7])
class TestSamplesWithTheirClocksMovedOrNot:
    def test_one_worker(self, job, seed):
        load_moved(job, "megatron/one_worker", seed)
        verdict = judge(job)
        assert (verdict["verdict"], verdict["findings"][0]["ranks"]) == ("straggler", [0])
        assert verdict["findings"][0]["gain"] == pytest.approx(0.49, abs=0.10)

    def test_last_stage(self, job, seed):
        load_moved(job, "megatron/last_stage", seed)
        verdict = judge(job)
        assert (verdict["verdict"], told(verdict, "ranks", "scope")[0]) == ("imbalance", ([6, 7], "stage"))

    def test_uneven_input(self, job, seed):
        load_moved(job, "megatron/uneven_input", seed)
        verdict = judge(job)
        assert (verdict["verdict"], verdict["findings"][0]["scope"]) == ("imbalance", "moving")

    def test_dlrm(self, job, seed):
        load_moved(job, "kineto/dlrm_8rank", seed)
        assert min(judge(job)["ranks"], key=lambda rank: rank["wait_ns"])["rank"] == 7


@needs_samples
@pytest.mark.parametrize("name", ["clock_skew", "first_collective_missing", "stray_files"])
def test_odd_samples(job, name):
    load_sample(job, f"odd/{name}")
    assert told(judge(job), "ranks", "cause", "delay_ns") == [([1], "data_load", 5 * MS)]
