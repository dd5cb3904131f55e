"""The verdict says why a rank of an unannotated program is late.

These tests run alone. Beside others, both ranks really do wait for their cores, and a fault that is sized
on the busy machine comes out too small. tests/bench/causes.py runs every fault, in many sizes.
"""

import os
import re

import h5py
import pytest
from harness import PROGRAMS, ROOT, messages, traced
from needs import not_applicable
from planted import SOURCES, Case, Programs, bound, is_named, is_on_a_disk, mistakes, share_cores
from test_other_programs import required

pytestmark = [
    pytest.mark.alone,
    pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason=not_applicable("it has one core")),
]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return Programs(tmp_path_factory.mktemp("programs"))


def lines_of(function, language):
    """Returns the locations from a function's first line to the next line that is not indented further."""
    source = SOURCES[language]
    text = (ROOT / "tests/programs" / source).read_text()
    body = re.search(rf"^( *)\w.* \*?{function}\(.*\n(\1[ {{].*\n)+", text, re.MULTILINE)
    first = text.count("\n", 0, body.start()) + 1
    return [f"{source}:{first + line}" for line in range(body[0].count("\n"))]


@pytest.mark.parametrize(
    "language, fault, rank",
    [
        ("c", "lock", 0),
        ("c", "io", 1),
        ("c", "crowded", 0),
        ("fortran", "work", 1),
        ("fortran", "openmp", 0),
        ("python", "sleep", 0),
        ("python", "gc", 1),
        ("python", "gil", 1),
    ],
)
def test_a_planted_fault(job, programs, language, fault, rank):
    if fault == "io" and not is_on_a_disk(job.folder):
        pytest.skip(not_applicable("the temporary folder is in memory"))
    if language == "fortran":
        required("gfortran")
    case = Case(language, fault, rank, step_ms=6, delay_ms=48, seconds=0.8)
    if fault == "crowded":
        # The machine's other work flees to the peer's core, so the crowd must outnumber it. A crowded rank
        # also runs little, and needs longer for its samples.
        case = Case(language, fault, rank, step_ms=12, delay_ms=192, seconds=3)
    assert messages(programs.run(job, case)) == []
    verdict = job.stragglers()
    assert mistakes(case, verdict) == {}
    finding = verdict["findings"][0]
    if function := finding["function"]:
        assert finding["location"] in lines_of(re.split(r"\W", function)[-1], language)
        assert finding["cause"] == function and function in finding["stack"]


def test_a_user_who_is_refused_perf_events_gets_the_mechanism_and_the_call_sites(job, programs):
    case = Case("c", "work", refused=True, seconds=0.6)
    (message,) = messages(programs.run(job, case))
    assert "perf" in message
    finding = job.stragglers()["findings"][0]
    assert (finding["ranks"], finding["mechanism"], finding["function"]) == ([1], "computing", None)
    after, before = finding["between"]["after"], finding["between"]["before"]
    assert (after["call"], before["call"]) == ("MPI_Sendrecv", "MPI_Allreduce")
    for site, function in ((after, "exchange_halos"), (before, "total_energy")):
        assert is_named(function, site["function"]) and site["location"] in lines_of(function, "c")


def test_lammps_with_half_of_its_box_empty_computes_pairs(job):
    command = [required("lmp"), "-in", ROOT / "docs/slab.lmp", "-log", "none"]
    job.execute(bound(traced(command), share_cores(2)), OMP_NUM_THREADS=1)
    finding = job.stragglers()["findings"][0]
    assert (finding["ranks"], finding["mechanism"]) == ([0], "computing")
    assert finding["function"].removeprefix("LAMMPS_NS::") == "PairLJCut::compute"


def test_a_sampled_program_sees_no_signal_and_no_interrupted_call(job):
    result = job.run([PROGRAMS / "undisturbed"], "--sample-rate 1000")
    assert (result.stdout, result.stderr) == ("3000 calls, 0 failures, 0 signals\n", "")
    with h5py.File(job.trace) as trace:
        assert trace["sampled_batches"]["samples_count"].sum() > 100
