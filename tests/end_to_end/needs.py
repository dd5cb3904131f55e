"""What tests need beyond the build, and what becomes of a test whose need is not met.

| The test cannot run because            | It says so with                  | Usually  | With CI=true |
|----------------------------------------|----------------------------------|----------|--------------|
| a tool or data is missing              | any skip, or a marker in MARKERS | skipped  | fails        |
| its marker is named in TG_TEST_WITHOUT | that marker                      | left out | left out     |
| no installation could help (not root)  | a skip for `not_applicable(...)` | skipped  | skipped      |

This module is a pytest plugin, which conftest.py loads.
"""

import os
import shutil

import hosts
import perfetto_processor
import pytest
import pythons
from harness import PROMTOOL, SAMPLES, build_setting

NOT_APPLICABLE = "not applicable here: "


def was_found(library):
    return not build_setting(library).endswith("NOTFOUND")


# Each marker has what it stands for, and a function that says whether that is present.
MARKERS = {
    "samples": (f"the sample data in {SAMPLES}", SAMPLES.exists),
    "perfetto": ("Node and Perfetto's UI, which tools/setup --ci installs", perfetto_processor.is_installed),
    "pythons": ("Python 3.10 to 3.14, which tools/setup --ci installs", pythons.are_installed),
    "oldest_torch": ("PyTorch 2.4, which tools/setup --ci installs", pythons.OLDEST_TORCH.exists),
    "promtool": ("Prometheus's promtool, which tools/setup --tests installs", PROMTOOL.exists),
    "astra_sim": ("ASTRA-sim's analytical backend, named by ASTRA_SIM", lambda: os.environ.get("ASTRA_SIM")),
    "cuda_toolkit": ("nvcc and libcupti", lambda: shutil.which("nvcc") and was_found("CUPTI_LIBRARY")),
    "nccl": ("a libnccl.so.2, which -DNCCL_LIBRARY can name", lambda: was_found("NCCL_LIBRARY")),
    "namespaces": ("the right to make namespaces, a bridge and TAP devices", hosts.are_possible),
}


def not_applicable(why):
    """Returns the reason for a skip that is right even in CI, because it comes from the machine itself."""
    return NOT_APPLICABLE + why


def left_out():
    return os.environ.get("TG_TEST_WITHOUT", "").replace(",", " ").split()


def pytest_configure(config):
    for name, (what, _) in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: needs {what}")
    if unknown := set(left_out()) - set(MARKERS):
        raise pytest.UsageError(f"TG_TEST_WITHOUT: {min(unknown)} is none of {', '.join(MARKERS)}")


def pytest_collection_modifyitems(config, items):
    deselected = [item for item in items if any(map(item.get_closest_marker, left_out()))]
    config.hook.pytest_deselected(items=deselected)
    items[:] = [item for item in items if item not in deselected]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    for name, (what, is_present) in MARKERS.items():
        if item.get_closest_marker(name) and not is_present():
            pytest.skip(f"needs {what}; TG_TEST_WITHOUT={name} leaves these tests out")


def fail_skip_in_ci(report):
    if os.environ.get("CI") != "true" or not report.skipped or hasattr(report, "wasxfail"):
        return report
    _file, _line, reason = report.longrepr
    if NOT_APPLICABLE not in reason:
        report.outcome, report.longrepr = "failed", f"{reason}\nWith CI=true, this skip is a failure."
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_skip_in_ci((yield))


def pytest_terminal_summary(terminalreporter):
    if left_out():
        terminalreporter.write_line(f"TG_TEST_WITHOUT left out the tests that need: {', '.join(left_out())}")
