"""Programs end with the same status and output traced and untraced, under each resource limit.

TG_ALL_LIMITS=1 tries many more values, and takes some minutes.
"""

import itertools
import os
import re
import sys

import pytest
from cramped import cramped, limited, losses
from harness import BUILD, as_an_ordinary_user, messages, traced
from needs import not_applicable

PROFILE = """
import tracegather as tg
with tg.profile(output="trace.h5"):
    for _ in range(5000):
        tg.mark("work")
print("done")
"""

# Each program has its command, its ranks, and the events that it makes in all.
PROGRAMS = {
    "ranges": (cramped("ranges 20000"), None, 20000),
    "threads": (cramped("threads 4"), None, 4000),
    "workers": (cramped("workers 4"), None, 4000),
    "failing": (cramped("ranges 10 exit 3"), None, 10),
    "linked": (cramped("ranges 20000", "cramped-linked"), None, 20000),
    "profile": ([sys.executable, "-c", PROFILE], None, 5001),
    "mpi": (cramped("init 0 ranges 5000 barriers 3 finalize 0", "cramped-mpi"), 2, 10006),
}
UNTRACED = re.compile(r"this rank is not traced|cannot write \S*trace.h5")
TRACE_THEMSELVES = ("linked", "profile")

# The tracer takes at most this much of a limit. A program that needs more than the rest may fail when traced.
COSTS = {"-u": 7, "-v": 12000, "-d": 1000}

QUICK = {"-v": [20000], "-d": [3000], "-n": [5, 14], "-f": [1, 1900], "-s": [48], "-u": [2, 16]}
ALL = {
    "-v": [
        12000,
        14000,
        16000,
        20000,
        25000,
        30000,
        40000,
        50000,
        60000,
        80000,
        100000,
        150000,
        250000,
        400000,
        1000000,
    ],
    "-d": [1000, 1500, 2000, 3000, 4000, 6000, 10000, 20000, 50000, 100000],
    "-n": [*range(4, 17), 24, 32, 48],
    "-f": [0, 1, 100, 1800, 1900, 2500, 5000, 200000],
    "-s": [32, 48, 64, 96, 128, 256, 1000000],
    "-u": [*range(1, 13), 16],
    "-t": [1, 2],
    "-l": [0],
    "-c": [0],
    "-i": [0],
    "-q": [0],
}
QUICK_FOR_MPI = {"-v": [400000], "-n": [32], "-s": [128]}
NOTHING = "-t 2 -l 0 -c 0 -i 0 -q 0"


def cases():
    for name in PROGRAMS:
        chosen = ALL if os.environ.get("TG_ALL_LIMITS") else QUICK_FOR_MPI if name == "mpi" else QUICK
        yield name, NOTHING
        yield from ((name, f"{option} {value}") for option, values in chosen.items() for value in values)


USERS = itertools.count(2**30 + os.getpid() % 2**16 * 2**12)


def as_a_new_user():
    """Root may pass the limit on processes, and a real user's other processes would count against it."""
    if os.geteuid() != 0:
        pytest.skip(not_applicable("only root can become a user who has no processes"))
    return as_an_ordinary_user(next(USERS))


def outcome(job, command, ranks, limit, **variables):
    user = as_a_new_user() if limit.startswith("-u") else []
    launcher = ["mpirun", "-n", ranks] if ranks else []
    result = job.execute([*user, *launcher, *limited(limit, command)], None, **variables)
    job.await_end()
    return result


@pytest.mark.parametrize("name, limit", list(cases()))
def test_a_limit_makes_no_difference_and_no_silent_loss(job, name, limit):
    command, ranks, made = PROGRAMS[name]
    job.environment["PYTHONPATH"] = str(BUILD / "lib/python")
    ending = (3, "") if name == "failing" else (0, "done\n" * (ranks or 1))
    result = outcome(job, command if name in TRACE_THEMSELVES else traced(command), ranks, limit)
    if (result.returncode, result.stdout) != ending:
        option, value = limit.split()[:2]
        rest = f"{option} {max(int(value) - COSTS.get(option, 0), 0)}"
        # MPI can fail under a limit and still work under a lower one.
        untraced = [outcome(job, command, ranks, each, TRACEGATHER_OFF=1) for each in (limit, rest)]
        assert [(each.returncode, each.stdout) for each in untraced] != [ending] * 2, result.stderr
        job.expects_clean_spool = False
    elif not any(UNTRACED.search(line) for line in messages(result)):
        job.tool("merge trace.h5")
        dropped = job.info()["dropped"]
        assert len(job.chrome().own()) + dropped == made
        assert sum(count for count, _ in losses(result)) == dropped
