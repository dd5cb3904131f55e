"""The verdict on small traces of real programs, which are in the repository and so run in any clone.

tests/fixtures/real/record made them. The truth is the program's own timings, in a text file beside each.
"""

import re
import shutil

import pytest
from harness import ROOT
from importing import run_import
from verdicts_told import MS, judge, told

REAL = ROOT / "tests/fixtures/real"


def verdict_on(job, name):
    if (REAL / name).is_dir():
        run_import(job, REAL / name)
    else:
        shutil.copyfile(REAL / f"{name}.h5", job.trace)
    verdict = judge(job)
    assert verdict["unmatched"] == 0
    return verdict


def lammps_timings(name):
    """Returns the seconds of the loop, and those that the idler and the busier rank spent on their atoms."""
    text = (REAL / f"{name}.txt").read_text()
    rows = [line.split("|") for line in text.splitlines() if line.startswith(("Pair", "Neigh"))]
    least, most = (sum(float(row[column]) for row in rows) for column in (1, 3))
    return float(re.match(r"Loop time of (\S+)", text)[1]), least, most


def loading_times(name):
    """Returns each rank's time in data_load in each step, in nanoseconds."""
    lines = (REAL / f"{name}.txt").read_text().splitlines()
    return [[float(word) * MS for word in line.partition(":")[2].split()] for line in lines]


def test_lammps_with_every_atom_on_rank_0(job):
    loop, least, most = lammps_timings("lammps-half-box")
    verdict = verdict_on(job, "lammps-half-box")
    assert (verdict["verdict"], told(verdict, "ranks", "cause")) == (
        "straggler",
        [([0], "(unannotated code)")],
    )
    assert verdict["efficiency"]["load_balance"] == pytest.approx((least + most) / 2 / most, abs=0.01)
    # LAMMPS's two main sections are a lower bound on the other rank's wait, and its loop an upper one.
    assert most - least < verdict["ranks"][1]["wait_ns"] / 1e9 < loop


def test_lammps_with_its_atoms_shared_evenly(job):
    _, least, most = lammps_timings("lammps-healthy")
    verdict = verdict_on(job, "lammps-healthy")
    assert least > 0.9 * most and (verdict["verdict"], verdict["findings"]) == ("none", [])


@pytest.mark.parametrize("name, slow", [("ddp-slow-rank", 1), ("kineto-slow-rank", 0)])
def test_ddp_with_a_slow_loader(job, name, slow):
    times, verdict = loading_times(name), verdict_on(job, name)
    assert (verdict["verdict"], verdict["matched"]) == ("straggler", 10)
    assert told(verdict, "ranks", "cause", "pattern") == [([slow], "data_load", "persistent")]
    delay = verdict["findings"][0]["delay_ns"]
    measured = [late - early for late, early in zip(times[slow], times[1 - slow], strict=True)]
    # The program prints its times to a tenth of a millisecond.
    assert min(measured) - MS / 10 <= delay <= max(measured) + MS / 10
    assert delay == pytest.approx(50 * MS, rel=0.01)


def test_ddp_with_equal_loaders(job):
    times, verdict = loading_times("ddp-healthy"), verdict_on(job, "ddp-healthy")
    assert sum(times[0]) == pytest.approx(sum(times[1]), rel=0.02)
    assert (verdict["verdict"], verdict["matched"], verdict["findings"]) == ("none", 10, [])
    assert [bottleneck["kind"] for bottleneck in verdict["bottlenecks"]] == ["input"]
