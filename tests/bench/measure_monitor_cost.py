"""What --capture monitor costs a DDP job and an MPI job in CPU time, inside the ranks and outside them.

docs/performance.md has the method.
"""

import contextlib
import ctypes
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import Row, Skipped
from harness import MPI_SETTINGS, PROGRAMS, TRACEGATHER

TRAINING = Path(__file__).with_name("monitored_training.py")
MONITOR = [TRACEGATHER, "run", "--capture", "monitor"]
NARROW, WIDE = 4, 144
RANKS = 2
WARM_UP_BLOCKS = 3
SET_CHILD_SUBREAPER = 36
ENVIRONMENT = os.environ | {name: value for name, value in MPI_SETTINGS.items() if "yield" not in name}
ENVIRONMENT |= {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "PYTHONHASHSEED": "0"}
ENVIRONMENT |= {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_hwloc_base_binding_policy": "core"}

Command = list[object]


@dataclass
class Usage:
    steps: list[float]  # For each second or so, the CPU seconds that the ranks count for a step.
    ranks: float  # The cores that the ranks use.
    others: float  # The cores that all other processes of the job use.


def descendants(pid: int) -> Iterator[int]:
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, path.read_text().split()):
                yield child
                yield from descendants(child)


def cpu_seconds(pid: int) -> float:
    """This is the process's own CPU clock, since /proc/PID/stat counts only in steps of 10 ms."""
    own = time.clock_gettime(~pid << 3 | 2)
    ended_children = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    return own + sum(map(int, ended_children)) / os.sysconf("SC_CLK_TCK")


class Job:
    def __init__(self, folder: Path, command: Command) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        prctl = ctypes.CDLL(None).prctl
        with (self.folder / "log").open("w") as log:
            # The shell adopts the processes that leave their parents, as the agents do.
            self.process = subprocess.Popen(
                ["sh", "-c", '"$@"; exit', "sh", *map(str, command)],
                cwd=self.folder,
                env=ENVIRONMENT,
                stdout=log,
                stderr=log,
                preexec_fn=lambda: prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0),
            )

    def blocks(self) -> dict[int, list[list[float]]]:
        if self.process.poll() is not None:
            raise RuntimeError((self.folder / "log").read_text())
        return {
            int(path.suffix[1:]): [list(map(float, line.split())) for line in path.read_text().splitlines()]
            for path in self.folder.glob("cpu.*")
        }

    def is_warm(self) -> bool:
        return sum(len(blocks) >= WARM_UP_BLOCKS for blocks in self.blocks().values()) == RANKS

    def cpu_times(self) -> dict[int, float]:
        times = {}
        for pid in descendants(self.process.pid):
            with contextlib.suppress(OSError):
                times[pid] = cpu_seconds(pid)
        return times

    def usage_since(self, began: float, before: dict[int, float]) -> Usage:
        elapsed, blocks = time.monotonic() - began, self.blocks()
        used = {pid: (cpu - before.get(pid, 0)) / elapsed for pid, cpu in self.cpu_times().items()}
        steps = [
            statistics.mean(cpu for _, cpu in block)
            for block in zip(*blocks.values(), strict=False)
            if block[0][0] > began
        ]
        ranks = sum(used[pid] for pid in blocks)
        return Usage(steps, ranks, sum(used.values()) - ranks)


def run_together(folder: Path, commands: dict[str, Command], seconds: float) -> dict[str, Usage]:
    jobs = {name: Job(folder, command) for name, command in commands.items()}
    try:
        while not all(job.is_warm() for job in jobs.values()):
            time.sleep(0.5)
        began, before = time.monotonic(), {name: job.cpu_times() for name, job in jobs.items()}
        time.sleep(seconds)
        return {name: job.usage_since(began, before[name]) for name, job in jobs.items()}
    finally:
        for job in jobs.values():
            (job.folder / "stop").touch()
        for job in jobs.values():
            job.process.wait(120)


def training(width: int, takes_slots: bool) -> dict[str, Command]:
    def arguments(peer: str, index: int) -> Command:
        return [width, peer, index / 4 if takes_slots else -1]

    def torchrun(index: int) -> Command:
        launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={RANKS}"]
        return [*launcher, f"--master-port={29601 + index}", TRAINING, *arguments("none", index)]

    found = {"untraced": torchrun(0), "ours": [*MONITOR, "--", *torchrun(1)], "untraced again": torchrun(2)}
    if package := importlib.util.find_spec("traceml_ai"):
        # The command lies in the same prefix as the package, which need not be this Python's.
        launcher = [Path(package.origin).parents[4] / "bin/traceml", "run", f"--nproc-per-node={RANKS}"]
        found["TraceML"] = [*launcher, TRAINING, "--args", *arguments("traceml", 3)]
    return found


def added_to_step(usage: Usage, untraced: Usage) -> float:
    return statistics.median(own - base for own, base in zip(usage.steps, untraced.steps, strict=False))


def added_outside(usage: Usage, untraced: Usage) -> float:
    return (usage.others - untraced.others) / usage.ranks


def measure_training(folder: Path) -> Iterator[Row | Skipped]:
    launches = [run_together(folder, training(NARROW, True), 12) for _ in range(3)]
    inside = {
        name: 100 * statistics.median(added_to_step(run[name], run["untraced"]) for run in launches) / 0.05
        for name in launches[0]
    }
    wide = {
        name: run_together(folder, {name: command}, 10)[name]
        for name, command in training(WIDE, False).items()
        if name != "untraced again"
    }
    outside = {name: 100 * added_outside(usage, wide["untraced"]) for name, usage in wide.items()}
    whole = {name: inside[name] + outside[name] for name in outside}
    yield Row(
        "Monitoring DDP with 50 ms steps, of its CPU time", whole["ours"], "%", "a limit", 0.4, at_most=1
    )
    yield Row("The part inside the ranks", inside["ours"], "%", "untraced again", inside["untraced again"])
    yield Row("The part in other processes", outside["ours"], "%", "the whole", whole["ours"])
    if "TraceML" in whole:
        yield Row("The whole of it", whole["ours"], "%", "TraceML", whole["TraceML"])
        yield Row("The part inside the ranks", inside["ours"], "%", "TraceML", inside["TraceML"])
    else:
        yield Skipped("The same under TraceML", "TraceML is not installed: tools/setup --bench")


def measure_mpi(folder: Path) -> Iterator[Row]:
    launcher, program = ["mpirun", "-n", RANKS], PROGRAMS / "monitored-mpi"
    commands = {
        "untraced": [*launcher, program],
        "ours": [*launcher, *MONITOR, "--step-range", "step", "--", program],
        "untraced again": [*launcher, program],
    }
    turns = [
        {name: run_together(folder, {name: command}, 4)[name] for name, command in commands.items()}
        for _ in range(3)
    ]
    ours, control = (
        100 * statistics.median(added_to_step(turn[name], turn["untraced"]) for turn in turns) / 0.01
        for name in ("ours", "untraced again")
    )
    outside = 100 * statistics.median(added_outside(turn["ours"], turn["untraced"]) for turn in turns)
    whole = ours + outside
    yield Row(
        "Monitoring MPI over TCP with 10 ms steps, of its CPU time", whole, "%", "a limit", 1, at_most=1
    )
    yield Row("The part inside the ranks", ours, "%", "untraced again", control)
    yield Row("The part in other processes", outside, "%", "the whole", whole)


def measure(folder: Path) -> Iterator[Row | Skipped]:
    yield from measure_mpi(folder)
    if importlib.util.find_spec("torch"):
        yield from measure_training(folder)
    else:
        yield Skipped("Monitoring DDP", "PyTorch is not installed: tools/setup --bench")
