"""Keeps the end of a gloo group from deadlocking or aborting.

A tensor that our kernels have seen has a Python object, so gloo's worker needs the GIL to let go of it. Many
releases of PyTorch hold the GIL while a dying group joins its workers. Only the backend's own handle releases
the GIL first, so each owner of the group is made to leave that handle as the last reference.
"""

from __future__ import annotations

import atexit
import time
import weakref
from typing import Any

import torch

from . import failures, groups
from .wrapping import Function, wrap

TIME_FOR_WORKERS = 0.03


def outlive(owner: object, process_group: Any) -> None:
    """pybind11 calls an object's finalizers just after it has destroyed the C++ side."""
    weakref.finalize(owner, groups.gloo_backends(process_group).clear)


def let_workers_finish_at_exit() -> None:
    """A worker that asks for the GIL once Python is finalizing aborts the process. On a busy core it may not
    yet have let go of its last operation."""
    atexit.register(time.sleep, TIME_FOR_WORKERS)


def _make_reducer(make: Function, ddp: Any, /, *arguments: Any, **keywords: Any) -> None:
    make(ddp, *arguments, **keywords)
    with failures.noted("the end of gloo's groups"):
        outlive(ddp.reducer, ddp.process_group)
        outlive(ddp.logger, ddp.process_group)


def follow_ddp() -> None:
    wrap(torch.nn.parallel.DistributedDataParallel, "_ddp_init_helper", _make_reducer)
