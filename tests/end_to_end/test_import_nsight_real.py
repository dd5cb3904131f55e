"""Importing real exports of Nsight Systems: one from two GPUs, and the MPI jobs in tests/fixtures/nsight."""

from collections import Counter

import exports
import pytest
from harness import PROGRAMS
from importing import clocks, matching, named, run_import, stored
from nsight_exports import CALLS, change, unpack
from profiles import DATA, needs_samples
from verdicts_told import MS, judge, told

TWO_GPUS = DATA / "nsight/two_gpus.sqlite"


def completed(events):
    """Returns what the operations are, by rank, without the calls that nsys does not record."""
    keys = ("kind", "peer", "tag", "bytes")
    return Counter(
        (event.rank, event.name, *(operation[key] for key in keys), *operation["members"])
        for event in events
        for operation in event.operations
        if operation["phase"] & 2 and not operation["kind"].startswith("comm_")
    )


@needs_samples
def test_the_real_export_of_two_gpus(job):
    assert "taken for ranks 0-1, in the order of their GPUs" in (messages := run_import(job, TWO_GPUS))
    assert "note:" not in messages and "warning" not in messages
    events = stored(job)
    kernels = [[event for event in events if (event.rank, event.kind) == (rank, "kernel")] for rank in (0, 1)]
    assert [len(own) for own in kernels] == [1993, 2017]
    of_nccl = [[kernel.duration for kernel in own if kernel.operations] for own in kernels]
    assert [(len(own), sum(own)) for own in of_nccl] == [(33, 17_172_652), (33, 8_229_100)]
    assert matching(job) == (33, 0)
    assert Counter(event.kind for event in events if event.kind not in ("kernel", "range", "operator")) == {
        "runtime": 6392,
        "driver": 1074,
        "memcpy": 1020,
        "memset": 269,
        "sync": 366,
        "overhead": 6,
    }
    assert len(named(events, "cudaStreamGetCaptureInfo_v2")) == 66
    assert {event.kind for event in named(events, "aten::addmm")} == {"operator"}
    assert {event.kind for event in named(events, "nccl:all_to_all")} == {"range"}
    assert not [event for event in events if "op_id" in event.name]
    exports.passes_through_all_commands(job)
    run_import(job, exports.export(job, "chrome")[0])
    assert matching(job) == (33, 0)


@pytest.mark.parametrize("name", CALLS)
def test_real_mpi_calls_are_what_our_own_recorder_sees(job, name):
    job.run([PROGRAMS / "under-nsys", "calls"], ranks=4)
    ours, counts = completed(stored(job)), matching(job)
    unpack(job, name)
    assert "warning" not in run_import(job)
    assert completed(stored(job)) == ours and matching(job) == counts == (58, 0)
    assert job.info()["complete"]
    exports.passes_through_all_commands(job)


@pytest.mark.parametrize("name", CALLS)
def test_real_nvtx_events(job, name):
    unpack(job, name)
    run_import(job)
    events = stored(job)
    (mark,), (span,), (left_open,), (end,) = (
        named(events, name, 2) for name in ("residual", "started and ended", "never popped", "MPI_Finalize")
    )
    assert (mark.kind, mark.args) == ("mark", {"category": "solver", "color": "#00ff7f", "payload": 0.5})
    assert span.kind == "span" and mark.start < span.start < left_open.start < end.start
    assert end.start <= left_open.start + left_open.duration < end.start + 1000 * MS
    # The older release exports no payload of NCCL's.
    payload = {} if name == "calls-2024" else {"bytes": 100, "communicator": "0" * 16, "peer": 3}
    assert [event.args for event in named(events, "ncclSend", 2)] == [{"domain": "NCCL"} | payload]


def test_real_jobs_with_a_file_for_each_rank(job):
    unpack(job, "slow")
    run_import(job)
    verdict = judge(job)
    assert told(verdict, "ranks", "cause") == [([1], "output")] and "MPI_Finalize" not in str(
        verdict["bottlenecks"]
    )
    assert verdict["findings"][0]["delay_ns"] == pytest.approx(4 * MS, rel=0.1)
    assert (verdict["matched"], verdict["unmatched"]) == (90, 0) and clocks(job)[1] == (0, 0)
    unpack(job, "healthy")
    run_import(job)
    verdict = judge(job)
    assert verdict["verdict"] == "none" and "nsys leaves out probes" in verdict["caveat"]


def test_hardly_any_communication_forbids_an_all_clear(job):
    """This is how a job looks whose exchanges are all neighbourhood collectives."""
    unpack(job, "healthy")
    for path in (job.folder / "in").iterdir():
        change(path, "DROP TABLE MPI_P2P_EVENTS; DROP TABLE MPI_START_WAIT_EVENTS")
        change(path, "DELETE FROM MPI_COLLECTIVES_EVENTS WHERE rowid > 1")
    run_import(job)
    assert judge(job)["reason"].startswith("hardly any communication was recorded")


def test_a_real_capture_that_ends_in_the_middle_of_the_job(job):
    """nsys leaves the calls and ranges that are open then on another clock."""
    unpack(job, "cut")
    assert "warning" not in run_import(job)
    events = stored(job)
    assert events[-1].start - events[0].start < 2000 * MS and any(event.flags & 1 for event in events)
    assert told(judge(job), "ranks", "cause") == [([1], "output")]


def test_two_runs_of_a_job_in_one_file(job):
    unpack(job, "twice")
    run_import(job)
    assert (job.info()["world_size"], len(job.windows()), matching(job)) == (2, 2, (180, 0))


def test_tests_that_nsys_leaves_out_forbid_an_all_clear(job):
    unpack(job, "testing")
    run_import(job)
    verdict = judge(job)
    assert verdict["verdict"] == "unknown" and "between tests for a message" in verdict["reason"]


def test_a_recording_that_began_after_mpi_init_is_paired_by_time(job):
    unpack(job, "slow")
    for table in ("OTHER", "P2P", "START_WAIT", "COLLECTIVES"):
        second = "(SELECT min(end) FROM MPI_COLLECTIVES_EVENTS)"
        change(job.folder / "in/a.sqlite", f"DELETE FROM MPI_{table}_EVENTS WHERE start < {second}")
    run_import(job)
    assert matching(job) == (87, 3)


def test_a_posted_receive_from_any_source_stays_unmatched(job):
    unpack(job, "calls-2024")
    change(
        job.folder / "in/calls-2024.sqlite",
        "UPDATE MPI_P2P_EVENTS SET remoteRank = -1 WHERE tag = 1 AND size = 800",
    )
    run_import(job)
    assert matching(job) == (54, 8)


def test_a_real_jobs_steps_by_the_name_of_a_range(job):
    unpack(job, "slow")
    run_import(job, "in --step-range solve")
    assert job.windows() == [(0, 29)]
    exports.passes_through_all_commands(job)
