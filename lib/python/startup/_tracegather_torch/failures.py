"""Gathers what the hooks cannot do in this PyTorch into one message."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch

from . import library

_remarks: list[str] = []


def remark(text: str) -> None:
    if text not in _remarks:
        _remarks.append(text)
        library.begin(f"PyTorch {torch.__version__}: {'; '.join(_remarks)}".encode(errors="replace"))


@contextlib.contextmanager
def noted(what: str) -> Iterator[None]:
    """A hook that cannot be installed is left out, and the program and the other hooks go on."""
    try:
        yield
    except Exception as error:
        remark(f"{what} cannot be recorded ({error!r})")
