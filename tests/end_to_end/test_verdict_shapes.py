"""Every shape of delay, on made-up jobs with exact answers. A healthy step takes 27,020 us."""

import re

import pytest
from importing import run_import, save
from profiles import host, load
from training import Step, record, slow_loader, train
from verdicts_told import MS, judge, told

STEP = 27_020


def share(part, whole):
    return pytest.approx(part / whole, abs=1e-4)


def stalls(is_stalled, length=300_000):
    return lambda rank, step: Step(load=5000 + length * is_stalled(rank, step))


@pytest.mark.parametrize(("ranks", "steps", "count"), [*((4, 18, k) for k in (1, 3, 4, 5, 9)), (2, 30, 4)])
def test_any_number_of_stalls(job, ranks, steps, count):
    stalled = list(range(0, 2 * count, 2))
    train(job, stalls(lambda rank, step: rank == 1 and step in stalled), ranks, steps)
    whole = steps * STEP + count * 300_000
    gains = share(count * 300_000, whole), share(count * 300_000 * (ranks - 1) / ranks, whole)
    ((*found, removed, balanced),) = told(
        judge(job), "ranks", "cause", "steps", "delay_ns", "gain_if_removed", "gain_if_balanced"
    )
    assert (found, removed) == ([[1], "data_load", stalled, 300 * MS], gains[0])
    assert balanced == gains[1]


@pytest.mark.parametrize(("ranks", "stalled"), [(4, 4), (32, 20)])
def test_stalls_on_many_ranks_are_one_finding_that_moves(job, ranks, stalled):
    train(job, stalls(lambda rank, step: rank == step < stalled), ranks, 24)
    verdict = judge(job)
    assert verdict["verdict"] == "imbalance"
    assert told(verdict, "ranks", "scope", "cause") == [(list(range(stalled)), "moving", "data_load")]
    assert verdict["gain_of_all"] == share(stalled * 300_000, 24 * STEP + stalled * 300_000)


def test_there_is_no_cap_on_findings(job):
    """Twenty pairs that never talk, each with a slow rank."""
    for pair in range(20):
        for index, events in enumerate(record(2, 6, lambda rank, _: Step(load=5000 + 15000 * rank))):
            for event in events:
                if "Process Group Ranks" in event["args"]:
                    members = [2 * pair, 2 * pair + 1]
                    event["args"] |= {"Process Group Ranks": str(members), "Process Group Name": str(pair)}
            save(job, f"in/rank{2 * pair + index}.json", events)
    run_import(job)
    assert told(judge(job), "ranks", "waiters") == [([rank], [rank - 1]) for rank in range(1, 40, 2)]
    text = job.tool("stragglers trace.h5").stdout
    assert "These are 5 of 20 findings" in text and "Rank 0 waits for it" in text


def test_a_graded_load(job):
    train(job, lambda rank, _: Step(load=2000 + 300 * rank, gemm=500, transfer=200), 16, 20)
    verdict = judge(job)
    assert (verdict["verdict"], told(verdict, "ranks", "scope", "shape", "cause")) == (
        "imbalance",
        [([10, 11, 12, 13, 14, 15], "graded", "steady", "data_load")],
    )
    assert verdict["findings"][0]["gain_if_balanced"] == share(2250, 7220)


def test_ranks_with_one_delay_of_two_sizes(job):
    train(job, lambda rank, _: Step(load={2: 19000, 3: 14000}.get(rank, 5000)), 6, 20)
    assert job.tool("stragglers trace.h5").stdout.startswith(
        "Ranks 2-3 spend up to 14.0 ms more in data_load in every step.\nThe other 4 ranks wait for them;"
    )


def test_a_slow_half(job):
    train(job, lambda rank, _: Step(gemm=30000 if rank % 2 else 20000), 8)
    assert told(judge(job), "ranks", "gain_if_removed", "gain_if_balanced") == [
        ([1, 3, 5, 7], share(10000, STEP + 10000), share(5000, STEP + 10000))
    ]


def test_more_work_gets_the_balanced_gain_and_a_slow_gpu_the_removed(job):
    for blocks, gain in (150, 7500), (100, 10000):
        train(job, lambda rank, _, blocks=blocks: Step(gemm=30000, blocks=blocks) if rank == 1 else Step())
        verdict = judge(job)
        assert verdict["findings"][0]["gain"] == verdict["gain_of_all"] == share(gain, STEP + 10000)


def test_an_onset(job):
    train(job, stalls(lambda rank, step: rank == 3 and step >= 20, 10000), steps=30)
    assert told(judge(job), "ranks", "shape", "since_step", "delay_ns", "gain", "gain_now") == [
        ([3], "onset", 20, 10 * MS, share(100_000, 30 * STEP + 100_000), share(10000, STEP + 10000))
    ]
    assert job.tool("stragglers trace.h5").stdout.startswith(
        "Rank 3 spends 10.0 ms more in data_load in each step since step 20.\n"
        "The other 3 ranks wait for it; curing it would save 11% of the run. It now costs 27% of the time.\n"
    )


def test_a_ramp(job):
    train(job, lambda rank, step: Step(load=5000 + 1000 * max(step - 5, 0) * (rank == 0)), steps=30)
    assert told(judge(job), "ranks", "shape", "since_step", "gain") == [
        ([0], "ramp", 6, share(300_000, 30 * STEP + 300_000))
    ]


def test_two_causes_on_one_rank(job):
    def plan(rank, step):
        return Step(load=5000 + 200_000 * (step in (3, 9)), gemm=30000) if rank == 1 else Step()

    train(job, plan, steps=16)
    assert told(judge(job), "ranks", "cause", "shape") == [
        ([1], "data_load", "one-off"),
        ([1], "gemm", "steady"),
    ]


@pytest.mark.parametrize(("pause", "key"), [(30000, "minor"), (45000, "findings")])
def test_a_lone_pause_is_minor_under_4_percent(job, pause, key):
    train(job, stalls(lambda rank, step: (rank, step) == (2, 7), pause), steps=32)
    verdict = judge(job)
    assert (verdict["verdict"] == "none", len(verdict["findings"] + verdict["minor"])) == (key == "minor", 1)
    assert [(f["ranks"], f["steps"], f["gain"]) for f in verdict[key]] == [
        ([2], [7], share(pause, 32 * STEP + pause))
    ]


@pytest.mark.parametrize(("extra", "found"), [(0, []), (9000, [([2], "filter", 9 * MS)])])
def test_work_under_another_name_is_no_delay(job, extra, found):
    names = ["decode", "filter", "filter", "encode"]
    train(job, lambda rank, _: Step(load=15000 + extra * (rank == 2), loader=names[rank]))
    verdict = judge(job)
    assert (told(verdict, "ranks", "cause", "delay_ns"), verdict["minor"]) == (found, [])


def test_slow_ranks_with_unlike_work_are_told_apart(job):
    names, extra = ["decode", "filter", "filter", "encode"], [12000, 0, 0, 9000]
    train(job, lambda rank, _: Step(load=15000 + extra[rank], loader=names[rank]))
    assert told(judge(job), "ranks", "cause", "kind", "delay_ns") == [
        ([0], "decode", "host_stall", 12 * MS),
        ([3], "encode", "host_stall", 9 * MS),
    ]


def test_a_kernel_that_the_peers_lack_is_more_work_and_no_slow_gpu(job):
    train(job, lambda rank, _: Step(gemm=30000, kernel="attention") if rank == 2 else Step())
    assert told(judge(job), "ranks", "cause", "kind") == [([2], "attention", "more_work")]


def test_ranks_that_number_their_steps_differently(job):
    for rank, events in enumerate(record(3, 6, slow_loader)):
        for event in events:
            event["name"] = event["name"].replace("Step#", "Step#1" if rank == 2 else "Step#")
        save(job, f"in/rank{rank}.json", events)
    run_import(job)
    assert told(judge(job), "ranks", "steps", "delay_ns") == [([2], list(range(6)), 15 * MS)]


def test_the_host_and_the_gpu_to_drain(job):
    train(job, lambda rank, _: Step(gemm=26000 if rank == 3 else 20000), host_of=lambda rank: f"n{rank // 2}")
    assert told(judge(job), "hosts", "gpus") == [(["n1"], [{"rank": 3, "device": 0, "name": None}])]
    assert "Rank 3 runs on GPU 0 of host n1." in job.tool("stragglers trace.h5").stdout


def test_there_is_no_link_within_one_host(job):
    train(job, lambda rank, _: Step(transfer=8000 if rank == 1 else 2000), host_of=lambda _: "one")
    assert told(judge(job), "kind", "link") == [("slow_transfer", None)]
    assert not re.search("link|network", job.tool("stragglers trace.h5").stdout)


def test_the_cause_is_the_programs_own_function(job):
    def step(rank, number):
        begin, reading = 40000 * number, 30000 if rank == 1 else 10000
        frames = ["data.py(8): read_shard", "gzip.py(300): read", "<built-in function sleep>"]
        return [
            host(f"ProfilerStep#{number}", begin, 40000),
            host("train.py(3): train", begin, 40000, "python_function"),
            *(host(name, begin + i, reading - 2 * i, "python_function") for i, name in enumerate(frames)),
            host("c10d::allreduce_", begin + reading, 30, "cpu_op"),
            host("gloo:all_reduce", begin + reading + 40, 39900 - reading, thread=20),
        ]

    load(job, *([event for number in range(8) for event in step(rank, number)] for rank in range(2)))
    assert told(judge(job), "ranks", "cause", "function", "location", "delay_ns") == [
        ([1], "read_shard", "read_shard", "data.py:8", 20 * MS)
    ]


def test_a_send_that_overlaps_compute_is_no_transfer(job):
    """Rank 0 waits for its send only after computing, and rank 1's range of it is short."""

    def step(rank, number):
        begin, name = 30000 * number, "recv" if rank else "send"
        inputs = {"Concrete Inputs": ["", "", str(1 - rank), "0"]}
        return [
            host(f"ProfilerStep#{number}", begin, 30000),
            host(f"c10d::{name}{'_' * rank}", begin, 30, "cpu_op", **inputs),
            host(f"gloo:{name}", begin + 10, 90 if rank else 29940),
            host("aten::mm", begin + 200, 29700, "cpu_op"),
        ]

    load(job, *([event for number in range(8) for event in step(rank, number)] for rank in range(2)))
    verdict = judge(job)
    assert (verdict["verdict"], verdict["matched"], verdict["bottlenecks"]) == ("none", 8, [])
    assert [rank["time_ns"]["transfer"] for rank in verdict["ranks"]] == [8 * 50_000, 8 * 70_000]


def test_a_long_name_loses_its_middle(job):
    name = "void gemm<" + "é" * 200 + ">(float*)"
    train(job, lambda rank, _: Step(load=20000 if rank == 2 else 5000, loader=name))
    assert told(judge(job), "cause") == [(name,)]
    assert len(re.findall(r"void gemm<é+\.\.\.é+>\(float\*\)", job.tool("stragglers trace.h5").stdout)) == 3
