"""The files that a rank keeps for one window, beside the trace: their names, and the export of the window."""

import contextlib
import itertools
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from . import _library
from ._command import COMMAND
from ._log import warn
from ._reading import TraceError, run


def stems(wanted: str) -> Iterator[str]:
    """Yields the names to try in turn, so that no profile replaces another's files."""
    yield wanted
    yield from (f"{wanted}.{number}" for number in itertools.count(1))


def execution_trace_path(folder: Path, stem: str) -> Path:
    """Returns a path that is not taken."""
    paths = (folder / f"{candidate}.json" for candidate in stems(stem))
    return next(path for path in paths if not any(map(os.path.lexists, _execution_files(path))))


def remove_execution_trace(path: Path) -> None:
    with contextlib.suppress(OSError):
        for file in _execution_files(path):
            file.unlink()


def _execution_files(path: Path) -> tuple[Path, Path]:
    """Returns the files that `Operators.finish` keeps."""
    return path, path.with_suffix(".kineto.json")


def export(trace: Path, rank: int, window: int, destination: Path) -> bool:
    """Writes one rank's window in torch.profiler's layout. Returns False after a warning if it cannot."""
    # These imports are late, because they would load zlib into every process.
    import gzip
    import shutil
    import tempfile

    try:
        if not _library.await_commit():
            raise TraceError("it has not reached the trace, so use 'tracegather convert' after the job")
        with tempfile.TemporaryDirectory(prefix="tracegather-export-") as folder:
            options = "--to=kineto", f"--output={folder}", f"--ranks={rank}", f"--windows={window}"
            # The command remarks that the job is still running, which is no news here.
            run(COMMAND, "convert", str(trace), *options, level=logging.DEBUG)
            exported = Path(folder, f"rank{rank}.json.gz")
            if not exported.exists():
                raise TraceError("it has no events")
            destination.parent.mkdir(parents=True, exist_ok=True)
            opened = exported.open("rb") if destination.suffix == ".gz" else gzip.open(exported)  # noqa: SIM115
            with opened as source, destination.open("wb") as file:
                shutil.copyfileobj(source, file)
    except (TraceError, OSError) as error:
        warn(f"window {window} of rank {rank} is not exported to {destination}: {error}")
        return False
    return True
