"""What in Flight Recorder dumps looks like a hang, or like its cause, and is not."""

import pytest
from flight_dumps import ISSUED, TIMEOUT_S, as_json, late_rank, make_ranks, stop_one_rank
from test_flight_recorder import REAL, blame, diagnose, hang, text
from test_hangs import gist

FULL_VIEWS = [{}, {"ring": 5}, {"encode": as_json}]


@pytest.mark.parametrize("view", [*FULL_VIEWS, {"only_active": True}], ids=lambda options: "-".join(options))
@pytest.mark.parametrize(("before", "after"), [(9, 3), (9, 0), (1, 0), (2, 8)])
def test_a_late_rank_after_a_second_init(job, view, before, after):
    ranks = make_ranks(4, "gloo", g1=[0, 1])
    for rank in ranks:
        rank.call(group="1", times=int(rank.rank < 2)).call(times=before).restart().call(times=after)
        rank.call(state=ISSUED, times=int(rank.rank != 2))
    found = diagnose(job, ranks, **view)
    assert list(map(gist, found["operations"])) == [("all_reduce", [0, 1, 3], [2])]
    assert (found["collective_seq_id"], blame(found)) == (after + 1, ([2], []))


def test_a_rank_that_has_not_used_the_groups_of_a_third_init(job):
    ranks = [rank.call().restart().call(times=5).restart() for rank in make_ranks(3)]
    for rank in ranks[1:]:
        rank.call(state=ISSUED)
    assert blame(diagnose(job, ranks)) == ([0], [])


def test_nobody_waits_in_a_destroyed_group(job):
    ranks = make_ranks(2, "gloo", g1=[0, 1])
    ranks[0].call(state=ISSUED, group="1").call(state=ISSUED)
    found = diagnose(job, [rank.restart().call() for rank in ranks])
    assert (found["operations"], blame(found)) == ([], ([], []))


def time_out(rank, operation, seconds=TIMEOUT_S):
    """Issues an operation of group 1 that rank 1 never comes to."""
    if operation == "recv":
        return rank.message("recv", 1, ISSUED, "1").sleep(seconds)
    return rank.call(state=ISSUED, group="1").sleep(seconds)


def recovered_job(operation, seconds=TIMEOUT_S):
    """Rank 1 is first in the next collective, and waits there until the others come."""
    ranks = make_ranks(4, "gloo", g1=[0, 1, 2, 3])
    for rank in ranks:
        rank.call()
        if rank.rank == 1:
            rank.call().sleep(seconds + 1)
            rank.entries[-1]["time_discovered_completed_ns"] = rank.now
        else:
            time_out(rank, operation, seconds).call()
    return ranks


@pytest.mark.parametrize("view", FULL_VIEWS, ids=lambda options: "-".join(options))
@pytest.mark.parametrize("operation", ["all_reduce", "recv"])
def test_a_timeout_that_the_job_has_survived(job, operation, view):
    ranks = recovered_job(operation)
    found = diagnose(job, ranks, **view)
    assert (found["operations"], blame(found)) == ([], ([], []))
    for rank in ranks:
        rank.call(state=ISSUED, times=int(rank.rank != 2))
    found = diagnose(job, ranks, **view)
    assert (len(found["operations"]), blame(found)) == (1, ([2], []))


@pytest.mark.parametrize("operation", ["all_reduce", "recv"])
def test_an_operation_within_its_timeout_is_still_open(job, operation):
    found = diagnose(job, recovered_job(operation, TIMEOUT_S - 1))
    assert (found["operation"], blame(found)) == (operation, ([1], []))


def test_a_receive_that_was_posted_early_does_not_time_out(job):
    first, second = make_ranks(2, "gloo")
    first.message("recv", 1, ISSUED).call().sleep(2 * TIMEOUT_S).call()
    second.call().sleep(2 * TIMEOUT_S).call()
    assert gist(diagnose(job, [first, second])) == ("recv", [0], [1])


@pytest.mark.parametrize("operation", ["all_reduce", "recv"])
def test_a_rank_that_others_have_left_behind_is_not_cleared(job, operation):
    ranks = [rank.call() for rank in make_ranks(3, "gloo", g1=[0, 1, 2], g2=[0, 2])]
    for rank in ranks[::2]:
        time_out(rank, operation).call(group="2")
    found = diagnose(job, ranks)
    assert (found["operations"], blame(found)) == ([], ([], [1]))
    assert "rank 1: others have gone on after a timeout without it" in text(job)


def test_a_rank_that_comes_after_the_timeout_is_not_frozen(job):
    ranks = recovered_job("all_reduce")
    for rank in ranks:
        rank.call(state=ISSUED, group="1" if rank.rank == 1 else "0")
    found = diagnose(job, ranks)
    assert [rank["rank"] for rank in found["ranks"] if rank["frozen"]] == []
    assert "  waiting: rank 1\n  went on after a timeout: ranks 0,2-3\n" in text(job)
    assert "all have come" not in text(job)


def shifted(rank, seconds):
    for entry in rank.entries:
        entry["time_created_ns"] += seconds * 10**9
    return rank


@pytest.mark.parametrize(
    ("size", "done", "age", "view"),
    [
        (4, 12, 5, {}),
        (4, 8, 2 * TIMEOUT_S, {}),
        (4, 7, 2 * TIMEOUT_S, {}),
        (4, 7, 2 * TIMEOUT_S, {"only_active": True}),
        (8, 3, 5, {}),
    ],
    ids=["ahead", "level", "behind", "behind and active", "larger job"],
)
def test_a_dump_of_an_earlier_run(job, size, done, age, view):
    ranks = late_rank(done=8)
    ranks[2] = shifted(late_rank(size, late=None, done=done)[2], -age)
    found = diagnose(job, ranks, **view)
    assert (gist(found), blame(found)) == (("all_reduce", [0, 1, 3], [2]), ([], [2]))
    assert found["unanswered_ranks"] == [2]
    assert "Undecided: rank 2: the dump is from an earlier run" in text(job)


@pytest.mark.parametrize("seconds", [-TIMEOUT_S // 2, TIMEOUT_S // 2])
def test_clocks_that_differ_make_no_earlier_run(job, seconds):
    for seed in range(20):
        ranks, culprit = stop_one_rank(seed, batches=False)
        found = diagnose(job, [shifted(rank, seconds * (rank.rank // 4)) for rank in ranks])
        assert blame(found) == ([culprit], []), seed


@pytest.mark.samples
@pytest.mark.parametrize("lost", [{13, 15}, {3, 12, 14}, {12, 13, 14, 15}], ids=str)
def test_several_lost_dumps_of_a_real_job(job, lost):
    (job.folder / "dumps").mkdir()
    for rank in set(range(16)) - lost:
        (job.folder / f"dumps/_dump_{rank}").symlink_to(REAL / "gpu_error" / f"_dump_{rank}")
    culprits, undecided = blame(hang(job))
    assert culprits == []
    assert lost | {12, 14} <= set(undecided) <= lost | {12, 14, 15}


def test_a_rank_without_a_dump_may_wait_for_another(job):
    ranks = [rank.call() for rank in make_ranks(4)]
    for rank in ranks[:3]:
        rank.message("recv", rank.rank + 1, ISSUED)
    assert blame(diagnose(job, ranks[:3])) == ([3], [])
    assert blame(diagnose(job, ranks[:2])) == ([], [2, 3])


@pytest.mark.parametrize(("waiting", "expected"), [(1, ([], [1, 2, 3])), (2, ([2, 3], []))])
def test_most_of_the_job_is_not_blamed(job, waiting, expected):
    ranks = [rank.call().call(state=ISSUED, times=int(rank.rank < waiting)) for rank in make_ranks(4)]
    assert blame(diagnose(job, ranks)) == expected
    assert ("may wait in something unrecorded" in text(job)) == (waiting == 1)
    assert text(job).startswith("The job is held up by ranks 2-3.\n") == (waiting == 2)


@pytest.mark.parametrize(("backend", "cause"), [("gloo", "the tags differ, or it"), ("nccl", "it")])
def test_a_message_that_both_have_come_to(job, backend, cause):
    first, second = make_ranks(2, backend)
    diagnose(job, [first.message("send", 1, ISSUED), second.message("recv", 0, ISSUED)])
    assert f"all have come: {cause} is slow" in text(job)


def test_the_sides_of_a_mismatch_have_come(job):
    ranks = [rank.call() for rank in make_ranks(3)]
    ranks[0].call(state=ISSUED)
    ranks[1].call("broadcast", ISSUED)
    assert gist(diagnose(job, ranks)) == ("all_reduce", [0], [1, 2])
    assert "  waiting: rank 0\n  made another call: rank 1\n  never came: rank 2\n" in text(job)
