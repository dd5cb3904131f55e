"""What `hang` concludes from Flight Recorder dumps: real ones, and made-up ones with a planted fault."""

import json
import shutil

import pytest
from flight_dumps import (
    DONE,
    ISSUED,
    STARTED,
    as_json,
    as_pickle,
    late_rank,
    make_ranks,
    stop_one_rank,
    write,
)
from harness import ROOT, SAMPLES
from test_hangs import gist
from torch_jobs import PYTHON
from torch_jobs import pytestmark as needs_torch

REAL = SAMPLES / "flight_recorder"
VIEWS = [{}, {"only_active": True}, {"ring": 14}, {"encode": as_json}]


def hang(job, path="dumps"):
    return json.loads(job.tool(f"hang {path} --json").stdout)


def diagnose(job, ranks, **view):
    shutil.rmtree(job.folder / "dumps", ignore_errors=True)
    write(job.folder / "dumps", ranks, **view)
    return hang(job)


def blame(found):
    return found["culprits"], found["undecided_ranks"]


def text(job):
    return job.tool("hang dumps").stdout


@pytest.mark.samples
def test_ranks_that_hold_the_gil(job):
    found = hang(job, REAL / "lock_gil")
    assert gist(found) == ("all_to_all", [8, 10, 11, 12, 13, 15], [9, 14])
    assert (found["communicator"], found["description"]) == ("72", "EXPERT_MODEL_PARALLEL_GROUP")
    assert (found["sequence"], found["collective_seq_id"], found["waited_ns"]) == (45264, 45265, None)
    assert (blame(found), found["cycles"], found["mismatches"]) == (([9, 14], []), [], [])
    assert ("recv", [0], [8]) in map(gist, found["operations"])


@pytest.mark.samples
def test_ranks_whose_gpu_has_failed(job):
    found = hang(job, REAL / "gpu_error")
    assert (gist(found), found["frozen_ranks"]) == (("all_to_all", [13, 15], [12]), [14])
    assert (blame(found), found["cycles"], found["mismatches"]) == (([12, 14], []), [], [])
    assert {rank["rank"]: rank["frozen"] for rank in found["ranks"] if rank["frozen"]} == {
        12: "device",
        14: "device",
    }


@pytest.mark.samples
@pytest.mark.parametrize(("case", "faulty"), [("lock_gil", {9, 14}), ("gpu_error", {12, 14})])
def test_no_healthy_rank_is_blamed_for_a_lost_dump(job, case, faulty):
    for lost in [*({rank} for rank in range(16)), faulty]:
        folder = job.folder / "-".join(map(str, ["without", *lost]))
        folder.mkdir()
        for rank in set(range(16)) - lost:
            (folder / f"_dump_{rank}").symlink_to(REAL / case / f"_dump_{rank}")
        found = hang(job, folder)
        assert found["unanswered_ranks"] == sorted(lost)
        assert found["culprits"] == sorted(faulty - lost or faulty), lost
        assert faulty <= {*found["culprits"], *found["undecided_ranks"]}


@needs_torch
def test_real_hangs_of_gloo(torch):
    ways = ["late", "chain", "cycle", "mismatch", "pipeline", "healthy"]
    torch.execute([PYTHON, ROOT / "tests/programs/gloo_dumps.py", *ways], TORCH_FR_BUFFER_SIZE=20)
    for ending in ("", ".active", ".json"):
        found = {way: hang(torch, way + ending) for way in ways}
        assert {way: (gist(found[way]), *blame(found[way])) for way in ways} == {
            "late": (("all_reduce", [0, 1, 3], [2]), [2], []),
            "chain": (("all_reduce", [2], [3]), [3], []),
            "cycle": (("all_reduce", [0], [1]), [], []),
            "mismatch": (("all_reduce", [0, 2, 3], [1]), [], []),
            "pipeline": (("recv", [1], [0]), [0], []),
            "healthy": ((None, [], []), [], []),
        }, ending
        assert {way: found[way]["cycles"] for way in ways if found[way]["cycles"]} == {
            "cycle": [[0, 1, 2, 3]]
        }
        calls = found["mismatch"]["mismatches"][0]["calls"]
        assert [(call["operation"], call["ranks"]) for call in calls] == [
            ("all_reduce", [0, 2, 3]),
            ("barrier", [1]),
        ]
        assert found["late"]["sequence"] == 31
    stacks = {rank["rank"]: rank["stack"] for rank in hang(torch, "late")["ranks"]}
    assert stacks[2][0] == "<module>"
    assert stacks[2][-4:] == ["late", "load_batch", "wrapper", "broadcast"]
    assert stacks[0][-4:] == ["late", "reduce_gradients", "wrapper", "all_reduce"]


def test_the_text_of_a_late_rank(job):
    write(job.folder / "dumps", late_rank())
    assert text(job) == (
        "The job is held up by rank 2.\n\n"
        "all_reduce, collective_seq_id 4 on process group 0 (default_pg, ranks 0-3)\n"
        "  waiting: ranks 0-1,3\n"
        "  never came: rank 2\n\n"
        "Rank 2: after all_reduce, collective_seq_id 3 on default_pg\n"
        "For rank 2, the stack below is that of the last operation. The fault lies after it.\n\n"
        "Where the ranks are:\n"
        "  ranks 0-1,3: in all_reduce, collective_seq_id 4 on default_pg\n"
        "  rank 2: after all_reduce, collective_seq_id 3 on default_pg\n\n"
        "Stacks that issued those operations, outermost first:\n"
        "  rank 2:\n    main (train.py:7)\n    step (train.py:7)\n"
        "  ranks 0-1,3:\n    main (train.py:7)\n    evaluate (train.py:7)\n"
    )
    ranks = hang(job)["ranks"]
    assert [(rank["rank"], rank["call"], rank["stack"]) for rank in ranks[:2]] == [
        (2, None, ["main", "step"]),
        (0, "all_reduce", ["main", "evaluate"]),
    ]
    assert ranks[0]["entry"] == {
        "operation": "all_reduce",
        "communicator": "0",
        "collective_seq_id": 3,
        "peer": None,
    }


@pytest.mark.parametrize("batches", [False, True])
@pytest.mark.parametrize("view", VIEWS, ids=lambda options: "-".join(options))
def test_random_jobs_in_which_one_rank_stops(job, view, batches):
    for seed in range(40):
        ranks, culprit = stop_one_rank(seed, batches)
        found = diagnose(job, ranks, **view)
        assert (blame(found), found["cycles"], found["mismatches"]) == (([culprit], []), [], []), seed


@pytest.mark.parametrize("view", VIEWS, ids=lambda options: "-".join(options))
def test_a_healthy_job(job, view):
    ranks = [
        rank.call(times=20).batch([("send", 1 - rank.rank), ("recv", 1 - rank.rank)])
        for rank in make_ranks(2)
    ]
    found = diagnose(job, ranks, **view)
    assert (found["operations"], blame(found), found["sees_all"]) == ([], ([], []), True)
    assert text(job).startswith("No rank is stuck in an operation that the dumps record.\n")


def test_a_stall_that_all_have_come_to(job):
    found = diagnose(job, late_rank(late=None))
    assert (gist(found), blame(found)) == (("all_reduce", [0, 1, 2, 3], []), ([], []))
    assert "all have come" in text(job)


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        ({"name": "broadcast"}, "broadcast, 8 elements of Float"),
        ({"size": 9}, "all_reduce, 9 elements of Float"),
        ({"dtype": "Half"}, "all_reduce, 8 elements of Half"),
    ],
)
@pytest.mark.parametrize("state", [ISSUED, DONE])
def test_mismatches(job, odd, words, state):
    ranks = [rank.call(times=40) for rank in make_ranks(3)]
    for rank in ranks:
        rank.call(**odd, state=state) if rank.rank == 1 else rank.call(state=ISSUED)
        rank.call(state=ISSUED, times=40)
    found = diagnose(job, ranks)
    [mismatch] = found["mismatches"]
    assert (mismatch["sequence"], [call["ranks"] for call in mismatch["calls"]]) == (40, [[0, 2], [1]])
    assert (blame(found), found["cycles"]) == (([], []), [])
    assert text(job).startswith(
        "Mismatch: the ranks disagree on collective_seq_id 41 of process group 0 (default_pg, ranks 0-2).\n"
        f"  ranks 0,2: all_reduce, 8 elements of Float\n  rank 1: {words}\n"
    )


@pytest.mark.parametrize("name", ["all_to_all", "gather", "all_gather"])
def test_sizes_that_may_differ_are_no_mismatch(job, name):
    ranks = [rank.call(name, ISSUED, size=1 + rank.rank) for rank in make_ranks(2)]
    for rank in ranks:
        rank.entries[0]["output_sizes"] = [[1], [2]]
    found = diagnose(job, ranks)
    assert (gist(found), found["mismatches"]) == ((name, [0, 1], []), [])


def test_groups_in_different_orders_are_a_cycle(job):
    first, second = make_ranks(2, g1=[0, 1])
    first.call(state=ISSUED).call(state=ISSUED, group="1")
    second.call(state=ISSUED, group="1").call(state=ISSUED)
    found = diagnose(job, [first, second])
    assert (found["cycles"], blame(found)) == ([[0, 1]], ([], []))


def test_two_ranks_that_both_send_are_a_cycle(job):
    ranks = make_ranks(3, g1=[1, 2])
    ranks[1].message("send", 2, ISSUED, "1").message("recv", 2, ISSUED, "1")
    ranks[2].message("send", 1, ISSUED, "1").message("recv", 1, ISSUED, "1")
    found = diagnose(job, ranks)
    assert (gist(found), found["peer"], found["cycles"]) == (("send", [1], [2]), 2, [[1, 2]])


def test_a_gpu_that_never_started_the_collective(job):
    ranks = [rank.call().call(state=ISSUED if rank.rank == 1 else STARTED) for rank in make_ranks(3)]
    found = diagnose(job, ranks)
    assert (gist(found), found["frozen_ranks"], blame(found)) == (("all_reduce", [0, 2], []), [1], ([1], []))
    assert "The fault lies after it" not in text(job)


def test_a_gpu_that_waits_elsewhere_is_not_frozen(job):
    ranks = make_ranks(3, g1=[1, 2], g2=[0, 1])
    ranks[0].call(state=STARTED, group="2")
    ranks[1].call(state=STARTED, group="1").call(state=ISSUED, group="2")
    found = diagnose(job, ranks)
    assert list(map(gist, found["operations"])) == [("all_reduce", [1], [2]), ("all_reduce", [0], [1])]
    assert blame(found) == ([2], [])


@pytest.mark.parametrize(("left", "culprits"), [([1], [1]), ([1, 2], [])])
def test_ranks_that_are_left_in_a_collective(job, left, culprits):
    ranks = [
        rank.call(state=ISSUED if rank.rank in left else DONE).call(state=ISSUED) for rank in make_ranks(4)
    ]
    assert blame(diagnose(job, ranks)) == (culprits, [])


def test_two_failed_gpus_in_one_group(job):
    ranks = [
        rank.call(state=ISSUED if rank.rank < 2 else DONE, times=2).call(state=ISSUED)
        for rank in make_ranks(4)
    ]
    assert blame(diagnose(job, ranks)) == ([0, 1], [])


def test_dumps_of_different_moments_blame_nobody(job):
    ranks = make_ranks(3)
    ranks[0].call(times=5)
    ranks[1].call(times=8).call(state=ISSUED, times=2)
    ranks[2].call(times=10).call(state=ISSUED)
    assert blame(diagnose(job, ranks)) == ([], [0, 1])
    assert "Undecided: rank 0: others have ended a collective that the dump lacks" in text(job)


@pytest.mark.parametrize(("waiting", "expected"), [(1, ([], [0, 1])), (2, ([1], [0]))])
def test_beside_an_older_dump_one_waiting_rank_is_too_few(job, waiting, expected):
    ranks = make_ranks(2 + waiting)
    for rank in ranks:
        rank.call(times=9 if rank.rank else 5).call(state=ISSUED, times=int(rank.rank > 1))
    assert blame(diagnose(job, ranks)) == expected


def test_a_rank_that_lags_while_nobody_waits_is_not_blamed(job):
    found = diagnose(job, [rank.call(state=ISSUED if rank.rank else DONE) for rank in make_ranks(2)])
    assert (found["operations"], blame(found)) == ([], ([], [1]))
    assert text(job).startswith("No stuck operation is in sight.\nUndecided: rank 1: the dump lags")


def test_a_rank_with_only_an_early_receive_open_is_undecided(job):
    first, second = make_ranks(2)
    first.call().call(state=ISSUED)
    second.message("recv", 0, ISSUED).call()
    found = diagnose(job, [first, second])
    assert (found["cycles"], blame(found)) == ([], ([], [1]))


def test_a_message_that_the_peer_has_finished_is_no_wait(job):
    first, second = make_ranks(2)
    first.call().message("send", 1).call(state=ISSUED)
    second.call().message("recv", 0, ISSUED)
    assert blame(diagnose(job, [first, second])) == ([1], [])


def test_a_collective_before_a_finished_one_is_not_stuck(job):
    ranks = late_rank()
    ranks[2].entries[0] |= {"state": ISSUED, "retired": False}
    found = diagnose(job, ranks)
    assert (len(found["operations"]), blame(found)) == (1, ([2], []))


def test_ranks_without_dumps(job):
    ranks = late_rank(late=None)
    found = diagnose(job, ranks[:3])
    assert (gist(found), blame(found), found["sees_all"]) == (
        ("all_reduce", [0, 1, 2], [3]),
        ([3], []),
        False,
    )
    assert "never came, or cannot answer: rank 3\n\nRank 3: no dump" in text(job)
    (job.folder / "dumps/nccl_trace_rank_3").touch()
    assert hang(job) == found
    assert blame(diagnose(job, ranks[:1])) == ([], [1, 2, 3])
    assert blame(diagnose(job, late_rank(late=2)[:3])) == ([2], [3])


def test_a_rank_that_has_issued_nothing(job):
    ranks = late_rank(done=0)
    for encode in (as_pickle, as_json):
        assert blame(diagnose(job, ranks, encode=encode)) == ([2], [])
    assert "Rank 2: it has issued no operation" in text(job)


def without_status(dump):
    return as_pickle({key: value for key, value in dump.items() if key != "pg_status"} | {"version": "2.1"})


def test_a_group_that_the_ring_has_overwritten(job):
    ranks = make_ranks(3, g1=[0, 1], g2=[1, 2])
    ranks[0].call(group="1", times=2).call(state=ISSUED, group="1")
    ranks[1].call(group="1", times=2).call(group="2", times=9)
    ranks[2].call(group="2", times=9)
    assert blame(diagnose(job, ranks, ring=4)) == ([1], [])
    assert blame(diagnose(job, ranks, ring=4, encode=without_status)) == ([], [1])
    assert blame(diagnose(job, ranks, encode=without_status)) == ([1], [])


def test_the_status_clears_a_rank_without_entries(job):
    ranks = make_ranks(3, g1=[0, 1], g2=[1, 2])
    ranks[0].call(group="1", times=3)
    ranks[1].call(group="1", times=2).call(state=ISSUED, group="1")
    ranks[2].call(state=ISSUED, group="2")
    assert blame(diagnose(job, ranks, only_active=True)) == ([1], [])


def test_format_1(job):
    def encode(dump):
        new = ("collective_seq_id", "p2p_seq_id", "is_p2p", "op_id")
        entries = [
            {key: value for key, value in entry.items() if key not in new} | {"seq_id": entry["op_id"]}
            for entry in dump["entries"]
        ]
        return as_pickle({"version": "1.5", "pg_config": dump["pg_config"], "entries": entries})

    assert blame(diagnose(job, late_rank(), encode=encode)) == ([2], [])
    # Messages use up its sequence numbers, so rank 2 only seems to be behind.
    ranks = make_ranks(3)
    ranks[0].message("send", 1)
    ranks[1].message("recv", 0)
    found = diagnose(job, [rank.call().call(state=ISSUED) for rank in ranks], encode=encode)
    assert (gist(found), found["sequence"], blame(found)) == (("all_reduce", [0, 1, 2], []), None, ([], []))


def as_old_gloo(has_timed_out):
    """Older gloo lists no members, records no messages, and retires a failure like a success."""

    def encode(dump):
        entries = [
            entry
            | {
                "state": ISSUED,
                "retired": entry["retired"] or has_timed_out,
                "profiling_name": entry["profiling_name"].replace("nccl", "gloo"),
                "p2p_seq_id": 0,
                "record_id": index,
            }
            for index, entry in enumerate(entry for entry in dump["entries"] if not entry["is_p2p"])
        ]
        return as_pickle(
            dump | {"pg_config": {"": {"name": "", "desc": "", "ranks": "[]"}}, "entries": entries}
        )

    return encode


@pytest.mark.parametrize("has_timed_out", [False, True])
def test_older_dumps_of_gloo(job, has_timed_out):
    encode = as_old_gloo(has_timed_out)
    found = diagnose(job, late_rank(), encode=encode)
    assert (gist(found), blame(found)) == (("all_reduce", [0, 1, 3], [2]), ([2], []))
    found = diagnose(job, [rank.call(times=3) for rank in make_ranks(2)], encode=encode)
    assert (found["operations"], blame(found)) == ([], ([], []))
    first, second = make_ranks(2)
    first.call().message("send", 1).call().call(state=ISSUED)
    second.call().message("recv", 0).call()
    assert blame(diagnose(job, [first, second], encode=encode)) == ([], [1])


def test_two_thousand_ranks(job):
    found = diagnose(job, late_rank(2000, late=1234, done=1))
    assert (blame(found), len(found["waiting_ranks"])) == (([1234], []), 1999)
