import sys
from collections import Counter
from decimal import Decimal

from harness import PROGRAMS, script

PYTHON = """
import threading, nvtx
with nvtx.annotate("outer", color="red", domain="train", category="io", payload=7):
    nvtx.mark("caf\u00e9", payload=2.5)
    nvtx.push_range("inner")
    nvtx.pop_range()
span = nvtx.start_range("handed over")
thread = threading.Thread(target=nvtx.end_range, args=[span])
thread.start()
thread.join()
"""


def test_every_feature_from_c(job):
    result = job.run([PROGRAMS / "nvtx-features"])
    assert (result.stdout, result.stderr) == ("0 0 0 0 1\n", "")
    timeline = job.chrome()
    assert [(event.phase, event.name, event.args) for event in timeline.events] == [
        ("i", "", {}),
        ("i", "u64", {"payload": 2**64 - 1}),
        ("i", "i64", {"payload": -(2**63)}),
        ("i", "f64", {"payload": Decimal("0.1")}),
        ("i", "u32", {"payload": 2**32 - 1}),
        ("i", "i32", {"payload": -7}),
        ("i", "f32", {"payload": Decimal("2.5")}),
        ("i", "structured", {}),
        ("X", "categorised", {"category": "io", "color": "#12ab01"}),
        ("X", "categorised", {"category": "r\u00e9seau", "color": "#12ab02"}),
        ("X", "categorised", {"category": 3, "color": "#12ab03"}),
        ("X", "crossing", {}),
        ("X", "registered", {"domain": "solver", "category": "linear"}),
        ("X", "registered wide", {"domain": "solver"}),
        ("X", "wide \u4e16\U0001f600", {}),
        ("i", "wide mark", {}),
        ("X", 'quote" back\\ line\n\x01 bad\ufffd\ufffd(', {}),
        ("i", "n" * 300000, {}),
        ("X", "across threads", {}),
        ("i", "on worker", {}),
        ("X", "never popped", {"unfinished": True}),
    ]
    tracks = {event.name: event.track for event in timeline.events}
    assert [tracks[name] for name in ("crossing", "registered", "across threads", "on worker")] == [
        "main",
        "main #2",
        "main (start/end ranges)",
        "w\u00f6rker",
    ]
    assert 'quote" back\\ line\n\x01 bad\ufffd\ufffd(' in [node.name for node in job.chakra().ranks[0]]


def test_pythons_nvtx_package(job):
    job.run([sys.executable, "-c", PYTHON])
    events = job.chrome().events
    assert [(event.phase, event.name) for event in events] == [
        ("X", "outer"),
        ("i", "caf\u00e9"),
        ("X", "inner"),
        ("X", "handed over"),
    ]
    assert events[0].args == {"domain": "train", "category": "io", "color": "#ff0000", "payload": 7}
    assert events[1].args["payload"] == Decimal("2.5") and "unfinished" not in events[3].args


def test_workers_and_threads_follow_their_ranks_windows(job):
    step = "push step fork [ work forked 0 pop ] thread [ work threaded 0 ] pop"
    job.run(script(f"repeat 6 [ {step} ]", "script"), "--step-range step --steps 2:4")
    events = Counter((event.name, event.args["step"]) for event in job.chrome().events)
    assert events == {(name, step): 1 for name in ("step", "forked", "threaded") for step in (2, 3)}


def test_a_wrapper_script_and_its_programs_are_one_rank(job):
    plain, with_mpi = PROGRAMS / "script", PROGRAMS / "script-mpi"
    job.run(["sh", "-c", f"{plain} mark before; {with_mpi} init barrier finalize"], ranks=2)
    assert job.counts() == {(rank, name): 1 for rank in (0, 1) for name in ("before", "MPI_Barrier")}
    assert job.files() == ["trace.h5"]


def test_steps_count_when_nvtx_is_not_collected(job):
    job.run(
        script("init repeat 4 [ push step barrier pop ] finalize"),
        "--step-range step --steps 1:3 --sources mpi",
        2,
    )
    assert job.counts() == {(0, "MPI_Barrier"): 2, (1, "MPI_Barrier"): 2}
