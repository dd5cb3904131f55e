"""What the source torch costs a DDP job, beside torch.profiler and TraceML, and what it costs other Pythons.

A cost of 1% is lost in the noise of a real step. So it is also measured on the same model made so narrow
that its arithmetic takes no time, with the same modules and operators, and is set against 50 ms.
"""

import importlib.util
import json
import os
import statistics
import sys
from pathlib import Path

from bench import Row, Skipped, cost
from harness import TRACEGATHER

PROGRAM = Path(__file__).with_name("training_step.py")
BIN = Path(sys.executable).parent
NARROW, WIDE = 4, 128
ROUNDS = 5
STEP_US = 50_000
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "PYTHONHASHSEED": "0"}


def commands(width):
    torchrun = [BIN / "torchrun", "--nproc-per-node=2", PROGRAM, width]
    prefix = [TRACEGATHER, "run", "--wait", 1, "--warmup", 1, "--active", 8, "--"]
    found = {
        "untraced": [*torchrun, "none"],
        "tracegather": [*prefix, *torchrun, "none"],
        "untraced again": [*torchrun, "none"],
        "torch.profiler": [*torchrun, "torch.profiler"],
    }
    if importlib.util.find_spec("traceml_ai"):
        found["TraceML"] = [BIN / "traceml", "run", PROGRAM, "--nproc-per-node=2", "--args", width, "traceml"]
    return found


def times_of(folder, width):
    """Returns each command's least medians, in us. The commands take turns, so that a busy spell hits all."""
    runs = {}
    for _ in range(ROUNDS):
        for name, command in commands(width).items():
            cost(command, folder, ENVIRONMENT)
            runs.setdefault(name, []).append(json.loads((folder / "times.json").read_text()))
    choose = {"wall": min, "cpu": min, "pause": statistics.median}
    return {
        name: {key: 1e6 * pick(run[key] for run in own) for key, pick in choose.items()}
        for name, own in runs.items()
    }


def start_up_ms(folder, sources):
    starts = 200
    loop = ["sh", "-c", f'for _ in $(seq {starts}); do "$0" -c pass; done', sys.executable]
    return cost([TRACEGATHER, "run", "--sources", sources, "--", *loop], folder).wall_s * 1000 / starts


def measure(folder):
    starts = [(start_up_ms(folder, "nvtx,torch"), start_up_ms(folder, "nvtx")) for _ in range(ROUNDS)]
    with_hooks, without = map(min, zip(*starts, strict=True))
    yield Row(
        "A Python without PyTorch, from start to exit", with_hooks, "ms", "without the source torch", without
    )
    if not importlib.util.find_spec("torch"):
        yield Skipped("A DDP step", "PyTorch is not installed: tools/setup --bench")
        return
    narrow, wide = times_of(folder, NARROW), times_of(folder, WIDE)
    peers = [name for name in ("torch.profiler", "TraceML") if name in narrow]
    added = {name: times["cpu"] - narrow["untraced"]["cpu"] for name, times in narrow.items()}
    what = "CPU time added to a recorded DDP step, on the training thread"
    yield Row(what, added["tracegather"], "us", "1% of a 50 ms step", STEP_US / 100, at_most=1)
    for peer in peers:
        yield Row("The same", added["tracegather"], "us", peer, added[peer])
    for name in ("tracegather", "untraced again", *peers):
        what = f"A DDP step at full width, {name}"
        yield Row(what, wide[name]["wall"] / 1000, "ms", "untraced", wide["untraced"]["wall"] / 1000)
    pause = narrow["tracegather"]["pause"]
    yield Row("Pause at the end of a window of 8 steps", pause, "us", "a limit", 1000, at_most=1)
    yield Row("The same", pause, "us", "torch.profiler", narrow["torch.profiler"]["pause"])
