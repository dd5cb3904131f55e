"""Saves the history of PyTorch's CUDA allocator, in the form that pytorch.org/memory_viz opens."""

import importlib
import logging
import pickle
import time
from pathlib import Path
from typing import Any

from ._log import log, warn
from ._options import whole_number

Name = tuple[Path, str]  # the trace, and the files' stem


class Snapshots:
    def __init__(self, destination: str | None, entries: int) -> None:
        if whole_number("snapshot_entries", entries) < 1:
            raise ValueError(f"snapshot_entries is {entries}, but must be 1 or more")
        self._destination, self._entries = destination, entries
        self._cuda: Any = importlib.import_module("torch.cuda")
        self._is_recording = self._has_failed = False
        # A URL that needs a missing package should fail here, and not once memory has run out.
        if destination and "://" in destination:
            fsspec = importlib.import_module("fsspec")
            fsspec.get_filesystem_class(destination.partition("://")[0].rpartition("::")[2])

    def start(self) -> None:
        if self._has_failed:
            return
        try:
            self._cuda.memory._record_memory_history(max_entries=self._entries)
            self._is_recording = True
        except Exception as error:
            self._has_failed = True
            warn(f"there will be no memory snapshots, which need CUDA: {error}")

    def stop(self) -> None:
        if not self._is_recording:
            return
        self._is_recording = False
        try:
            self._cuda.memory._record_memory_history(enabled=None)
        except Exception as error:
            warn(f"the allocator's history could not be stopped: {error}")

    def stop_if_out_of_memory(self, error: BaseException | None, name: Name) -> None:
        seen = set()
        while error and not isinstance(error, self._cuda.OutOfMemoryError) and id(error) not in seen:
            seen.add(id(error))
            error = error.__cause__ or error.__context__
        if isinstance(error, self._cuda.OutOfMemoryError):
            self.dump(name)
            self.stop()

    def dump(self, name: Name) -> None:
        if not self._is_recording:
            return
        trace, stem = name
        folder = self._destination or str(trace.with_name(f"{trace.stem}-memory"))
        path, began = f"{folder.rstrip('/')}/{stem}", time.perf_counter()
        try:
            _write(f"{path}.pickle", pickle.dumps(self._cuda.memory._snapshot()))
            _write(f"{path}.txt", self._cuda.memory_summary().encode())
        except Exception as error:
            warn(f"the memory snapshot {path} could not be saved: {error}")
        else:
            log(logging.INFO, f"saving {path}.pickle took {(time.perf_counter() - began) * 1000:.1f} ms")


def _write(path: str, data: bytes) -> None:
    if "://" in path:
        with importlib.import_module("fsspec").open(path, "wb") as file:
            file.write(data)
    else:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(data)
