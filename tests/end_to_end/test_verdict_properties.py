"""What must hold for every verdict, on seeded jobs of the generator in tests/bench."""

import json
import subprocess
import sys

import pytest
from harness import BUILD, PROGRAMS, ROOT
from verdicts_told import judge

SEEDS = range(300, 330)


def generate(job, seed, *options):
    job.trace.unlink(missing_ok=True)
    return json.loads(job.execute([PROGRAMS / "generated-jobs", *options, seed, job.trace]).stdout)


def accused(verdict):
    return {rank for finding in verdict["findings"] for rank in finding["ranks"]}


def test_generated_jobs():
    command = [sys.executable, ROOT / "tests/bench/verdicts.py", "--json", "--build", BUILD, "--count", "500"]
    rows = json.loads(subprocess.check_output([*command, "--first-seed", "3000"]))["all"]
    assert rows["planted"] + rows["healthy"] == 500 and rows["lost_ns"] == 0
    assert rows["right"] >= 0.99 * rows["planted"] and rows["false_alarms"] <= 0.01 * rows["healthy"]


def test_a_stall_is_taken_from_the_microbatch_that_had_it(job):
    truth = generate(job, 3020)
    assert (truth["program"], truth["shape"]) == ("pipeline", "stalls")
    assert judge(job)["findings"][0]["gain"] == pytest.approx(truth["gain_if_removed"], abs=0.01)


@pytest.mark.parametrize("seed", SEEDS)
def test_more_delay_never_clears_a_rank(job, seed):
    causes = generate(job, seed)["causes"]
    planted = {rank for cause in causes for rank in cause["ranks"]}
    before = accused(judge(job)) & planted
    if causes and len(planted) > 8:
        before &= {causes[0]["ranks"][0]}
    for scale in (2, 8):
        generate(job, seed, "--scale", scale)
        assert accused(judge(job)) >= before


@pytest.mark.parametrize("seed", SEEDS)
def test_memory_and_threads_change_nothing(job, seed):
    steps = generate(job, seed)["steps"]
    whole, cut = judge(job, "--threads 1"), judge(job, "--memory 1K --threads 3")
    assert whole.pop("sections") == 1 and cut.pop("sections") >= steps // 6 - 1
    assert cut == whole


def essence(verdict, number):
    """The verdict with each rank's number replaced. Ranks of equal figures may come in any order."""
    keys = (
        "scope",
        "cause",
        "kind",
        "shape",
        "steps",
        "since_step",
        "delay_ns",
        "gain_if_removed",
        "gain_if_balanced",
    )
    findings = [
        (
            sorted(map(number, found["ranks"])),
            sorted(map(number, found["waiters"])),
            found["link"] and sorted(map(number, found["link"].values())),
            found["hosts"] and sorted(found["hosts"]),
            *(found[key] for key in keys),
        )
        for found in verdict["findings"]
    ]
    waits = {
        number(rank["rank"]): (rank["wait_ns"], rank["caused_ns"], rank["stage"]) for rank in verdict["ranks"]
    }
    return verdict["verdict"], findings, waits, verdict["efficiency"], verdict["bottlenecks"]


@pytest.mark.parametrize("seed", SEEDS)
def test_renumbering_the_ranks_only_renumbers_the_answer(job, seed):
    generate(job, seed, "--exact-clocks")
    before = judge(job)
    permutation = generate(job, seed, "--exact-clocks", "--permutation", seed + 1)["permutation"]
    assert essence(judge(job), int) == essence(before, permutation.__getitem__)
