"""Wraps PyTorch's functions so that torch.compile sees the program that it would see without us.

Dynamo can meet our code in two ways. While it traces a caller, a wrapper leads straight to the original.
While compiled code runs, it would compile any function that is called, so ours are marked to be skipped.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from torch.compiler import is_dynamo_compiling as is_compiling

__all__ = ["Function", "hide_from_dynamo", "is_compiling", "wrap"]

Function = Callable[..., Any]


def wrap(owner: object, name: str, around: Function) -> None:
    """Makes each call of the owner's function one of `around(original, *arguments, **keywords)`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if is_compiling():
            return original(*arguments, **keywords)
        return around(original, *arguments, **keywords)

    setattr(owner, name, wrapper)


def _code_in(thing: object) -> Iterator[CodeType]:
    inner: tuple[object, ...] = ()
    if isinstance(thing, CodeType):
        yield thing
        inner = thing.co_consts
    elif isinstance(thing, (FunctionType, type)) and thing.__module__.startswith(__package__):
        inner = (thing.__code__,) if isinstance(thing, FunctionType) else tuple(vars(thing).values())
    for part in inner:
        yield from _code_in(part)


def hide_from_dynamo(eval_frame: ModuleType) -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith(__package__):
            for thing in list(vars(module).values()):
                for code in _code_in(thing):
                    eval_frame.skip_code(code)
