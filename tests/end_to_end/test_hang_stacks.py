"""The stacks that `hang` shows, and the hangs of gloo that it infers from them."""

import os
import sys

import pytest
from harness import PROGRAMS, ROOT, as_an_ordinary_user, script, traced, wait_until
from needs import not_applicable
from test_hangs import NO_WINDOW, await_states, gist, hang, start, states
from torch_jobs import PYTHON
from torch_jobs import pytestmark as needs_torch

GLOO_HANGS = ROOT / "tests/programs/gloo_hangs.py"

PLAIN_SCRIPT = """\
import ctypes, os, sys, time
def read_shard():
    open("stuck.0", "w").close(); time.sleep(99)
if sys.argv[1:]:
    ctypes.CDLL(None).prctl(4, 0)  # PR_SET_DUMPABLE
read_shard()
"""


def ranks_of(found):
    return {rank["rank"]: rank for rank in found["ranks"]}


def own(rank):
    """Returns the functions of the stack that are in the tests' programs."""
    files = ("stuck.c", "gloo_hangs.py", "plain.py")
    return [frame["function"] for frame in rank["frames"] if (frame["file"] or "").endswith(files)]


def test_the_timeout_saves_the_stacks_of_a_job_that_is_killed(job):
    start(job, [PROGRAMS / "stuck", "listener"], f"{NO_WINDOW} --hang-timeout 1.5")
    await_states(job)

    def has_saved_stacks():
        return all(b"listen_for_ever" in path.read_bytes() for path in states(job))

    wait_until(has_saved_stacks, "the stacks")
    job.kill_outright()
    job.tool("merge trace.h5")
    found = hang(job)
    ranks = ranks_of(found)
    assert (found["running"], found["inferred"], found["culprits"]) == (False, False, [2])
    assert ranks[2]["stack"][-4:] == ["main", "listener", "load_for_ever", "pause"]
    waiting = ranks[0]["stack"][ranks[0]["stack"].index("main") :]
    assert waiting[:4] == ["main", "listener", "all_reduce", "MPI_Allreduce"]
    tracers = [frame["function"] for frame in ranks[0]["frames"] if "libtracegather" in frame["module"]]
    assert tracers in ([], ["MPI_Allreduce"])
    frame = ranks[2]["frames"][-2]
    assert frame["module"] == str((PROGRAMS / "stuck").resolve())
    assert frame["build_id"] in job.execute(["readelf", "-n", frame["module"]]).stdout
    place = job.execute(["addr2line", "-e", frame["module"], hex(frame["offset"])]).stdout
    assert f"stuck.c:{frame['line']}" in place
    assert [own(other) for other in ranks[2]["other_stacks"]] == [["listen_for_ever"]]


def test_without_perf_a_blocked_rank_still_has_its_stack(job):
    command = traced([PROGRAMS / "stuck", "fence"], f"{NO_WINDOW} --hang-timeout 0.2", 3)
    job.start([PROGRAMS / "without-perf", *command], OMPI_MCA_odls_base_sigkill_timeout=0)
    wait_until(lambda: len(list(job.folder.glob("stuck.?"))) == 3 and job.live_info(), "the ranks")
    text = job.tool("hang trace.h5").stdout
    assert "\n    load_for_ever (stuck.c:" in text and text.count("perf events") == 1
    assert "No stack for ranks 0-1: the thread is running, and the system refuses perf events" in text


def test_no_stacks_are_taken_without_their_source(job):
    command = script("push load announce stuck sleep 99000", "script")
    start(job, command, "--sources nvtx --hang-timeout 0.2", ranks=1)
    assert job.tool("hang trace.h5").stdout.endswith(
        "  rank 0: load\n\nNo stack for rank 0: the job's --sources lacks stacks.\n"
    )


def test_a_script_that_never_calls_the_tracer_is_found_behind_its_wrapper(job):
    (job.folder / "plain.py").write_text(PLAIN_SCRIPT)
    start(job, ["sh", "-c", f"{sys.executable} plain.py; true"], "--hang-timeout 0.2", ranks=1)
    (rank,) = hang(job)["ranks"]
    assert [(frame["function"], frame["line"]) for frame in rank["frames"] if frame["module"] is None] == [
        ("<module>", 6),
        ("read_shard", 3),
    ]
    assert "sleep" in rank["stack"][-1] and rank["stack_problem"] is None


@pytest.mark.skipif(os.geteuid() != 0, reason=not_applicable("only root can become another user"))
def test_a_process_that_may_not_be_read(job):
    (job.folder / "plain.py").write_text(PLAIN_SCRIPT)
    user = as_an_ordinary_user()
    job.start([*user, *traced([sys.executable, "plain.py", "private"], "--hang-timeout 0.2")])
    wait_until(lambda: (job.folder / "stuck.0").exists() and job.live_info(), "the script")
    text = job.execute([*user, PROGRAMS.parent / "bin/tracegather", "hang", "trace.h5"]).stdout
    assert "No stack for rank 0: the agent has no right to read the process" in text


@needs_torch
def test_hangs_of_gloo(torch):
    """One job goes through them all, since PyTorch takes long to import."""
    ways = {
        "join": ("init_process_group", "read_shard"),
        "backward": ("all_reduce", "read_shard"),
        "barrier": ("barrier", "spin"),
        "broadcast": ("broadcast", "take_lock"),
        "recv": ("recv", "load"),
    }
    command = traced([PYTHON, GLOO_HANGS, *ways, "slow", "deadlock"], "--hang-timeout 0.5", 2)
    torch.start(command, OMPI_MCA_odls_base_sigkill_timeout=0)

    def reach(way):
        wait_until(lambda: len(list(torch.folder.glob(f"{way}.?"))) == 2, way)

    for way, (operation, function) in ways.items():
        reach(way)
        found = wait_until(lambda: (found := hang(torch))["operation"] and found, "the wait")
        assert (gist(found), found["culprits"], found["inferred"]) == ((operation, [0], [1]), [1], True)
        assert own(ranks_of(found)[1]) == ["<module>", "main", function]
        if way == "backward":
            lines = torch.tool("hang trace.h5").stdout.splitlines()
            assert lines[0] == "torch.distributed's all_reduce, inferred from the stacks"
            assert lines[2] == "  not in torch.distributed: rank 1"
        if way == "recv":
            wait_until(
                lambda: any("read_shard" in own(other) for other in ranks_of(hang(torch))[1]["other_stacks"]),
                "the loader's worker",
            )
        (torch.folder / f"{way}.go").touch()
    reach("slow")
    assert (gist(found := hang(torch)), found["culprits"]) == ((None, [], []), [])
    (torch.folder / "slow.go").touch()
    reach("deadlock")
    found = wait_until(lambda: (found := hang(torch))["operation"] and found, "the deadlock")
    assert [gist(each) for each in found["operations"]] == [("barrier", [0], []), ("recv", [1], [])]
    assert found["culprits"] == []
