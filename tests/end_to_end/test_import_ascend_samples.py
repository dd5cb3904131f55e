"""Real recordings of torch_npu, held to the vendor's own figures and to planted delays."""

import json
from collections import Counter
from decimal import Decimal

import exports
import otf2_reader
import pytest
from ascend_files import as_level_0, pid_of, repeated, rows_of, vendors_times
from chakra_reader import COLLECTIVE
from importing import matching, run_import, save, stored
from profiles import DATA, load_sample, needs_samples
from verdicts_told import MS, judge, told

pytestmark = needs_samples
RECORDED = ["ascend/level0", "ascend/level1"]
PLANTED = ["verdicts/import_ascend_level0", "verdicts/import_ascend_level1"]


@pytest.mark.parametrize("case", RECORDED)
def test_the_summary_has_the_vendors_figures(job, case):
    assert "note" not in run_import(job, DATA / case)
    events = stored(job)
    for rank, row in enumerate(exports.summary(job)["ranks"]):
        gpu, vendors = row["gpu"], vendors_times(case, rank)
        kernels = [event for event in events if event.rank == rank and event.kind == "kernel"]
        span = max(event.start + event.duration for event in kernels) - kernels[0].start
        ours = {
            "Computing": gpu["compute_ns"],
            "Communication": gpu["comm_ns"],
            "Overlapped": gpu["comm_overlapped_ns"],
            "Free": span - gpu["compute_ns"] - gpu["comm_ns"] + gpu["comm_overlapped_ns"],
        }
        # Each task's length is rounded to a nanosecond, and there are about 200 of them.
        assert ours == pytest.approx({key: vendors[key] for key in ours}, abs=200)


@pytest.mark.parametrize("case", RECORDED)
def test_all_work_has_its_step_its_launch_and_its_arrow(job, case):
    load_sample(job, case)
    events = [event for event in stored(job) if event.rank == 0]
    work = [event for event in events if event.kind in ("kernel", "memcpy")]
    assert Counter((event.kind, event.step) for event in work) == {("kernel", 50): 191, ("memcpy", 50): 24}
    launches = {event.correlation for event in events if event.kind == "runtime"}
    rows = rows_of(case, 0)
    arrived = {int(Decimal(r["ts"]) * 1000) for r in rows if r["ph"] == "f" and r["cat"] == "async_npu"}
    assert len(arrived) == 210
    assert {event.start for event in work if event.flows and event.correlation in launches} == arrived
    assert matching(job) == (4, 0)


@pytest.mark.parametrize("case", RECORDED + PLANTED)
def test_the_report_and_every_export(job, case):
    load_sample(job, case)
    job.tool("report trace.h5 -o report.html")
    assert "hcom_allReduce" in (job.folder / "report.html").read_text()
    kernels = Counter(event.rank for event in exports.timelines(job).events if event.category == "kernel")
    assert kernels == {0: 191, 1: 191}
    assert [sum(node.type == COLLECTIVE for node in nodes) for nodes in job.chakra().ranks[:2]] == [4, 4]
    archive = otf2_reader.read(exports.export(job, "otf2")[0])
    assert [len(shares) for shares in archive.collectives] == [2] * 4


@pytest.mark.parametrize("case", PLANTED)
def test_the_planted_delay_is_found(job, case):
    load_sample(job, case)
    verdict = judge(job)
    assert told(verdict, "ranks", "cause") == [([1], "DistributedDataParallel.forward")]
    assert verdict["findings"][0]["delay_ns"] == pytest.approx(60 * MS, rel=0.02)


def test_at_level_0_a_host_that_waits_for_its_npu_is_not_at_work(job):
    """Rank 0 spends the delay in aten::item. If that were its own work, curing rank 1 would save nothing."""
    period = 222
    for rank in range(2):
        rows = repeated(as_level_0(rows_of(PLANTED[1], rank)), 4, period * 1000)
        save(job, f"in/rank{rank}.json", json.dumps(list(rows)).encode())
    run_import(job)
    verdict = judge(job)
    assert told(verdict, "ranks", "cause", "pattern") == [
        ([1], "DistributedDataParallel.forward", "persistent")
    ]
    assert verdict["findings"][0]["gain_if_removed"] == pytest.approx(60 / period, abs=0.01)


def test_a_wait_for_a_rank_with_no_file_gets_no_all_clear(job):
    """Most of the step is a wait for rank 5, as the planes show."""
    rows = rows_of(RECORDED[1], 0)
    planes = pid_of(rows, "HCCL")
    waits = [row for row in rows if row["pid"] == planes and row["name"] == "Notify_Wait"]
    assert max(waits, key=lambda row: row["dur"])["args"]["dst rank"] == 5
    assert "only 2 of 8 ranks have a file" in run_import(job, DATA / RECORDED[1])
    assert judge(job)["verdict"] == "unknown"


def test_a_job_of_unknown_size_gets_a_note(job):
    assert "do not say how many ranks the job has" in run_import(job, DATA / RECORDED[0])
    assert "do not say" not in run_import(job, DATA / RECORDED[1])


def test_the_verdict_survives_the_chrome_export(job):
    """The step does not nest in the Python calls, so the export moves it to a further row of its thread."""
    load_sample(job, RECORDED[1])
    before = judge(job)
    run_import(job, exports.export(job, "chrome")[0])
    assert judge(job)["reason"] == before["reason"]
