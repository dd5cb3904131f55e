"""Ranges, marks and counters. Outside a window they record nothing."""

import contextlib
import functools
import inspect
import sys
import time
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any, TypeVar, cast, overload

from . import _library, _profiler
from ._labels import PLAIN, Category, Color, Style, label

Function = TypeVar("Function", bound=Callable[..., Any])


def _is_compiling() -> bool:
    """A call into the library would break torch.compile's graph, so compiled code records no range."""
    return "torch.compiler" in sys.modules and sys.modules["torch.compiler"].is_dynamo_compiling()


class Annotation:
    """A range, as a context manager or a decorator. One may be entered again, and by several threads."""

    __slots__ = ("_keywords", "_name", "_style")

    def __init__(self, name: str | None, style: Style, keywords: Mapping[str, object]) -> None:
        self._name, self._style, self._keywords = name, style, keywords

    def __enter__(self) -> None:
        if _is_compiling():
            return
        if _profiler.discrete:
            _profiler.discrete.enter_call()
        _library.push(label(self._name, self._style, self._keywords))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if _is_compiling():
            return
        _library.pop()
        if _profiler.discrete:
            _profiler.discrete.leave_call()

    def __call__(self, function: Function) -> Function:
        name = getattr(function, "__name__", type(function).__name__) if self._name is None else self._name
        named = Annotation(name, self._style, self._keywords)

        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            with named:
                return function(*arguments, **keywords)

        @functools.wraps(function)
        async def call_and_await(*arguments: Any, **keywords: Any) -> Any:
            with named.suspendable():
                return await function(*arguments, **keywords)

        @functools.wraps(function)
        def call_and_exhaust(*arguments: Any, **keywords: Any) -> Any:
            with named.suspendable():
                return (yield from function(*arguments, **keywords))

        if inspect.iscoroutinefunction(function):
            return cast(Function, call_and_await)
        return cast(Function, call_and_exhaust if inspect.isgeneratorfunction(function) else call)

    @contextlib.contextmanager
    def suspendable(self) -> Iterator[None]:
        """Records a range that is not on the thread's stack, since other code runs while it is suspended."""
        if _profiler.discrete:
            _profiler.discrete.enter_call()
        started = _library.range_start(label(self._name, self._style, self._keywords))
        try:
            yield
        finally:
            _library.range_end(started)
            if _profiler.discrete:
                _profiler.discrete.leave_call()


@overload
def annotate(message: Function, /) -> Function: ...
@overload
def annotate(
    message: str | None = None,
    color: Color = None,
    domain: str | None = None,
    category: Category = None,
    **keywords: object,
) -> Annotation: ...
def annotate(
    message: Any = None,
    color: Color = None,
    domain: str | None = None,
    category: Category = None,
    **keywords: object,
) -> Any:
    """A range around a `with` block or each call of a function, whose name it has unless it is given one.

    A colour is a name, "#rrggbb" or 0xRRGGBB. Further keywords become the range's arguments.
    """
    if callable(message):
        return Annotation(None, (color, domain, category), keywords)(message)
    return Annotation(message, (color, domain, category), keywords)


def start_range(
    message: str | None = None,
    color: Color = None,
    domain: str | None = None,
    category: Category = None,
    **keywords: object,
) -> int:
    """Starts a range that may overlap others and end on another thread. `end_range` takes the result."""
    return int(_library.range_start(label(message, (color, domain, category), keywords)))


def end_range(range_id: int) -> None:
    _library.range_end(range_id)


@contextlib.contextmanager
def timer(
    name: str,
    timings: MutableMapping[str, float],
    color: Color = None,
    domain: str | None = None,
    category: Category = None,
    **keywords: object,
) -> Iterator[None]:
    """A range that also adds its seconds to `timings[name]`, whether or not anything is being recorded."""
    _library.push(label(name, (color, domain, category), keywords))
    began = time.perf_counter()
    try:
        yield
    finally:
        timings[name] = timings.get(name, 0.0) + time.perf_counter() - began
        _library.pop()


def mark(message: str, **keywords: object) -> None:
    """Records an instant."""
    _library.mark(label(message, PLAIN, keywords))


def counter(name: str, value: float) -> None:
    """Records a sample of the named counter."""
    _library.counter(label(name), float(value))
