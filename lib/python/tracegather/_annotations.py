"""Ranges, marks and counters. Outside a window they record nothing."""

import contextlib
import functools
import inspect
import sys
import time
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, TypeVar, cast, overload

from . import _library, _profiler
from ._library import ArgType, Argument

Function = TypeVar("Function", bound=Callable[..., Any])
Color = str | int | None
Category = str | int | None

COLORS = {
    "black": 0x000000,
    "blue": 0x0000FF,
    "brown": 0xA52A2A,
    "cyan": 0x00FFFF,
    "gray": 0x808080,
    "green": 0x008000,
    "magenta": 0xFF00FF,
    "olive": 0x808000,
    "orange": 0xFFA500,
    "pink": 0xFFC0CB,
    "purple": 0x800080,
    "red": 0xFF0000,
    "white": 0xFFFFFF,
    "yellow": 0xFFFF00,
}


@functools.lru_cache(maxsize=4096)
def _label(name: str | None, color: Color, domain: str | None, category: Category) -> bytes:
    """Encodes the name with the same arguments as an NVTX range would have."""
    arguments: list[Argument] = []
    if domain is not None:
        arguments.append(("domain", ArgType.TEXT, domain))
    if category is not None:
        arguments.append(("category", ArgType.INTEGER if type(category) is int else ArgType.TEXT, category))
    if color is not None:
        known = COLORS.get(color.lower(), color) if isinstance(color, str) else color
        arguments.append(
            ("color", ArgType.TEXT, f"#{known & 0xFFFFFF:06x}" if isinstance(known, int) else known)
        )
    return _library.label("" if name is None else str(name), arguments)


def _is_compiling() -> bool:
    """A call into the library would break torch.compile's graph, so compiled code records no range."""
    return "torch.compiler" in sys.modules and sys.modules["torch.compiler"].is_dynamo_compiling()


class Annotation:
    """A range, as a context manager or a decorator. One may be entered again, and by several threads."""

    __slots__ = ("_name", "_style")

    def __init__(self, name: str | None, style: tuple[Color, str | None, Category]) -> None:
        self._name, self._style = name, style

    def __enter__(self) -> None:
        if _is_compiling():
            return
        if _profiler.discrete:
            _profiler.discrete.enter_call()
        _library.push(_label(self._name, *self._style))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if _is_compiling():
            return
        _library.pop()
        if _profiler.discrete:
            _profiler.discrete.leave_call()

    def __call__(self, function: Function) -> Function:
        name = getattr(function, "__name__", type(function).__name__) if self._name is None else self._name
        named = Annotation(name, self._style)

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
        started = _library.range_start(_label(self._name, *self._style))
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
    message: str | None = None, color: Color = None, domain: str | None = None, category: Category = None
) -> Annotation: ...
def annotate(
    message: Any = None, color: Color = None, domain: str | None = None, category: Category = None
) -> Any:
    """A range around a `with` block or each call of a function, whose name it has unless it is given one.

    A colour is a name, "#rrggbb" or 0xRRGGBB.
    """
    if callable(message):
        return Annotation(None, (color, domain, category))(message)
    return Annotation(message, (color, domain, category))


def start_range(
    message: str | None = None, color: Color = None, domain: str | None = None, category: Category = None
) -> int:
    """Starts a range that may overlap others and end on another thread. `end_range` takes the result."""
    return int(_library.range_start(_label(message, color, domain, category)))


def end_range(range_id: int) -> None:
    _library.range_end(range_id)


@contextlib.contextmanager
def timer(
    name: str,
    timings: MutableMapping[str, float],
    color: Color = None,
    domain: str | None = None,
    category: Category = None,
) -> Iterator[None]:
    """A range that also adds its seconds to `timings[name]`, whether or not anything is being recorded."""
    _library.push(_label(name, color, domain, category))
    began = time.perf_counter()
    try:
        yield
    finally:
        timings[name] = timings.get(name, 0.0) + time.perf_counter() - began
        _library.pop()


def mark(message: str) -> None:
    """Records an instant."""
    _library.mark(_label(message, None, None, None))


def counter(name: str, value: float) -> None:
    """Records a sample of the named counter."""
    _library.counter(_label(name, None, None, None), float(value))
