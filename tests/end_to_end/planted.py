"""Unannotated programs with a planted fault: how to run one, and what its verdict must say.

test_causes.py runs a few cases, and tests/bench/causes.py runs the whole matrix.
"""

import math
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import PROGRAMS, ROOT, Job, as_an_ordinary_user, traced

SOURCES = {"c": "heat.c", "fortran": "wave.f90", "python": "descent.py"}
COMPILERS = {"c": ["mpicc", "-D_GNU_SOURCE"], "fortran": ["mpif90", "-fallow-argument-mismatch"]}
# Without debug information, nothing could name a function that has been inlined.
FLAGS = ("-O0 -g", "-O2 -g", "-O2 -fno-inline")
BLOCK_BYTES = 65536


@dataclass(frozen=True)
class Fault:
    mechanism: str | None
    function: str | None
    unit: str | None  # It is the unit of the program's argument SIZE.
    languages: tuple[str, ...] = tuple(SOURCES)


FAULTS = {
    "none": Fault(None, None, None),
    # The late rank calls a function that its peers do not.
    "work": Fault("computing", "refine_mesh", "sweeps"),
    # It does more of what all ranks do.
    "load": Fault("computing", "relax", "sweeps"),
    "sleep": Fault("blocked", "await_input", "microseconds"),
    # Another of its threads sleeps while it holds a lock.
    "lock": Fault("blocked", "look_up_table", "microseconds"),
    # It writes blocks, and then waits for them to reach the disk.
    "io": Fault("io", "write_checkpoint", "blocks"),
    # It waits for each line of its log to reach the disk.
    "log": Fault("io", "append_to_log", "lines"),
    # Busy processes, which are no part of the job, run on its core.
    "crowded": Fault("cpu_contention", None, "processes"),
    # It has several busy threads on one core.
    "threads": Fault("cpu_contention", None, "threads"),
    # Every rank has a team of two threads, and the second thread of the late rank has extra work.
    "openmp": Fault("computing", "refine_mesh", "sweeps", ("c", "fortran")),
    # Another of its threads has extra work in Python, for which it holds the GIL.
    "gil": Fault("blocked", "format_metrics", "sweeps", ("python",)),
    "gc": Fault("gc", "free_buffers", "objects", ("python",)),
}


@dataclass(frozen=True)
class Case:
    language: str
    fault: str
    rank: int = 1
    step_ms: float = 5
    delay_ms: float = 40  # The fault adds roughly this to each step.
    flags: str = "-O2 -g"
    refused: bool = False  # The job runs as an ordinary user, to whom perf events are refused.
    ranks: int = 2
    seconds: float = 1.2


def without_perf() -> list:
    return [*as_an_ordinary_user(), PROGRAMS / "without-perf"]


def is_on_a_disk(folder: Path) -> bool:
    kind = subprocess.run(["stat", "-f", "-c", "%T", folder], capture_output=True, text=True, check=True)
    return kind.stdout.strip() not in ("tmpfs", "ramfs")


def share_cores(ranks: int, threads: int = 1) -> list[str]:
    """Returns each rank's cores. It has one for each thread if the machine has enough, and else one."""
    cores = sorted(os.sched_getaffinity(0))
    each = threads if len(cores) >= ranks * threads else 1
    return [",".join(map(str, cores[rank * each : (rank + 1) * each])) for rank in range(ranks)]


def bound(command: list, cores: list[str]) -> list:
    """Returns mpirun's command line for ranks that stay on these cores, and spin while they wait."""
    ranks = [word for own in cores for word in (":", "-n", 1, "taskset", "-c", own, *command)]
    return ["mpirun", "--mca", "mpi_yield_when_idle", 0, *ranks[1:]]


@contextmanager
def busy_processes(count: int, core: str) -> Iterator[None]:
    # The loop ends by itself if its parent is killed. Its own session gives it a full share of the core.
    command = ["taskset", "-c", core, "sh", "-c", "while kill -0 $PPID; do :; done"]
    processes = [subprocess.Popen(command, start_new_session=True) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def time_to_store(folder: Path, size: int, mode: str) -> float:
    times = []
    for _ in range(7):
        with open(os.open(folder / "stored", os.O_WRONLY | os.O_CREAT), mode, buffering=0) as file:
            began = time.perf_counter()
            file.write(b"s" * size)
            os.fsync(file)
            times.append(time.perf_counter() - began)
    return statistics.median(times)


class Programs:
    """Builds each program once, and measures how much of its work takes a given time on this machine."""

    def __init__(self, folder: Path) -> None:
        self.job = Job(folder)
        self.job.environment |= {"OMPI_CC": "gcc", "OMPI_FC": "gfortran"}
        self.unit_seconds: dict[tuple, float] = {}

    def command(self, case: Case) -> list:
        source = ROOT / "tests/programs" / SOURCES[case.language]
        if case.language == "python":
            return [sys.executable, source]
        program = self.job.folder / (source.stem + case.flags.replace(" ", ""))
        if not program.exists():
            self.job.execute(
                [*COMPILERS[case.language], *case.flags.split(), "-fopenmp", "-o", program, source]
            )
        return [program]

    def time_a_unit(self, case: Case, unit: str) -> float:
        if unit == "blocks":
            return time_to_store(self.job.folder, 128 * BLOCK_BYTES, "wb") / 128
        if unit == "lines":
            return time_to_store(self.job.folder, 8, "ab")
        steps, count = 4, 200_000 if unit == "objects" else 2000
        arguments = ["gc", 0, steps, 0, count] if unit == "objects" else ["none", 0, steps, count, 0]
        output = self.job.execute(["mpirun", "-n", 1, *self.command(case), *arguments]).stdout
        return float(output.split()[0]) / (steps * count)

    def count(self, case: Case, unit: str, milliseconds: float) -> int:
        key = (*self.command(case), unit)
        if key not in self.unit_seconds:
            self.unit_seconds[key] = self.time_a_unit(case, unit)
        return math.ceil(milliseconds / 1e3 / self.unit_seconds[key])

    def size(self, case: Case) -> int:
        match unit := FAULTS[case.fault].unit:
            case None:
                return 0
            case "microseconds":
                return round(case.delay_ms * 1e3)
            case "processes":
                return math.ceil(case.delay_ms / case.step_ms)
            case "threads":
                return 2 + math.ceil(case.delay_ms / case.step_ms)
        return self.count(case, unit, case.delay_ms)

    def expected_step_ms(self, case: Case) -> float:
        size = self.size(case)
        if case.fault == "threads":
            # A thread that spins keeps the core for one of the scheduler's slices, of about 3 ms.
            return case.step_ms * size if case.language == "python" else case.step_ms + 3 * size
        if case.fault == "crowded":
            return case.step_ms * (1 + size)
        return case.step_ms + (case.delay_ms if size else 0)

    def run(self, job: Job, case: Case) -> subprocess.CompletedProcess:
        """Traces the case with no option, which leaves trace.h5 in the job's folder."""
        steps = max(10, round(case.seconds * 1e3 / self.expected_step_ms(case)))
        sweeps, size = self.count(case, "sweeps", case.step_ms), self.size(case)
        cores = share_cores(case.ranks, 2 if case.fault == "openmp" else 1)
        command = bound(traced([*self.command(case), case.fault, case.rank, steps, sweeps, size]), cores)
        with busy_processes(size if case.fault == "crowded" else 0, cores[case.rank]):
            return job.execute([*without_perf(), *command] if case.refused else command)


def is_named(function: str | None, told: str | None) -> bool:
    """A name may come with its module or class, as in solver::relax, but it must not be mangled."""
    if function is None or told is None:
        return function == told
    return re.split(r"::|\.", told)[-1] == function


def mistakes(case: Case, verdict: dict) -> dict[str, str]:
    """Returns what the verdict says wrongly, by check: "rank", "mechanism" or "function"."""
    fault, finding = FAULTS[case.fault], next(iter(verdict["findings"]), {})
    if case.fault == "none":
        is_clear = verdict["verdict"] == "none"
        return {} if is_clear else {"rank": f"{verdict['verdict']} {finding.get('ranks', '')}, not none"}
    found = {}
    if finding.get("ranks") != [case.rank]:
        found["rank"] = f"{finding.get('ranks', verdict['verdict'])}, not [{case.rank}]"
    if finding.get("mechanism") != fault.mechanism:
        found["mechanism"] = f"{finding.get('mechanism')}, not {fault.mechanism}"
    told = finding.get("function")
    # Without perf events a running thread has no native stack, so it is right to name no function.
    cannot_know = case.refused and case.language != "python" and fault.mechanism == "computing"
    if not finding or not (is_named(fault.function, told) or (cannot_know and told is None)):
        found["function"] = f"{told}, not {fault.function}"
    return found
