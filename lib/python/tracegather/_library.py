"""Loads libtracegather.so and declares its functions. No other module of the package calls it directly.

The declarations mirror lib/runtime/python/binding.h and tracegather.h. The library owns all tracing state.
The enums of lib/core/model.h are not repeated here: the library is asked for them.
"""

import ctypes
import itertools
import os
import sys
from collections.abc import Iterable, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int32, c_int64, c_uint32, c_uint64
from pathlib import Path
from types import SimpleNamespace
from typing import Any

BINDING_VERSION = 5
SONAME = "libtracegather.so.0"


# An event's argument: its key, an ArgType, and a value that prints as that type.
Argument = tuple[str, int, object]


class _Enumerator(ctypes.Structure):
    _fields_ = (("enumeration", c_char_p), ("name", c_char_p), ("value", c_int))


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
        ("is_monitored", c_bool),
    )


class ClockReading(ctypes.Structure):
    _fields_ = (("wall", c_int64), ("ours", c_int64))


class ProfilerRun(ctypes.Structure):
    """This mirrors tg_profiler_run, which lib/runtime/control/spool_format.h describes."""

    _fields_ = (
        ("id", c_int64),
        ("before", ClockReading),
        ("after", ClockReading),
        ("start", c_int64),
        ("end", c_int64),
        ("with_stack", c_uint32),
        ("has_execution_trace", c_uint32),
    )


def _find_prefix() -> Path:
    """The prefix is inside the package after `pip install`, and around it in a tree that CMake made."""
    folders = [Path(folder).absolute() for folder in sys.modules[__name__.rpartition(".")[0]].__path__]
    for prefix in [folder / "prefix" for folder in folders] + [folders[0].parent.parent.parent]:
        if (prefix / "lib" / SONAME).exists():
            return prefix
    raise ImportError(
        f"{folders[0]} has not been built: run 'pip install .', or import it from build/lib/python"
    )


PREFIX = _find_prefix()


def _load() -> ctypes.CDLL:
    # The symbols are global, so that an MPI module that is imported later finds our wrappers first.
    try:
        # If `tracegather run` has preloaded a copy, that copy holds the job's state and must be the one used.
        library = ctypes.CDLL(SONAME, os.RTLD_GLOBAL | os.RTLD_NOLOAD)
    except OSError:
        library = ctypes.CDLL(str(PREFIX / "lib" / SONAME), os.RTLD_GLOBAL)
    version = getattr(library, "tracegather_binding_version", None)
    if version is None or version() != BINDING_VERSION:
        raise ImportError(f"this process runs under another version of tracegather than that in {PREFIX}")
    return library


_library = _load()


def _function(name: str, result: Any, *parameters: Any, quick: bool = False) -> Any:
    """A `quick` function keeps the GIL, since getting it back from another thread can take milliseconds."""
    prototype = ctypes.PYFUNCTYPE if quick else ctypes.CFUNCTYPE
    return prototype(result, *parameters)((f"tracegather_{name}", _library))


def _enumeration(tag: str, prefix: str = "TG_") -> SimpleNamespace:
    """Returns the C enum with this tag. Its attributes are the enumerators, without their prefix."""
    rows = _function("binding_enumerators", POINTER(_Enumerator))()
    values = {
        row.name.decode().removeprefix(prefix): row.value
        for row in itertools.takewhile(lambda row: row.name, rows)
        if row.enumeration.decode() == tag
    }
    return SimpleNamespace(**values)


Kind = _enumeration("tg_event_kind")
OperationKind = _enumeration("tg_operation_kind")
EventFlag = _enumeration("tg_event_flag", "TG_EVENT_")
Owner = _enumeration("tg_owner")
SampleState = _enumeration("tg_sample_state")
ArgType = _enumeration("tg_arg_type", "TG_ARG_")
OperatorsFile = _enumeration("tg_operators_file")

RELEASE: str = _function("binding_release", c_char_p)().decode()
_check = _function("binding_check", c_char_p, POINTER(c_char_p))
_begin = _function("binding_begin", c_bool, POINTER(c_char_p), c_int, c_int)
_state = _function("binding_state", None, POINTER(State), quick=True)
_operators_path = _function("binding_operators_path", c_char_p, c_int64, c_int, quick=True)
monitored_run_rank = _function("binding_monitored_run_rank", c_int, quick=True)
alerts_path = _function("binding_alerts_path", c_char_p, quick=True)
another_process_steps = _function("binding_another_process_steps", c_bool, quick=True)
rewind = _function("binding_rewind", None, c_int64)
step = _function("binding_step", None)
choose_step = _function("binding_choose_step", c_int64, c_int64, c_int64)
skip_step = _function("binding_skip_step", None)
open_window = _function("start", None)
cut = _function("binding_cut", None, c_bool)
close = _function("binding_close", None, c_bool)
pause_monitor = _function("binding_pause_monitor", None, c_bool)
resume_monitor = _function("binding_resume_monitor", None)
await_commit = _function("binding_await_commit", c_bool)
hold = _function("binding_hold", None, c_bool, quick=True)
overhead = _function("binding_overhead", None, c_char_p, c_int64, c_int64, quick=True)
empty_step_start = _function("binding_empty_step_start", c_int64, quick=True)
hand_over = _function("binding_hand_over", None, POINTER(ProfilerRun), quick=True)
drop_operators = _function("binding_drop_operators", None, c_int64)
rest = _function("binding_rest", None)
flush = _function("flush", c_int)
finish = _function("binding_finish", None)
torch_folder = _function("torch_folder", c_char_p)
add_torch_source = _function("binding_add_torch_source", None)
push = _function("binding_push", None, c_char_p, quick=True)
pop = _function("binding_pop", None, quick=True)
range_start = _function("binding_range_start", c_uint64, c_char_p, quick=True)
range_end = _function("range_end", None, c_uint64, quick=True)
mark = _function("binding_mark", None, c_char_p, quick=True)
counter = _function("counter", None, c_char_p, c_double, quick=True)


def _options(options: Sequence[str]) -> Any:
    return (c_char_p * (len(options) + 1))(*map(os.fsencode, options))


def check(options: Sequence[str]) -> str | None:
    """Returns why the options are refused, or None if they are valid."""
    reason: bytes | None = _check(_options(options))
    return None if reason is None else reason.decode(errors="replace")


def begin(options: Sequence[str], rank: int, world_size: int) -> bool:
    return bool(_begin(_options(options), rank, world_size))


def state() -> State:
    result = State()
    _state(result)
    return result


def operators_path(run: ProfilerRun, file: int) -> str:
    return os.fsdecode(_operators_path(run.id, file))


def label(name: str, arguments: Iterable[Argument] = ()) -> bytes:
    """Encodes an event's name and arguments in the form that binding.h describes."""
    parts = [name]
    for key, kind, value in arguments:
        parts += key or "?", f"{kind}{value}"
    text = "\0".join(parts)
    if text.count("\0") >= len(parts):
        text = "\0".join(part.replace("\0", "\ufffd") for part in parts)
    return text.encode(errors="backslashreplace") + b"\0"


_function("binding_import", None)()
