"""How the hooks of the source torch get into a Python, and their logic. Nothing here needs PyTorch."""

import importlib.util
import json
import platform
import sys

import pytest
import pythons
from harness import BUILD, PROGRAMS, ROOT, messages

LOOK = """
import json, os, sys
site = sys.modules.get("sitecustomize")
names = sorted(sys.modules)
print(json.dumps([os.environ.get("PYTHONPATH"), sys.path, site and site.__file__, names]))
"""


def look(job, python, **variables):
    """Returns what a Python sees untraced and traced."""
    job.environment.pop("PYTHONPATH", None)
    results = job.execute([python, "-c", LOOK], **variables), job.run([python, "-c", LOOK], **variables)
    assert [result.stderr for result in results] == ["", ""]
    return [json.loads(result.stdout) for result in results]


@pytest.mark.pythons
@pytest.mark.parametrize("version", pythons.VERSIONS)
def test_a_python_sees_its_own_path_and_imports_nothing_more(job, version):
    untraced, traced = look(job, pythons.find(version))
    assert traced == untraced


def test_the_sites_own_sitecustomize_runs(job):
    (job.folder / "sitecustomize.py").write_text("import sys; sys.path.append('/of/the/site')")
    untraced, traced = look(job, sys.executable, PYTHONPATH=f"{job.folder}:/other")
    assert traced == untraced and traced[1][-1] == "/of/the/site"


@pytest.mark.parametrize("options, has_hooks", [("", True), ("--sources nvtx,mpi", False), ("--off", False)])
def test_a_script_may_set_the_path(job, options, has_hooks):
    text = "import sys, torch; print('_tracegather_torch' in sys.modules)"
    (job.folder / "torch.py").touch()
    result = job.run(["sh", "-c", 'PYTHONPATH=/other "$0" -c "$1"', sys.executable, text], options)
    assert result.stdout == f"{has_hooks}\n"


def test_hooks_that_fail_do_not_fail_the_import(job):
    (job.folder / "torch.py").write_text("answer = 42")
    result = job.run(
        [sys.executable, "-c", "import torch; print(torch.answer, type(torch.__loader__).__name__)"]
    )
    (message,) = messages(result)
    assert result.stdout == "42 SourceFileLoader\n" and "steps and phases are not recorded" in message


@pytest.mark.parametrize("difference, stays", [("none", True), ("scopes", False), ("ids", False)])
def test_the_callback_is_tried_out_before_it_stays(job, difference, stays):
    text = f"""
import ctypes
torch = ctypes.CDLL("{PROGRAMS}/doubles/librecord_function.so")
ours = ctypes.CDLL("{BUILD}/lib/libtracegather.so")
torch.has_callback.restype = ours.tracegather_torch_add_callback.restype = ctypes.c_bool
print(ours.tracegather_torch_add_callback(), torch.has_callback())
"""
    expected = stays and platform.machine() == "x86_64"
    assert (
        job.execute([sys.executable, "-c", text], DIFFERENCE=difference).stdout == f"{expected} {expected}\n"
    )


def marked(calls):
    """Returns the calls, with | wherever a step begins.

    l loads a batch, b is a backward pass, a capital is an optimizer's update, and z clears all gradients.
    + makes the optimizer B.
    """
    spec = importlib.util.spec_from_file_location(
        "steps", ROOT / "lib/python/startup/_tracegather_torch/steps.py"
    )
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    seen = []
    steps = module.Steps(lambda: seen.append("|"))
    steps.add_optimizer(ord("A"))
    actions = {
        "l": steps.load,
        "b": lambda: steps.backward(leaves_gradients=True),
        "z": lambda: steps.clear_gradients(None),
        "+": lambda: steps.add_optimizer(ord("B")),
    }
    for call in calls:
        seen.append(call)
        actions[call]() if call in actions else steps.update(ord(call))
    return "".join(seen)


@pytest.mark.parametrize(
    "expected",
    [
        pytest.param("l|blbA|zlblbA|z", id="accumulation"),
        pytest.param("l|bA|BlbAB|lbAB|", id="two optimizers for one loss"),
        pytest.param("l|bA|bBlbAbB|lbAbB|", id="two losses"),
        pytest.param("l|bA|lbA|bBlbA|lbA|bBlbA|", id="a second optimizer now and then"),
        pytest.param("l|bA|BlbAB|lbAlbA||Blb", id="one of two optimizers is left out once"),
        pytest.param("l|bA|AAlbA|AA", id="an update in shards"),
        pytest.param("l|bA|lbA|+lbB|lbB|", id="another optimizer takes over"),
        pytest.param("l|bA|zlbzl|bA|z", id="a skipped update"),
        pytest.param("b|A|zbz|bA|z", id="a skipped update without a loader"),
        pytest.param("l|bzbzbA|lbzbzbA|", id="gradients for an adversary"),
        pytest.param("A||A|A|", id="no backward pass"),
    ],
)
def test_where_steps_begin(expected):
    assert marked(expected.replace("|", "")) == expected
