"""What our own inflate and HDF5 file driver gain on whole commands. Each stays only while it gains a tenth.

The other build of the command has ISA-L's inflate, or zlib's, and HDF5's default driver. The two builds
alternate, and the least CPU time of nine runs counts.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import Row, cost
from harness import MPI_SETTINGS, PROGRAMS, TRACEGATHER, script, traced

RUNS = 9


def least_times(run: Callable[[Path], float]) -> tuple[float, float]:
    runs = [(run(TRACEGATHER), run(PROGRAMS / "tracegather-with-libraries")) for _ in range(RUNS)]
    ours, theirs = map(min, zip(*runs, strict=True))
    return ours, theirs


def measure(folder: Path) -> Iterator[Row]:
    cost([PROGRAMS / "large-job", 256, 80, "large.h5"], folder)
    ours, theirs = least_times(lambda command: cost([command, "summary", "large.h5"], folder).cpu_s)
    yield Row("`summary` of 5 million events", ours, "s", "a library's inflate", theirs, at_most=0.9)

    (deferred := folder / "deferred").mkdir()
    job = script("init repeat 2000 [ start repeat 100 [ push step allreduce pop ] stop ] finalize")
    cost(traced(job, "--defer --capture api --spool-limit 2G", ranks=2), deferred, os.environ | MPI_SETTINGS)

    def merge(command: Path) -> float:
        shutil.copytree(deferred, folder / "copy")
        seconds = cost([command, "merge", "trace.h5"], folder / "copy").cpu_s
        shutil.rmtree(folder / "copy")
        return seconds

    ours, theirs = least_times(merge)
    yield Row("`merge` of 2,000 windows", ours, "s", "HDF5's own driver", theirs, at_most=0.9)
