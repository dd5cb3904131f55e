"""Declares the functions of lib/runtime/torch/torch.h, in the library that this process has loaded."""

from __future__ import annotations

import ctypes
import os
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int32, c_int64, c_uint64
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
step = _function("step", None)
enter = _function("enter", None, c_char_p, c_char_p, c_int64)
leave = _function("leave", None)
enter_load = _function("enter_load", c_int64)
leave_load = _function("leave_load", None, c_int64, c_int64, c_bool)
show_worker = _function("show_worker", None)
set_mesh = _function("set_mesh", None, c_char_p)
route = _function("route", None, c_int64)
group = _function("group", c_int32, c_char_p, POINTER(c_int), c_int)
kind = _function("kind", c_int, c_char_p)
enter_post = _function(
    "enter_post", c_int64, c_int, c_int32, c_int64, c_int32, c_int32, POINTER(c_int64), c_int
)
leave_post = _function("leave_post", None, c_int64)
enter_wait = _function("enter_wait", c_uint64)
leave_wait = _function("leave_wait", None, c_uint64)
complete = _function("complete", None, c_int64, POINTER(c_int64), c_int)
