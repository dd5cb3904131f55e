"""The gain that `stragglers` predicts for a live MPI job, beside that of running it again without its delay.

Four ranks and 20 steps. The jobs' work is sleep, and of three runs the shortest counts.
"""

import json
import os
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

from bench import Row, Skipped, cost
from harness import MPI_SETTINGS, ROOT, TRACEGATHER, script, traced

HALF_BOX = ROOT.parent / "shared/cases/mpi/halfbox.lmp"
RING = " ".join(f"on {rank} [ send {(rank + 1) % 4} recv {(rank + 3) % 4} ]" for rank in range(4))
CHAIN = "on 0 [ send 1 ] on 1 [ recv 0 work b 6 send 2 ] on 2 [ recv 1 work c 6 ]"
STEPS = {
    "all-reduce": "work load 4 on 2 [ work load DELAY ] work solve 20 allreduce",
    "ring": f"work solve 40 on 1 [ work save DELAY ] {RING}",
    "chain, part of the delay in slack": f"on 0 [ work a 4 work a DELAY ] {CHAIN} on 3 [ work d 22 ] barrier",
}


def judge(folder: Path, step: str, delay: int) -> dict:
    program = script(f"init barrier repeat 22 [ push step {step.replace('DELAY', str(delay))} pop ] finalize")
    verdicts = []
    for _ in range(3):
        cost(traced(program, "--step-range step --steps 2:22", 4), folder, os.environ | MPI_SETTINGS)
        verdicts.append(json.loads(cost([TRACEGATHER, "stragglers", "trace.h5", "--json"], folder).output))
    return min(verdicts, key=lambda verdict: verdict["replay"]["measured_ns"])


def judge_lammps(folder: Path, cure: int) -> dict:
    program = ["lmp", "-in", HALF_BOX, "-var", "cure", cure, "-log", "none"]
    cost(traced(program, "", 2), folder, os.environ | MPI_SETTINGS)
    return json.loads(cost([TRACEGATHER, "stragglers", "trace.h5", "--json"], folder).output)


def measure_lammps(folder: Path) -> Row | Skipped:
    if not HALF_BOX.exists() or not shutil.which("lmp"):
        return Skipped("Error of the gain, LAMMPS", f"it needs lmp and {HALF_BOX}")
    pairs = [(judge_lammps(folder, 0), judge_lammps(folder, 1)) for _ in range(11)]
    predicted = statistics.median(100 * slow["findings"][0]["gain_if_balanced"] for slow, _ in pairs)
    gain = statistics.median(
        100 * (1 - fixed["replay"]["measured_ns"] / slow["replay"]["measured_ns"]) for slow, fixed in pairs
    )
    what = f"Error of the balanced gain, LAMMPS ({predicted:.1f}% predicted, {gain:.1f}% on a rerun)"
    return Row(what, abs(predicted - gain), "points", "the limit", 5, at_most=1)


def measure(folder: Path) -> Iterator[Row | Skipped]:
    yield measure_lammps(folder)
    for name, step in STEPS.items():
        slow, fixed = judge(folder, step, 15), judge(folder, step, 0)
        gain = 100 * (1 - fixed["replay"]["measured_ns"] / slow["replay"]["measured_ns"])
        predicted = 100 * slow["findings"][0]["gain_if_removed"]
        what = f"Error of the gain, {name} ({predicted:.1f}% predicted, {gain:.1f}% on a rerun)"
        yield Row(what, abs(predicted - gain), "points", "the limit", 5, at_most=1)
