"""The C library, as lib/python/binding.h and tracegather.h declare it."""

import ctypes
import enum
import os
import sys
from collections.abc import Iterable, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int32, c_int64, c_uint8, c_uint64
from pathlib import Path
from typing import Any

BINDING_VERSION = 1
SONAME = "libtracegather.so.0"


class Kind(enum.IntEnum):
    """The numbers that a trace stores."""

    RANGE = 0
    SPAN = 1
    MARK = 2
    COUNTER = 3
    STEP = 4
    MPI = 5
    CUDA_RUNTIME = 6
    CUDA_DRIVER = 7
    KERNEL = 8
    MEMCPY = 9
    MEMSET = 10
    OVERHEAD = 11
    OPERATOR = 12
    PYTHON = 13
    GPU_SYNC = 14
    GPU_RANGE = 15


INTEGER, UNSIGNED, REAL, TEXT, JSON, FLOW_OUT, FLOW_IN = range(7)

Argument = tuple[str, int, object]  # a key, one of the types above, and a value that prints as that type


class State(ctypes.Structure):
    _fields_ = (
        ("output", c_char_p),
        ("step", c_int64),
        ("closed_windows", c_int64),
        ("rank", c_int32),
        ("recorded", c_bool),
        ("discrete", c_bool),
        ("traces_gpu", c_bool),
        ("is_open", c_bool),
        ("closes_with_step", c_bool),
        ("next_step_is_active", c_bool),
    )


class Operation(ctypes.Structure):
    _fields_ = (
        ("bytes", c_int64),
        ("sequence", c_int64),
        ("request", c_int64),
        ("group", c_int32),
        ("peer", c_int32),
        ("tag", c_int32),
        ("kind", c_uint8),
        ("phase", c_uint8),
    )


def _find_prefix() -> Path:
    """Inside the package after `pip install`, and around it in a tree that CMake built or installed."""
    folders = [Path(folder).absolute() for folder in sys.modules[__name__.rpartition(".")[0]].__path__]
    for prefix in [folder / "prefix" for folder in folders] + [folders[0].parent.parent.parent]:
        if (prefix / "lib" / SONAME).exists():
            return prefix
    raise ImportError(
        f"{folders[0]} has not been built: run 'pip install .', or import it from build/lib/python"
    )


PREFIX = _find_prefix()


def _load() -> ctypes.CDLL:
    # Global, so that an MPI module that is imported later finds our wrappers first.
    try:
        # The copy that `tracegather run` has preloaded is the one in the job's session.
        library = ctypes.CDLL(SONAME, os.RTLD_GLOBAL | os.RTLD_NOLOAD)
    except OSError:
        library = ctypes.CDLL(str(PREFIX / "lib" / SONAME), os.RTLD_GLOBAL)
    version = getattr(library, "tracegather_binding_version", None)
    if version is None or version() != BINDING_VERSION:
        raise ImportError(f"this process runs under another version of tracegather than that in {PREFIX}")
    return library


_library = _load()


def _function(name: str, result: Any, *parameters: Any, quick: bool = False) -> Any:
    """A quick one keeps the interpreter's lock, which another thread might hold for milliseconds."""
    prototype = ctypes.PYFUNCTYPE if quick else ctypes.CFUNCTYPE
    return prototype(result, *parameters)((f"tracegather_{name}", _library))


RELEASE: str = _function("binding_release", c_char_p)().decode()
_check = _function("binding_check", c_char_p, POINTER(c_char_p))
_begin = _function("binding_begin", c_bool, POINTER(c_char_p), c_int, c_int, c_bool)
_state = _function("binding_state", None, POINTER(State), quick=True)
_group = _function("binding_group", c_int32, c_char_p, POINTER(c_int), c_int, quick=True)
_event = _function(
    "binding_event", None, c_int, c_char_p, *[c_int64] * 3, POINTER(Operation), c_int, quick=True
)
rewind = _function("binding_rewind", None, c_int64)
step = _function("binding_step", None)
open_window = _function("start", None)
cut = _function("binding_cut", None, c_bool)
close = _function("binding_close", None, c_bool)
await_commit = _function("binding_await_commit", c_bool)
rest = _function("binding_rest", None)
flush = _function("flush", c_int)
finish = _function("binding_finish", None)
push = _function("binding_push", None, c_char_p, quick=True)
pop = _function("binding_pop", None, quick=True)
range_start = _function("binding_range_start", c_uint64, c_char_p, quick=True)
range_end = _function("range_end", None, c_uint64, quick=True)
mark = _function("mark", None, c_char_p, quick=True)
counter = _function("counter", None, c_char_p, c_double, quick=True)


def _options(options: Sequence[str]) -> Any:
    return (c_char_p * (len(options) + 1))(*map(os.fsencode, options))


def check(options: Sequence[str]) -> str | None:
    reason: bytes | None = _check(_options(options))
    return None if reason is None else reason.decode(errors="replace")


def begin(options: Sequence[str], rank: int, world_size: int, may_start_mpi: bool) -> bool:
    return bool(_begin(_options(options), rank, world_size, may_start_mpi))


def state() -> State:
    result = State()
    _state(result)
    return result


def group(name: str, members: Sequence[int]) -> int:
    return int(_group(name.encode(), (c_int * len(members))(*members), len(members)))


def record(
    kind: Kind, label: bytes, start: int, end: int, thread: int = 0, operations: Sequence[Operation] = ()
) -> None:
    _event(
        kind,
        label,
        start,
        end,
        thread,
        (Operation * len(operations))(*operations) if operations else None,
        len(operations),
    )


def label(name: str, arguments: Iterable[Argument] = ()) -> bytes:
    parts = [name]
    for key, kind, value in arguments:
        parts += key or "?", f"{kind}{value}"
    text = "\0".join(parts)
    if text.count("\0") >= len(parts):
        text = "\0".join(part.replace("\0", "\ufffd") for part in parts)
    return text.encode(errors="backslashreplace") + b"\0"


_function("binding_import", None)()
