"""Labels the phases of a step, and tells `steps` of them."""

from __future__ import annotations

import functools
import sys
import threading
from types import FrameType, ModuleType
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils.data import dataloader, get_worker_info

from . import library, tokens, waits
from .steps import Steps
from .wrapping import Function, is_compiling, wrap


class _Thread(threading.local):
    # Modules are called within other modules, by a loader's transforms and to recompute activations. None of
    # those calls is a forward phase.
    hides_forward = False
    is_loading = is_saving = False
    update: FrameType | None = None  # This frame runs the outermost update of an optimizer.


class _Compiled:
    # Compiled code can call none of our functions, but it does repeat an assignment.
    updated: object = None


_thread, _compiled = _Thread(), _Compiled()
_steps = Steps(library.step)


def _current_steps() -> Steps:
    """Counts first the update that compiled code may have made since the last hook."""
    if _compiled.updated is not None:
        optimizer, _compiled.updated = _compiled.updated, None
        _steps.update(id(optimizer))
    return _steps


def note_work() -> None:
    if _compiled.updated is not None or not _steps.has_begun:
        _current_steps().work()


def _class_name(module: Any) -> bytes:
    """DDP and torch.compile wrap a module, which is the one that the user knows."""
    children = vars(module).get("_modules", {})
    wrapped = children.get("module", children.get("_orig_mod")) if len(children) == 1 else None
    return type(module).__name__.encode(errors="replace") if wrapped is None else _class_name(wrapped)


def _forward(call: Function, module: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if waits.backward_task() != -1 or get_worker_info():
        return call(module, *arguments, **keywords)
    note_work()
    library.enter(b"forward", _class_name(module), tokens.count(module, arguments, keywords))
    _thread.hides_forward = True
    try:
        return call(module, *arguments, **keywords)
    finally:
        _thread.hides_forward = False
        library.leave()


def follow_forward() -> None:
    """Global hooks on modules would cost ten times as much, and make torch.compile warn."""
    call = torch.nn.Module.__call__

    @functools.wraps(call)
    def wrapper(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if is_compiling() or _thread.hides_forward:
            return call(self, *arguments, **keywords)
        return _forward(call, self, arguments, keywords)

    torch.nn.Module.__call__ = wrapper


def _backward(run: Function, /, *arguments: Any, **keywords: Any) -> Any:
    if waits.backward_task() == -1:
        _current_steps().backward(leaves_gradients=keywords.get("accumulate_grad", False))
    library.enter(b"backward")
    try:
        return run(*arguments, **keywords)
    finally:
        waits.end_backward()
        library.leave()


def follow_backward() -> None:
    wrap(torch.autograd, "_engine_run_backward", _backward)


def _load(next_batch: Function, iterator: Any, /) -> Any:
    if _thread.is_loading or get_worker_info():
        return next_batch(iterator)
    _current_steps().load()
    hid_forward, had_batch = _thread.hides_forward, True
    _thread.hides_forward = _thread.is_loading = True
    began = library.enter_load()
    try:
        return next_batch(iterator)
    except StopIteration:
        had_batch = False
        raise
    finally:
        library.leave_load(began, getattr(iterator, "_num_workers", 0), had_batch)
        _thread.hides_forward, _thread.is_loading = hid_forward, False


def _make_fetcher(initialise: Function, /, *arguments: Any, **keywords: Any) -> None:
    initialise(*arguments, **keywords)
    if get_worker_info():
        library.show_worker()


def follow_loaders() -> None:
    wrap(dataloader._BaseDataLoaderIter, "__next__", _load)
    wrap(dataloader._utils.fetch._BaseDatasetFetcher, "__init__", _make_fetcher)


def _enter_update(frame: FrameType) -> None:
    """One update may call another: that of a base class, of a wrapped optimizer, or within a loss scaler."""
    caller = frame.f_back if _thread.update else None
    while caller and caller is not _thread.update:
        caller = caller.f_back
    if caller:
        return
    # No hook follows an update that has raised an exception.
    if _thread.update:
        library.leave()
    _thread.update = frame
    _steps.work()
    library.enter(b"optimizer")


def _leave_update(frame: FrameType, optimizer: object) -> None:
    if frame is _thread.update:
        _thread.update = None
        library.leave()
        _steps.update(id(optimizer))


def _before_update(optimizer: object, arguments: object, keywords: object) -> None:
    if not is_compiling():
        _enter_update(sys._getframe(1))


def _after_update(optimizer: object, arguments: object, keywords: object) -> None:
    if is_compiling():
        _compiled.updated = optimizer
    else:
        _leave_update(sys._getframe(1), optimizer)


def _scaled_update(step: Function, scaler: object, /, optimizer: object, *rest: Any, **keywords: Any) -> Any:
    _enter_update(sys._getframe())
    try:
        return step(scaler, optimizer, *rest, **keywords)
    finally:
        _leave_update(sys._getframe(), optimizer)


def _make_optimizer(initialise: Function, optimizer: object, /, *arguments: Any, **keywords: Any) -> None:
    initialise(optimizer, *arguments, **keywords)
    _steps.add_optimizer(id(optimizer))


def _clear_gradients(zero_grad: Function, owner: object, /, *arguments: Any, **keywords: Any) -> Any:
    _current_steps().clear_gradients(None if isinstance(owner, torch.nn.Module) else id(owner))
    return zero_grad(owner, *arguments, **keywords)


def follow_optimizers() -> None:
    register_optimizer_step_pre_hook(_before_update)
    register_optimizer_step_post_hook(_after_update)
    wrap(torch.optim.Optimizer, "__init__", _make_optimizer)
    wrap(torch.optim.Optimizer, "zero_grad", _clear_gradients)
    wrap(torch.nn.Module, "zero_grad", _clear_gradients)
    wrap(torch.amp.GradScaler, "step", _scaled_update)


def _shadow(main_hook: Function, /, *arguments: Any) -> None:
    main_hook(*arguments)
    library.step()


def follow_joins() -> None:
    """Under DDP's `join`, a rank that has no batches left shadows the others' steps, with no update."""
    wrap(torch.nn.parallel.distributed._DDPJoinHook, "main_hook", _shadow)


def _save(save: Function, /, *arguments: Any, **keywords: Any) -> Any:
    # Pickling a tensor saves its storage, as when an object is sent to another rank.
    is_pickling = arguments and isinstance(arguments[0], (torch.TypedStorage, torch.UntypedStorage))
    if _thread.is_saving or is_pickling:
        return save(*arguments, **keywords)
    _thread.is_saving = True
    library.enter(b"checkpoint")
    try:
        return save(*arguments, **keywords)
    finally:
        library.leave()
        _thread.is_saving = False


def _follow_saving(module: ModuleType, name: str, package: ModuleType) -> None:
    """The package offers the module's function too, and pickle needs the two to be the same."""
    original = getattr(module, name)
    wrap(module, name, _save)
    if getattr(package, name, None) is original:
        setattr(package, name, getattr(module, name))


def follow_checkpoints() -> None:
    _follow_saving(torch.serialization, "save", torch)


def follow_distributed_checkpoints(package: ModuleType) -> None:
    for name in ("save", "async_save"):
        _follow_saving(package.state_dict_saver, name, package)


def follow_safetensors(module: ModuleType) -> None:
    wrap(module, "save_file", _save)
