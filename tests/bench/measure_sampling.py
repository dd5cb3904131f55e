"""What the sources `os` and `stacks` cost at the default rate, as a share of a rank's CPU time.

Elapsed time is too noisy for half a percent, so the cost is the sum of two parts that are measured apart.

- The observer's CPU time is the kernel's account of its whole life, start-up included. For the agent, that
  of a run without the two sources is subtracted.
- The time lost inside the rank comes from the gaps that gaps.c or gaps.py finds in its own loop. A virtual
  machine makes a thousand gaps a second by itself, so only those count that hold a sample's time or a switch
  to another process, each less its wait for the core. The CPU time of sleeps is added, and what the run
  without the sources lost is subtracted. LAMMPS cannot time itself so, and is charged what gaps.c lost.

Each run takes 20 s, and the observer shares the rank's one core. The peers only record: perf leaves the
unwinding to its report. A sample's size is the growth of the trace, divided by the number of samples.
"""

import ctypes
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import batch_tables
import h5py
import numpy as np
from bench import Row, Skipped, cost
from harness import MPI_SETTINGS, PROGRAMS, traced
from measure_bounded import PR_SET_CHILD_SUBREAPER
from measure_lammps import MELT
from planted import without_perf

SECONDS = 20
LIMIT_PERCENT = 0.5
LIMIT_BYTES = 20
PEERS = {
    "perf": "record -q --no-buildid-cache --call-graph dwarf -F 99 -k monotonic -o perf.data -p",
    "py-spy": "record --nonblocking -r 99 -f raw -o stacks.txt -p",
}


@dataclass
class Run:
    """The costs are percentages of the rank's CPU time."""

    observer: float
    inside: float | None
    samples: int
    trace_bytes: int


def typical_sum(times: np.ndarray) -> float:
    """The median leaves out the moments in which a hypervisor took the core away."""
    return len(times) * float(np.median(times)) if len(times) else 0


def lost_ns(output: str, samples: np.ndarray) -> float | None:
    rows = [line.split() for line in output.splitlines()]
    gaps = np.array([row[1:] for row in rows if row[:1] == ["gap"]], dtype=np.int64)
    sleeps = np.array([row[1] for row in rows if row[:1] == ["sleep"]], dtype=np.int64)
    if len(gaps) == 0:
        return None
    start, length, runnable = gaps.T
    is_sampled = np.searchsorted(samples, start + length) > np.searchsorted(samples, start)
    if is_sampled.sum() < len(samples) / 3:
        raise RuntimeError(f"only {is_sampled.sum()} of {len(samples)} samples lie in a gap")
    kinds = (is_sampled & (runnable == 0), is_sampled & (runnable > 0), ~is_sampled & (runnable > 0))
    return sum(typical_sum((length - runnable)[kind]) for kind in kinds) + typical_sum(sleeps)


def sample_times(folder: Path) -> np.ndarray:
    """Returns them on the monotonic clock, from whichever observer has left a file."""
    times = []
    if (folder / "perf.data").exists():
        listing = cost(["perf", "script", "--ns", "--hide-call-graph", "-F", "time"], folder).output
        times = [int(time.replace(".", "").rstrip(":")) for time in listing.split()]
    elif (folder / "trace.h5").exists():
        with h5py.File(folder / "trace.h5") as trace:
            for batch in trace["sampled_batches"]:
                if batch["samples_count"]:
                    times += list(
                        batch["shift"] + np.cumsum(batch_tables.columns(trace, batch, "samples")["time"])
                    )
    return np.sort(np.array(times, dtype=np.int64))


def start(command: list[object], folder: Path, output: str) -> subprocess.Popen:
    with (folder / output).open("w") as file:
        return subprocess.Popen(
            list(map(str, command)), cwd=folder, env=os.environ | MPI_SETTINGS, stdout=file, stderr=file
        )


def observe(command: list[object], folder: Path, peer: list[object] | None = None) -> Run:
    """The agent leaves its parent, so this process adopts it in order to get its account."""
    trace = folder / "trace.h5"
    for earlier in (trace, folder / "perf.data"):
        earlier.unlink(missing_ok=True)
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    processes = {"rank.log": start(command, folder, "rank.log")}
    rank = processes["rank.log"].pid
    if peer:
        # A peer needs a program that has been loaded.
        time.sleep(0.2)
        processes["peer.log"] = start([*peer, rank], folder, "peer.log")
    cpu_s, statuses = {}, {}
    with suppress(ChildProcessError):
        while True:
            ended, statuses[ended], usage = os.wait4(-1, 0)
            cpu_s[ended] = usage.ru_utime + usage.ru_stime
    prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
    for log, process in processes.items():
        process.returncode = os.waitstatus_to_exitcode(statuses[process.pid])
        if process.returncode:
            raise RuntimeError(f"{process.args} failed:\n{(folder / log).read_text()}")

    rank_s = cpu_s.pop(rank)
    observer_s = cpu_s[processes["peer.log"].pid] if peer else sum(cpu_s.values())
    samples = sample_times(folder)
    lost = lost_ns((folder / "rank.log").read_text(), samples)
    inside = None if lost is None else 100 * lost / 1e9 / rank_s
    return Run(100 * observer_s / rank_s, inside, len(samples), 0 if peer else trace.stat().st_size)


def compare(
    name: str, command: list[object], folder: Path, inside: dict[str, float]
) -> Iterator[Row | Skipped]:
    """`inside` keeps what the last program lost to each observer, for a program that cannot tell."""
    without = observe(traced(command, "--sources nvtx,mpi,cuda,nccl"), folder)

    def total(observer: str, run: Run) -> float:
        if run.inside is not None:
            inside[observer] = run.inside - without.inside
        return inside[observer] + run.observer - (0 if observer in PEERS else without.observer)

    sampled = observe(traced(command), folder)
    if sampled.samples < 10 * SECONDS:
        raise RuntimeError(f"{name} has only {sampled.samples} samples; are perf events allowed?")
    ours = total("allowed", sampled)
    yield Row(f"Sampling {name}, of its CPU time", ours, "%", "a limit", LIMIT_PERCENT, at_most=1)
    yield Row("The part of it inside the rank", inside["allowed"], "%", "the whole", ours)
    for peer, options in PEERS.items():
        if peer == "py-spy" and command[0] != sys.executable:
            continue
        if path := shutil.which(peer, path=f"{Path(sys.executable).parent}:{os.environ['PATH']}"):
            theirs = total(peer, observe(command, folder, [path, *options.split()]))
            yield Row("The whole of it", ours, "%", peer, theirs)
        else:
            yield Skipped(f"The same beside {peer}", "it is not installed")
    refused = total("refused", observe([*without_perf(), *traced(command)], folder))
    yield Row("The same where perf events are refused", refused, "%", "a limit", LIMIT_PERCENT, at_most=1)
    size = (sampled.trace_bytes - without.trace_bytes) / sampled.samples
    yield Row(f"A sample of {name}", size, "B", "a limit", LIMIT_BYTES, at_most=1)


def measure(folder: Path) -> Iterator[Row | Skipped]:
    cores = os.sched_getaffinity(0)
    # An agent moves to any spare core of its launcher's.
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield from measure_programs(folder)
    finally:
        os.sched_setaffinity(0, cores)


def measure_programs(folder: Path) -> Iterator[Row | Skipped]:
    inside: dict[str, float] = {}
    yield from compare("a C program", [PROGRAMS / "gaps", SECONDS, 0], folder, inside)
    if shutil.which("lmp"):
        melt = MELT.replace("0 4", "0 16").replace("run 30000", f"timer timeout {SECONDS}\nrun 100000000")
        (folder / "in.melt").write_text(melt)
        yield from compare("LAMMPS", ["lmp", "-in", "in.melt", "-log", "none"], folder, inside)
    else:
        yield Skipped("Sampling LAMMPS", "it needs lmp")
    python = [sys.executable, Path(__file__).with_name("gaps.py"), SECONDS]
    yield from compare("a Python program", python, folder, inside)
    yield from compare(
        "a C program that sleeps half the time", [PROGRAMS / "gaps", SECONDS, 5], folder, inside
    )
