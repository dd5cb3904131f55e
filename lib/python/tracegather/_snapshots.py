"""Saves the history of PyTorch's CUDA allocator, in the form that pytorch.org/memory_viz opens."""

import contextlib
import importlib
import logging
import os
import pickle
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._log import log, warn
from ._options import whole_number
from ._window_files import stems

Name = tuple[Path, str]  # the trace, and the files' stem


class Snapshots:
    def __init__(
        self, destination: str | None, entries: int, storage_options: Mapping[str, object] | None
    ) -> None:
        if whole_number("snapshot_entries", entries) < 1:
            raise ValueError(f"snapshot_entries is {entries}, but must be 1 or more")
        if not isinstance(storage_options, Mapping | None):
            raise TypeError(f"storage_options must be a dict, not a {type(storage_options).__name__}")
        if storage_options and "://" not in (destination or ""):
            raise ValueError("storage_options are for fsspec, so memory_snapshots must be a URL")
        self._destination, self._entries = destination, entries
        self._storage_options = dict(storage_options or {})
        self.latest: Path | str | None = None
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
            path = self._claim(path, pickle.dumps(self._cuda.memory._snapshot()))
            self.latest = f"{path}.pickle" if "://" in path else Path(f"{path}.pickle")
            self._create(f"{path}.txt", self._cuda.memory_summary().encode())
        except Exception as error:
            warn(f"the memory snapshot {path} could not be saved: {error}")
        else:
            log(logging.INFO, f"saving {path}.pickle took {(time.perf_counter() - began) * 1000:.1f} ms")

    def _claim(self, wanted: str, snapshot: bytes) -> str:
        """Saves the snapshot under the first name that is free, and returns that without its suffix."""
        candidates = stems(wanted)
        while True:
            path = next(candidates)
            if self._exists(f"{path}.pickle") or self._exists(f"{path}.txt"):
                continue
            # A rank of another group, with the same number, may take the name at the same time.
            with contextlib.suppress(FileExistsError):
                self._create(f"{path}.pickle", snapshot)
                return path

    def _locate(self, url: str) -> Any:
        """Returns fsspec's handle of a file that is not open yet, and makes its folder."""
        return importlib.import_module("fsspec").open(url, "wb", **self._storage_options)

    def _exists(self, path: str) -> bool:
        if "://" not in path:
            return os.path.lexists(path)
        place = self._locate(path)
        return bool(place.fs.exists(place.path))

    def _create(self, path: str, data: bytes) -> None:
        if "://" not in path:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            with open(path, "xb") as file:
                file.write(data)
            return
        place = self._locate(path)
        try:
            remote = place.fs.open(place.path, "xb")
        except (NotImplementedError, ValueError):
            # Not every file system has the exclusive mode.
            remote = place.fs.open(place.path, "wb")
        with remote:
            remote.write(data)
