"""Reads the JSON file that torch.profiler (Kineto) exported, and records its events on our clock."""

import dataclasses
import functools
import itertools
import json
import re
import time
from decimal import Decimal
from pathlib import Path
from typing import Any

from . import _library
from ._library import ArgType, Argument, Kind

KINDS = {
    "cpu_op": Kind.OPERATOR,
    "user_annotation": Kind.RANGE,
    "python_function": Kind.PYTHON_CALL,
    "cpu_instant_event": Kind.MARK,
}
CALL_ID = "Record function id"
NUMBER_LISTS, WORD_LISTS = {"Input Dims", "Input Strides"}, {"Concrete Inputs", "Input type"}
SHAPES = NUMBER_LISTS | WORD_LISTS
# These arguments are ids that mean nothing outside one exported file, so they are not recorded.
BOOKKEEPING = {CALL_ID, "Ev Idx", "External id", "finished", "Python id", "Python parent id", "Python thread"}
OWN_FRAME = re.compile(r"(?:^|/)tracegather/\w+\.py\(\d+\): ")

_flow_numbers = itertools.count(1)
_to_json = json.JSONEncoder(separators=(",", ":"), default=float).encode


@dataclasses.dataclass(slots=True)
class Event:
    kind: int
    name: str
    start: int  # in Unix nanoseconds
    end: int
    thread: int
    args: dict[str, Any]
    flows: list[tuple[str, int, int]] = dataclasses.field(default_factory=list)
    operations: list[_library.Operation] = dataclasses.field(default_factory=list)


Clocks = tuple[int, int]  # Unix time and monotonic time at the same instant


def read_clocks() -> Clocks:
    readings = [(time.monotonic_ns(), time.time_ns(), time.monotonic_ns()) for _ in range(5)]
    before, unix, after = min(readings, key=lambda reading: reading[2] - reading[0])
    return unix, (before + after) // 2


def _parse(text: str) -> Any:
    # Numbers are read as Decimal, since a double cannot hold the times to a nanosecond.
    try:
        return json.loads(text, parse_float=Decimal, strict=False)
    except ValueError:
        # Kineto does not escape the quotes in a name, so they are escaped here.
        name = re.compile(r'("name": )"(.*?)"(,\s*"pid": )', re.DOTALL)
        metadata_apart = re.split(r'(?="ph": ")', text)
        repaired = (
            name.sub(lambda m: m[1] + json.dumps(m[2]) + m[3], part, count=1) for part in metadata_apart
        )
        return json.loads("".join(repaired), parse_float=Decimal, strict=False)


def _without_own_frames(events: list[Event]) -> list[Event]:
    own = {e.args.get("Python id") for e in events if e.kind == Kind.PYTHON_CALL and OWN_FRAME.search(e.name)}

    def is_own(event: Event) -> bool:
        is_native = event.name.startswith("<built-in")
        return event.args.get("Python parent id" if is_native else "Python id") in own

    return [event for event in events if event.kind != Kind.PYTHON_CALL or not is_own(event)]


def read(path: Path) -> list[Event]:
    document = _parse(path.read_text(encoding="utf-8", errors="replace"))
    base = document.get("baseTimeNanoseconds", 0)
    events, flows = [], []
    for row in document["traceEvents"]:
        if row.get("ph") in ("s", "f"):
            flows.append(row)
        elif (kind := KINDS.get(row.get("cat"))) is not None:
            start = base + int(row["ts"] * 1000)
            end = start + int(row.get("dur", 0) * 1000)
            events.append(Event(kind, row["name"], start, end, int(row["tid"]), row.get("args", {})))
    starting = {(event.thread, event.start): event for event in events if event.kind == Kind.OPERATOR}
    numbers: dict[int, int] = {}
    for flow in flows:
        if event := starting.get((flow["tid"], base + int(flow["ts"] * 1000))):
            number = numbers.setdefault(flow["id"], next(_flow_numbers))
            event.flows.append(
                (flow["name"], ArgType.FLOW_OUT if flow["ph"] == "s" else ArgType.FLOW_IN, number)
            )
    return _without_own_frames(events)


@functools.lru_cache(maxsize=4096)
def _words_to_json(*words: str) -> str:
    return _to_json(words)


def _argument(key: str, value: object) -> Argument:
    if type(value) is int and -(2**63) <= value < 2**63:
        return key, ArgType.INTEGER, value
    if type(value) is str:
        return key, ArgType.TEXT, value
    # Python prints lists of integers as JSON does, and several times faster.
    if key in NUMBER_LISTS:
        return key, ArgType.JSON, value
    return (
        key,
        ArgType.JSON,
        _words_to_json(*value) if key in WORD_LISTS and type(value) is list else _to_json(value),
    )


def record(
    events: list[Event], clocks: tuple[Clocks, Clocks], running: tuple[int, int], rank: int, with_shapes: bool
) -> None:
    """Records the events, with their Unix times mapped linearly between the two readings in `clocks`.

    `running` is the interval, on our clock, from after the profiler had started until it began to stop.
    """
    (unix, ours), (last_unix, last_ours) = clocks
    elapsed, our_elapsed = (last_unix - unix, last_ours - ours) if last_unix > unix else (1, 1)
    left_out = BOOKKEEPING if with_shapes else BOOKKEEPING | SHAPES
    for event in events:
        start = ours + (event.start - unix) * our_elapsed // elapsed
        end = ours + (event.end - unix) * our_elapsed // elapsed
        if event.kind == Kind.PYTHON_CALL:
            # A frame that was already open gets a start time within the profiler's start-up, and would seem
            # to be overhead, so it is clipped. A frame wholly outside `running` is the profiler's own.
            start, end = max(start, running[0]), min(end, running[1])
            if end < start:
                continue
        arguments = [_argument(key, value) for key, value in event.args.items() if key not in left_out]
        arguments += [(name, direction, rank << 40 | number) for name, direction, number in event.flows]
        label = _library.label(event.name, arguments)
        _library.record(event.kind, label, start, end, event.thread, event.operations)
