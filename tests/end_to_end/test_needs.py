"""The rules of needs.py, on a small suite in a clone that has no sample data."""

import re
import shutil
import sys

import pytest
from harness import BUILD, ROOT

SUITE = """
import pytest
from needs import not_applicable

def test_plain(): pass
def test_missing_tool(): pytest.skip("no tool")
@pytest.mark.skipif(True, reason=not_applicable("not root"))
def test_not_root(): pass
@pytest.mark.samples
def test_samples(): pass
"""


@pytest.fixture
def run_suite(job):
    folder = job.folder / "tests/end_to_end"
    shutil.copytree(ROOT / "tests/end_to_end", folder, ignore=shutil.ignore_patterns("test_*", "__pycache__"))
    (folder / "test_suite.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "-v", folder / "test_suite.py"]
    return lambda status, **variables: job.execute(command, status, TG_BUILD=BUILD, **variables)


@pytest.mark.parametrize(
    "ci, without, status, outcomes",
    [
        ("", "", 0, {"missing_tool": "SKIPPED", "samples": "SKIPPED"}),
        ("true", "", 1, {"missing_tool": "FAILED", "samples": "ERROR"}),
        ("true", "samples,nccl", 1, {"missing_tool": "FAILED"}),
    ],
)
def test_what_becomes_of_each_skip(run_suite, ci, without, status, outcomes):
    output = run_suite(status, CI=ci, TG_TEST_WITHOUT=without).stdout
    found = dict(re.findall(r"::test_(\w+) ([A-Z]+)", output))
    assert found == {"plain": "PASSED", "not_root": "SKIPPED"} | outcomes
    assert ("left out the tests that need: samples, nccl" in output) == bool(without)


def test_a_mistyped_marker_is_refused(run_suite):
    assert "sample is none of samples" in run_suite(4, TG_TEST_WITHOUT="sample").stderr
