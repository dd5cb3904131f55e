"""Records PyTorch's operators, by running the CPU side of torch.profiler during each window.

When the window closes, the profiler writes its file into the spool folder, and the rank's agent reads it
(lib/agent/operators.h). A failure is a warning, and ends only this recording.
"""

import ctypes
import functools
import importlib
import inspect
import os
import shutil
import sys
import threading
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from . import _library
from ._library import ClockReading, OperatorsFile, ProfilerRun
from ._log import warn


class Detail(NamedTuple):
    record_shapes: bool
    with_stack: bool
    with_modules: bool
    profile_memory: bool
    execution_trace: bool


# These keywords of torch.profiler.profile are ours to set. Each has the argument of `profile` to use instead.
RESERVED_KEYWORDS = {
    "activities": "activities",
    "use_cuda": "activities",
    "schedule": "schedule",
    "on_trace_ready": "on_trace_ready",
    "execution_trace_observer": "execution_trace",
    "record_shapes": "record_shapes",
    "with_stack": "with_stack",
    "with_modules": "with_modules",
    "profile_memory": "profile_memory",
}


def _profiler_keywords(torch: Any, detail: Detail, extra: Mapping[str, object]) -> dict[str, object]:
    known = inspect.signature(torch.profiler.profile).parameters
    for key in extra:
        if instead := RESERVED_KEYWORDS.get(key):
            raise ValueError(f"profiler_kwargs cannot set {key}: use tracegather's own argument {instead}")
        if key not in known:
            allowed = ", ".join(name for name in known if name not in RESERVED_KEYWORDS)
            raise ValueError(f"profiler_kwargs has {key!r}, but this torch.profiler takes only {allowed}")
    keywords = {
        "activities": [torch.profiler.ProfilerActivity.CPU],
        "record_shapes": detail.record_shapes,
        # Only the Python tracer sees the modules of a model that is not TorchScript.
        "with_stack": detail.with_stack or detail.with_modules,
        "profile_memory": detail.profile_memory,
        **extra,
    }
    # Only TorchScript's modules need this keyword, which PyTorch is going to remove.
    if detail.with_modules and "with_modules" in known:
        keywords["with_modules"] = True
    return keywords


@functools.cache
def _keep_kineto_off_cupti() -> None:
    """On a machine with a GPU, torch.profiler gives CUPTI its own clock and buffers, and discards what is in
    them, even if it is asked for the CPU alone. It does not if its library, Kineto, was first told that there
    is no GPU."""
    level = os.environ.get("KINETO_LOG_LEVEL")
    try:
        initialise = ctypes.CDLL("libtorch_cpu.so", os.RTLD_NOLOAD).libkineto_init
    except (OSError, AttributeError):
        warn("this PyTorch's profiler cannot be kept away from CUPTI, so it may end the tracing of GPU work")
        return
    os.environ["KINETO_LOG_LEVEL"] = level or "6"  # otherwise it prints two lines for each window
    initialise(ctypes.c_bool(True), ctypes.c_bool(False))
    if level is None:
        del os.environ["KINETO_LOG_LEVEL"]


class Operators:
    def __init__(self, detail: Detail, profiler_kwargs: Mapping[str, object] | None = None) -> None:
        """`profiler_kwargs` are further keywords for torch.profiler.profile. Bad ones raise ValueError."""
        self._detail = detail
        self._torch: Any = importlib.import_module("torch")
        self._keywords = _profiler_keywords(self._torch, detail, profiler_kwargs or {})
        self._rank = 0
        self._is_usable = False  # True on a rank that records, until something fails
        self._was_prepared = False
        self._profiler: Any = None

    def prepare(self, state: _library.State) -> None:
        """Pays for the profiler's first use now, outside any window."""
        self._rank, self._is_usable = state.rank, True
        if self._was_prepared or self._yields_to_another():
            return
        self._was_prepared = True
        if state.traces_gpu:
            _keep_kineto_off_cupti()
        try:
            with self._create_profiler():
                pass
        except Exception as error:
            self._give_up(error)

    def start(self) -> None:
        if self._profiler or not self._is_usable or self._yields_to_another():
            return
        began = time.monotonic_ns()
        self._run = ProfilerRun(id=began, with_stack=self._detail.with_stack)
        try:
            self._start()
        except Exception as error:
            self._give_up(error)
        self._run.start = time.monotonic_ns()
        _library.overhead(b"tracegather starts torch.profiler", began, self._run.start)

    def finish(self, keep_execution_trace_as: Path | None = None) -> None:
        """Stops the profiler, if it runs, and hands the events of the window that is closing to the agent.

        With `execution_trace`, a copy of that trace is kept at the given path. chakra_trace_link also needs
        the profiler's own file, which is kept at the same path with the suffix .kineto.json.
        """
        profiler, self._profiler = self._profiler, None
        if not profiler:
            return
        self._run.end = time.monotonic_ns()
        try:
            self._stop(profiler)
            if keep_execution_trace_as and self._run.has_execution_trace:
                _keep(self._run, keep_execution_trace_as)
        except Exception as error:
            _library.drop_operators(self._run.id)
            self._give_up(error)
        else:
            _library.hand_over(self._run)
        finally:
            _library.hold(False)

    def silence(self) -> None:
        """Turns the profiler off in a forked worker, where its buffers would only grow."""
        if self._profiler:
            self._torch.autograd._enable_record_function(False)
            sys.setprofile(None)
            # Freeing this would close the observer's file, which the parent still uses.
            _never_freed.append(self)

    def _yields_to_another(self) -> bool:
        if self._torch.autograd._profiler_enabled():
            self._give_up("the program is running torch.profiler itself")
        return not self._is_usable

    def _give_up(self, cause: object) -> None:
        self._is_usable = False
        warn(f"PyTorch's operators are not recorded: {cause}")

    def _create_profiler(self) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            return self._torch.profiler.profile(**self._keywords)

    def _start(self) -> None:
        self._thread = threading.get_ident()
        self._observer = None
        profiler = self._create_profiler()
        self._run.before = _read_clocks()
        profiler.start()
        self._profiler = profiler
        _library.hold(True)
        if self._detail.execution_trace:
            self._observer = self._torch.profiler.ExecutionTraceObserver()
            self._observer.register_callback(
                _library.operators_path(self._run, OperatorsFile.EXECUTION_TRACE_FILE)
            )
            self._torch._C._profiler._enable_execution_trace_observer()
            self._run.has_execution_trace = True

    def _stop(self, profiler: Any) -> None:
        run = self._run
        if self._observer:
            self._torch._C._profiler._disable_execution_trace_observer()
            self._observer.unregister_callback()
        if self._thread != threading.get_ident():
            raise RuntimeError("torch.profiler must be stopped by the thread that started it")
        profiler.stop()
        run.after = _read_clocks()
        profiler.export_chrome_trace(_library.operators_path(run, OperatorsFile.PROFILERS_FILE))
        # An empty last step is withdrawn before the agent reads the file, so PyTorch is asked whether it is
        # empty. With the stack, Python calls count too, and the step is simply kept.
        step_start = 0 if run.with_stack else _library.empty_step_start()
        if step_start and not _has_events_since(profiler, step_start + run.after.wall - run.after.ours):
            run.end = step_start


def _read_clocks() -> ClockReading:
    readings = [(time.monotonic_ns(), time.time_ns(), time.monotonic_ns()) for _ in range(5)]
    before, wall, after = min(readings, key=lambda reading: reading[2] - reading[0])
    return ClockReading(wall, (before + after) // 2)


def _has_events_since(profiler: Any, wall: int) -> bool:
    """Whether any event but a Python call began at this Unix time or later. True if PyTorch does not tell."""

    def search(siblings: Sequence[Any]) -> bool:
        for event in reversed(siblings):
            start = event.start_time_ns
            # An event that was still open when the profiler stopped may have no end after its start.
            if start < event.end_time_ns < wall:
                continue
            if (start >= wall and not event.tag.name.startswith("Py")) or search(event.children):
                return True
        return False

    try:
        return search(profiler.profiler.kineto_results.experimental_event_tree())
    except (AttributeError, RecursionError):
        return True


def _keep(run: ProfilerRun, destination: Path) -> None:
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(_library.operators_path(run, OperatorsFile.EXECUTION_TRACE_FILE), destination)
        shutil.copyfile(
            _library.operators_path(run, OperatorsFile.PROFILERS_FILE),
            destination.with_suffix(".kineto.json"),
        )
    except OSError as error:
        warn(f"this window's execution trace is not kept: {error}")


_never_freed: list[Operators] = []
