"""What the source torch records under the bare prefix, in the newest, the oldest and an unknown PyTorch."""

import json
from collections import Counter

import pytest
import pythons
from harness import ROOT, TRACEGATHER, messages
from python_jobs import PACKAGE, steps_of
from torch_jobs import PYTHON, pytestmark, run_without_package  # noqa: F401

PROGRAMS = ROOT / "tests/programs"
EACH = [0, 1, 2, 3, 4, 5]

# Each loop has the steps of its iterations.
LOOPS = {
    "plain": EACH,
    "accumulation": [0, 0, 0, 1, 1, 1],
    "two_optimizers": EACH,
    "subclass": EACH,
    "closure": EACH,
    "skipped_by_the_scaler": EACH,
    "skipped_by_one_rank": EACH,
    "failed_update": EACH,
    "compiled": EACH,
    "child_process": EACH,
}

# The release has to change between PyTorch's import and the hooks'.
AS_AN_UNKNOWN_RELEASE = f"""
import importlib.util, runpy, sys
importlib.util.find_spec("torch")
install = sys.modules["_tracegather_torch"]._watcher.actions.pop("torch")
import torch
torch.__version__ = type(torch.__version__)("3.1.0")
install(torch)
sys.path.insert(0, "{PROGRAMS}")
sys.argv = ["", "plain", "every_operation"]
runpy.run_module("loops", run_name="__main__")
sys.argv = ["", "ddp:1"]
runpy.run_module("frameworks", run_name="__main__")
"""


@pytest.fixture(scope="module")
def newest(tmp_path_factory):
    command = [PYTHON, PROGRAMS / "loops.py", *LOOPS, "every_operation", "own_steps", "checkpoints"]
    command += "uneven_inputs", "message_across_steps"
    job, result = run_without_package(tmp_path_factory.mktemp("newest"), command, PYTHONPATH=PACKAGE)
    assert messages(result) == []
    return job


@pytest.fixture(scope="module")
def oldest(tmp_path_factory):
    script = '"$0" "$1/frameworks.py" ddp:1 && p=$1 && shift && exec "$0" "$p/loops.py" "$@"'
    command = ["sh", "-c", script, pythons.OLDEST_TORCH, PROGRAMS, *LOOPS, "every_operation"]
    job, result = run_without_package(tmp_path_factory.mktemp("oldest"), command)
    assert messages(result) == []
    return job


@pytest.fixture(scope="module")
def unknown(tmp_path_factory):
    job, result = run_without_package(
        tmp_path_factory.mktemp("unknown"), [PYTHON, "-c", AS_AN_UNKNOWN_RELEASE]
    )
    job.messages = messages(result)
    return job


OLDEST = pytest.param("oldest", marks=pytest.mark.oldest_torch)


@pytest.fixture
def release(request):
    return request.getfixturevalue(request.param)


def events_of(job, name, rank=1):
    return [event for event in job.chrome(trace=f"{name}.h5").events if event.rank == rank]


@pytest.mark.parametrize("release", ["newest", OLDEST], indirect=True)
@pytest.mark.parametrize("loop", LOOPS)
def test_the_steps(release, loop):
    assert steps_of(release, "iteration", f"{loop}.h5") == {0: LOOPS[loop], 1: LOOPS[loop]}


def test_the_programs_own_steps_go_before_the_optimizers(newest):
    assert steps_of(newest, "iteration", "own_steps.h5")[0] == sorted(EACH * 2)


@pytest.mark.parametrize("release", ["newest", OLDEST, "unknown"], indirect=True)
def test_the_phases(release):
    events = [event for event in events_of(release, "plain") if event.args.get("domain") == "torch"]
    names = ["data_load", "forward", "backward", "optimizer"]
    assert [(e.args["step"], e.name) for e in events] == [
        (step, name) for step in EACH for name in (f"step {step}", *names)
    ]
    assert (events[2].args["module"], events[2].args["tokens"]) == ("Sequential", 1)


def test_a_rank_without_batches_follows_the_steps_and_the_wrap_up_is_none(newest):
    assert steps_of(newest, "iteration", "uneven_inputs.h5") == {0: [*EACH, 6], 1: [0, 1, 2, 3, 6]}
    steps = [event.args["step"] for event in events_of(newest, "uneven_inputs") if event.category == "step"]
    default, chosen = (
        json.loads(newest.tool(f"stragglers uneven_inputs.h5 --json {options}").stdout)
        for options in ("", "--steps 0:6")
    )
    assert steps == EACH and default == chosen | {"steps_only": True}


def test_an_evaluation_has_no_tokens(newest):
    passes = [event for event in events_of(newest, "uneven_inputs") if event.name == "forward"]
    assert [event.args.get("tokens") for event in passes] == [1, 1, 1, 1, None]


def test_a_message_that_crosses_the_selection_shifts_no_other(newest):
    verdict = json.loads(newest.tool("stragglers message_across_steps.h5 --json --steps 2:4").stdout)
    assert (verdict["matched"], verdict["unmatched"]) == (1, 2)


def test_a_checkpoint_is_a_phase_and_pickling_is_not(newest):
    assert [event.name for event in events_of(newest, "checkpoints")].count("checkpoint") == 2


@pytest.mark.parametrize("release", ["newest", OLDEST, "unknown"], indirect=True)
def test_every_operation_has_its_group_and_number(release, request):
    verdict = json.loads(release.tool("stragglers every_operation.h5 --json").stdout)
    assert (verdict["matched"], verdict["unmatched"]) == (26, 0)
    posts = [
        event.args for event in events_of(release, "every_operation") if event.name.startswith("c10d::post")
    ]
    assert sorted(Counter(post["communicator"] for post in posts).values()) == [13, 13]
    # Only gloo's own ranges show that it does a reduce-scatter by an all-reduce.
    scatter = "reduce_scatter" if request.node.callspec.id == "unknown" else "all_reduce"
    in_one_group = [
        *(("all_reduce", size, None) for size in (4, 8, 12)),
        ("all_gather", 16, None),
        ("all_to_all", 32, None),
        ("broadcast", 32, 1),
        ("reduce", 16, 0),
        ("scatter", 16, 1),
        (scatter, 32, None),
        ("all_reduce", 20, None),
        ("receive", 16, 0),
        ("barrier", 0, None),
        ("barrier", 0, None),
    ]
    assert [(p["operation"], p["bytes"], p.get("root", p.get("peer"))) for p in posts] == in_one_group * 2
    assert [post["sequence"] for post in posts if post["operation"] != "receive"] == list(range(1, 13)) * 2


@pytest.mark.parametrize(
    "release, function",
    [pytest.param("oldest", None, marks=OLDEST.marks), ("unknown", "read_shard")],
    indirect=["release"],
)
def test_the_verdict(release, function):
    """The agent cannot read the frames of Python 3.9, which the oldest release runs in."""
    (finding,) = json.loads(release.tool("stragglers ddp:1.h5 --json --steps 1:6").stdout)["findings"]
    assert (finding["ranks"], finding["cause"], finding["function"]) == ([1], "data_load", function)


def test_an_unknown_release_gets_one_message_in_each_job(unknown):
    (message,) = set(unknown.messages)
    assert len(unknown.messages) == 3 and "PyTorch 3.1.0: this tracegather knows releases 2.4 to" in message
    assert steps_of(unknown, "iteration", "plain.h5") == {}


def test_results_compiled_graphs_and_warnings_are_unchanged(torch):
    def seen(prefix):
        torch.execute([*prefix, PYTHON, PROGRAMS / "unchanged.py"])
        return json.loads((torch.folder / "seen.json").read_text())

    untraced, traced = seen([]), seen([TRACEGATHER, "run", "--"])
    # Dynamo counts a break once more if it tries the broken function again by itself, which we spare it.
    assert traced.pop("graph_breaks") <= untraced.pop("graph_breaks")
    assert traced == untraced and steps_of(torch, "data_load", "unchanged.h5")[0] == [0, 1, 2]


@pytest.mark.oldest_torch
def test_a_group_may_end_while_its_worker_holds_a_bucket(torch):
    result = torch.run([pythons.OLDEST_TORCH, PROGRAMS / "teardown.py"])
    assert (result.stdout, messages(result)) == ("ended\n", [])


def test_a_python_that_ignores_the_hooks_gets_a_hint(torch):
    (message,) = messages(torch.run([PYTHON, "-I", "-c", "import torch"]))
    assert "without -I, -E or -S" in message
