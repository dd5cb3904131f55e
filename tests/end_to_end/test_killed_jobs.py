"""`merge` and `hang` serve the jobs that earlier builds left. The fixtures' make.py says how they came."""

import itertools
import json
import platform
import shutil
import subprocess
from collections import Counter

import h5py
import pytest
from harness import ROOT, TRACEGATHER, fault, messages
from needs import not_applicable

FIXTURES = ROOT / "tests/fixtures/killed-jobs"
REVISIONS = sorted(int(path.name) for path in FIXTURES.glob("[0-9]*"))

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64", reason=not_applicable("a spool never leaves its processor")
)


def on_both(*names):
    return Counter((rank, name) for rank in (0, 1) for name in names)


# The program's own events in each job, by rank and name.
EVENTS = {
    "spools": on_both(
        *3 * ["step"], *2 * ["MPI_Allreduce"], "committed", "span", "flushed", "packed", "spooled"
    )
    + Counter([(1, "load")]),
    "open_ranges": on_both("span", "outer", "flushed", "MPI_Allreduce", "inner"),
    "parts": on_both("committed", "MPI_Allreduce", "left", "MPI_Barrier") + Counter([(1, "doomed")]),
    "profile": Counter({(0, "work"): 3, (0, "stuck"): 1}) + Counter((0, f"step {step}") for step in range(4)),
    "no_trace": Counter([(0, "packed"), (0, "open")]),
}


def unpack(job, name, revision=1):
    for folder in (job.folder, job.spool):
        shutil.rmtree(folder)
    subprocess.run(
        ["tar", "-xzf", FIXTURES / f"{revision}/{name}.tar.gz", "--no-same-owner"],
        cwd=job.folder.parent,
        check=True,
    )
    if not job.trace.exists():
        # Without a trace, `merge` knows a job's spool folders only by the path in their manifests.
        (manifest,) = job.spool.glob("*/ledger")
        old, new = (path.ljust(4096, b"\0") for path in (b"/srv/job/trace.h5", bytes(job.trace)))
        manifest.write_bytes(manifest.read_bytes().replace(old, new))


def exported(job, trace):
    job.tool(f"convert {trace} --to chrome -o ../export.json")
    return (job.folder.parent / "export.json").read_text()


def rows(trace, table):
    with h5py.File(trace) as file:
        return sorted(file[table][:].tolist())


def assert_as_its_own_build_merged_it(job):
    assert exported(job, "trace.h5") == exported(job, "../merged.h5")
    for table in ("ranks", "windows", "drops"):
        assert rows(job.trace, table) == rows(job.folder.parent / "merged.h5", table)
    assert job.files() == ["trace.h5"]


def test_this_revision_has_its_killed_jobs(job):
    job.run(["true"])
    with h5py.File(job.trace) as file:
        assert list(range(1, file.attrs["revision"] + 1)) == REVISIONS


@pytest.mark.parametrize("revision", REVISIONS)
@pytest.mark.parametrize("name", EVENTS)
def test_merge_gives_what_the_jobs_own_build_gave(job, name, revision):
    unpack(job, name, revision)
    result = job.tool("merge trace.h5")
    assert result.stdout.endswith("the trace is complete\n") and "added 0" not in result.stdout
    assert messages(result) == []
    assert job.counts() == EVENTS[name]
    assert_as_its_own_build_merged_it(job)
    assert list(job.spool.iterdir()) == []
    with h5py.File(job.trace) as file:
        assert file.attrs.get("revision", 1) == revision


def test_the_conversion_can_be_killed_at_any_point(job):
    job.expects_clean_spool = False  # A kill may interrupt the removal of a folder that has been merged.
    sign = job.folder.parent / "struck"
    for change in itertools.count(1):
        unpack(job, "open_ranges")
        job.execute([TRACEGATHER, "merge", "trace.h5"], None, **fault("kill", at=change, sign=sign))
        job.execute([TRACEGATHER, "merge", "trace.h5"])
        assert_as_its_own_build_merged_it(job)
        if not sign.exists():
            break
        sign.unlink()
    assert change > 4


def test_a_control_block_of_no_known_version_is_refused(job):
    job.expects_clean_spool = False
    unpack(job, "open_ranges")
    for control in job.spool.glob("*/control"):
        layout = (0x7467000100000000 | control.stat().st_size).to_bytes(8, "little")
        assert control.read_bytes().count(layout) == 1
        control.write_bytes(control.read_bytes().replace(layout, bytes(8)))
    result = job.tool("merge trace.h5", status=1)
    assert result.stderr.count("or from another version of tracegather") == 2
    assert len(list(job.spool.glob("*/spool.0"))) == 2


def without_new_keys(found, earlier):
    if isinstance(earlier, dict):
        return {key: without_new_keys(found[key], value) for key, value in earlier.items()}
    if isinstance(earlier, list):
        return [without_new_keys(*pair) for pair in zip(found, earlier, strict=True)]
    return found


@pytest.mark.parametrize(
    "way, operation", [("other-root", "MPI_Bcast"), ("halo", "MPI_Irecv"), ("polling", "MPI_Ibarrier")]
)
@pytest.mark.parametrize("revision", REVISIONS)
def test_hang_reads_the_states_that_an_earlier_build_saved(job, way, operation, revision):
    archive = FIXTURES / f"{revision}/hang-{way}.tar.gz"
    subprocess.run(["tar", "-xzf", archive, "--no-same-owner"], cwd=job.folder.parent, check=True)
    found = json.loads(job.tool("hang trace.h5 --json").stdout)
    assert found["operation"] == operation
    earlier = json.loads((job.folder.parent / "hang.json").read_text())
    assert without_new_keys(found, earlier) == earlier
    if "stack" not in earlier["ranks"][0]:
        assert {(*rank["stack"], rank["stack_problem"]) for rank in found["ranks"]} == {
            ("an earlier version of tracegather saved the state",)
        }
