"""What recording costs the program's own thread.

One rank runs a loop of 1.5 million NVTX ranges or MPI calls. The figure is that thread's CPU time for each,
the growth of the spool included; for MPI, less that of the untraced loop. The exchange is an 8-byte Irecv,
Send and Wait to itself. All variants take turns, and the least of five runs counts. Every trace is checked
to hold all of its events.

The pause is the elapsed time of tracegather_stop() after a window of NVTX ranges, the median of five runs.
Its peer is torch.profiler's stop and Chrome export of as many record_function ranges, the least of three.
"""

import json
import os
import re
import shutil
import statistics
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from bench import Row, Skipped, cost
from harness import MPI_SETTINGS, PROGRAMS, TRACEGATHER

COUNT = 1_500_000
REPEATS = 5
TRACERS: dict[str, list[object]] = {
    "untraced": [],
    "recording": [TRACEGATHER, "run", "--"],
    "by api": [TRACEGATHER, "run", "--capture", "api", "--"],
    "eztrace": ["eztrace", "-t", "openmpi"],
}
TORCH_PAUSE = """
import time, torch
profile = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])
profile.start()
for _ in range(10000):
    with torch.profiler.record_function("forward"):
        pass
start = time.perf_counter_ns()
profile.stop()
profile.export_chrome_trace("torch.json")
print("ns:", time.perf_counter_ns() - start)
"""


def nanoseconds(command: list[object], folder: Path) -> float:
    return float(re.findall(r"ns: (\S+)", cost(command, folder, os.environ | MPI_SETTINGS).output)[0])


def run(folder: Path, loop: str, tracer: str, count: int = COUNT) -> float:
    (work := folder / "run").mkdir()
    result = nanoseconds(["mpirun", "-n", 1, *TRACERS[tracer], PROGRAMS / "hot-path", loop, count], work)
    if tracer == "recording" or loop == "pause":
        info = json.loads(cost([TRACEGATHER, "info", "trace.h5", "--json"], work).output)
        if info["dropped"] or info["events"] < count:
            raise RuntimeError(f"{loop} lost events: {info}")
    shutil.rmtree(work)
    return result


def least(folder: Path, variants: list[tuple[str, str]]) -> list[float]:
    rounds = [[run(folder, loop, tracer) for loop, tracer in variants] for _ in range(REPEATS)]
    return [min(figures) for figures in zip(*rounds, strict=True)]


def measure_nvtx(folder: Path) -> Iterator[Row]:
    clock, recording, outside = least(
        folder, [("clock", "untraced"), ("nvtx", "recording"), ("nvtx", "by api")]
    )
    yield Row("NVTX push and pop, recording", recording, "ns", "two clock_gettime calls", clock, at_most=1.6)
    yield Row("NVTX push and pop, outside a window", outside, "ns", "recording", recording, times_less=3)


def measure_mpi(folder: Path, loop: str, calls: str) -> Iterator[Row | Skipped]:
    tracers = [name for name in TRACERS if name != "eztrace" or shutil.which("eztrace")]
    untraced, *others = least(folder, [(loop, tracer) for tracer in tracers])
    recording, outside, *peer = (figure - untraced for figure in others)
    what = f"Time added to {calls}"
    yield (
        Row(what, recording, "ns", "EZTrace", peer[0], times_less=3) if peer else Skipped(what, "no eztrace")
    )
    yield Row(f"{what}, outside a window", outside, "ns", "recording", recording, times_less=3)


def measure_pause(folder: Path) -> Iterator[Row | Skipped]:
    small, large = (
        statistics.median(run(folder, "pause", "by api", count) for _ in range(REPEATS)) / 1e3
        for count in (10_000, 10_000_000)
    )
    what = "Pause when a window of 10,000 events closes"
    python = os.environ.get("TG_TORCH_PYTHON", sys.executable if find_spec("torch") else None)
    if python:
        peer = min(nanoseconds([python, "-c", TORCH_PAUSE], folder) for _ in range(3)) / 1e3
        yield Row(what, small, "us", "torch.profiler", peer, times_less=100)
    else:
        yield Skipped(what, "no PyTorch")
    yield Row("The same for 10 million events", large, "us", "10,000 events", small, at_most=2)


def measure(folder: Path) -> Iterator[Row | Skipped]:
    yield from measure_nvtx(folder)
    yield from measure_mpi(folder, "exchange", "an MPI call of an exchange")
    yield from measure_mpi(folder, "reduce", "MPI_Allreduce")
    yield from measure_pause(folder)
