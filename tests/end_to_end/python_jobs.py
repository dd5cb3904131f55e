"""Runs Python programs that use the package."""

import json
import re
import sys
import textwrap

from harness import BUILD, ROOT, messages

PACKAGE = BUILD / "lib/python"

PRELUDE = """\
import gc, json, os, sys, time
import tracegather as tg
gc.disable()  # Collections would be events that come by chance.
RANK = int(os.environ.get("RANK", os.environ.get("OMPI_COMM_WORLD_RANK", 0)))

def loop(profiler, steps):
    for _ in range(steps):
        with tg.annotate("work"):
            pass
        profiler.step()

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)

def report(value):
    sys.stdout.write(json.dumps(value) + "\\n")
"""


def program(job, text, first="", python=sys.executable):
    """Writes the program and returns its command line. `first` comes before the package's import."""
    path = job.folder.parent / "program.py"
    path.write_text(f"{first}\n{PRELUDE}{textwrap.dedent(text)}")
    job.environment["PYTHONPATH"] = str(PACKAGE)
    return [python, path]


def code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def mpirun(ranks):
    return ["mpirun", "-n", ranks]


def reports(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def warnings(result):
    routine = ("the trace goes to", "closing window")
    return [line for line in messages(result) if not any(words in line for words in routine)]


def steps_of(job, name="work", trace="trace.h5"):
    """Returns the steps in which each rank has that range."""
    found = {}
    for event in job.chrome(trace=trace).named(name):
        found.setdefault(event.rank, []).append(event.args["step"])
    return found
