"""The commands on a generated trace of 4,096 ranks and 100 million events, beside one of a tenth the steps.

Times are the CPU times of whole commands; memory is the peak resident size. Commands may open
256 files, and have their default threads. Single files go to /dev/null. The Chakra folder needs 12 GB of
disk. The whole takes about a quarter of an hour.
"""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from bench import Cost, Row, Skipped, cost
from harness import PROGRAMS, TRACEGATHER

RANKS, STEPS = 4096, 100
PLANTED = 2 * RANKS // 3
LIMIT_MB = 2000
NEEDED_DISK = 15e9

COMMANDS = {
    "stragglers": ["stragglers", "--json"],
    "summary": ["summary"],
    "convert --to chrome": ["convert", "--to", "chrome", "-o", "/dev/null"],
    "convert --to perfetto": ["convert", "--to", "perfetto", "-o", "/dev/null"],
    "convert --to kineto": ["convert", "--to", "kineto", "-o", "export"],
    "convert --to chakra": ["convert", "--to", "chakra", "-o", "export"],
}


def run(trace: Path, *words: str) -> Cost:
    result = cost(["prlimit", "--nofile=256", TRACEGATHER, *words, trace], cwd=trace.parent)
    shutil.rmtree(trace.parent / "export", ignore_errors=True)
    return result


def generate(path: Path, steps: int) -> int:
    cost([PROGRAMS / "large-job", RANKS, steps, path])
    return int(json.loads(run(path, "info", "--json").output)["events"])


def measure(folder: Path) -> Iterator[Row | Skipped]:
    if shutil.disk_usage(folder).free < NEEDED_DISK:
        yield Skipped("100 million events", f"{folder.parent} has less than {NEEDED_DISK / 1e9:.0f} GB free")
        return
    tenth, full = folder / "tenth.h5", folder / "full.h5"
    tenth_events, full_events = generate(tenth, STEPS // 10), generate(full, STEPS)
    yield Row("`info` of 100 million events", run(full, "info").wall_s, "s", "a limit", 1, at_most=1)
    for name, words in COMMANDS.items():
        before, large, after = run(tenth, *words), run(full, *words), run(tenth, *words)
        if name == "stragglers" and (found := json.loads(large.output)["findings"][0]["ranks"]) != [PLANTED]:
            raise RuntimeError(f"the ranks {found} were accused, not {PLANTED}")
        yield Row(f"`{name}` of them, memory", large.peak_mb, "MB", "a limit", LIMIT_MB, at_most=1)
        ours, small = large.cpu_s / full_events, (before.cpu_s + after.cpu_s) / 2 / tenth_events
        yield Row(f"`{name}`, time an event", ours * 1e9, "ns", "a tenth the size", small * 1e9, at_most=1.3)
        if name == "summary":
            for option, part in ("--ranks", "one rank of 4,096"), ("--windows", "one window of 20"):
                yield Row(
                    f"`summary` of {part}", run(full, *words, option, "7").cpu_s, "s", "of all", large.cpu_s
                )
