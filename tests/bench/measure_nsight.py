"""Importing a real export of Nsight Systems, with its rows repeated 10 and 100 times.

The import is timed whole, on one thread, up to the closed trace. The bare scan is a C program that fetches
every value of the same tables and does nothing with them. Each figure is the least of five interleaved runs.
"""

import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from bench import Cost, Row, Skipped, cost
from harness import PROGRAMS, SAMPLES, TRACEGATHER

SAMPLE = SAMPLES / "nsight/two_gpus.sqlite"
KINDS = ("KERNEL", "MEMCPY", "MEMSET", "RUNTIME", "SYNCHRONIZATION")
TABLES = ["NVTX_EVENTS", *(f"CUPTI_ACTIVITY_KIND_{kind}" for kind in KINDS)]
STRIDES = {"start": 310_000_000, "end": 310_000_000, "correlationId": 100_000}
RUNS = 5


def repeat(path: Path, times: int) -> None:
    shutil.copyfile(SAMPLE, path)
    database = sqlite3.connect(path)
    for table in TABLES:
        columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
        (last,) = database.execute(f"SELECT max(rowid) FROM {table}").fetchone()
        values = ", ".join(
            f'"{name}" + {STRIDES[name]} * ?1' if name in STRIDES else name for name in columns
        )
        statement = f"INSERT INTO {table} SELECT {values} FROM {table} WHERE rowid <= {last}"
        database.executemany(statement, [(copy,) for copy in range(1, times)])
    database.commit()
    database.close()


def measure(folder: Path) -> Iterator[Row | Skipped]:
    if not SAMPLE.exists():
        yield Skipped("`import` of Nsight Systems", f"{SAMPLE.name} is absent")
        return
    paths, trace = [folder / f"{times}.sqlite" for times in (10, 100)], folder / "trace.h5"
    for path in paths:
        repeat(path, int(path.stem))
    scans: list[Cost] = []
    imports: dict[Path, list[Cost]] = {path: [] for path in paths}
    for _ in range(RUNS):
        scans.append(cost([PROGRAMS / "bare-scan", paths[1], *TABLES]))
        for path in paths:
            trace.unlink(missing_ok=True)
            imports[path].append(cost([TRACEGATHER, "import", path, "-o", trace, "--threads", 1]))
    rows = int(scans[0].output.split()[0])
    small, large = (min(run.cpu_s for run in imports[path]) for path in paths)
    what = f"`import` of {rows / 1e6:.1f} million rows of Nsight Systems"
    scan = min(run.cpu_s for run in scans)
    yield Row(
        f"{what}, CPU time a row", 1e9 * large / rows, "ns", "a bare scan", 1e9 * scan / rows, at_most=2
    )
    yield Row(f"{what}, CPU time", 1000 * large, "ms", "a tenth of the rows", 1000 * small, at_most=11)
    least, most = (max(run.peak_mb for run in imports[path]) for path in paths)
    yield Row(f"{what}, memory", most, "MB", "a tenth of the rows", least, at_most=1.5)
