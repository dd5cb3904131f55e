"""Makes monitored traces with chosen step summaries, through tests/programs/write_summaries.c."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from harness import PROGRAMS, Job

MS = 1_000_000
START = 1000 * MS
(LENGTH, WORK, COMMUNICATION, TRACER, OPERATIONS, GPU_OPERATIONS) = range(6)
(RUNNING, RUNNABLE, BLOCKED, COLLECTING, SENT, RECEIVED) = range(6, 12)
MPI, NCCL, _, GLOO = range(4)

Line = tuple[Any, ...]


class Work(NamedTuple):
    """One rank's step outside communication, in milliseconds. What is not runnable or blocked is running."""

    load: float = 2
    compute: float = 8
    tracer: float = 0
    runnable: float = 0
    blocked: float = 0
    collecting: float = 0

    @property
    def busy(self) -> float:
        return self.load + self.compute + self.tracer


def summary(step: int, start: float, work: Work, communication: float, library: int | None) -> list[Line]:
    """A thread spins in MPI, and sleeps in gloo. Without a library, its waits name no communicator."""
    asleep = communication if library in (GLOO, None) else 0
    runnable = work.runnable * (1 + (communication - asleep) / work.busy)
    running = work.busy + communication - asleep - runnable - work.blocked
    times = [
        (LENGTH, work.busy + communication, ""),
        (WORK, work.load, "data_load"),
        (WORK, work.compute, "compute"),
        (COMMUNICATION, communication, ""),
        (TRACER, work.tracer, ""),
        (RUNNING, running, ""),
        (RUNNABLE, runnable, ""),
        (BLOCKED, work.blocked + asleep, ""),
        (COLLECTING, work.collecting, ""),
    ]
    values = [(kind, round(time * MS), name) for kind, time, name in times]
    values += [(OPERATIONS, int(communication > 0), ""), (GPU_OPERATIONS, int(library == NCCL), "")]
    subject = -1 if library is None else 0
    at = START + round(start * MS)
    return [("row", kind, step, at, value, subject, name) for kind, value, name in values if value]


def in_step(
    work: Callable[[int, int], Work],
    ranks: Sequence[int] = range(4),
    steps: Iterable[int] = range(40),
    library: int | None = MPI,
    transfer: float = 1,
    repeats: int = 1,
    ending: Callable[[int], list[Line]] = lambda _: [],
    start: float = 0,
) -> list[Line]:
    """Each step ends in an all-reduce. A rank's steps are one batch, which `ending` adds rows to."""
    works = {step: [work(rank, step) for rank in ranks] for step in steps}
    lengths = {step: max(own.busy for own in works[step]) + transfer for step in works}
    lines: list[Line] = []
    for index, rank in enumerate(ranks):
        lines.append(("members", ranks[0] + 1, MPI if library is None else library, ranks[0], 1, len(ranks)))
        now = start
        for step, length in lengths.items():
            lines += summary(step, now, works[step][index], length - works[step][index].busy, library)
            now += length
        lines += [*ending(rank), ("store", rank, repeats, len(works), round((now - start) * MS))]
    return lines


def window(works: Sequence[Work], steps: range) -> list[Line]:
    """Returns the events of such steps, as window 0."""
    length = round((max(work.busy for work in works) + 1) * MS)
    lines: list[Line] = []
    for rank, work in enumerate(works):
        lines.append(("members", 1, MPI, 0, 1, len(works)))
        for step in steps:
            start, busy = START + step * length, round(work.busy * MS)
            lines += [("step", start, length, step), ("call", start + busy, length - busy, step)]
        lines.append(("store", rank, 1))
    return lines


def message(kind: int, peer: int, count: int, first: float) -> Line:
    return ("row", kind, -1, START + round(first * MS), count, peer, "")


def alert(kind: str, step: int | None, text: str, seconds: float = 0) -> Line:
    fields = {"kind": kind, "step": step, "time": START / 1e9 + seconds, "findings": [{"step": 1}]}
    return ("alert", json.dumps(fields | {"message": text}))


def write(job: Job, lines: Iterable[Line], ranks: int = 4, name: str = "trace.h5") -> None:
    text = "".join("\t".join(map(str, line)) + "\n" for line in lines)
    job.execute([PROGRAMS / "write-summaries", ranks, name], stdin=text)
