"""Makes up the steps of jobs, and shows them to the monitor's watch through tests/bench/watched_job.c."""

import json
import subprocess

import numpy as np
from harness import PROGRAMS

TRANSFER = 0.04  # of a step's work


def steady(steps, work_ms, ranks=4, noise=0.01, seed=0):
    """Returns each step's work by rank. The noise has heavy tails, as that of real machines has."""
    random = np.random.default_rng(seed)
    return work_ms * np.exp(noise * np.clip(random.standard_t(4, (steps, ranks)), -10, 30))


def watch(folder, work, names=None, ranks=None, clearings=0):
    """Returns the signs and rank 0's CPU time. A step lasts as long as its slowest rank, and a transfer."""
    lengths = work.max(axis=1) + TRANSFER * np.median(work)
    lines = (
        f"{(names or {}).get(step, 'forward')} {length:.4f} {' '.join(f'{own:.4f}' for own in row)}\n"
        for step, (length, row) in enumerate(zip(lengths, work, strict=True))
    )
    (folder / "watched.h5").unlink(missing_ok=True)
    command = [PROGRAMS / "watched-job", folder / "watched.h5", str(ranks or work.shape[1]), str(clearings)]
    output = subprocess.run(command, input="".join(lines), text=True, capture_output=True, check=True).stdout
    *signs, cost = map(json.loads, output.splitlines())
    return signs, cost["cpu_s"]
