"""Declares the functions of lib/runtime/torch/torch.h, in the library that this process has loaded."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int32, c_int64, py_object
from typing import Any

NONE = -1
CONTROL_VARIABLE = b"TG_SLOT"

_library = ctypes.CDLL("libtracegather.so.0", os.RTLD_NOLOAD)


def _function(name: str, result: Any, *parameters: Any) -> Any:
    """The functions keep the GIL, since getting it back from another thread can take milliseconds."""
    return ctypes.PYFUNCTYPE(result, *parameters)((f"tracegather_torch_{name}", _library))


begin = _function("begin", None, c_char_p)
add_callback = _function("add_callback", c_bool)
join = _function("join", c_char_p, c_int, c_int)
finish = _function("finish", None)
show_worker = _function("show_worker", None)
set_mesh = _function("set_mesh", None, c_char_p)
route = _function("route", None, c_int64)
group = _function("group", c_int32, c_char_p, POINTER(c_int), c_int)
kind = _function("kind", c_int, c_char_p)
complete = _function("complete", None, c_int64, POINTER(c_int64), c_int)

# These run in every step. lib/runtime/torch/builtins.c has their arguments.
_builtin: Callable[[bytes], Callable[..., int]] = _function("builtin", py_object, c_char_p)
step = _builtin(b"step")
enter = _builtin(b"enter")
leave = _builtin(b"leave")
enter_load = _builtin(b"enter_load")
leave_load = _builtin(b"leave_load")
enter_post = _builtin(b"enter_post")
leave_post = _builtin(b"leave_post")
enter_wait = _builtin(b"enter_wait")
leave_wait = _builtin(b"leave_wait")
