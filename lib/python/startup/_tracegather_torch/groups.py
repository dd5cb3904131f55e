"""Knows torch.distributed's ranks, its process groups and its device mesh."""

from __future__ import annotations

import json
import os
import sys
from ctypes import c_int
from typing import Any

import torch
import torch.distributed as dist

from . import library
from .library import NONE
from .wrapping import Function, wrap

MAX_CHANNELS = 1 << 14  # A program may use a new tag for each message.


class Group:
    """A process group of gloo's."""

    def __init__(self, process_group: Any, backend: Any) -> None:
        self.members: list[int] = []
        self.number = self._collectives = NONE
        self._is_new = not backend._get_sequence_number_for_group()
        self._messages: dict[tuple[int, int, int], int] = {}
        try:
            members = dist.get_process_group_ranks(process_group)
        except (KeyError, ValueError):
            return  # It was made behind torch.distributed's back.
        name = process_group.group_name
        self._collectives = 0 if self._is_new else _earlier_collectives(name)
        if self._collectives != NONE:
            self.members = members
            unique = f"{_world_count}/{name}".encode(errors="replace")
            self.number = library.group(unique, (c_int * len(members))(*members), len(members))

    def count_collective(self) -> int:
        self._collectives += 1
        return self._collectives

    def count_message(self, kind: int, peer: int, tag: int) -> int:
        """A message without a number is paired in order, which is wrong if it crosses a window's edge."""
        key = kind, peer, tag
        if key not in self._messages and len(self._messages) == MAX_CHANNELS:
            return NONE
        number = self._messages[key] = self._messages.get(key, NONE) + 1
        # A receive from any source has taken some peer's message, and so spoilt the counts of its tag.
        return number if self._is_new and (kind, NONE, tag) not in self._messages else NONE


_groups: dict[tuple[str, str], Group | None] = {}
_world_count = 0  # The names of groups start again with each default group.
_mesh_size = (0, 0)


def _earlier_collectives(name: str) -> int:
    """The hooks came after the group's first use. gloo's own count includes messages, and so differs between
    the members, but the flight recorder's does not."""
    dump = getattr(torch._C._distributed_c10d, "_dump_fr_trace_json", None)
    entries = json.loads(dump()).get("entries", []) if dump else []
    return max((e["collective_seq_id"] for e in entries if e["process_group"][0] == name), default=NONE)


def _gloo_backend(process_group: Any, device: torch.device) -> Any:
    backend = process_group._get_backend(device) if device in process_group._device_types else None
    # With TORCH_DISTRIBUTED_DEBUG=DETAIL, a wrapper that checks each call stands before the backend.
    return backend if "Gloo" in type(getattr(backend, "wrapped_pg", backend)).__name__ else None


def find(process_group: Any, tensor: torch.Tensor) -> Group | None:
    """Returns None unless gloo serves the group on the tensor's device."""
    device_type = "cpu" if tensor.is_cpu else tensor.device.type  # The first is much the quicker.
    key = process_group.group_name, device_type
    if key not in _groups:
        backend = _gloo_backend(process_group, torch.device(device_type))
        _groups[key] = backend and Group(process_group, backend)
    return _groups[key]


def gloo_backends(process_group: Any) -> list[Any]:
    backends = (_gloo_backend(process_group, device) for device in process_group._device_types)
    return [backend for backend in backends if backend]


def join(world: Any) -> None:
    """Follows the making of a default group."""
    global _world_count
    _world_count += 1
    _groups.clear()
    is_real = dist.get_backend(world) not in ("fake", "threaded")  # Their ranks are no processes.
    if not (control := is_real and library.join(world.rank(), world.size())):
        return
    # A child that got Python's old copy of the variable, such as a compiler, would become this rank again.
    os.environb[library.CONTROL_VARIABLE] = control
    # A rank that multiprocessing has forked ends without any exit handler but that module's.
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        Finalize(None, library.finish, exitpriority=-2)


def _make_mesh(initialise: Function, mesh: Any, /, *arguments: Any, **keywords: Any) -> None:
    """Other meshes are cut from the one with the most ranks, and then the most dimensions."""
    global _mesh_size
    initialise(mesh, *arguments, **keywords)
    try:
        names, place, shape = mesh.mesh_dim_names, mesh.get_coordinate(), tuple(mesh.shape)
    except (AttributeError, RuntimeError):
        return  # PyTorch has not finished this one, which it derives from another.
    if names and place and (mesh.size(), len(shape)) > _mesh_size:
        _mesh_size = mesh.size(), len(shape)
        plain = [str(name).translate(str.maketrans(",=/", "___")) for name in names]
        text = ",".join(f"{name}={place[i]}/{shape[i]}" for i, name in enumerate(plain))
        library.set_mesh(text.encode(errors="replace"))


def follow_meshes() -> None:
    wrap(dist.device_mesh.DeviceMesh, "__init__", _make_mesh)
