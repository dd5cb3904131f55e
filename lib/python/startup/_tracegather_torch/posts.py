"""Records the posting of gloo's operations, with their group and their sequence number.

All callers go through c10d's operators, also those in C++ such as DDP. So each operator gets a kernel of
ours, under a dispatch key that they all pass and none uses. Other operators cost nothing.
"""

from __future__ import annotations

import time
from typing import Any

import torch
import torch.distributed as dist

from . import failures, groups, library, phases, teardown, waits
from .library import NONE
from .wrapping import Function, wrap

KEY = "BackendSelect"
# These are the names of an operator's arguments. The first that it has counts.
DATA = ("tensors", "input_tensors", "input_tensor", "input_list", "inputs", "input", "tensor")
PEER = ("root_rank", "dst", "src")

_later_keys = torch._C._dispatch_keyset_full_after(getattr(torch._C.DispatchKey, KEY))
_libraries: dict[str, torch.library.Library] = {}  # A kernel lasts as long as its library.
_unbox_group = dist.ProcessGroup.unbox
_has_callback = False
_last_received: list[int] | None = None


def _flatten(tensors: Any) -> list[torch.Tensor]:
    if not isinstance(tensors, list):
        return [tensors]
    return tensors[0] if tensors and isinstance(tensors[0], list) else tensors


def _kind(name: str) -> int:
    return int(library.kind(name.removeprefix("monitored_").encode()))


def _count_routed_tokens(received: list[int], sent: list[int]) -> None:
    """Experts get their tokens by one uneven all-to-all, and return them by its mirror image."""
    global _last_received
    if received and waits.backward_task() == -1:
        _last_received = None if sent == _last_received else received
        if _last_received:
            library.route(sum(received))


def _expect(post: int, result: Any) -> None:
    with failures.noted("gloo's operations"):
        waits.expect(post, dist.Work.unbox(result[-1] if isinstance(result, tuple) else result))


class _Operator:
    def __init__(self, operator: Any, name: str) -> None:
        names = [argument.name for argument in operator._schema.arguments]
        self._redispatch = operator._handle.redispatch_boxed
        self._waits_inside = "monitored" in name
        self._kind = _kind(name)
        self._is_message = "tag" in names
        self._has_size = "barrier" not in name
        self._has_parts = "reduce_scatter" in name
        self._routes = "output_split_sizes" in names
        self._group = names.index("process_group")
        # Only the root of a scatter has inputs.
        self._data = 0 if name == "scatter_" else next(names.index(n) for n in DATA if n in names)
        self._peer = next((names.index(n) for n in PEER if n in names), None)
        self._is_plain = self._has_size and self._peer is None and not self._is_message

    def run(self, keys: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            post = self._enter_post(arguments)
        except Exception as error:
            post = NONE
            failures.note("gloo's operations", error)
        if post == NONE:
            return self._redispatch(keys & _later_keys, *arguments, **keywords)
        began = time.monotonic_ns()
        try:
            result = self._redispatch(keys & _later_keys, *arguments, **keywords)
        finally:
            library.leave_post(post)
        if self._waits_inside:
            waits.complete(began, [post])
        elif not _has_callback:
            _expect(post, result)
        return result

    def _enter_post(self, arguments: Any) -> int:
        """Returns NONE for an operation that is not gloo's."""
        tensors = _flatten(arguments[self._data])
        if not tensors or not (group := groups.find(_unbox_group(arguments[self._group]), tensors[0])):
            return NONE
        if self._routes:
            _count_routed_tokens(*arguments[self._group + 1 : self._group + 3])
        waits.watch_backward()
        has_ranges = _has_callback and not self._waits_inside
        # Nearly all posts are like DDP's, and have one tensor and no peer.
        if len(tensors) == 1 and self._is_plain:
            size = tensors[0].numel() * tensors[0].element_size()
            return library.enter_post(
                self._kind, group.number, group.count_collective(), NONE, NONE, has_ranges, size
            )
        sizes = [tensor.numel() * tensor.element_size() for tensor in tensors] if self._has_size else [0]
        if not (has_ranges and self._has_parts):
            sizes = [sum(sizes)]
        index = NONE if self._peer is None else arguments[self._peer]
        peer = group.members[index] if 0 <= index < len(group.members) else NONE
        if self._is_message:
            # A pipeline's later stages begin their first step by a receive.
            phases.note_work()
            tag = arguments[self._group + (1 if self._peer is None else 2)]
            sequence = group.count_message(self._kind, peer, tag)
        else:
            tag, sequence = NONE, group.count_collective()
        return library.enter_post(self._kind, group.number, sequence, peer, tag, has_ranges, *sizes)


def _waiting_kernel(operator: Any) -> Function:
    def run(keys: Any, *arguments: Any) -> Any:
        return waits.wait_in(operator.redispatch, keys & _later_keys, *arguments)

    return run


def _add_kernels() -> None:
    _libraries.update({space: torch.library.Library(space, "IMPL") for space in ("c10d", "_c10d_functional")})
    for qualified in torch._C._dispatch_get_all_op_names():
        space, _, name = qualified.partition("::")
        if space not in _libraries or "." in name:
            continue
        operator = getattr(getattr(torch.ops, space), name).default
        names = {argument.name for argument in operator._schema.arguments}
        if space != "c10d" and name.startswith("wait_tensor"):
            _libraries[space].impl(name, _waiting_kernel(operator), KEY, with_keyset=True)
        elif (
            space == "c10d" and "process_group" in names and names.intersection(DATA) and _kind(name) != NONE
        ):
            _libraries[space].impl(name, _Operator(operator, name).run, KEY, with_keyset=True)


def _follow_if_gloo(process_group: Any) -> None:
    """A job that has only NCCL, which is a source of its own, is spared the kernels."""
    if not groups.gloo_backends(process_group):
        return
    teardown.outlive(process_group, process_group)
    if not _libraries:
        _add_kernels()
        waits.follow()
        teardown.let_workers_finish_at_exit()


def _make_group(make: Function, /, *arguments: Any, **keywords: Any) -> Any:
    is_default = not dist.is_initialized()
    made = make(*arguments, **keywords)
    with failures.noted("gloo's operations"):
        if isinstance(made[0], dist.ProcessGroup):
            if is_default:
                groups.join(made[0])
            _follow_if_gloo(made[0])
    return made


def follow(has_callback: bool) -> None:
    global _has_callback
    _has_callback = has_callback
    wrap(dist.distributed_c10d, "_new_process_group_helper", _make_group)
    if dist.is_initialized():
        groups.join(dist.group.WORLD)
        for process_group in list(dist.distributed_c10d._world.pg_map):
            _follow_if_gloo(process_group)
