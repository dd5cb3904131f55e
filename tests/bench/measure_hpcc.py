"""hpcc, which polls millions of times a second, beside the same job untraced.

It runs Debian's example input with a matrix of order 2,000, on two bound ranks and two cores. The figure is
the elapsed time of mpirun, by whose end the trace is closed. The variants take turns, and the median of 25
runs counts, because single runs differ by a fifth.
"""

import json
import os
import re
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

from bench import Row, Skipped, cost, on_two_cores
from harness import TRACEGATHER

REPEATS = 25
EXAMPLE = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")


def run(folder: Path, tracer: list[object]) -> float:
    (work := folder / "run").mkdir()
    settings = re.sub(r"(?m)^\d+(\s+Ns)$", r"2000\1", EXAMPLE.read_text())
    (work / "hpccinf.txt").write_text(re.sub(r"(?m)^\d+(\s+Ps)$", r"1\1", settings))
    job = on_two_cores([*tracer, "hpcc"], work)
    if tracer:
        info = json.loads(cost([TRACEGATHER, "info", "trace.h5", "--json"], work).output)
        if info["dropped"] or not info["complete"]:
            raise RuntimeError(f"events are missing: {info}")
    shutil.rmtree(work)
    return job.wall_s


def measure(folder: Path) -> Iterator[Row | Skipped]:
    if not EXAMPLE.exists() or len(os.sched_getaffinity(0)) < 2:
        yield Skipped("hpcc", "it needs hpcc and two cores")
        return
    rounds = [[run(folder, tracer) for tracer in ([], [TRACEGATHER, "run", "--"])] for _ in range(REPEATS)]
    untraced, traced = map(statistics.median, zip(*rounds, strict=True))
    yield Row("hpcc, whole command", traced, "s", "untraced", untraced, at_most=1.1)
