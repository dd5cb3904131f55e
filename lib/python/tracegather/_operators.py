"""Records PyTorch's operators, by running the CPU side of torch.profiler during each window.

When the window closes, _kineto reads the profiler's file, _gloo adds communication operations, _tensors adds
dependencies, and the events go to the C library. A failure is a warning, and ends only this recording.
"""

import ctypes
import functools
import gc
import importlib
import inspect
import os
import shutil
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from . import _gloo, _kineto, _library, _tensors
from ._library import Kind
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
            with self._create_profiler(shapes=False):
                pass
        except Exception as error:
            self._give_up(error)

    def start(self) -> None:
        if self._profiler or not self._is_usable or self._yields_to_another():
            return
        began = time.monotonic_ns()
        try:
            self._start()
        except Exception as error:
            self._give_up(error)
        label = _library.label("tracegather starts torch.profiler")
        self._started = time.monotonic_ns()
        _library.record(Kind.OVERHEAD, label, began, self._started)

    def finish(self, keep_execution_trace_as: Path | None = None) -> None:
        """Stops the profiler, if it runs, and adds its events to the window that is closing.

        With `execution_trace`, a copy of that trace is kept at the given path. chakra_trace_link also needs
        the profiler's own file, which is kept at the same path with the suffix .kineto.json.
        """
        profiler, self._profiler = self._profiler, None
        if not profiler:
            return
        # The events form no reference cycles, and the garbage collections that they set off would dominate.
        collects = gc.isenabled()
        gc.disable()
        try:
            with self._folder or _temporary_folder() as folder:
                self._record(profiler, Path(folder))
                if keep_execution_trace_as and self._observer:
                    _keep(Path(folder), keep_execution_trace_as)
        except Exception as error:
            self._give_up(error)
        finally:
            _library.hold(False)
            if collects:
                gc.enable()

    def silence(self) -> None:
        """Turns the profiler off in a forked worker, where its buffers would only grow."""
        if self._profiler:
            self._torch.autograd._enable_record_function(False)
            sys.setprofile(None)
            # Freeing this would remove the folder and close the observer's file, which the parent still uses.
            _never_freed.append(self)

    def _yields_to_another(self) -> bool:
        if self._torch.autograd._profiler_enabled():
            self._give_up("the program is running torch.profiler itself")
        return not self._is_usable

    def _give_up(self, cause: object) -> None:
        self._is_usable = False
        warn(f"PyTorch's operators are not recorded: {cause}")

    def _create_profiler(self, shapes: bool) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            return self._torch.profiler.profile(**self._keywords | {"record_shapes": shapes})

    def _start(self) -> None:
        self._thread = threading.get_ident()
        self._groups = _gloo.current_groups()
        # A rank that is killed leaves its folder behind, so that is made as late as possible.
        self._folder = _temporary_folder() if self._detail.execution_trace else None
        self._observer = None
        # The sizes and roots of gloo's operations are reported only when shapes are recorded.
        profiler = self._create_profiler(shapes=self._detail.record_shapes or bool(self._groups))
        self._clocks_at_start = _kineto.read_clocks()
        profiler.start()
        self._profiler = profiler
        _library.hold(True)
        if self._folder:
            self._observer = self._torch.profiler.ExecutionTraceObserver()
            self._observer.register_callback(f"{self._folder.name}/execution.json")
            self._torch._C._profiler._enable_execution_trace_observer()

    def _record(self, profiler: Any, folder: Path) -> None:
        running = self._started, time.monotonic_ns()
        if self._observer:
            self._torch._C._profiler._disable_execution_trace_observer()
            self._observer.unregister_callback()
        if self._thread != threading.get_ident():
            raise RuntimeError("torch.profiler must be stopped by the thread that started it")
        profiler.stop()
        clocks = self._clocks_at_start, _kineto.read_clocks()
        profiler.export_chrome_trace(str(folder / "kineto.json"))
        events = _kineto.read(folder / "kineto.json")
        _gloo.describe_operations(events, self._groups)
        if self._observer:
            try:
                _tensors.describe_dependencies(events, _tensors.read(folder / "execution.json"))
            except ValueError as error:
                warn(f"this window has no tensor dependencies, since PyTorch wrote them as bad JSON: {error}")
        if not self._detail.with_stack:
            events = [e for e in events if e.kind != Kind.PYTHON_CALL or e.name.startswith("nn.Module: ")]
        _kineto.record(events, clocks, running, self._rank, self._detail.record_shapes)


def _keep(folder: Path, destination: Path) -> None:
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / "execution.json", destination)
        shutil.copyfile(folder / "kineto.json", destination.with_suffix(".kineto.json"))
    except OSError as error:
        warn(f"this window's execution trace is not kept: {error}")


def _temporary_folder() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="tracegather-torch-")


_never_freed: list[Operators] = []
