"""This is gaps.c in Python, twenty calls deep and without sleeps: gaps.py SECONDS"""

import os
import sys
import time

import nvtx

BURST_NS = 500_000_000
SHORTEST_GAP_NS = 1000
SCHEDSTAT = os.open("/proc/thread-self/schedstat", os.O_RDONLY)


def runnable_ns() -> int:
    return int(os.pread(SCHEDSTAT, 128, 0).split()[1])


def lost_in_burst(depth: int) -> int:
    if depth:
        return lost_in_burst(depth - 1)
    began = last = time.monotonic_ns()
    lost = runnable_ns()
    while last - began < BURST_NS:
        now = time.monotonic_ns()
        if now - last > SHORTEST_GAP_NS:
            lost += now - last
        last = now
    return lost - runnable_ns() + time.monotonic_ns() - last


def main(seconds: int) -> None:
    nvtx.mark("start")
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        began = time.thread_time_ns()
        print("lost", lost_in_burst(20) / (time.thread_time_ns() - began))


if __name__ == "__main__":
    main(int(sys.argv[1]))
