"""LAMMPS, traced from start to end, beside the same job untraced.

A Lennard-Jones melt of 256 atoms runs for 30,000 steps on two bound ranks, which make an MPI call every 5 us.
The job is held to two cores, so the agents take their time from the ranks. The figures are LAMMPS's own loop
time, and the elapsed time of mpirun, by whose end the trace is closed. The variants take turns, and the least
of 21 runs counts.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from bench import Row, Skipped, cost, on_two_cores
from harness import TRACEGATHER

REPEATS = 21
MELT = """
units lj
atom_style atomic
lattice fcc 0.8442
region box block 0 4 0 4 0 4
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
neighbor 0.3 bin
neigh_modify every 20 delay 0 check no
fix 1 all nve
run 30000
"""


def run(folder: Path, tracer: list[object]) -> tuple[float, float]:
    (work := folder / "run").mkdir()
    job = on_two_cores([*tracer, "lmp", "-in", "../in.melt", "-log", "none"], work)
    if TRACEGATHER in tracer:
        info = json.loads(cost([TRACEGATHER, "info", "trace.h5", "--json"], work).output)
        if info["dropped"] or not info["complete"] or info["events"] < 700_000:
            raise RuntimeError(f"events are missing: {info}")
    shutil.rmtree(work)
    return float(re.findall(r"Loop time of (\S+)", job.output)[0]), job.wall_s


def measure(folder: Path) -> Iterator[Row | Skipped]:
    if not shutil.which("lmp") or len(os.sched_getaffinity(0)) < 2:
        yield Skipped("LAMMPS, 256 atoms", "it needs lmp and two cores")
        return
    (folder / "in.melt").write_text(MELT)
    tracers: list[list[object]] = [[], [TRACEGATHER, "run", "--"]]
    tracers += [["eztrace", "-t", "openmpi"]] if shutil.which("eztrace") else []
    rounds = [[run(folder, tracer) for tracer in tracers] for _ in range(REPEATS)]
    for figure, what in enumerate(["loop time", "whole command"]):
        untraced, traced, *peer = (min(run[figure] for run in runs) for runs in zip(*rounds, strict=True))
        yield Row(f"LAMMPS, 256 atoms, {what}", traced, "s", "untraced", untraced, at_most=1.03)
        if peer:
            yield Row("The same under EZTrace", peer[0], "s", "untraced", untraced)
