"""Python's garbage collections become events, in programs that know nothing of us and in profiles."""

import itertools
import json
import sys

import chrome_reader
import otf2_reader
import perfetto_reader
import pytest
import pythons
from harness import Job, messages
from python_jobs import program, reports, warnings

NAME = "garbage collection"


def collections(timeline: chrome_reader.Timeline) -> list[chrome_reader.Event]:
    return [event for event in timeline.events if event.category == "gc"]


@pytest.mark.parametrize(("sources", "expected"), [("mpi,os", 3), ("mpi", 0)])
def test_a_plain_mpi4py_script_has_its_collections_in_every_format(
    job: Job, sources: str, expected: int
) -> None:
    text = """
import gc
gc.disable()
from mpi4py import MPI
for _ in range(3):
    if MPI.COMM_WORLD.rank == 1:
        gc.collect()
    MPI.COMM_WORLD.Barrier()
"""
    job.run([sys.executable, "-c", text], f"--sources {sources}", ranks=2)
    found = collections(job.chrome())
    assert [(event.rank, event.name, event.args) for event in found] == [
        (1, NAME, {"generation": 2})
    ] * expected
    if not expected:
        return
    times = [(event.start, event.end) for event in found]
    job.tool("convert trace.h5 --to perfetto -o ../trace.pftrace")
    again = collections(perfetto_reader.read((job.folder.parent / "trace.pftrace").read_bytes()))
    assert [(event.start, event.end) for event in again] == times

    job.tool("convert trace.h5 --to kineto -o ../kineto/")
    for source in ("../trace.json.gz", "../kineto"):
        job.tool(f"import {source} -o again.h5")
        for trace in ("trace.h5", "again.h5"):
            (row,) = json.loads(job.tool(f"summary {trace} --json").stdout)["ranks"][1]["top_gc"]
            assert (row["count"], row["total_ns"]) == (3, sum(end - start for start, end in times))
        (job.folder / "again.h5").unlink()

    job.tool("convert trace.h5 --to otf2 -o ../otf2")
    assert [part.name for part in otf2_reader.read(job.folder.parent / "otf2").slices].count(NAME) == 3
    assert not [node for nodes in job.chakra().ranks for node in nodes if NAME in node.name]


def test_short_passes_are_added_up(job: Job) -> None:
    text = """
        with tg.profile():
            began = time.thread_time_ns()
            for _ in range(4000):
                kept = [[] for _ in range(300)]
                gc.collect(0)
            report(time.thread_time_ns() - began)
        events = tg.open("trace.h5").events(kinds="gc", args=True)
        report(events["args"].tolist())
        """
    used, arguments = reports(job.execute(program(job, text)))
    events = collections(job.chrome())
    assert 0 < len(events) == len(arguments) <= 2 * used / 1e6
    assert {found["generation"] for found in arguments} == {0}
    assert len(events) < sum(found.get("count", 1) for found in arguments) <= 4000
    assert all(first.end <= second.start for first, second in itertools.pairwise(events))


@pytest.mark.pythons
@pytest.mark.parametrize("version", pythons.VERSIONS)
def test_the_callback_harms_no_fork_interpreter_or_exit(job: Job, version: str) -> None:
    text = """
import ctypes, os, sys
sys.meta_path, finders = [], sys.meta_path
ctypes.CDLL(None).tracegather_mark(b"first use")
for _ in range(9):
    pass
assert "gc" not in sys.modules
sys.meta_path = finders
import gc
gc.disable()
(callback,) = gc.callbacks
for odd in [(), (1, 2), ("start", None), ("stop", {"generation": "old"}), ("stop", {})]:
    assert callback(*odd) is None
gc.collect()
if (child := os.fork()) == 0:
    gc.collect()
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters
other = interpreters.create()
assert not interpreters.run_string(other, "import gc; gc.collect(); assert not gc.callbacks")
interpreters.destroy(other)
gc.enable()
"""
    result = job.run([pythons.find(version), "-S", "-c", text])
    assert (
        result.stderr.splitlines() == messages(result) and warnings(result) == [] and job.info()["complete"]
    )
    # The collection with which Python ends is left out.
    assert [event.args for event in collections(job.chrome())].count({"generation": 2}) == 2
