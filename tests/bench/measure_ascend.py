"""Importing an Ascend file at two sizes: one rank's real step, repeated 40 and 400 times.

Both sizes are more than the import sorts in memory. Each figure is the least of three runs.
"""

import json
from collections.abc import Iterator
from pathlib import Path

from ascend_files import repeated, rows_of
from bench import Cost, Row, Skipped, cost
from harness import SAMPLES, TRACEGATHER

STEPS, PERIOD_US, RUNS = 40, 200_000, 3


def import_steps(folder: Path, case: str, steps: int) -> tuple[list[Cost], float]:
    """Returns the cost of each run, and the file's megabytes."""
    path, trace = folder / "rank0.json", folder / "trace.h5"
    with path.open("w") as file:
        for index, row in enumerate(repeated(rows_of(case, 0), steps, PERIOD_US)):
            file.write(("," if index else "[") + json.dumps(row))
        file.write("]")
    costs = []
    for _ in range(RUNS):
        trace.unlink(missing_ok=True)
        costs.append(cost([TRACEGATHER, "import", path, "-o", trace]))
    return costs, path.stat().st_size / 1e6


def measure(folder: Path) -> Iterator[Row | Skipped]:
    if not (SAMPLES / "ascend").exists():
        yield Skipped("`import` of an Ascend file", "the samples are absent")
        return
    for level in (0, 1):
        small, small_mb = import_steps(folder, f"ascend/level{level}", STEPS)
        large, large_mb = import_steps(folder, f"ascend/level{level}", 10 * STEPS)
        what, beside = f"`import` of {large_mb:.0f} MB of Ascend's level {level}", f"{small_mb:.0f} MB"
        times = [min(each.cpu_s for each in costs) for costs in (large, small)]
        yield Row(f"{what}, CPU time", times[0], "s", beside, times[1], at_most=12)
        peaks = [min(each.peak_mb for each in costs) for costs in (large, small)]
        yield Row(f"{what}, memory", peaks[0], "MB", beside, peaks[1], at_most=1.25)
