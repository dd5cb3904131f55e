"""How `import` pairs the ranks' communication, and aligns their clocks by it."""

import random
from decimal import Decimal

import pytest
from importing import (
    clocks,
    matches_of,
    matching,
    moved,
    original,
    run_import,
    save,
    save_ranks,
    since_epoch,
    stored,
)
from profiles import DATA, collective, host, kernel, launch, needs_samples


def pairs(job):
    """Which kernels or ranges were taken for one operation."""
    return sorted(
        sorted((e.rank, e.correlation or e.args["Ev Idx"]) for e in endpoints)
        for endpoints in matches_of(stored(job))
    )


def assert_bounded(job, offsets, closer_than):
    for rank, (offset, error) in clocks(job).items():
        miss = abs(offset - 1000 * (offsets[rank] - offsets[0]))
        assert miss <= error and miss <= 1000 * closer_than, rank


def lockstep(ranks, count, seed, members=None, gap=(200, 900)):
    """All-reduces that end within 4 us on all ranks, and that each enters at a time of its own."""
    chance, events, end = random.Random(seed), [[] for _ in range(ranks)], 0
    for number in range(1, count + 1):
        end += chance.randint(*gap)
        for rank in range(ranks):
            wait = chance.randint(10, 150)
            events[rank].append(
                collective(number, end - wait, wait + chance.randint(0, 4), members or range(ranks))
            )
    return events


def assert_paired_by_number(job, count, size):
    whole = [endpoints for endpoints in pairs(job) if len(endpoints) == size]
    assert len(whole) == count and all(
        len({number for _, number in endpoints}) == 1 for endpoints in pairs(job)
    )


@needs_samples
@pytest.mark.parametrize(
    ("name", "matched", "closer_than"),
    [
        ("kineto/dlrm_8rank", 8, 7),
        ("gloo/dataloader_rank2", 20, 13000),
        ("megatron/last_stage", 2144, 200),
        ("megatron/uneven_input", 9195, 1000),
    ],
)
def test_samples_pair_alike_with_their_clocks_moved(job, name, matched, closer_than):
    run_import(job, DATA / name)
    expected = pairs(job)
    assert len(expected) == matched and matching(job) == (matched, 0)
    assert {offset for offset, _ in clocks(job).values()} == {0}
    chance, offsets = random.Random(1), {}
    for path in sorted((DATA / name).iterdir()):
        document = original(path)
        rank = document["distributedInfo"]["rank"]
        offsets[rank] = chance.randint(-25000, 25000)
        save(job, f"in/{rank}.json", moved(document.pop("traceEvents"), offsets[rank]), **document)
    run_import(job)
    assert pairs(job) == expected
    assert_bounded(job, offsets, closer_than)


@needs_samples
def test_odd_clocks(job):
    run_import(job, DATA / "odd/clock_skew")
    assert ([offset for offset, _ in clocks(job).values()], matching(job)) == ([0, 0, 7_000_000], (6, 0))
    run_import(job, DATA / "odd/first_collective_missing")
    assert ([offset for offset, _ in clocks(job).values()], matching(job)) == ([0, 0, 0], (5, 1))
    assert sorted([e.step for e in endpoints] for endpoints in matches_of(stored(job))) == [[0, 0]] + [
        [i] * 3 for i in range(1, 6)
    ]


@needs_samples
def test_sampled_ranks_pair_by_time_and_not_by_order(job):
    run_import(job, DATA / "kineto/sampled_2of128")
    found = [
        [e.start + e.duration for e in endpoints]
        for endpoints in matches_of(stored(job))
        if len(endpoints) == 2
    ]
    assert sorted(abs(a - b) // 1000 for a, b in found) == [0, 8, 55, 189, 332]
    assert (matching(job), clocks(job)[1][0]) == ((5, 10), 0)


@needs_samples
def test_gloo_is_posted_by_an_operator_and_completed_by_a_worker(job):
    run_import(job, DATA / "gloo/healthy")
    phases = {}
    for event in stored(job):
        for o in event.operations:
            phases.setdefault((event.rank, o["request"]), []).append(
                (event.name, o["phase"], o["bytes"], o["sequence"])
            )
    assert list(phases.values()) == 4 * [
        [("c10d::allreduce_", 1, size, i), ("gloo:all_reduce", 2, size, i)]
        for i, size in enumerate([4 * 17544, 4 * 16512] * 10)
    ]
    assert set(clocks(job).values()) == {(0, 0)}


@pytest.mark.parametrize("seed", range(6))
def test_any_offset_is_found_though_ranks_start_and_stop_apart(job, seed):
    chance = random.Random(seed)
    offsets = [chance.randint(-1, 1) * chance.randint(100, 10 ** (4 + seed)) for _ in range(5)]
    spans = [(chance.randint(0, 30), chance.randint(170, 200)) for _ in offsets]
    save_ranks(
        job,
        [
            moved(events[a:b], offset)
            for events, (a, b), offset in zip(lockstep(5, 200, seed), spans, offsets, strict=True)
        ],
    )
    run_import(job)
    assert_paired_by_number(job, min(b for _, b in spans) - max(a for a, _ in spans), 5)
    assert_bounded(job, offsets, 8)


def test_a_regular_job_is_not_shifted_by_a_period(job):
    events = [collective(number, 1000 * number, 50, [0, 1]) for number in range(1, 22)]
    save_ranks(job, [events[:-1], events[1:]])
    run_import(job)
    assert_paired_by_number(job, 19, 2)
    assert clocks(job)[1] == (0, 52_001)


def test_steps_tell_a_regular_job_its_offset(job):
    events = [
        e
        for i in range(1, 9)
        for e in (host(f"ProfilerStep#{i}", 1000 * i, 900), collective(i, 1000 * i + 9, 50, [0, 1]))
    ]
    save_ranks(job, [events, moved(events[2:], 3000)])
    run_import(job)
    assert_paired_by_number(job, 7, 2)
    assert clocks(job)[1][0] == 3_000_000


def test_sequence_numbers_pair_where_times_cannot_tell(job):
    events = [collective(i, 1000 * i, 50, [0, 1], Seq=i) for i in range(1, 9)]
    save_ranks(job, [events[:-1], moved(events[1:], -1000)])
    run_import(job)
    assert_paired_by_number(job, 6, 2)
    assert clocks(job)[1][0] == -1_000_000


def test_offsets_pass_along_a_chain_of_groups(job):
    offsets, ranks = [0, 25000, -25000, 4000, 900], [[] for _ in range(5)]
    for first in range(4):
        for rank, events in enumerate(lockstep(2, 20, first, [first, first + 1]), first):
            ranks[rank] += moved(events, offsets[rank] + 20000 * first)
    save_ranks(job, ranks)
    run_import(job)
    assert matching(job) == (80, 0)
    assert_bounded(job, offsets, 16)


@pytest.mark.parametrize(
    "ranks",
    [
        [[host("work", 0, 9)], [host("work", 5000, 9)]],
        [[collective(1, 0, 9, [0, 1])], [collective(1, 5000, 9, [0, 1])]],
        [[collective(i, 1000 * i + 300 * rank, 9, [rank]) for i in range(1, 9)] for rank in range(2)],
        [
            [
                collective(i, 1000 * i + 300 * rank, 9, [0, 1], name=("send", "recv")[rank])
                for i in range(1, 9)
            ]
            for rank in range(2)
        ],
        [
            [
                e
                for i in range(8 * rank, 8 * rank + 8)
                for e in (host(f"ProfilerStep#{i}", 1000 * i, 900), collective(i, 1000 * i + 9, 9, [0, 1]))
            ]
            for rank in range(2)
        ],
    ],
    ids=["no collective", "one", "no shared group", "messages one way", "other steps"],
)
def test_no_offset_is_invented(job, ranks):
    save_ranks(job, ranks)
    assert "no collective bounds the clock of rank 1" in run_import(job)
    assert clocks(job)[1] == (0, None)


def test_ranks_of_one_host_share_its_clock(job):
    events = lockstep(2, 20, 0, [0, 2])
    for rank, (name, own) in enumerate(
        [
            ("a", events[0]),
            ("a", [host("work", 0, 9)]),
            ("b", moved(events[1], 5000)),
            ("b", [host("work", 0, 9)]),
        ]
    ):
        save(job, f"in/rank{rank}.json", own, host_name=name)
    run_import(job)
    found = clocks(job)
    assert found[1] == (0, 0) and found[3] == found[2]
    assert_bounded(job, [0, 0, 5000, 5000], 4)


def test_each_window_has_its_own_offset_and_durations_stay_exact(job):
    for window, offset in enumerate((3000, -8000)):
        events = [moved(own, 10**6 * window) for own in lockstep(2, 20, window)]
        save_ranks(job, [events[0], moved(events[1], offset)], f"in/iteration_{window}")
    run_import(job)
    aligned = [[e for e in job.chrome().events if e.rank == rank] for rank in range(2)]
    assert max(abs(a.end - b.end) for a, b in zip(*aligned, strict=True)) <= 8000
    assert [e.end - e.start for e in aligned[1]] == [e.duration for e in stored(job) if e.rank == 1]


def test_drift_is_followed_within_the_bound(job):
    events = lockstep(2, 600, 0, gap=(50_000, 150_000))
    start = events[1][0]["ts"]
    save_ranks(
        job, [events[0], [e | {"ts": e["ts"] + 9000 + Decimal(e["ts"] - start) / 50_000} for e in events[1]]]
    )
    run_import(job)
    assert_paired_by_number(job, 600, 2)
    aligned = [[e for e in job.chrome().events if e.rank == rank] for rank in range(2)]
    assert max(abs(a.end - b.end) for a, b in zip(*aligned, strict=True)) <= clocks(job)[1][1] < 400_000


def operations(job):
    return [
        (since_epoch(e), o["kind"], o["bytes"], o["peer"], o["members"])
        for e in stored(job)
        if e.rank == 0
        for o in e.operations
    ]


def test_what_each_generation_of_kernels_says(job):
    shape = {"Input Dims": [[4, 8]], "Input type": ["c10::BFloat16"]}
    events = [
        host("nccl:all_to_all", 0, 9, **shape),
        launch(1, 2),
        kernel("ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t(ncclWork*)", 1, 100, 9),
        kernel("ncclAllReduceRingLLKernel_sum_f32(ncclColl)", 2, 200, 9),
        host("nccl:_reduce_scatter_base", 20, 9, **shape),
        launch(3, 22, name="hipExtLaunchKernel"),
        kernel("void rccl_main_kernel<false>(ncclDevComm*)", 3, 300, 9),
        host("nccl:send 0->3", 40, 9, **shape),
        launch(4, 42),
        kernel("ncclKernel_SendRecv", 4, 400, 9),
        kernel("ncclDevKernel_Generic(ncclDevComm*)", 5, 500, 9),
        collective(6, 600, 9, range(0, 128, 2), name="_allgather_base", elements=5),
        collective(7, 700, 9, [0, 5, 7], name="broadcast"),
        kernel("ncclDevKernel_Reduce_Sum_f32", 8, 800, 9, 20),
        kernel("all_reduce_like_compute", 9, 900, 9),
    ]
    events[-4]["args"]["Process Group Ranks"] = "[0, 2, 4, ..., 126]"
    events[-3]["args"]["Process Group Ranks"] = "[0, ..., 7]"
    config = [{"pg_name": "0-5-7", "ranks": [0, 5, 7]}]
    save(job, "in/a.json", events, distributedInfo={"rank": 0, "world_size": 128, "pg_config": config})
    assert "do not name theirs" in run_import(job)
    world, even = list(range(128)), list(range(0, 128, 2))
    assert operations(job) == [
        (100, "all_to_all", 64, -1, world),
        (200, "all_reduce", 0, -1, world),
        (300, "reduce_scatter", 64, -1, world),
        (400, "send", 64, 3, world),
        (500, "neighbor_exchange", 0, -1, world),
        (600, "all_gather", 20, -1, even),
        (700, "broadcast", 4000, -1, [0, 5, 7]),
        (800, "reduce", 0, -1, even),
    ]


def test_one_kernel_carries_a_batch_of_messages(job):
    def rank_events(rank):
        def call(name, start, **peer):
            args = collective(0, 0, 0, range(3), name=name, elements=10)["args"]
            return host("record_param_comms", start, 5, "cpu_op", **args, **peer)

        return [
            call("send", 0, **{"Dst Rank": (rank + 1) % 3}),
            call("recv", 10, **{"Src Rank": (rank - 1) % 3}),
            host("nccl:coalesced", 20, 9),
            launch(1, 22),
            kernel("ncclDevKernel_SendRecv", 1, 100, 50),
            call("wait", 30),
        ]

    save_ranks(job, [rank_events(rank) for rank in range(3)])
    run_import(job)
    assert operations(job) == [(100, "send", 40, 1, [0, 1, 2]), (100, "receive", 40, 2, [0, 1, 2])]
    assert matching(job) == (3, 0)


def test_sends_that_finish_early_pair_in_order(job):
    sends = [collective(i, 10 * i, 5, [0, 1], name="send") for i in range(1, 41)]
    receives = [collective(i, 1000 + 300 * i, 5, [0, 1], name="recv") for i in range(1, 41)]
    save_ranks(job, [sends, receives])
    run_import(job)
    assert_paired_by_number(job, 40, 2)
    assert matching(job) == (40, 0)
