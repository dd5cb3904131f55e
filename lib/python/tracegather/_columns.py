"""Turns what tracegather-columns writes into NumPy columns. lib/python/columns.h has the layout."""

import json
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ._library import ArgType, EventFlag, Kind, Owner, SampleState

if TYPE_CHECKING:
    import numpy.typing

    Columns = dict[str, numpy.typing.NDArray[Any]]


def _layout(**names_by_type: str) -> list[tuple[str, str]]:
    return [(name, kind) for kind, names in names_by_type.items() for name in names.split()]


# These layouts mirror the structs of lib/python/tables.c, summary_tables.c and columns.h.
ROWS = {
    "events": _layout(
        i8="start duration step correlation process thread bytes",
        f8="value",
        i4="rank window device",
        u4="name track operation kind flags stack padding",
    ),
    "samples": _layout(
        i8="time weight step process thread", i4="rank window", u4="track state stack padding"
    ),
    "thread_times": _layout(
        i8="start duration running runnable blocked process thread", i4="rank window", u4="track padding"
    ),
    "readings": _layout(i8="start duration value process", i4="rank window unit", u4="name detail padding"),
    "step_summaries": _layout(
        i8="step start duration work communication tracer running runnable blocked gc "
        "operations gpu_operations",
        i4="rank",
        u4="padding",
    ),
    "phase_times": _layout(i8="step start duration", i4="rank", u4="name communicator members"),
    "communication_times": _layout(i8="step start duration", i4="rank", u4="name communicator members"),
}
ARG_ROW = struct.Struct("qqII")
PLACE_ROW = struct.Struct("q6I")
COUNTS = struct.Struct("4q")

# These are the columns that a table always has, in their order.
SHOWN = {
    "events": "rank window step kind name start duration process thread track device "
    "correlation operation bytes value",
    "samples": "rank window step time weight state process thread track",
    "thread_times": "rank window start duration process thread track running runnable blocked",
    "readings": "rank window start duration name value process unit detail",
    "step_summaries": "rank step start duration work communication tracer running runnable blocked gc "
    "operations gpu_operations",
    "phase_times": "rank step start name duration",
    "communication_times": "rank step start communicator members duration",
}
TEXTS = ("name", "track", "operation", "detail", "communicator", "members")

# The `kind` column has each kind's name in lower case, except for these.
RENAMED_KINDS = {
    Kind.SPAN: "range",
    Kind.MPI_CALL: "mpi",
    Kind.RUNTIME_CALL: "cuda_runtime",
    Kind.DRIVER_CALL: "cuda_driver",
    Kind.PYTHON_CALL: "python",
    Kind.GARBAGE_COLLECTION: "gc",
}
KIND_NAMES = [RENAMED_KINDS.get(kind, name.lower()) for name, kind in vars(Kind).items()]
STATE_NAMES = [name.lower() for name in vars(SampleState)]
OWNER_NAMES = [name.lower().removesuffix("_code") for name in vars(Owner)]


class Place(NamedTuple):
    """A point in the program's code. A text is empty, and a number is 0, where it is unknown."""

    function: str = ""
    file: str = ""
    line: int = 0
    module: str = ""
    build_id: str = ""
    offset: int = 0
    owner: str = ""


def _arg_value(kind: int, value: int, strings: Sequence[str]) -> Any:
    if kind == ArgType.JSON:
        try:
            return json.loads(strings[value])
        except ValueError:
            return strings[value]
    if kind == ArgType.REAL:
        return struct.unpack("d", struct.pack("q", value))[0]
    return strings[value] if kind == ArgType.TEXT else value % 2**64 if kind == ArgType.UNSIGNED else value


def _args(data: bytes, strings: Sequence[str], event_count: int) -> list[dict[str, Any]]:
    args: list[dict[str, Any]] = [{} for _ in range(event_count)]
    for event, value, key, kind in ARG_ROW.iter_unpack(data):
        if kind not in (ArgType.FLOW_OUT, ArgType.FLOW_IN):
            args[event][strings[key]] = _arg_value(kind, value, strings)
    return args


def _objects(values: Sequence[Any]) -> "numpy.typing.NDArray[Any]":
    """NumPy would make tuples of equal length into a further dimension."""
    import numpy as np

    array = np.empty(len(values), object)
    for index, value in enumerate(values):
        array[index] = value
    return array


def _stacks(place_data: bytes, words: Sequence[int], strings: Sequence[str]) -> "Columns":
    """Returns columns that have a row for each stack's number."""
    import numpy as np

    places = [
        Place(strings[name], strings[file], line, strings[module], strings[build], offset, OWNER_NAMES[owner])
        for offset, name, file, line, module, build, owner in PLACE_ROW.iter_unpack(place_data)
    ]
    chosen = [Place()]
    stacks: list[tuple[Place, ...]] = [()]
    position = 0
    while position < len(words):
        end = position + 2 + words[position]
        chosen.append(places[words[position + 1]])
        stacks.append(tuple(places[index] for index in words[position + 2 : end]))
        position = end
    columns = {
        name: np.array(values, object if isinstance(values[0], str) else "i8")
        for name, values in zip(Place._fields, zip(*chosen, strict=True), strict=True)
    }
    columns["stack"] = _objects([tuple(place.function for place in stack) for stack in stacks])
    columns["places"] = _objects(stacks)
    return columns


def decode(data: bytes, table: str, with_args: bool, with_stacks: bool) -> "Columns":
    import numpy as np

    row_count, arg_count, place_count, word_count = COUNTS.unpack(data[-COUNTS.size :])
    rows = np.frombuffer(data, ROWS[table], row_count)
    args_end = rows.nbytes + arg_count * ARG_ROW.size
    places_end = args_end + place_count * PLACE_ROW.size
    words = np.frombuffer(data, "u4", word_count, places_end)
    texts = data[places_end + words.nbytes : -COUNTS.size].split(b"\0")
    strings = [text.decode(errors="replace") for text in texts]

    words_of = {"kind": KIND_NAMES, "state": STATE_NAMES} | dict.fromkeys(TEXTS, strings)
    columns = {
        name: np.array(words_of[name], object)[rows[name]] if name in words_of else rows[name].copy()
        for name in SHOWN[table].split()
    }
    if table == "events":
        columns["unfinished"] = rows["flags"] & EventFlag.UNFINISHED != 0
    if with_args:
        columns["args"] = np.array(_args(data[rows.nbytes : args_end], strings, row_count), object)
    if with_stacks:
        stacks = _stacks(data[args_end:places_end], words.tolist(), strings)
        columns |= {name: column[rows["stack"]] for name, column in stacks.items()}
    return columns
