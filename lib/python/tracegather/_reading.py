"""Reads traces. Child processes do the work, so that no second HDF5 library is loaded beside h5py's."""

import errno
import html
import json
import logging
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._columns import KIND_NAMES, decode
from ._command import COMMAND
from ._library import PREFIX
from ._log import log
from ._options import Numbers, number_list, whole_number

if TYPE_CHECKING:
    import pandas

    from ._columns import Columns

Steps = int | range | str
Time = tuple[float | None, float | None] | str


class TraceError(Exception):
    """A trace cannot be read or analysed, for the reason that the command gives."""


def run(program: Path, *arguments: str, level: int = logging.WARNING) -> bytes:
    """Returns the program's output. Its messages are logged at `level`, or raised if it fails."""
    done = subprocess.run([program, *arguments], capture_output=True, check=False)
    messages = [
        line.removeprefix("tracegather: ") for line in done.stderr.decode(errors="replace").splitlines()
    ]
    if done.returncode != 0:
        raise TraceError("\n".join(messages) or f"{program} ended with status {done.returncode}")
    for message in messages:
        log(level, message)
    return done.stdout


def _interval(steps: Steps) -> str:
    if isinstance(steps, str):
        return steps
    if not isinstance(steps, range):
        return f"{whole_number('steps', steps)}:{steps + 1}"
    if steps.step != 1:
        raise ValueError(f"steps must follow one another, unlike {steps}")
    return f"{steps.start}:{steps.stop}"


def _seconds(time: Time) -> str:
    if isinstance(time, str):
        return time
    return ":".join("" if seconds is None else f"{seconds:.9f}" for seconds in time)


def _selection(
    ranks: Numbers | None, windows: Numbers | None, steps: Steps | None, time: Time | None
) -> dict[str, str]:
    return {
        "ranks": "" if ranks is None else number_list("ranks", ranks),
        "windows": "" if windows is None else number_list("windows", windows),
        "steps": "" if steps is None else _interval(steps),
        "time": "" if time is None else _seconds(time),
    }


def _selecting(
    ranks: Numbers | None, windows: Numbers | None, steps: Steps | None, time: Time | None
) -> list[str]:
    return [f"--{name}={value}" for name, value in _selection(ranks, windows, steps, time).items() if value]


def _kind_bits(kinds: str | Iterable[str] | None) -> int:
    wanted = set(KIND_NAMES if kinds is None else [kinds] if isinstance(kinds, str) else kinds)
    if unknown := wanted - set(KIND_NAMES):
        raise ValueError(f"{min(unknown)!r} is none of the kinds {', '.join(dict.fromkeys(KIND_NAMES))}")
    return sum(1 << number for number, name in enumerate(KIND_NAMES) if name in wanted)


def _in_order(columns: "Columns", time: str) -> "Columns":
    import numpy as np

    order = np.lexsort((columns[time], columns["rank"]))
    return {name: column[order] for name, column in columns.items()}


class Report:
    """The page of `tracegather report`, which a notebook displays. `html` is its text."""

    def __init__(self, page: str) -> None:
        self.html = page

    def _repr_html_(self) -> str:
        # The sandbox lets the page draw its charts, and keeps it from the notebook's document and session.
        return (
            '<iframe sandbox="allow-scripts" title="tracegather report" '
            f'style="width: 100%; height: 720px; border: 0" srcdoc="{html.escape(self.html)}"></iframe>'
        )


class Trace:
    """A trace on disk, finished or still being written. Each call reads what it holds at that time.

    `ranks` and `windows` take a number, several, or text such as "0,4-7"; `steps` a number or a range; and
    `time` a pair of seconds from the trace's start, either of which may be None.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        if not self.path.exists():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
        self.info()

    def __repr__(self) -> str:
        return f"tracegather.open({str(self.path)!r})"

    def _repr_html_(self) -> str:
        try:
            return self._page([])._repr_html_()
        except TraceError as error:
            return f"<pre>{html.escape(f'{self!r} has no report: {error}')}</pre>"

    def __enter__(self) -> "Trace":
        return self

    def __exit__(self, *exception: object) -> None:
        """Nothing is held open."""

    def events(
        self,
        *,
        ranks: Numbers | None = None,
        windows: Numbers | None = None,
        steps: Steps | None = None,
        time: Time | None = None,
        kinds: str | Iterable[str] | None = None,
        args: bool = False,
        sites: bool = False,
    ) -> "Columns":
        """Returns NumPy columns, sorted by rank and then by time.

        `args` adds each event's arguments, and `sites` where in the program each MPI call was made.
        """
        selection = _selection(ranks, windows, steps, time)
        return self._read("events", selection, _kind_bits(kinds), args=args, stacks=sites)

    def samples(
        self,
        *,
        ranks: Numbers | None = None,
        windows: Numbers | None = None,
        steps: Steps | None = None,
        time: Time | None = None,
    ) -> "Columns":
        """Returns the stack samples as NumPy columns, sorted by rank and then by time."""
        return _in_order(self._read("samples", _selection(ranks, windows, steps, time), stacks=True), "time")

    def thread_times(
        self,
        *,
        ranks: Numbers | None = None,
        windows: Numbers | None = None,
        time: Time | None = None,
    ) -> "Columns":
        """Returns for how long each thread ran, waited for a core and was blocked, in each interval."""
        return _in_order(self._read("thread_times", _selection(ranks, windows, None, time)), "start")

    def readings(
        self,
        *,
        ranks: Numbers | None = None,
        windows: Numbers | None = None,
        time: Time | None = None,
    ) -> "Columns":
        """Returns what the system's counters said about each interval."""
        return _in_order(self._read("readings", _selection(ranks, windows, None, time)), "start")

    def step_summaries(
        self, *, ranks: Numbers | None = None, steps: Steps | None = None, time: Time | None = None
    ) -> "Columns":
        """Returns a row for each rank and step of a monitored job, with where the step's time went."""
        return _in_order(self._read("step_summaries", _selection(ranks, None, steps, time)), "start")

    def phase_times(
        self, *, ranks: Numbers | None = None, steps: Steps | None = None, time: Time | None = None
    ) -> "Columns":
        """Returns the `work` of each step summary, by phase or range."""
        return _in_order(self._read("phase_times", _selection(ranks, None, steps, time)), "start")

    def communication_times(
        self, *, ranks: Numbers | None = None, steps: Steps | None = None, time: Time | None = None
    ) -> "Columns":
        """Returns the `communication` of each step summary, by communicator."""
        return _in_order(self._read("communication_times", _selection(ranks, None, steps, time)), "start")

    def alerts(self) -> list[dict[str, Any]]:
        """Returns a monitored job's alerts, in the order in which they were raised."""
        alerts: list[dict[str, Any]] = self.info()["alerts"]
        return alerts

    def _read(
        self, table: str, selection: dict[str, str], kinds: int = 0, args: bool = False, stacks: bool = False
    ) -> "Columns":
        wanted = [str(kinds), "args" if args else "", "stacks" if stacks else "", table]
        data = run(PREFIX / "libexec/tracegather-columns", str(self.path), *selection.values(), *wanted)
        return decode(data, table, args, stacks)

    def frame(
        self,
        *,
        ranks: Numbers | None = None,
        windows: Numbers | None = None,
        steps: Steps | None = None,
        time: Time | None = None,
        kinds: str | Iterable[str] | None = None,
        args: bool = False,
        sites: bool = False,
    ) -> "pandas.DataFrame":
        """Returns the columns of `events` as a pandas frame."""
        import pandas

        return pandas.DataFrame(
            self.events(
                ranks=ranks, windows=windows, steps=steps, time=time, kinds=kinds, args=args, sites=sites
            )
        )

    def analysis(self, command: str, *arguments: str) -> dict[str, Any]:
        """Returns what `tracegather COMMAND TRACE ARGUMENTS --json` prints."""
        result: dict[str, Any] = json.loads(run(COMMAND, command, str(self.path), *arguments, "--json"))
        return result

    def info(self) -> dict[str, Any]:
        return self.analysis("info")

    def stragglers(
        self,
        *,
        ranks: Numbers | None = None,
        windows: Numbers | None = None,
        steps: Steps | None = None,
        time: Time | None = None,
    ) -> dict[str, Any]:
        return self.analysis("stragglers", *_selecting(ranks, windows, steps, time))

    def summary(
        self,
        *,
        ranks: Numbers | None = None,
        windows: Numbers | None = None,
        steps: Steps | None = None,
        time: Time | None = None,
    ) -> dict[str, Any]:
        return self.analysis("summary", *_selecting(ranks, windows, steps, time))

    def diff(
        self,
        after: "Trace | str | os.PathLike[str]",
        *,
        ranks: Numbers | None = None,
        windows: Numbers | None = None,
        steps: Steps | None = None,
        time: Time | None = None,
    ) -> dict[str, Any]:
        """Returns what changed from this trace to `after`."""
        path = (after if isinstance(after, Trace) else Trace(after)).path
        return self.analysis("diff", str(path), *_selecting(ranks, windows, steps, time))

    def report(
        self,
        output: str | os.PathLike[str] | None = None,
        *,
        ranks: Numbers | None = None,
        windows: Numbers | None = None,
        steps: Steps | None = None,
        time: Time | None = None,
    ) -> Report | None:
        """Writes the page of `tracegather report` or, with no path, returns it for a notebook to display."""
        selecting = _selecting(ranks, windows, steps, time)
        if output is None:
            return self._page(selecting)
        run(COMMAND, "report", str(self.path), f"--output={os.fspath(output)}", *selecting)
        return None

    def _page(self, selecting: list[str]) -> Report:
        page = run(COMMAND, "report", str(self.path), "--output=-", *selecting)
        return Report(page.decode(errors="replace"))

    def convert(
        self,
        to: str,
        output: str | os.PathLike[str],
        *,
        ranks: Numbers | None = None,
        windows: Numbers | None = None,
        steps: Steps | None = None,
        time: Time | None = None,
    ) -> None:
        """Exports as `tracegather convert` does."""
        selecting = _selecting(ranks, windows, steps, time)
        run(COMMAND, "convert", str(self.path), f"--to={to}", f"--output={os.fspath(output)}", *selecting)

    def merge(self) -> None:
        """Adds what a job left beside the trace, as it does with `defer`."""
        run(COMMAND, "merge", str(self.path))


def open(path: str | os.PathLike[str]) -> Trace:
    """Opens a trace for reading."""
    return Trace(path)
