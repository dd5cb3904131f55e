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


@pytest.mark.parametrize(
    ("name", "count", "seconds", "redone"),
    [
        ("lammps-half-box", r"for (\d+) steps", r"Loop time of (\S+)", None),
        ("lammps-healthy", r"for (\d+) steps", r"Loop time of (\S+)", None),
        ("gromacs", r"over (\d+) steps", r"Time: +\S+ +(\S+)", None),
        ("espresso", r"in +(\d+) iterations", r"([\d.]+)s WALL", "was too large"),
    ],
)
def test_the_main_loop_is_that_of_the_log(job, name, count, seconds, redone):
    log, verdict = (REAL / f"{name}.txt").read_text(), verdict_on(job, name)
    loop = verdict["main_loop"]
    assert loop["iterations"] == int(re.search(count, log)[1]) + (log.count(redone) if redone else 0)
    assert loop["loop_ns"] / 1e9 == pytest.approx(float(re.search(seconds, log)[1]), rel=0.05)
    parts = loop["setup_ns"] + loop["loop_ns"] + loop["wrap_up_ns"]
    assert parts == pytest.approx(verdict["replay"]["measured_ns"], rel=0.01)
    assert judge(job, "--memory 1K") | {"sections": 1} == verdict


def test_lammps_is_told_in_its_own_steps(job):
    _, least, most = lammps_timings("lammps-half-box")
    verdict = verdict_on(job, "lammps-half-box")
    assert told(verdict, "part", "shape", "iterations") == [("loop", "steady", 200)]
    assert verdict["findings"][0]["delay_ns"] / 1e9 == pytest.approx((most - least) / 200, rel=0.05)
    assert [(found["part"], found["shape"]) for found in verdict["minor"]] == [("setup", "one-off")]
    text = job.tool("stragglers trace.h5").stdout
    assert text.startswith("Rank 0 spends 4.4 ms more in (unannotated code) in each iteration, and ")
    assert "Rank 0 spends 18.1 ms more in (unannotated code) during set-up, before the main loop." in text
    assert "The main loop takes 898.3 ms, in 200 iterations of 4.5 ms. Set-up takes 23.4 ms." in text
    later = judge(job, f"--time {verdict['main_loop']['start_ns'] / 1e9}:")
    assert (later["main_loop"]["iterations"], later["minor"]) == (200, [])


def test_what_a_selection_cuts_into_is_not_called_set_up(job):
    start = verdict_on(job, "lammps-half-box")["main_loop"]["start_ns"] / 1e9
    option = f"--time {start - 0.016}:{start + 0.3}"
    assert told(judge(job, option), "part") == [("loop",), ("before_loop",)]
    text = job.tool(f"stragglers trace.h5 {option}").stdout
    assert "before the first iteration that is seen" in text and "et-up" not in text and "rap-up" not in text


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
