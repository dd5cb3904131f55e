"""Makes operations of gloo's ranges, so that the ranks' sides can be matched.

The profiler shows an operator that enqueues the work, and a range in which a worker thread does it, but no
process group and no sequence number. PyTorch's flight recorder has them for its latest entries; failing
that, the groups' own counters tell, as long as only one group was in use.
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
from ._log import warn

POSTS, COMPLETES = 1, 2
SEND, RECEIVE, SCATTER = 0, 1, 5
KINDS = {
    "send": SEND,
    "recv": RECEIVE,
    "barrier": 3,
    "broadcast": 4,
    "scatter": SCATTER,
    "gather": 6,
    "reduce": 7,
    "all_gather": 8,
    "allgather_coalesced": 8,
    "all_reduce": 9,
    "sparse_all_reduce": 9,
    "allreduce_coalesced": 9,
    "all_to_all": 10,
    "reduce_scatter": 11,
}
# The kind of work that each operator enqueues, and which of its inputs is the root or the peer, if any.
# A message's tag follows its peer.
OPERATORS: dict[str, tuple[str, int | None]] = {
    "c10d::send": ("send", 2),
    "c10d::recv_": ("recv", 2),
    "c10d::barrier": ("barrier", None),
    "c10d::broadcast_": ("broadcast", 2),
    "c10d::scatter_": ("scatter", 3),
    "c10d::gather_": ("gather", 3),
    "c10d::reduce_": ("reduce", 3),
    "c10d::allgather_": ("all_gather", None),
    "c10d::_allgather_base_": ("all_gather", None),
    "c10d::allgather_coalesced_": ("all_gather", None),
    "c10d::allgather_into_tensor_coalesced_": ("all_gather", None),
    "c10d::allreduce_": ("all_reduce", None),
    "c10d::allreduce_coalesced_": ("all_reduce", None),
    "c10d::reduce_scatter_": ("all_reduce", None),
    "c10d::_reduce_scatter_base_": ("all_reduce", None),
    "c10d::alltoall_": ("all_to_all", None),
    "c10d::alltoall_base_": ("all_to_all", None),
}
SIZES = {
    **dict.fromkeys(("bool", "signed char", "unsigned char"), 1),
    **dict.fromkeys(("short int", "c10::Half", "c10::BFloat16"), 2),
    **dict.fromkeys(("int", "float"), 4),
    **dict.fromkeys(("long int", "double", "c10::complex<float>"), 8),
    "c10::complex<double>": 16,
}
CLOCK_TOLERANCE = 5000  # nanoseconds between the profiler's Unix time and the flight recorder's

_requests = itertools.count(1 << 48)  # apart from those of MPI and NCCL in this process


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


def survey_groups() -> dict[str, Group]:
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


def _kind_of(title: str) -> int | None:
    return KINDS.get(title.removeprefix("gloo:")) if title.startswith("gloo:") else None


def _recorded_collectives() -> list[dict[str, Any]]:
    dump = getattr(sys.modules["torch"]._C._distributed_c10d, "_dump_fr_trace_json", None)
    entries = json.loads(dump()).get("entries", []) if dump else []
    return sorted((e for e in entries if not e["is_p2p"]), key=lambda entry: entry["time_created_ns"])


def _find_work(events: list[Event]) -> list[Work]:
    """In the order of enqueuing."""
    entries = _recorded_collectives()
    times = [entry["time_created_ns"] for entry in entries]
    of_nccl = sorted(event.start for event in events if event.name.startswith("nccl:"))
    found, taken = [], 0
    for operator in sorted((e for e in events if e.name.startswith("c10d::")), key=lambda event: event.start):
        first = bisect.bisect_left(times, operator.start - CLOCK_TOLERANCE, taken)
        taken = bisect.bisect_right(times, operator.end + CLOCK_TOLERANCE, first)
        for entry in entries[first:taken]:
            if (kind := _kind_of(entry["profiling_name"])) is not None:
                group, sequence = entry["process_group"][0], entry["collective_seq_id"]
                found.append(Work(operator, kind, entry["input_sizes"], group, sequence))
        kind = KINDS[OPERATORS[operator.name][0]] if operator.name in OPERATORS else None
        is_nccl = bisect.bisect(of_nccl, operator.start) != bisect.bisect(of_nccl, operator.end)
        # The recorder has no messages, and none of what came before its oldest entry.
        if kind is not None and not is_nccl and (kind <= RECEIVE or taken == 0):
            found.append(Work(operator, kind, next(iter(operator.args.get("Input Dims", [])), None)))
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
            w for w in waiting if w.kind == kind and (w.kind > RECEIVE or event.start <= w.operator.end)
        ]
        if fitting:
            work = next((w for w in fitting if w.shapes == event.args.get("Input Dims")), fitting[0])
            work.range = event
            waiting.remove(work)


def _number(works: list[Work], before: dict[str, Group], after: dict[str, Group]) -> None:
    calls = {
        name: group.calls - (before[name].calls if name in before else 0) for name, group in after.items()
    }
    # A group that is gone by now may have had any number.
    used = [name for name in before | after if calls.get(name, 1) > 0]
    collectives = [work for work in works if work.kind > RECEIVE]
    if len(used) == 1 and any(work.group is None for work in collectives):
        first = before[used[0]].calls + 1 if used[0] in before else 1
        for sequence, work in enumerate(collectives, first):
            work.group, work.sequence = used[0], sequence
    counted = Counter(work.group for work in collectives)
    with_messages = [name for name in used if calls.get(name, math.inf) > counted[name]]
    for work in works:
        if work.kind <= RECEIVE and len(with_messages) == 1:
            work.group = with_messages[0]


def _bytes_of(work: Work) -> int:
    args = work.range.args if work.range else {}
    inputs = list(zip(args.get("Input Dims", []), args.get("Input type", []), strict=False))
    share = inputs[:1] if work.kind == SCATTER else inputs
    return sum(math.prod(dimensions) * SIZES.get(element, 0) for dimensions, element in share)


def _peer_and_tag(work: Work, members: list[int]) -> tuple[int, int]:
    _, place = OPERATORS.get(work.operator.name, ("", None))
    if place is None:
        return -1, -1
    inputs = work.operator.args.get("Concrete Inputs", [])
    try:
        return members[int(inputs[place])], int(inputs[place + 1]) if work.kind <= RECEIVE else -1
    except (IndexError, ValueError):
        return -1, -1


@functools.cache
def _warn_of_unknown_groups() -> None:
    warn(
        "PyTorch did not tell the process group of some gloo operations, so they are plain ranges; "
        "for collectives, a larger TORCH_FR_BUFFER_SIZE would"
    )


def describe_operations(events: list[Event], groups_at_start: dict[str, Group]) -> None:
    if not (ranges := [event for event in events if event.name.startswith("gloo:")]):
        return
    works = _find_work(events)
    _find_ranges(works, ranges)
    groups_now = survey_groups()
    groups = groups_at_start | groups_now
    _number(works, groups_at_start, groups_now)
    numbers = {name: _library.group(name, group.members) for name, group in groups.items()}
    for work in works:
        if work.group not in groups:
            _warn_of_unknown_groups()
            continue
        peer, tag = _peer_and_tag(work, groups[work.group].members)
        shared = _bytes_of(work), work.sequence, next(_requests), numbers[work.group], peer, tag, work.kind
        work.operator.operations.append(_library.Operation(*shared, POSTS))
        if work.range:
            work.range.operations.append(_library.Operation(*shared, COMPLETES))
