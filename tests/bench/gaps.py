"""This is gaps.c in Python, twenty calls deep and without sleeps: gaps.py SECONDS"""

import os
import sys
import time

import nvtx

SHORTEST_GAP_NS = 2000
SCHEDSTAT = os.open("/proc/thread-self/schedstat", os.O_RDONLY)


def runnable_ns() -> int:
    return int(os.pread(SCHEDSTAT, 128, 0).split()[1])


def list_gaps(end: int, depth: int) -> list[str]:
    if depth:
        return list_gaps(end, depth - 1)
    gaps, runnable, last = [], runnable_ns(), time.monotonic_ns()
    while last < end:
        now = time.monotonic_ns()
        if now - last > SHORTEST_GAP_NS:
            before, runnable = runnable, runnable_ns()
            gaps.append(f"gap {last} {now - last} {runnable - before}")
            now = time.monotonic_ns()
        last = now
    return gaps


if __name__ == "__main__":
    nvtx.mark("start")
    print("\n".join(list_gaps(time.monotonic_ns() + int(sys.argv[1]) * 10**9, 20)))
