"""`diff`, on jobs with exact times."""

import json

from training import Step, slow_loader, train

MS = 1_000_000


def compare(job, before, after, **shape):
    train(job, before)
    job.trace.rename(job.folder / "before.h5")
    train(job, after, **shape)
    return json.loads(job.tool("diff before.h5 trace.h5 --json").stdout)


def changes(rows):
    return {row["name"]: (row["change_ns"], row["rank"], row["rank_change_ns"]) for row in rows}


def test_a_cure_and_a_slower_kernel(job):
    diff = compare(job, slow_loader, lambda *_: Step(gemm=21000), steps=20)
    assert (diff["per"], diff["verdict_before"], diff["verdict_after"]) == ("step", "straggler", "none")
    assert diff["time"] == {"before_ns": 42_020_000, "after_ns": 28_020_000, "change_ns": -14 * MS}
    assert diff["wait"] == {"before_ns": 45 * MS // 4, "after_ns": 0, "change_ns": -45 * MS // 4}
    assert changes(diff["ranges"]) == {"data_load": (-15 * MS // 4, 2, -15 * MS)}
    assert changes(diff["kernels"])["gemm"] == (MS, 0, MS)
    assert [row["change_ns"] for row in diff["waits"]] == [-15 * MS, -15 * MS, 0, -15 * MS]
    text = job.tool("diff before.h5 trace.h5").stdout
    assert text.startswith("A typical step went from 42.0 ms to 28.0 ms (-33.3%).\nBefore: Rank 2 spends")


def test_names_that_only_one_trace_has_and_another_number_of_ranks(job):
    diff = compare(job, lambda *_: Step(), lambda *_: Step(loader="prefetch\033[2J"), ranks=6)
    counts = {row["name"]: (row["count_before"], row["count_after"]) for row in diff["ranges"]}
    assert counts == {"data_load": (1, 0), "prefetch\033[2J": (0, 1)}
    assert [row["rank"] for row in diff["waits"]] == [0, 1, 2, 3]
    assert "\033" not in job.tool("diff before.h5 trace.h5").stdout


def test_a_missing_trace_is_named(job):
    train(job, slow_loader)
    assert "absent.h5" in job.tool("diff trace.h5 absent.h5", status=1).stderr
