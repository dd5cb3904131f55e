"""A cable with delay between two new TAP devices, since many kernels lack netem.

    slow_link.py NEAR FAR MILLISECONDS_TO_FAR MILLISECONDS_TO_NEAR

No frame arrives sooner than its delay. It says when it is ready, and ends when its input does.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x2, 0x1000


def make_tap(name):
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI))
    return tap


def main():
    near, far = map(make_tap, sys.argv[1:3])
    delays = {far: float(sys.argv[3]) / 1000, near: float(sys.argv[4]) / 1000}
    under_way = {far: deque(), near: deque()}
    print("ready", flush=True)
    while True:
        waits = [max(frames[0][0] - time.monotonic(), 0) for frames in under_way.values() if frames]
        readable, _, _ = select.select([sys.stdin, near, far], [], [], min(waits, default=None))
        if sys.stdin in readable:
            return
        for source in readable:
            target, frame = far if source == near else near, os.read(source, 1 << 16)
            under_way[target].append((time.monotonic() + delays[target], frame))
        for target, frames in under_way.items():
            while frames and frames[0][0] <= time.monotonic():
                # A device that is not up yet refuses frames.
                with suppress(OSError):
                    os.write(target, frames.popleft()[1])


if __name__ == "__main__":
    main()
