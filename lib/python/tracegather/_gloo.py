"""Adds communication operations to gloo's events, so that they can be matched across ranks.

The profiler shows an operator that enqueues the work, and a range in which a worker thread does it, but no
process group and no sequence number. PyTorch's flight recorder has them for its latest entries; failing
that, the groups' own counters tell, as long as only one group was in use. Any other operation is recorded
with no group, and the analysis pairs it by its times.
"""

import bisect
import dataclasses
import functools
import itertools
import json
import math
import sys
from collections import Counter, deque
from typing import Any

from . import _library
from ._kineto import Event
from ._library import OperationKind, Phase
from ._log import warn

MESSAGES = (OperationKind.SEND, OperationKind.RECEIVE)
# An operation that is not in KINDS gets the kind of which the analysis assumes no pattern of waiting.
OTHER: int = OperationKind.NEIGHBOR_EXCHANGE
# Operators, ranges and the flight recorder each spell an operation in their own way, which changes between
# releases. The first of these parts in a name gives its kind. Gloo does a reduce-scatter by all-reduces.
KINDS = {
    "barrier": OperationKind.BARRIER,
    "reducescatter": OperationKind.ALL_REDUCE,
    "allreduce": OperationKind.ALL_REDUCE,
    "allgather": OperationKind.ALL_GATHER,
    "alltoall": OperationKind.ALL_TO_ALL,
    "broadcast": OperationKind.BROADCAST,
    "send": OperationKind.SEND,
    "recv": OperationKind.RECEIVE,
    "scatter": OperationKind.SCATTER,
    "gather": OperationKind.GATHER,
    "reduce": OperationKind.REDUCE,
}
# This says which of an operator's inputs is the root or the peer. A message's tag follows its peer.
PEER_INPUTS = {
    "c10d::send": 2,
    "c10d::recv_": 2,
    "c10d::broadcast_": 2,
    "c10d::scatter_": 3,
    "c10d::gather_": 3,
    "c10d::reduce_": 3,
}
ELEMENT_BYTES = {
    **dict.fromkeys(("bool", "signed char", "unsigned char"), 1),
    **dict.fromkeys(("short int", "c10::Half", "c10::BFloat16"), 2),
    **dict.fromkeys(("int", "float"), 4),
    **dict.fromkeys(("long int", "double", "c10::complex<float>"), 8),
    "c10::complex<double>": 16,
}
CLOCK_TOLERANCE = 5000  # nanoseconds between the profiler's Unix time and the flight recorder's
PART_SHIFT = 40  # the all-reduces of one reduce-scatter have its number, with their index above this bit

_requests = itertools.count(1 << 48)  # far above the request ids of MPI and NCCL in this process


@dataclasses.dataclass
class Group:
    members: list[int]
    calls: int  # collectives and messages so far


@dataclasses.dataclass(eq=False)
class Work:
    operator: Event
    kind: int
    shapes: object  # of its tensors, if known
    group: str | None = None
    sequence: int = -1
    range: Event | None = None  # None if it had not begun when the window closed


def current_groups() -> dict[str, Group]:
    distributed = sys.modules.get("torch.distributed")
    if not distributed or not distributed.is_available() or not distributed.is_initialized():
        return {}
    groups = {}
    for group, name in list(distributed.distributed_c10d._world.pg_names.items()):
        backends = [group._get_backend(device) for device in group._device_types]
        if gloo := [backend for backend in backends if "Gloo" in type(backend).__name__]:
            calls = gloo[0]._get_sequence_number_for_group()
            groups[name] = Group(distributed.get_process_group_ranks(group), calls)
    return groups


@functools.lru_cache(maxsize=256)
def _kind_of(name: str) -> int:
    plain = name.lower().replace("_", "")
    return next((kind for part, kind in KINDS.items() if part in plain), OTHER)


def _recorded_entries() -> list[dict[str, Any]]:
    dump = getattr(sys.modules["torch"]._C._distributed_c10d, "_dump_fr_trace_json", None)
    entries = json.loads(dump()).get("entries", []) if dump else []
    of_gloo = (entry for entry in entries if entry["profiling_name"].startswith("gloo:"))
    return sorted(of_gloo, key=lambda entry: entry["time_created_ns"])


def _recorded_work(operator: Event, entry: dict[str, Any]) -> list[Work]:
    name, shapes, group = entry["profiling_name"], entry["input_sizes"], entry["process_group"][0]
    kind = _kind_of(name)
    sequence = -1 if kind in MESSAGES else entry["collective_seq_id"]
    if "reduce_scatter" not in name:
        return [Work(operator, kind, shapes, group, sequence)]
    return [
        Work(operator, kind, [shape], group, sequence + (part << PART_SHIFT))
        for part, shape in enumerate(shapes)
    ]


def _unrecorded_work(operator: Event) -> list[Work]:
    kind, inputs = _kind_of(operator.name), operator.args.get("Input Dims", [])
    # A monitored barrier is made of messages, which have ranges and no operators.
    if kind == OTHER or "monitored" in operator.name:
        return []
    if "reduce_scatter_tensor_coalesced" in operator.name and inputs[1:] and inputs[1]:
        return [Work(operator, kind, [shape]) for shape in inputs[1]]
    return [Work(operator, kind, inputs[0] if inputs else None)]


def _find_work(events: list[Event]) -> list[Work]:
    """Returns gloo's work in the order in which it was enqueued."""
    entries = _recorded_entries()
    times = [entry["time_created_ns"] for entry in entries]
    of_nccl = sorted(event.start for event in events if event.name.startswith("nccl:"))
    found, taken = [], 0
    for operator in sorted((e for e in events if e.name.startswith("c10d::")), key=lambda event: event.start):
        first = bisect.bisect_left(times, operator.start - CLOCK_TOLERANCE, taken)
        taken = bisect.bisect_right(times, operator.end + CLOCK_TOLERANCE, first)
        for entry in entries[first:taken]:
            found += _recorded_work(operator, entry)
        is_nccl = bisect.bisect(of_nccl, operator.start) != bisect.bisect(of_nccl, operator.end)
        # The recorder has nothing from before its oldest entry, and in older releases no messages.
        if first == taken and not is_nccl and (taken == 0 or _kind_of(operator.name) in MESSAGES):
            found += _unrecorded_work(operator)
    return found


def _find_ranges(works: list[Work], ranges: list[Event]) -> None:
    """Several threads take a group's work, so they may begin it out of order. Shapes then tell it apart."""
    upcoming, waiting = deque(works), list[Work]()
    for event in sorted(ranges, key=lambda event: event.start):
        while upcoming and upcoming[0].operator.start <= event.start:
            waiting.append(upcoming.popleft())
        kind = _kind_of(event.name)
        # A message begins inside its operator, unlike those that make up a monitored barrier.
        fitting = [
            w for w in waiting if w.kind == kind and (w.kind not in MESSAGES or event.start <= w.operator.end)
        ]
        if fitting:
            work = next((w for w in fitting if w.shapes == event.args.get("Input Dims")), fitting[0])
            work.range = event
            waiting.remove(work)


def _number(works: list[Work], before: dict[str, Group], after: dict[str, Group]) -> None:
    """Uses the groups' call counters for work that the flight recorder does not have."""
    calls = {
        name: group.calls - (before[name].calls if name in before else 0) for name, group in after.items()
    }
    # A group that has been destroyed since may have made any number of calls, so it counts as used.
    used = [name for name in before | after if calls.get(name, 1) > 0]
    collectives = [work for work in works if work.kind not in MESSAGES]
    if len(used) == 1 and any(work.group is None for work in collectives):
        first = before[used[0]].calls + 1 if used[0] in before else 1
        for sequence, work in enumerate(collectives, first):
            work.group, work.sequence = used[0], sequence
    counted = Counter(work.group for work in collectives)
    with_messages = [name for name in used if calls.get(name, math.inf) > counted[name]]
    for work in works:
        if work.kind in MESSAGES and work.group is None and len(with_messages) == 1:
            work.group = with_messages[0]


def _bytes_of(work: Work) -> int:
    args = work.range.args if work.range else {}
    inputs = list(zip(args.get("Input Dims", []), args.get("Input type", []), strict=False))
    share = inputs[:1] if work.kind == OperationKind.SCATTER else inputs
    return sum(math.prod(dimensions) * ELEMENT_BYTES.get(element, 0) for dimensions, element in share)


def _peer_and_tag(work: Work, members: list[int]) -> tuple[int, int]:
    if (index := PEER_INPUTS.get(work.operator.name)) is None:
        return -1, -1
    inputs = work.operator.args.get("Concrete Inputs", [])
    try:
        return members[int(inputs[index])], int(inputs[index + 1]) if work.kind in MESSAGES else -1
    except (IndexError, ValueError):
        return -1, -1


@functools.cache
def _warn_of_unknown_groups() -> None:
    warn(
        "PyTorch did not tell the process group of some gloo operations, so they can be matched only by "
        "their times; a larger TORCH_FR_BUFFER_SIZE would tell it"
    )


def describe_operations(events: list[Event], groups_at_start: dict[str, Group]) -> None:
    if not (ranges := [event for event in events if event.name.startswith("gloo:")]):
        return
    works = _find_work(events)
    _find_ranges(works, ranges)
    groups_now = current_groups()
    groups = groups_at_start | groups_now
    _number(works, groups_at_start, groups_now)
    numbers = {name: _library.group(name, group.members) for name, group in groups.items()}
    for work in works:
        if work.group in groups:
            number, members = numbers[work.group], groups[work.group].members
        else:
            _warn_of_unknown_groups()
            number, members, work.sequence = -1, [], -1
        peer, tag = _peer_and_tag(work, members)
        shared = _bytes_of(work), work.sequence, next(_requests), number, peer, tag, work.kind
        work.operator.operations.append(_library.Operation(*shared, Phase.POSTS))
        if work.range:
            work.range.operations.append(_library.Operation(*shared, Phase.COMPLETES))
