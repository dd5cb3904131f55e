"""Installs the hooks, once PyTorch has been imported."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from types import ModuleType

import torch

from . import failures, library, phases, when_imported, wrapping

# The callback's ABI is private, and trying it in another release could crash the program.
OLDEST, NEWEST = (2, 4), (2, 16)


def _add_callback() -> bool:
    release = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
    if not OLDEST <= release <= NEWEST:
        why = f"this tracegather knows releases {OLDEST[0]}.{OLDEST[1]} to {NEWEST[0]}.{NEWEST[1]}"
    elif not library.add_callback():
        why = "its RecordFunction is not the one that tracegather knows"
    else:
        return True
    failures.remark(
        f"{why}, so only hooks in Python are used. record_function's ranges are not recorded, and gloo's "
        "operations end where the program waits for them"
    )
    return False


def _try(what: str, install: Callable[..., None], *arguments: ModuleType) -> None:
    with failures.noted(what):
        install(*arguments)


def _follow_distributed(has_callback: bool) -> None:
    from . import groups, posts, teardown

    posts.follow(has_callback)
    _try("the end of gloo's groups", teardown.follow_ddp)
    _try("steps under join", phases.follow_joins)
    _try("device meshes", groups.follow_meshes)


def install() -> None:
    library.begin(None)
    has_callback = _add_callback()
    _try("steps", phases.follow_optimizers)
    _try("data loading", phases.follow_loaders)
    _try("forward passes", phases.follow_forward)
    _try("backward passes", phases.follow_backward)
    _try("checkpoints", phases.follow_checkpoints)
    if torch.distributed.is_available():
        _try("gloo's operations", functools.partial(_follow_distributed, has_callback))
    for module, what, follow in (
        ("torch.distributed.checkpoint", "checkpoints", phases.follow_distributed_checkpoints),
        ("safetensors.torch", "checkpoints", phases.follow_safetensors),
        ("torch._dynamo.eval_frame", "compiled code", wrapping.hide_from_dynamo),
    ):
        when_imported(module, functools.partial(_try, what, follow))
