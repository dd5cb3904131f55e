"""The Python side of the source `torch`: hooks that record a PyTorch program which nobody has annotated.

This file only waits for PyTorch. The hooks need Python 3.9 and no other package.
lib/runtime/torch/torch.h is their other side.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _ImportWatcher:
    """An import finder that finds nothing itself, and calls an action once a module has been imported."""

    def __init__(self) -> None:
        self.actions: dict[str, Callable[[ModuleType], None]] = {}
        self._searched: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        # Another tool's finder may ask all finders in its turn, as this one does.
        if name not in self.actions or name in self._searched:
            return None
        self._searched.add(name)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._searched.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        if action := _watcher.actions.pop(self._spec.name, None):
            action(module)


_watcher = _ImportWatcher()


def when_imported(name: str, action: Callable[[ModuleType], None]) -> None:
    if module := sys.modules.get(name):
        action(module)
    else:
        _watcher.actions[name] = action


def _install(torch: ModuleType) -> None:
    # Nothing here may fail the program's import of PyTorch.
    try:
        from . import hooks

        hooks.install()
    except Exception as error:
        print(f"tracegather: PyTorch's steps and phases are not recorded: {error!r}", file=sys.stderr)


def follow() -> _ImportWatcher:
    """Installs the hooks once PyTorch is imported."""
    sys.meta_path.insert(0, _watcher)
    when_imported("torch", _install)
    return _watcher
