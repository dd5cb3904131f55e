"""Records where a thread waits for gloo. Without operators, nothing else tells a wait from computing."""

from __future__ import annotations

import time
from collections import deque
from ctypes import c_int64
from typing import Any

import torch

from . import library
from .wrapping import Function, wrap

MAX_UNFINISHED = 1024

backward_task = torch._C._current_graph_task_id  # It returns -1 outside a backward pass.
_queue_callback = torch.autograd.Variable._execution_engine.queue_callback

# Without the callback there are no ranges of gloo's, and the wait after which an operation is done completes
# it. These are the posts of such operations, each with its Work.
_unfinished: deque[tuple[int, Any]] = deque(maxlen=MAX_UNFINISHED)

_watched_task = -1
_final_waits: list[tuple[int, int]] = []


def expect(post: int, work: object) -> None:
    _unfinished.append((post, work))


def complete(began: int, posts: list[int]) -> None:
    library.complete(began, (c_int64 * len(posts))(*posts), len(posts))


def _complete_finished(began: int) -> None:
    done = []
    for _ in range(len(_unfinished)):
        post, work = _unfinished.popleft()
        if work.is_completed():
            done.append(post)
        else:
            _unfinished.append((post, work))
    if done:
        complete(began, done)


def _leave(wait: int, began: int) -> None:
    if _unfinished:
        _complete_finished(began)
    library.leave_wait(wait)


def wait_in(function: Function, /, *arguments: Any, **keywords: Any) -> Any:
    wait, began = library.enter_wait(), time.monotonic_ns()
    try:
        return function(*arguments, **keywords)
    finally:
        _leave(wait, began)


def _begin_final_wait() -> None:
    _final_waits.append((library.enter_wait(), time.monotonic_ns()))


def watch_backward() -> None:
    """DDP waits for its gradients in C++, in a final callback that it queues after its last post. So a
    callback that we queue during a post runs just before that wait, which lasts until the pass returns."""
    global _watched_task
    task = backward_task()
    if task not in (-1, _watched_task):
        _watched_task = task
        _queue_callback(_begin_final_wait)


def end_backward() -> None:
    while _final_waits:
        _leave(*_final_waits.pop())


def follow() -> None:
    distributed = torch.distributed
    wrap(distributed.Work, "wait", wait_in)
    wrap(torch._C.Future, "wait", wait_in)
    # DDP posts and waits within each of these.
    wrap(distributed, "_broadcast_coalesced", wait_in)
    wrap(distributed.Reducer, "_rebuild_buckets", wait_in)
    wrap(distributed, "_verify_params_across_processes", wait_in)
