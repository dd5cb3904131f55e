"""Makes traces with chosen stack samples, through tests/programs/write_sampled.c."""

from typing import NamedTuple

from harness import PROGRAMS

MS = 1_000_000
START = 1000 * MS
MAIN_THREAD = 100
RUNNING, BLOCKED, BLOCKED_IN_IO = range(3)
OWN, LIBRARY, MPI = range(3)


class Place(NamedTuple):
    offset: int
    function: str
    file: str = ""
    line: int = 0
    module: str = "/opt/md"
    build_id: str = "00ab12"
    owner: int = OWN


def in_library(offset, function, module="/lib/libc.so.6", owner=LIBRARY):
    return Place(offset, function, module=module, build_id="c0ffee", owner=owner)


MAIN = (in_library(0x10, "__libc_start_main"), Place(0x100, "main", "/src/md.c", 90))
FORCE = (*MAIN, Place(0x200, "force", "/src/pair.c", 12))
EXP = (*MAIN, Place(0x210, "force", "/src/pair.c", 14), in_library(0x20, "exp"))
READ = (*MAIN, Place(0, "read_shard", "/src/data.py", 8, "", ""), in_library(0x30, "read"))
STRIPPED = (*MAIN, Place(0x3A10, "", module="/opt/libfft.so", build_id="beef"))
EXCHANGE = (*MAIN, Place(0x300, "exchange", "/src/halo.c", 40))
IN_MPI = (*EXCHANGE, in_library(0x40, "PMPI_Allreduce", "/lib/libmpi.so", MPI), in_library(0x50, "poll"))
POOL = (Place(0x400, "pool_worker", "/src/pool.c", 5), in_library(0x60, "pthread_cond_wait"))


class Rank:
    """Collects one rank's rows. Times are in milliseconds from the job's start."""

    def __init__(self):
        self.rows, self.places, self.frames = [], {}, {}

    def frame(self, stack):
        frame = 0
        for place in stack:
            if place not in self.places:
                self.places[place] = len(self.places) + 1
                self.rows.append(("place", self.places[place], *place))
            key = frame, self.places[place]
            if key not in self.frames:
                self.frames[key] = len(self.frames) + 1
                self.rows.append(("frame", self.frames[key], *key))
            frame = self.frames[key]
        return frame

    def sample(self, time, stack, state=RUNNING, weight=1, step=-1, thread=MAIN_THREAD):
        frame = self.frame(stack)
        self.rows.append(("sample", START + int(time * MS), int(weight * MS), step, frame, thread, state))

    def reading(self, start, name, value, unit=-1, detail=""):
        self.rows.append(("reading", START + start * MS, 10 * MS, value, 0, unit, name, detail))

    def step(self, number, length, work):
        """The main thread does each (stack, state, milliseconds) of `work`, and then an all-reduce."""
        start = now = number * length
        for stack, state, time in work:
            spent = [time * MS, 0, 0] if state == RUNNING else [0, 0, time * MS]
            self.rows.append(("times", START + now * MS, time * MS, *spent, MAIN_THREAD))
            for tick in range(time):
                self.sample(now + tick + 0.5, stack, state, step=number)
            now += time
        wait = start + length - now
        self.rows.append(("times", START + now * MS, wait * MS, wait * MS, 0, 0, MAIN_THREAD))
        for tick in range(wait):
            self.sample(now + tick + 0.5, IN_MPI, step=number)
        self.rows.append(("step", START + start * MS, length * MS, number))
        self.rows.append(("call", START + now * MS, wait * MS, number, self.frame(EXCHANGE)))


def usual_work(rank):
    """Rank 1 spends 20 ms more in `force`."""
    return [
        (FORCE, RUNNING, 26 if rank == 1 else 6),
        (EXP, RUNNING, 4),
        (READ, BLOCKED_IN_IO, 5),
        (STRIPPED, RUNNING, 3),
    ]


def simulate(work=usual_work, ranks=3, steps=10):
    """Each step ends 1 ms after the last rank's work."""
    length = 1 + max(sum(time for *_, time in work(rank)) for rank in range(ranks))
    job = [Rank() for _ in range(ranks)]
    for number, rank in enumerate(job):
        for step in range(steps):
            rank.step(step, length, work(number))
    return job


def write(job, ranks, name="trace.h5"):
    rows = [row for rank in ranks for row in [*rank.rows, ("end",)]]
    text = "".join("\t".join(map(str, row)) + "\n" for row in rows)
    job.execute([PROGRAMS / "write-sampled", len(ranks), name], stdin=text)
