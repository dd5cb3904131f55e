"""Elapsed times on all cores beside one thread, for a generated job of 64 ranks: the least of three."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from bench import Row, cost
from harness import PROGRAMS, TRACEGATHER

COMMANDS = {
    "convert --to kineto": ["convert", "job.h5", "--to", "kineto"],
    "convert --to chakra": ["convert", "job.h5", "--to", "chakra"],
    "import": ["import", "files"],
}


def elapsed(folder: Path, *words: str) -> float:
    seconds = cost([TRACEGATHER, *words, "-o", "out/result"], cwd=folder).wall_s
    shutil.rmtree(folder / "out")
    return seconds


def measure(folder: Path) -> Iterator[Row]:
    cost([PROGRAMS / "large-job", 64, 100, "job.h5"], cwd=folder)
    cost([TRACEGATHER, "convert", "job.h5", "--to", "kineto", "-o", "files"], cwd=folder)
    for name, words in COMMANDS.items():
        runs = [(elapsed(folder, *words), elapsed(folder, *words, "--threads", "1")) for _ in range(3)]
        shared, alone = map(min, zip(*runs, strict=True))
        yield Row(f"`{name}` of 64 ranks on all cores", shared, "s", "one thread", alone)
