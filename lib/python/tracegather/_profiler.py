"""The profiler: it drives the C library's steps and windows.

The library owns the schedule and decides when a window is open. This module owns what only Python can do as
a window opens and closes: PyTorch's operators, memory snapshots and the user's callback.
"""

import atexit
import functools
import inspect
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from . import _alerts, _library, _options, _window_files
from ._hooks import follow_torch
from ._labels import PLAIN, label
from ._log import log, warn
from ._options import PathLike
from ._snapshots import Snapshots

if TYPE_CHECKING:
    from ._operators import Operators

Function = TypeVar("Function", bound=Callable[..., Any])

running: "Profiler | None" = None  # a process runs at most one
discrete: "CallWindows | None" = None  # set while the running profiler is in discrete mode
# The monitor compares ranks by step numbers, so a trace may have each only once. This has its next free one.
_next_monitored_step: dict[Path | None, int] = {}


@functools.cache
def _say_that_profiles_yield() -> None:
    warn("this job runs under --capture monitor, so its profiles record nothing of their own")


def _yields_to_monitor(settings: Mapping[str, object] | None) -> bool:
    """A profile's windows and step numbers would interrupt the monitoring that `run` was asked for."""
    rank = _library.monitored_run_rank()
    if rank < 0 or _options.asks_to_monitor(settings):
        return False
    if rank == 0:
        _say_that_profiles_yield()
    return True


class Profiler:
    """Records this rank's part of one trace. Every rank of the job starts one, with the same arguments.

    It is a context manager and a decorator, or takes `start` and `stop`; each use adds windows to the trace.
    docs/python.md describes the arguments.
    """

    any_has_begun = False

    def __init__(
        self,
        output: PathLike | None = None,
        *,
        name: str | None = None,
        output_dir: PathLike | None = None,
        enabled: bool = True,
        schedule: _options.Schedule | None = None,
        start_step: int | None = None,
        end_step: int | None = None,
        first_step: int | None = None,
        discrete: bool = False,
        ranks: _options.Numbers | None = None,
        activities: Iterable[object] | None = None,
        on_trace_ready: "Callable[[Profiler], object] | None" = None,
        defer: bool = False,
        operators: bool = False,
        record_shapes: bool = False,
        with_stack: bool = False,
        with_modules: bool = False,
        profile_memory: bool = False,
        execution_trace: bool | PathLike = False,
        profiler_kwargs: Mapping[str, object] | None = None,
        memory_snapshots: bool | PathLike = False,
        snapshot_entries: int = 100_000,
        storage_options: Mapping[str, object] | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        self.output: Path | None = None  # known from the first start on
        self._step = 0 if first_step is None else _options.whole_number("first_step", first_step)
        self.window: int | None = None  # the number of the last window that closed
        self._snapshots: Snapshots | None = None
        self._is_left_out = False  # whether this process was found to record nothing
        self._entered: list[bool] = []
        self._resume_at: int | None = None
        self._has_stepped = False  # since the latest `start`
        self._monitors = False
        self.enabled = enabled and not _yields_to_monitor(settings)
        if not self.enabled:
            return
        chosen = _options.activity_names(activities)
        listed = None if ranks is None else _options.rank_list(ranks)
        self._settings = {
            **_options.output_settings(output, name, output_dir),
            **_options.window_settings(schedule, start_step, end_step),
            "first_step": None if first_step is None else self._step,
            "discrete": 1 if discrete else None,
            "ranks": listed,
            "sources": _options.sources_of(chosen),
            "defer": 1 if defer else None,
            **(settings or {}),
        }
        _options.checked(self._settings)
        self.enabled = ranks is None or listed is not None
        self._on_trace_ready = on_trace_ready
        detail, further = _options.split_profiler_kwargs(
            {
                "record_shapes": record_shapes,
                "with_stack": with_stack,
                "with_modules": with_modules,
                "profile_memory": profile_memory,
            },
            profiler_kwargs,
        )
        detail["execution_trace"] = bool(execution_trace)
        self._execution_traces = _options.execution_trace_folder(execution_trace)
        self._operators: Operators | None = None
        self._asks_for_operators = bool(operators or further or any(detail.values()))
        if self._asks_for_operators or ("cpu" in chosen and "torch" in sys.modules):
            # This import is late, because the modules that it needs would load zlib into every process.
            from . import _operators

            self._operators = _operators.Operators(_operators.Detail(**detail), further)
        destination = None if isinstance(memory_snapshots, bool) else _options.path_text(memory_snapshots)
        if memory_snapshots or "mem" in chosen:
            self._snapshots = Snapshots(destination, snapshot_entries, storage_options)

    def __enter__(self) -> "Profiler":
        was_running = running is self
        self.start()
        self._entered.append(not was_running)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._entered.pop():
            self.stop(error)

    def __call__(self, function: Function) -> Function:
        if not self.enabled:
            return function

        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        @functools.wraps(function)
        async def call_and_await(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return await function(*arguments, **keywords)

        return cast(Function, call_and_await if inspect.iscoroutinefunction(function) else call)

    @property
    def is_running(self) -> bool:
        return running is self

    @property
    def step_num(self) -> int:
        """The number of the current step. Setting it renumbers that step, or the next `start`'s."""
        return self._step

    @step_num.setter
    def step_num(self, step: int) -> None:
        step = _options.step_number("step_num", step)
        if running is self and (step == self._step or (self._monitors and step < self._step)):
            return
        # A schedule chose its open window by the old number, and no window may have a number twice.
        if running is self and not discrete and (not self._has_one_window or step < self._step):
            self.close_window(pausing=True, may_withdraw=True)
        if running is self:
            _library.rewind(step)
            if self._has_one_window:
                self.open_window()
            self._begin_step(_library.state())
        else:
            self._step = self._resume_at = step

    @property
    def memory_snapshot_path(self) -> Path | str | None:
        """The path or URL of the latest memory snapshot that this rank has saved."""
        return self._snapshots.latest if self._snapshots else None

    def prepare(self) -> bool:
        """Begins the trace, as `start` would, but opens no window. False if nothing will be recorded."""
        if running is self:
            return True
        self._is_left_out = True
        if not self.enabled or running:
            return False
        if not _library.begin(_options.checked(self._settings), *_options.rank_and_world_size()):
            return False
        # gloo's operations belong to PyTorch's detail, and come from that source.
        if self._operators:
            _library.add_torch_source()
        follow_torch()
        state = _library.state()
        self._monitors = state.is_monitored
        if self._monitors:
            if self._operators and self._asks_for_operators and state.rank == 0:
                warn("a profile that monitors records no operators, since PyTorch would hold them to the end")
            self._operators = self._execution_traces = None
            _alerts.follow()
        self._closed_windows = state.closed_windows
        self._rank, self._is_left_out = state.rank, not state.recorded
        self._logs_progress = state.rank == 0 or (state.recorded and self._settings["ranks"] is not None)
        if self.output is None:
            self.output = self._settings["output"] = Path(os.fsdecode(state.output))
            self._say(f"the trace goes to {self.output}")
            Profiler.any_has_begun = True
            _finish_with_multiprocessing()
        return True

    def start(self, step: int | None = None, *, profile_step: int | None = None, **keywords: object) -> None:
        """Begins a step: that numbered `step`, else `first_step`, or the next after an earlier `stop`.

        `profile_step` is verl's name for `step`. Further keywords become the arguments of a mark, "start".
        """
        global running, discrete
        if self.enabled and running and running is not self:
            warn("a profile is running already, so a second one records nothing of its own")
        if step is not None and profile_step is not None:
            raise ValueError("step and profile_step both number the step; give one")
        if step is not None:
            step = _options.step_number("step", step)
        elif profile_step is not None:
            step = _options.step_number("profile_step", profile_step)
        if running or not self.prepare():
            return
        step = self._resume_at if step is None else step
        if self._monitors and self.output in _next_monitored_step:
            step = max(self._step if step is None else step, _next_monitored_step[self.output])
        if step is not None:
            _library.rewind(step)
        running, state = self, _library.state()
        discrete = CallWindows(self) if state.discrete else None
        if self._operators and state.recorded:
            self._operators.prepare(state)
        if self._snapshots and state.recorded:
            self._snapshots.start()
        self._has_one_window = not state.discrete and self.open_window()
        self._begin_step(state)
        self._has_stepped = False
        if keywords:
            _library.mark(label("start", PLAIN, keywords))

    def step(self) -> None:
        """Ends a step and begins the next."""
        if running is not self:
            return
        state = self._end_step()
        # The window's callback may have stopped the profile.
        if running is self:
            self._begin_step(state)
            self._has_stepped = True

    def leap(self, first: int, count: int) -> None:
        """This is internal to the package. It moves on to work that takes `count` steps from `first` as one.

        That work gets the number of a chosen step, if it has one. The steps that are passed leave nothing.
        """
        if running is not self or (distance := _library.choose_step(first, count) - self._step) < 1:
            return
        for _ in range(distance - 1):
            self._end_step()
            if running is not self:
                return
            _library.skip_step()
        self.step()

    def stop(self, error: BaseException | None = None) -> None:
        """Closes and saves the open window. `error` is what ends the profile, if none is being handled."""
        global running, discrete
        if running is not self:
            return
        running = discrete = None
        error = error or sys.exc_info()[1]
        self._resume_at = self._step if self._has_stepped else self._step + 1
        if self._monitors:
            _next_monitored_step[self.output] = self._resume_at
        if self._snapshots:
            self._snapshots.stop_if_out_of_memory(error, self._snapshot_name("oom"))
        try:
            # A loop's last call of `step` begins an empty step, which is withdrawn.
            self.close_window(pausing=True, may_withdraw=self._has_stepped and error is None)
        finally:
            if self._snapshots:
                self._snapshots.stop()
            if not running:
                _library.rest()
            _library.await_commit()

    def flush(self) -> bool:
        """The same as `tracegather.flush`."""
        return self.output is not None and flush()

    def export_chrome_trace(self, path: PathLike) -> bool:
        """Writes this rank's latest window as torch.profiler would, gzipped if the path ends in .gz.

        Returns whether it did. A failure of the tracer is a warning, since it must not end the job.
        """
        destination = Path(path).expanduser()
        if self._is_left_out or not self.enabled:
            return False
        if self.output is None or self.window is None:
            raise RuntimeError("export_chrome_trace has nothing to export, since no window has closed")
        if self._settings["defer"]:
            raise RuntimeError("export_chrome_trace cannot work with defer: merge and convert after the job")
        return _window_files.export(self.output, self._rank, self.window, destination)

    def _say(self, message: str) -> None:
        log(logging.INFO if self._logs_progress else logging.DEBUG, message)

    def _file_stem(self, occasion: str) -> str:
        return f"rank{self._rank}-step{self._step}-{occasion}"

    def _snapshot_name(self, occasion: str) -> tuple[Path, str]:
        assert self.output
        return self.output, self._file_stem(occasion)

    def _end_step(self) -> _library.State:
        state = _library.state()
        if state.closes_with_step or state.closed_windows != self._closed_windows:
            self.close_window()
        return state

    def _begin_step(self, before: _library.State) -> None:
        if self._operators and before.next_step_is_active:
            self._operators.start()
        _library.step()
        state = _library.state()
        self._step = max(state.step, 0)
        if self._operators and state.is_open:
            self._operators.start()

    def open_window(self) -> bool:
        """This is internal to the package. It opens nothing when a schedule opens the windows."""
        if self._monitors:
            _library.resume_monitor()
        else:
            _library.open_window()
        is_open = bool(_library.state().is_open)
        if self._operators and is_open:
            self._operators.start()
        return is_open

    def close_window(self, pausing: bool = False, may_withdraw: bool = False) -> None:
        """This is internal to the package. It closes the open window, if there is one."""
        if self._monitors:
            _library.pause_monitor(may_withdraw)
            return
        began = time.perf_counter()
        kept = None
        _library.cut(pausing)
        try:
            if self._execution_traces:
                stem = self._file_stem(f"window{self._closed_windows}")
                kept = _window_files.execution_trace_path(self._execution_traces, stem)
            if self._operators:
                self._operators.finish(kept)
        finally:
            _library.close(may_withdraw)
        state = _library.state()
        if state.closed_windows == self._closed_windows:
            # If there was a window, it was empty and has been withdrawn.
            if kept:
                _window_files.remove_execution_trace(kept)
            return
        self._closed_windows, self.window = state.closed_windows, state.closed_windows - 1
        if self._snapshots:
            self._snapshots.dump(self._snapshot_name(f"window{self.window}"))
        if self._on_trace_ready:
            _library.await_commit()
        milliseconds = (time.perf_counter() - began) * 1000
        self._say(f"closing window {self.window} took {milliseconds:.1f} ms on rank {state.rank}")
        if self._on_trace_ready:
            self._on_trace_ready(self)


profile = Profiler


@overload
def profile_function(function: Function, /, **keywords: Any) -> Function: ...
@overload
def profile_function(**keywords: Any) -> Callable[[Function], Function]: ...
def profile_function(function: Any = None, /, **keywords: Any) -> Any:
    """The decorator `profile`, with a trace that is named after the function unless it is given a name."""
    if function is None:
        return functools.partial(profile_function, **keywords)
    if not callable(function):
        raise TypeError(f"profile_function takes a function and keywords, not {function!r}")
    if keywords.get("output") is None and keywords.get("name") is None:
        keywords["name"] = getattr(function, "__name__", type(function).__name__)
    return Profiler(**keywords)(function)


class CallWindows:
    """Discrete mode: each outermost annotated call is a window, if its step is a chosen one."""

    def __init__(self, profiler: Profiler) -> None:
        self._profiler = profiler
        self._lock = threading.Lock()
        self._thread = 0  # the thread that opened the window; other threads' calls fall inside it
        self._depth = 0
        self._is_open = False

    def enter_call(self) -> None:
        with self._lock:
            if self._depth and self._thread != threading.get_ident():
                return
            self._thread = threading.get_ident()
            self._depth += 1
        if self._depth == 1:
            self._is_open = self._profiler.open_window()

    def leave_call(self) -> None:
        if not self._depth or self._thread != threading.get_ident():
            return
        try:
            if self._depth == 1 and self._is_open:
                self._profiler.close_window()
        finally:
            self._depth -= 1


def step() -> None:
    """Begins the next step of the running profile or, without one, of a job under `tracegather run`."""
    if running:
        running.step()
    elif not Profiler.any_has_begun:
        _library.step()


def flush() -> bool:
    """Waits until all that was recorded is in the trace. Every rank must call it.

    Returns False with `defer`, if tracing has failed, or if the other ranks keep it waiting for too long.
    """
    return bool(_library.flush() == 0)


def _stop_at_exit() -> None:
    if running:
        running.stop(getattr(sys, "last_value", None))


def _finish_early() -> None:
    _stop_at_exit()
    _library.finish()


def _finish_with_multiprocessing() -> None:
    """A rank that multiprocessing has forked ends without any exit handler but that module's."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        Finalize(None, _finish_early, exitpriority=-1)


def _after_fork() -> None:
    """A worker follows its rank's windows, and drives none."""
    global running, discrete
    if running and running._operators:
        running._operators.silence()
    running = discrete = None


# gloo's operations are counted from now on, so that a later profile knows their sequence numbers.
follow_torch()
atexit.register(_stop_at_exit)
os.register_at_fork(after_in_child=_after_fork)
