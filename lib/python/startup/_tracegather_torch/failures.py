"""Gathers what the hooks cannot do in this PyTorch into one message."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch

from . import library

_remarks: list[str] = []


def remark(text: str) -> None:
    _remarks.append(text)
    library.begin(f"PyTorch {torch.__version__}: {'; '.join(_remarks)}".encode(errors="replace"))


def note(what: str, error: Exception) -> None:
    if not any(text.startswith(what) for text in _remarks):
        remark(f"{what} cannot be recorded ({error!r})")


@contextlib.contextmanager
def noted(what: str) -> Iterator[None]:
    """A hook that cannot be installed is left out, and the program and the other hooks go on."""
    try:
        yield
    except Exception as error:
        note(what, error)
