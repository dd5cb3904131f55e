"""Passes the alerts of --capture monitor to the program's functions.

Rank 0's agent appends each alert to a file in its spool folder. Each function has a thread that follows that
file, so neither the job nor another function ever waits for it.
"""

import atexit
import ctypes
import inspect
import json
import os
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from . import _library
from ._log import warn

Handler = TypeVar("Handler", bound=Callable[[dict[str, Any]], object])

POLL_SECONDS = 0.5
EXIT_SECONDS = 1.0
UNWINDING_SECONDS = 0.2


class _Follower(threading.Thread):
    def __init__(self, function: Callable[[dict[str, Any]], object], path: bytes) -> None:
        super().__init__(name="tracegather alerts", daemon=True)
        self._function, self._path = function, path
        self._offset = _size_of(path)
        self.is_ending = threading.Event()
        self.is_abandoned = False

    def run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self.is_ending.wait(POLL_SECONDS)
            for line in self._new_lines():
                # A data loader's worker runs the script's top level again, and would repeat each alert.
                if not self.is_abandoned and not _library.another_process_steps():
                    self._call(line)

    def _new_lines(self) -> list[bytes]:
        # The process may have become another rank since, which has another spool folder.
        if not (path := _library.alerts_path()):
            return []
        size = _size_of(path)
        if path != self._path or size < self._offset:
            self._path, self._offset = path, 0
        if size == self._offset:
            return []
        try:
            with open(path, "rb") as file:
                file.seek(self._offset)
                # The agent may still be writing the last line.
                lines = file.read().split(b"\n")[:-1]
        except OSError:
            return []
        self._offset += sum(len(line) + 1 for line in lines)
        return lines

    def _call(self, line: bytes) -> None:
        try:
            self._function(json.loads(line.decode(errors="replace")))
        except BaseException:
            if not self.is_abandoned:
                warn(f"a function of on_alert has failed:\n{traceback.format_exc().rstrip()}")

    def abandon(self) -> None:
        """Raises SystemExit in the function. Python aborts if a thread is printing while it shuts down."""
        self.is_abandoned = True
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(self.ident or 0), ctypes.py_object(SystemExit)
        )


def _size_of(path: bytes) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0


_functions: list[Callable[[dict[str, Any]], object]] = []
_followers: list[_Follower] = []  # They serve the first functions, in the same order.


def on_alert(function: Handler) -> Handler:
    """Has `function` called with each later alert of a monitored job, as a dict. It is also a decorator.

    The calls are made on rank 0, on a thread of their own. In a job that is not monitored there are none.
    """
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise TypeError(f"on_alert takes a plain function, not {function!r}")
    if function not in _functions:
        _functions.append(function)
    follow()
    return function


def follow() -> None:
    """Starts the threads that are lacking, if this process now belongs to a monitored rank 0."""
    if not (path := _library.alerts_path()):
        return
    for function in _functions[len(_followers) :]:
        follower = _Follower(function, path)
        try:
            follower.start()
        except RuntimeError as error:
            warn(f"a function of on_alert will not be called: {error}")
            return
        _followers.append(follower)


def _await_followers(seconds: float) -> list[_Follower]:
    """Returns those that are still at work after that time."""
    deadline = time.monotonic() + seconds
    for follower in _followers:
        follower.join(max(deadline - time.monotonic(), 0))
    return [follower for follower in _followers if follower.is_alive()]


def _finish() -> None:
    for follower in _followers:
        follower.is_ending.set()
    for follower in _await_followers(EXIT_SECONDS):
        follower.abandon()
    _await_followers(UNWINDING_SECONDS)


atexit.register(_finish)
os.register_at_fork(after_in_child=_followers.clear)
