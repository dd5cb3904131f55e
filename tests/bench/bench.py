"""What a benchmark is made of.

A module measure_NAME.py has one function, measure(folder), which gets an empty temporary folder and yields
a Row for each line of the table. It yields a Skipped in place of rows whose peer or data is absent.
"""

import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness import MPI_SETTINGS


@dataclass
class Row:
    """Two costs in one unit. Give at most one target; a fixed limit is a baseline with at_most=1."""

    what: str
    ours: float
    unit: str
    beside: str
    theirs: float
    at_most: float | None = None  # ours / theirs
    times_less: float | None = None  # theirs / ours, at least


@dataclass
class Skipped:
    what: str
    why: str


@dataclass
class Cost:
    cpu_s: float
    wall_s: float
    peak_mb: float
    output: str


def cost(command: list[object], cwd: Path | None = None, env: dict[str, str] | None = None) -> Cost:
    """Runs a command, which must succeed, from its start-up to its exit, children included."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), cwd=cwd, env=env, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} ended with status {process.returncode}:\n{errors.read()}")
        return Cost(usage.ru_utime + usage.ru_stime, wall_s, usage.ru_maxrss * 1024 / 1e6, output.read())


def on_two_cores(command: list[object], cwd: Path) -> Cost:
    """Runs two bound ranks that never yield, so that their agents take their time from them."""
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    launcher = ["taskset", "-c", cores, "mpirun", "--cpu-set", cores, "--bind-to", "core", "-n", 2]
    settings = {name: value for name, value in MPI_SETTINGS.items() if not re.search("bind|yield", name)}
    return cost([*launcher, *command], cwd, os.environ | settings)
