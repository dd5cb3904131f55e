"""How long rank 0 takes to store one window of every rank from the shared folder.

Real ranks with --defer each leave a part of 1,000 ranges, one after another, while rank 0's agent is stopped.
The time is from its waking until the folder is empty, which is after the commit, on the local file system.
"""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import Row, Skipped
from harness import Job, script, stopped, traced, wait_until


def storing_time(folder: Path, ranks: int) -> float:
    folder.mkdir()
    job = Job(folder)
    root = job.start(traced(script("await done", "script")), RANK=0, WORLD_SIZE=ranks)
    wait_until(lambda: list(job.folder.glob("*.relay/receipts")), "the trace")
    command = list(map(str, traced(script("repeat 1000 [ work w 0 ]", "script"), "--defer")))

    def run_rank(rank: int) -> None:
        variables = job.environment | {"RANK": str(rank), "WORLD_SIZE": str(ranks)}
        subprocess.run(command, cwd=job.folder, env=variables, check=True)

    try:
        with stopped(job.agents()[0]), ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(run_rank, range(1, ranks)))
            (parts,) = job.folder.glob("*.parts-????????")
        began = time.perf_counter()
        while parts.exists():
            time.sleep(0.002)
        elapsed = time.perf_counter() - began
        if (events := job.info()["events"]) != 1000 * (ranks - 1):
            raise RuntimeError(f"the trace has {events} events")
    finally:
        root.send_signal(signal.SIGTERM)
        root.communicate()
    return elapsed


def measure(folder: Path) -> Iterator[Row | Skipped]:
    small, large = (storing_time(folder / str(ranks), ranks) for ranks in (512, 4096))
    yield Row("Storing a relayed window of 4,096 ranks", large, "s", "512 ranks", small)
