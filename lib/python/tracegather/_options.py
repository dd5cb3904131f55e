"""Turns a profile's arguments into options of `tracegather run`, for the C library to check and follow."""

import dataclasses
import operator
import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from . import _library

Numbers = int | str | Iterable[int]
PathLike = str | os.PathLike[str]

# "cpu", "gpu" and "mem" are the words of torch.profiler and its wrappers.
ACTIVITIES = {
    "cpu": {"nvtx", "mpi", "torch"},
    "gpu": {"cuda", "nccl"},
    "cuda": {"cuda", "nccl"},
    "mem": set(),
    **{source: {source} for source in ("nvtx", "mpi", "nccl", "memory", "torch")},
}


def whole_number(name: str, value: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    return operator.index(value)


def step_number(name: str, value: int) -> int:
    if (number := whole_number(name, value)) < 0:
        raise ValueError(f"{name} is {number}, but steps count from 0")
    return number


def number_list(name: str, numbers: Numbers) -> str:
    """Returns the numbers in the form that the command takes, such as 0,4-7."""
    if isinstance(numbers, str):
        return numbers
    if not isinstance(numbers, Iterable):
        return str(whole_number(name, numbers))
    runs: list[list[int]] = []
    for number in sorted({whole_number(name, number) for number in numbers}):
        if runs and runs[-1][1] == number - 1 >= 0:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    if not runs:
        raise ValueError(f"{name} is empty; None means all")
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def rank_list(ranks: Numbers) -> str | None:
    """Returns the ranks as `number_list` does, or None if there are none."""
    if isinstance(ranks, str) or not isinstance(ranks, Iterable):
        return number_list("ranks", ranks)
    return number_list("ranks", listed) if (listed := list(ranks)) else None


def asks_to_monitor(settings: Mapping[str, object] | None) -> bool:
    return (settings or {}).get("capture") == "monitor"


def checked(settings: Mapping[str, object]) -> list[str]:
    """Returns an option for each setting that is not None. Raises ValueError if the library refuses them."""
    if callable(settings.get("on_alert")):
        raise TypeError("the setting on_alert is a shell command; give a function to tracegather.on_alert")
    options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items() if value is not None]
    if any("\0" in option for option in options):
        raise ValueError("a setting holds a zero byte")
    if reason := _library.check(options):
        raise ValueError(re.sub(r"--(?!help)([a-z-]+)", lambda name: name[1].replace("-", "_"), reason))
    return options


@dataclasses.dataclass(frozen=True, kw_only=True)
class Schedule:
    """Cycles of `wait` idle steps, `warmup` steps, and `active` steps that make a window.

    `every` gives a cycle's length in place of `wait`. The first cycle begins with the step numbered
    `skip_first`, and there are `repeat` of them, or no end for 0.
    """

    wait: int | None = None
    warmup: int = 1
    active: int = 1
    repeat: int = 0
    skip_first: int = 0
    every: int | None = None

    def __post_init__(self) -> None:
        checked(self.settings())

    def settings(self) -> dict[str, object]:
        given = {name: value for name, value in vars(self).items() if value is not None}
        return {name: whole_number(name, value) for name, value in given.items()}


schedule = Schedule


def path_text(path: PathLike | None) -> str | None:
    return None if path is None else os.path.expanduser(os.fspath(path))


def execution_trace_folder(execution_trace: object) -> Path | None:
    """Returns the folder in which execution traces are to be kept, if the argument names one."""
    folder = path_text(execution_trace) if isinstance(execution_trace, str | os.PathLike) else None
    if folder and "://" in folder:
        raise ValueError("execution_trace takes a folder and not a URL")
    return Path(folder) if folder else None


def output_settings(output: PathLike | None, name: str | None, folder: PathLike | None) -> dict[str, object]:
    if output is not None and name is not None:
        raise ValueError("output and name both name the trace; give one")
    file, folder = path_text(output) if name is None else f"{name}.h5", path_text(folder)
    if any(path and "://" in path for path in (file, folder)):
        raise ValueError("the trace is written as the job runs, so it needs a path and not a URL")
    if file and (file.endswith("/") or os.path.isdir(os.path.join(folder or "", file))):
        raise ValueError(f"output {file!r} is a folder; give it as output_dir")
    return {"output": file, "output_dir": folder}


def window_settings(
    cycles: Schedule | None, start_step: int | None, end_step: int | None
) -> dict[str, object]:
    if cycles is not None and not isinstance(cycles, Schedule):
        raise TypeError(f"schedule must come from tracegather.schedule, not be {cycles!r}")
    if start_step is None and end_step is None:
        return cycles.settings() if cycles else {}
    if cycles:
        raise ValueError("schedule cannot be combined with start_step or end_step")
    first, end = step_interval(start_step, end_step)
    return {"steps": f"{first}:{'' if end is None else end}"}


def step_interval(start_step: int | None, end_step: int | None) -> tuple[int, int | None]:
    """Returns the first step and the first that is left out. Equal arguments mean one step, as in NeMo."""
    first = 0 if start_step is None else step_number("start_step", start_step)
    if end_step is None:
        return first, None
    end = whole_number("end_step", end_step)
    if end < first or (end == first and start_step is None):
        raise ValueError(f"end_step {end}, the first step left out, is not after start_step {first}")
    return first, max(end, first + 1)


def split_profiler_kwargs(
    detail: Mapping[str, bool], profiler_kwargs: Mapping[str, object] | None
) -> tuple[dict[str, bool], dict[str, object]]:
    """Returns the detail that either argument asks for, and the keywords that only torch.profiler knows."""
    if not isinstance(profiler_kwargs, Mapping | None):
        raise TypeError(f"profiler_kwargs must be a dict, not {profiler_kwargs!r}")
    others = dict(profiler_kwargs or {})
    return {name: bool(others.pop(name, False) or wanted) for name, wanted in detail.items()}, others


def activity_names(activities: Iterable[object] | None) -> set[str]:
    """Takes words in any case, and torch's ProfilerActivity."""
    if activities is None:
        return set()
    listed = activities.split(",") if isinstance(activities, str) else activities
    names = {str(getattr(activity, "name", activity)).lower() for activity in listed}
    if not names or names - ACTIVITIES.keys():
        raise ValueError(f"activities must be some of {', '.join(ACTIVITIES)}, not {activities!r}")
    return names


def sources_of(activities: set[str]) -> str | None:
    if not activities:
        return None
    return ",".join(sorted(set().union(*(ACTIVITIES[name] for name in activities)))) or "nvtx"


def _distributed() -> Any:
    """Returns torch.distributed if it is initialised, and otherwise None."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


_rank_and_size = (0, 0)


def rank_and_world_size() -> tuple[int, int]:
    """Returns those that torch.distributed has or last had, since a job may have no launcher to ask."""
    global _rank_and_size
    if distributed := _distributed():
        _rank_and_size = distributed.get_rank(), distributed.get_world_size()
    return _rank_and_size
