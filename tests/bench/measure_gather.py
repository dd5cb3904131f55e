"""How the gather, the clock sync and rank 0's storing grow with the number of ranks.

A round is rank 0's CPU time for one in which nobody has anything to send, over shared memory, the median of
21; it sleeps between polls, so its caches are cold, as in a program. A sync is the elapsed time with a clock
for each rank, the least of five; it needs time namespaces. Storing takes the batches of a generated job, of
1,220 events each, through the stages that measure_store.py describes.
"""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench import Row, Skipped, cost
from harness import MPI_SETTINGS, PROGRAMS

OWN_CLOCK = ["unshare", "--time", "--fork"]
BATCH_EVENTS = 1220


def gather_cost(ranks: int, shape: str, wrapper: list[str]) -> dict:
    command: list[object] = ["mpirun", "-n", ranks, *wrapper, PROGRAMS / "gather-cost", shape]
    return json.loads(cost(command, env=os.environ | MPI_SETTINGS).output)


def storing_cost(folder: Path, ranks: int) -> float:
    cost([PROGRAMS / "large-job", ranks, 5, f"{ranks}.h5"], folder)
    return (
        float(json.loads(cost([PROGRAMS / "packing", f"{ranks}.h5", "."], folder).output)["store"])
        * BATCH_EVENTS
        / 1e3
    )


def measure(folder: Path) -> Iterator[Row | Skipped]:
    has_clocks = subprocess.run([*OWN_CLOCK, "true"], capture_output=True, check=False).returncode == 0
    if not has_clocks:
        yield Skipped("A clock sync", "no time namespaces")
    syncs = {}
    for ranks in (4, 16, 32, 64):
        ours, flat = gather_cost(ranks, "grouped", OWN_CLOCK * has_clocks), gather_cost(ranks, "flat", [])
        yield Row(
            f"A round of the gather, {ranks} ranks",
            ours["round_ns"] / 1e3,
            "us",
            "without groups",
            flat["round_ns"] / 1e3,
        )
        syncs[ranks] = ours["sync_ns"] / 1e6
    for ranks in (16, 32, 64) * has_clocks:
        yield Row(f"A sync of {ranks} clocks", syncs[ranks], "ms", "of 4", syncs[4])
    yield Row(
        "Storing a batch, 1,024 ranks", storing_cost(folder, 1024), "us", "64 ranks", storing_cost(folder, 64)
    )
