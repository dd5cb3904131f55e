"""Prints each rank's total time under each name: python read_trace.py trace.h5"""

import sys
from collections import Counter
from typing import Any

import h5py
import numpy as np


def column(trace: h5py.File, batch: Any, table: str, name: str) -> Any:
    first, count = int(batch[f"{table}_first"]), int(batch[f"{table}_count"])
    stored = trace[table]
    if trace.attrs["format_version"] > 1:
        stored = stored[str(batch[f"{table}_chunk"])]
    if isinstance(stored, h5py.Group):  # It has a dataset for each column.
        return stored[name][first : first + count]
    return stored[first : first + count][name]


totals: Counter[tuple[int, str]] = Counter()
with h5py.File(sys.argv[1], "r") as trace:  # Add swmr=True for a live or killed trace.
    commit = [row for row in trace["commits"][-2:] if row["file_size"]][-1]
    for batch in trace["batches"][: commit["batches"]]:
        strings = column(trace, batch, "strings", "bytes").tobytes().split(b"\0")
        starts = np.cumsum(column(trace, batch, "events", "start"))
        ends = starts + column(trace, batch, "events", "duration")
        for name, start, end in zip(column(trace, batch, "events", "name"), starts, ends, strict=True):
            totals[int(batch["rank"]), strings[name].decode(errors="replace")] += int(end - start)

for (rank, name), nanoseconds in sorted(totals.items()):
    print(rank, name, nanoseconds)
