"""What programs that use NVTX to excess cost to record and to read, at one size and at ten times that.

The programs are the ways of excess.c. Recording counts the CPU time of the program, `run` and the agent.
Memory is the most private memory that they hold together, sampled every 2 ms; that leaves out the spool,
which --spool-limit bounds. Of the commands that read the trace, a row shows the one that does worst.
"""

import ctypes
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bench import Cost, Row, cost
from harness import PROGRAMS, TRACEGATHER, traced

# Each way has its smaller size, what it counts, and whether its trace is read too.
WAYS = {
    "pushes": (200_000, "pushes without pops", True),
    "starts": (200_000, "starts without ends", True),
    "nesting": (200_000, "nested ranges", False),
    "overlaps": (6_000, "overlapping ranges", True),
    "backlog": (300_000, "ranges within 1,000 long ones", True),
    "names": (300_000, "unique names", True),
    "threads": (3_000, "short-lived threads", True),
    "renames": (200_000, "names of one thread", False),
    "domains": (50_000, "domains", False),
    "categories": (50_000, "categories", False),
}
READERS = {
    "summary": [],
    "stragglers": ["--memory", "100M"],
    "report": ["--memory", "100M", "-o", "out/report.html"],
    "convert --to chrome": ["-o", "out/trace.json"],
    "convert --to perfetto": ["-o", "out/trace.pftrace"],
    "convert --to kineto": ["-o", "out/kineto/"],
    "convert --to chakra": ["-o", "out/chakra/"],
}
TEN_TIMES_THE_TIME = 15
PR_SET_CHILD_SUBREAPER = 36


def private_mb_below(process: int) -> float:
    total = 0.0
    with suppress(OSError):
        for child in Path(f"/proc/{process}/task/{process}/children").read_text().split():
            found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{child}/status").read_text())
            total += (int(found[1]) * 1024 / 1e6 if found else 0) + private_mb_below(int(child))
    return total


def cost_with_orphans(command: list[object], folder: Path) -> Cost:
    """The agent leaves its parent, so this process adopts it for as long as the command runs."""
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    began, cpu_s, peak_mb = time.perf_counter(), 0.0, 0.0
    with (folder / "errors").open("w") as errors:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL, stderr=errors
        )
    with suppress(ChildProcessError):
        while True:
            peak_mb = max(peak_mb, private_mb_below(os.getpid()))
            ended, status, usage = os.wait4(-1, os.WNOHANG)
            if ended == process.pid:
                process.returncode = os.waitstatus_to_exitcode(status)
            if ended:
                cpu_s += usage.ru_utime + usage.ru_stime
            time.sleep(0.002)
    prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
    if process.returncode:
        raise RuntimeError(
            f"{command} ended with status {process.returncode}:\n{(folder / 'errors').read_text()}"
        )
    return Cost(cpu_s, time.perf_counter() - began, peak_mb, "")


def costs_of(folder: Path, way: str, count: int, reads: bool) -> dict[str, Cost]:
    (folder / "trace.h5").unlink(missing_ok=True)
    costs = {"run": cost_with_orphans(traced([PROGRAMS / "excess", way, count]), folder)}
    info = json.loads(cost([TRACEGATHER, "info", "trace.h5", "--json"], folder).output)
    if info["dropped"] or info["events"] < count:
        raise RuntimeError(f"events were lost: {info}")
    for reader, options in READERS.items() if reads else ():
        (folder / "out").mkdir()
        costs[reader] = cost_with_orphans([TRACEGATHER, *reader.split(), "trace.h5", *options], folder)
        shutil.rmtree(folder / "out")
    return costs


def rows_of(what: str, commands: list[str], small: dict[str, Cost], large: dict[str, Cost]) -> Iterator[Row]:
    worst = max(commands, key=lambda command: large[command].cpu_s / small[command].cpu_s)
    ours, tenth = large[worst].cpu_s, small[worst].cpu_s
    yield Row(f"{what}: `{worst}`, CPU time", ours, "s", "a tenth", tenth, at_most=TEN_TIMES_THE_TIME)
    worst = max(commands, key=lambda command: large[command].peak_mb)
    yield Row(f"{what}: `{worst}`, memory", large[worst].peak_mb, "MB", "a tenth", small[worst].peak_mb)


def measure(folder: Path) -> Iterator[Row]:
    for way, (count, what, reads) in WAYS.items():
        small, large = (costs_of(folder, way, size, reads) for size in (count, 10 * count))
        yield from rows_of(f"{10 * count:,} {what}", ["run"], small, large)
        if reads:
            yield from rows_of("The same", list(READERS), small, large)
