"""What a trace of LAMMPS costs to pack and to store.

Two ranks run measure_lammps.py's melt, traced whole. The size is that of the whole file, or of
EZTrace's whole folder for the same run, over our number of events.

The trace's batches then go through each stage again, in turns, and the least CPU time of seven counts.
Packing is sorting, making columns, deflating and writing the outbox; reading the spool is left out. HDF5 gets
the same columns ready made, for its shuffle and deflate filters at level 1. Storing is all of rank 0's part
beyond MPI: the inbox, the checksum, the chunks, and a commit for each megabyte.
"""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from bench import Row, Skipped, cost
from harness import MPI_SETTINGS, PROGRAMS, TRACEGATHER, traced
from measure_lammps import MELT

LAMMPS = ["lmp", "-in", "in.melt", "-log", "none"]


def measure(folder: Path) -> Iterator[Row | Skipped]:
    if not shutil.which("lmp"):
        yield Skipped("Trace size, packing and storing", "no LAMMPS")
        return
    (folder / "in.melt").write_text(MELT)
    environment = os.environ | MPI_SETTINGS
    cost(traced(LAMMPS, ranks=2), folder, environment)
    info = json.loads(cost([TRACEGATHER, "info", "trace.h5", "--json"], folder).output)
    if info["dropped"] or not info["complete"]:
        raise RuntimeError(f"events were lost: {info}")
    size = (folder / "trace.h5").stat().st_size / info["events"]
    yield Row("Trace size on LAMMPS", size, "B/event", "a limit", 8, at_most=1)
    if shutil.which("eztrace"):
        cost(["mpirun", "-n", 2, "eztrace", "-t", "openmpi", *LAMMPS], folder, environment)
        peer = sum(path.stat().st_size for path in folder.glob("*_trace/**/*") if path.is_file())
        yield Row("The same", size, "B/event", "EZTrace", peer / info["events"])
    else:
        yield Skipped("Trace size beside EZTrace's", "no eztrace")

    times = json.loads(cost([PROGRAMS / "packing", "trace.h5", "."], folder).output)
    yield Row("Packing an event", times["pack"], "ns", "HDF5's filters", times["filter"], times_less=3)
    yield Row("Storing an event on rank 0", times["store"], "ns", "packing it", times["pack"], times_less=5)
