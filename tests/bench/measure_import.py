"""Importing and summarising large_v100, a PyTorch trace of 54 MB, and exporting it for Chrome.

Our commands are timed whole, from start-up to exit, and read the gzipped file. The peers' CPU time is that
of their work alone, without starting Python or importing modules, and json.load is given the file unzipped.
HolisticTraceAnalysis loads the trace and computes what `summary` also has: the temporal, kernel and idle
breakdowns, the overlap and the launch statistics. Each figure is the least of several interleaved runs.
"""

import gzip
import importlib.util
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from bench import Row, Skipped, cost
from harness import ROOT, TRACEGATHER

SAMPLE = ROOT.parent / "shared/data/kineto/large_v100"
ROUNDS, RUNS_A_ROUND = 3, 3

JSON_LOAD = """
import json, sys, time
began = time.process_time()
with open(sys.argv[1]) as file:
    document = json.load(file)
print(time.process_time() - began)
"""

HTA = """
import os, sys
from hta.trace_analysis import TraceAnalysis
def cpu():
    return sum(os.times()[:4])
began = cpu()
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False)
analysis.get_comm_comp_overlap(visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)
analysis.get_idle_time_breakdown(ranks=[1], visualize=False)
analysis.get_cuda_kernel_launch_stats(ranks=[1], visualize=False)
print(cpu() - began)
"""


def run_ours(folder: Path, seen: dict[str, list[float]]) -> None:
    trace, export = folder / "trace.h5", folder / "export.json"
    trace.unlink(missing_ok=True)
    export.unlink(missing_ok=True)
    imported = cost([TRACEGATHER, "import", SAMPLE, "-o", trace])
    summary = cost([TRACEGATHER, "summary", trace])
    seen["both"].append((imported.cpu_s + summary.cpu_s) * 1000)
    seen["memory"].append(max(imported.peak_mb, summary.peak_mb))
    seen["summary"].append(summary.cpu_s * 1000)
    seen["export"].append(cost([TRACEGATHER, "convert", trace, "--to", "chrome", "-o", export]).cpu_s * 1000)


def run_peers(folder: Path, seen: dict[str, list[float]]) -> None:
    seen["gzip"].append(cost(["gzip", "-1", "--keep", "--force", folder / "export.json"]).cpu_s * 1000)
    seen["json"].append(float(cost([sys.executable, "-c", JSON_LOAD, folder / "plain.json"]).output) * 1000)
    if importlib.util.find_spec("hta"):
        hta = cost([sys.executable, "-c", HTA, SAMPLE])
        seen["hta"].append(float(hta.output.split()[-1]) * 1000)
        seen["hta memory"].append(hta.peak_mb)


def measure(folder: Path) -> Iterator[Row | Skipped]:
    if not SAMPLE.exists():
        yield Skipped("`import`, `summary` and the Chrome export", f"{SAMPLE.name} is absent")
        return
    with gzip.open(SAMPLE / "trace.json.gz") as packed, (folder / "plain.json").open("wb") as plain:
        shutil.copyfileobj(packed, plain)
    seen: dict[str, list[float]] = defaultdict(list)
    for _ in range(ROUNDS):
        for _ in range(RUNS_A_ROUND):
            run_ours(folder, seen)
        run_peers(folder, seen)
    least = {name: min(values) for name, values in seen.items()}
    both, again = "`import` plus `summary` of `large_v100`", "`summary` again, from the trace"
    for what, ours, unit, beside, theirs, times_less in [
        (f"{both}, CPU time", "both", "ms", "HolisticTraceAnalysis", "hta", 10),
        (f"{both}, CPU time", "both", "ms", "`json.load`", "json", 3),
        (f"{both}, memory", "memory", "MB", "HolisticTraceAnalysis", "hta memory", 5),
        (again, "summary", "ms", "HolisticTraceAnalysis", "hta", 75),
        (again, "summary", "ms", "`json.load`", "json", 20),
        ("Chrome export of that trace", "export", "ms", "`gzip -1` of its output", "gzip", 2),
    ]:
        if theirs in least:
            yield Row(what, least[ours], unit, beside, least[theirs], times_less=times_less)
        else:
            yield Skipped(what, f"{beside} is not installed")
