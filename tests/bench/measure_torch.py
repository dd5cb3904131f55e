"""What the source torch costs a DDP job, beside torch.profiler and TraceML, and what it costs other Pythons.

A cost of 1% is lost in the noise of a real step. So it is also measured on the same model made so narrow
that its arithmetic takes no time, with the same modules and operators, and is set against 50 ms.
"""

import collections
import contextlib
import importlib.util
import itertools
import json
import os
import select
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import Row, Skipped, cost
from harness import TRACEGATHER

PROGRAM = Path(__file__).with_name("training_step.py")
BIN = Path(sys.executable).parent
NARROW, WIDE = 4, 160
CYCLES = 12
STEP_US = 50_000
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "PYTHONHASHSEED": "0"}
ENVIRONMENT["CYCLES"] = str(CYCLES)


def commands(width):
    def torchrun(port, peer):
        return [BIN / "torchrun", "--nproc-per-node=2", f"--master-port={port}", PROGRAM, width, peer]

    prefix = [TRACEGATHER, "run", "--wait", 1, "--warmup", 1, "--active", 8, "--"]
    found = {
        "untraced": torchrun(29601, "none"),
        "tracegather": [*prefix, *torchrun(29602, "none")],
        "untraced again": torchrun(29603, "none"),
        "torch.profiler": torchrun(29604, "torch.profiler"),
    }
    if importlib.util.find_spec("traceml_ai"):
        found["TraceML"] = [BIN / "traceml", "run", PROGRAM, "--nproc-per-node=2", "--args", width, "traceml"]
    return found


class Job:
    def __init__(self, folder, command):
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        for pipe in ("turn", "times"):
            os.mkfifo(self.folder / pipe)
        self.turn, self.times = (os.open(self.folder / pipe, os.O_RDWR) for pipe in ("turn", "times"))
        with (self.folder / "log").open("w") as log:
            words = list(map(str, command))
            self.process = subprocess.Popen(words, cwd=self.folder, env=ENVIRONMENT, stdout=log, stderr=log)

    def take_turn(self):
        os.write(self.turn, b".")
        while not select.select([self.times], [], [], 1)[0]:
            if self.process.poll() is not None:
                raise RuntimeError((self.folder / "log").read_text())
        return json.loads(os.read(self.times, 4096))

    def end(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        self.process.terminate()
        os.close(self.turn)
        os.close(self.times)


def times_of(folder, width, launches):
    """Returns each job's times, cycle by cycle. The jobs take turns, since the machine's speed drifts."""
    cycles = collections.defaultdict(list)
    for _ in range(launches):
        jobs = {name: Job(folder, command) for name, command in commands(width).items()}
        try:
            for cycle, (name, job) in itertools.product(range(CYCLES), jobs.items()):
                times = job.take_turn()
                # In the first cycle some jobs are still starting, and in the last some are ending.
                if 0 < cycle < CYCLES - 1:
                    cycles[name].append(times)
        finally:
            for job in jobs.values():
                job.end()
    return cycles


def median_us(cycles, key):
    return 1e6 * statistics.median(times[key] for times in cycles)


def added_us(cycles, name, key):
    pairs = zip(cycles[name], cycles["untraced"], strict=True)
    return 1e6 * statistics.median(own[key] - untraced[key] for own, untraced in pairs)


def start_up_ms(folder, sources, caches):
    starts = 100
    loop = ["sh", "-c", f'for _ in $(seq {starts}); do "$0" -c pass; done', sys.executable]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    environment["PYTHONPYCACHEPREFIX"] = str(folder / "cache")
    cost(loop, folder, environment)
    environment["PYTHONDONTWRITEBYTECODE"] = "" if caches else "1"
    command = [TRACEGATHER, "run", "--sources", sources, "--", *loop]
    return cost(command, folder, environment).wall_s * 1000 / starts


def measure(folder):
    for caches, what in ((False, "where it cannot cache our bytecode"), (True, "where it can")):
        starts = [
            [start_up_ms(folder, sources, caches) for sources in ("nvtx,torch", "nvtx")] for _ in range(7)
        ]
        ours, without = map(min, zip(*starts, strict=True))
        yield Row(f"`python -c pass`, {what}", ours, "ms", "without the source `torch`", without)
    if not importlib.util.find_spec("torch"):
        yield Skipped("A DDP step", "PyTorch is not installed: tools/setup --bench")
        return
    narrow, wide = times_of(folder, NARROW, launches=7), times_of(folder, WIDE, launches=3)
    others = [name for name in narrow if name not in ("untraced", "tracegather")]
    what = "CPU time that a recorded step adds to the training thread"
    ours = added_us(narrow, "tracegather", "cpu")
    yield Row(what, ours, "us", "1% of a 50 ms step", STEP_US / 100, at_most=1)
    for name in others:
        yield Row("The same", ours, "us", name, added_us(narrow, name, "cpu"))
    untraced = median_us(wide["untraced"], "wall")
    for name in ("tracegather", *others):
        wall = untraced + added_us(wide, name, "wall")
        yield Row(f"A DDP step at full width: {name}", wall / 1000, "ms", "untraced", untraced / 1000)
    pause = median_us(wide["tracegather"], "pause")
    yield Row("Pause at the end of a window of 8 steps", pause, "us", "a limit", 1000, at_most=1)
    yield Row("The same", pause, "us", "torch.profiler", median_us(wide["torch.profiler"], "pause"))
