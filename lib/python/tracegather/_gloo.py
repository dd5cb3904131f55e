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
from collections import Counter
from typing import Any

from . import _library
from ._kineto import CALL_ID, Event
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
MESSAGE_OPERATORS = {"c10d::send", "c10d::recv_"}
# Which input of an operator is the root or the peer. A message's tag follows it.
PEER_INPUT = {"c10d::broadcast_": 2, "c10d::reduce_": 3, "c10d::gather_": 3, "c10d::scatter_": 3}
PEER_INPUT |= dict.fromkeys(MESSAGE_OPERATORS, 2)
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


@dataclasses.dataclass
class Work:
    operator: Event
    range: Event
    kind: int
    group: str | None = None
    sequence: int = -1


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


def _find_work(events: list[Event]) -> list[Work]:
    """In the order of enqueuing, which is also when a range gets its id."""
    ours = [event for event in events if event.name.startswith(("c10d::", "gloo:")) and CALL_ID in event.args]
    found, operator = [], None
    for event in sorted(ours, key=lambda event: event.args[CALL_ID]):
        kind = KINDS.get(event.name.removeprefix("gloo:"))
        if event.name.startswith("c10d::"):
            operator = event
        # A monitored barrier is made of messages that the program never sent.
        elif operator and kind is not None and (kind <= RECEIVE) == (operator.name in MESSAGE_OPERATORS):
            found.append(Work(operator, event, kind))
    return found


def _number_from_recorder(collectives: list[Work]) -> None:
    dump = getattr(sys.modules["torch"]._C._distributed_c10d, "_dump_fr_trace_json", None)
    entries = json.loads(dump()).get("entries", []) if dump else []
    entries = sorted((e for e in entries if not e["is_p2p"]), key=lambda entry: entry["time_created_ns"])
    times = [entry["time_created_ns"] for entry in entries]
    taken = 0
    for work in collectives:
        index = bisect.bisect_left(times, work.operator.start - CLOCK_TOLERANCE, taken)
        if index < len(times) and times[index] <= work.operator.end + CLOCK_TOLERANCE:
            entry, taken = entries[index], index + 1
            if entry["profiling_name"] == work.range.name:
                work.group, work.sequence = entry["process_group"][0], entry["collective_seq_id"]


def _number(works: list[Work], before: dict[str, Group], after: dict[str, Group]) -> None:
    calls = {
        name: group.calls - (before[name].calls if name in before else 0) for name, group in after.items()
    }
    # A group that is gone by now may have had any number.
    used = [name for name in before | after if calls.get(name, 1) > 0]
    collectives = [work for work in works if work.kind > RECEIVE]
    _number_from_recorder(collectives)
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
    inputs = list(
        zip(work.range.args.get("Input Dims", []), work.range.args.get("Input type", []), strict=False)
    )
    share = inputs[:1] if work.kind == SCATTER else inputs
    return sum(math.prod(dimensions) * SIZES.get(element, 0) for dimensions, element in share)


def _peer_and_tag(work: Work, members: list[int]) -> tuple[int, int]:
    inputs: list[Any] = work.operator.args.get("Concrete Inputs", [])
    try:
        place = PEER_INPUT[work.operator.name]
        return members[int(inputs[place])], int(inputs[place + 1]) if work.kind <= RECEIVE else -1
    except (LookupError, ValueError):
        return -1, -1


@functools.cache
def _warn_of_unknown_groups() -> None:
    warn(
        "PyTorch did not tell the process group of some gloo operations, so they are plain ranges; "
        "for collectives, a larger TORCH_FR_BUFFER_SIZE would"
    )


def describe_operations(events: list[Event], groups_at_start: dict[str, Group]) -> None:
    if not (works := _find_work(events)):
        return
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
        work.range.operations.append(_library.Operation(*shared, COMPLETES))
