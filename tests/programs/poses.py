"""Runs under any Python from 3.10, for test_python_stacks.py. It takes each pose that its input names.

A pose reports its thread, with the stack as Python itself sees it, and then blocks until SIGUSR1 comes.
"""

import asyncio
import ctypes
import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any


def report() -> set[int]:
    frame: FrameType | None = sys._getframe(1)
    frames = []
    while frame:
        frames.append([frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno])
        frame = frame.f_back
    print(json.dumps([os.getpid(), threading.get_native_id(), frames[::-1]]), flush=True)
    return {signal.SIGUSR1}


def hold(*_: object) -> int:
    signal.sigwaitinfo(report())
    return 0


class Shard:
    def __init__(self) -> None:
        self.sizes = [
            size  #
            for size in sorted(self.rows(), key=abs)
        ]

    def rows(self) -> Iterator[int]:
        yield hold()


def coroutine() -> None:
    async def inner() -> None:
        await asyncio.sleep(0)
        hold()

    async def outer() -> None:
        await inner()

    asyncio.run(outer())


def define(name: str, file: str, body: str = " hold()") -> Callable[[], None]:
    names: dict[str, Any] = {"hold": hold}
    exec(compile(f"def {name}():\n{body}", file, "exec"), names)
    function: Callable[[], None] = names.pop(name)
    return function


def far_lines() -> None:
    """The line table has long steps, both forwards and back."""
    body = " x = 1\n" * 900 + " max(\n" + "\n" * 700 + "  [x],\n  key=hold,\n )"
    define("größe_長", "/données/\U0001f600.py", body)()


def deep(levels: int = 400) -> int:
    return deep(levels - 1) if levels else hold()


def thread() -> None:
    worker = threading.Thread(target=hold)
    worker.start()
    worker.join()


def forked() -> None:
    if os.fork() == 0:
        hold()
        os._exit(0)
    os.wait()


def through_libc() -> None:
    compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(hold)
    ctypes.CDLL(None).lsearch(b"a", b"b", ctypes.byref(ctypes.c_size_t(1)), ctypes.c_size_t(1), compare)


def short_lived() -> None:
    """Each function is freed before the next is made, which gets its addresses."""
    for number in range(20):
        define(f"made_{number:02}", f"file_{number:02}.py")()


def busy() -> None:
    def leaf(number: int) -> int:
        return number + 1

    def numbers() -> Iterator[int]:
        for number in range(50):
            yield leaf(number)

    def key(number: int) -> int:
        return -leaf(number)

    report()
    while True:
        sorted(numbers(), key=key)


if __name__ == "__main__":
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
    for line in sys.stdin:
        globals()[line.strip()]()
