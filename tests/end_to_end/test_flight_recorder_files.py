"""How `hang` finds and reads Flight Recorder dumps, and what it does with files that are none."""

import gzip
import json
import os
import pickle

import pytest
from flight_dumps import ISSUED, as_json, as_pickle, late_rank, make_ranks, write
from harness import messages
from test_flight_recorder import blame, hang

DUMP = late_rank()[2].dump()


@pytest.mark.parametrize(
    "name",
    [
        "_dump_{}",
        "rank_{}.json",
        "fr_trace_{}.pkl.gz",
        "rank{}_step100.pkl",
        "job7_rank_81234_{}",
        "node{0}-{0}",
        "rank{}_local_rank0",
        "rank{}_node_rank1.pkl",
        "dump_{}_LocalRank0",
        "local_rank_{}",
    ],
)
def test_the_rank_comes_from_the_name(job, name):
    write(job.folder / "dumps", late_rank(12, late=10), name)
    assert blame(hang(job)) == ([10], [])


ENCODINGS = {
    **{f"protocol {n}": lambda dump, n=n: pickle.dumps(dump, n) for n in (3, 4, 5)},
    "gzip": lambda dump: gzip.compress(as_pickle(dump)),
    "json": lambda dump: json.dumps(dump, indent=2).encode(),
    "gzipped json": lambda dump: gzip.compress(json.dumps(dump).encode()),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_all_encodings_give_one_answer(job, encoding):
    # Python appends to a list in batches of 1000, and one item alone has an opcode of its own.
    ranks = late_rank(done=1000)
    write(job.folder / "plain", ranks)
    write(job.folder / "dumps", ranks, encode=ENCODINGS[encoding])
    assert hang(job) == hang(job, "plain")
    assert hang(job)["sequence"] == 1000


def test_an_entry_that_a_pickle_repeats(job):
    ranks = late_rank()
    for rank in ranks:
        rank.entries[:1] *= 3
    write(job.folder / "dumps", ranks)
    assert blame(hang(job)) == ([2], [])


def test_stray_files_are_skipped(job):
    folder = write(job.folder / "dumps", late_rank())
    (folder / "README").write_text("notes")
    (folder / "config_1.json").write_text('{"version": "1.0", "traceEvents": [{"seq_id": 1}]}')
    (folder / "slurm-77.out").write_text("log")
    (folder / "stderr_9.log").touch()
    (folder / "._nccl_trace_rank_1").write_text("junk")
    (folder / "logs_5").mkdir()
    os.mkfifo(folder / "pipe_6")
    result = job.tool("hang dumps/ --json")
    found = json.loads(result.stdout)
    assert (blame(found), found["unanswered_ranks"]) == (([2], []), [])
    assert messages(result) == [
        "tracegather: skipped dumps/README: its name has no rank",
        "tracegather: skipped dumps/config_1.json: "
        "it has neither Flight Recorder's entries nor its pg_config",
        "tracegather: dumps/stderr_9.log is empty",
        "tracegather: skipped dumps/slurm-77.out: "
        "it is neither a JSON object nor a pickle of protocol 2 or later",
    ]


def test_one_file_stands_for_those_named_like_it(job):
    write(job.folder / "dumps", late_rank(late=1), "first_{}")
    write(job.folder / "dumps", late_rank(late=3), "second_{}.json", as_json)
    assert messages(job.tool("hang dumps", status=1)) == [
        "tracegather: dumps/first_0 and dumps/second_0.json are both dumps of rank 0; "
        "name one file to read those named like it"
    ]
    assert blame(hang(job, "dumps/first_0")) == ([1], [])
    assert blame(hang(job, "dumps/second_2.json")) == ([3], [])


def test_subfolders_are_searched(job):
    ranks, folder = late_rank(), job.folder / "dumps"
    (folder / "node1").mkdir(parents=True)
    write(folder / "node0", ranks[:2])
    write(folder / "node1/traces", ranks[2:])
    (folder / "node1/up").symlink_to("..")
    found = hang(job)
    assert (blame(found), found["unanswered_ranks"]) == (([2], []), [])
    write(folder / "node1", ranks[:1])
    assert (
        "node0/nccl_trace_rank_0 and dumps/node1/nccl_trace_rank_0 are both"
        in job.tool("hang dumps", status=1).stderr
    )


@pytest.mark.parametrize(
    ("name_of", "refusal"),
    [
        (lambda rank: f"fr_{rank}_pid{4100 + rank}.pkl", "fr_0_pid4100.pkl is named as rank 4100"),
        (lambda rank: f"dump_{rank + 1}", "dump_4 is named as rank 4"),
        (lambda rank: f"node{rank // 2}_rank{rank % 2}", "node1_rank0 is named as rank 0"),
    ],
)
@pytest.mark.parametrize("only_active", [False, True])
def test_names_that_do_not_fit_the_groups_are_refused(job, name_of, refusal, only_active):
    for rank in make_ranks(4, g1=[0, 1], g2=[2, 3]):
        rank.call().call(state=ISSUED, group=str(1 + rank.rank // 2), times=int(rank.rank == 2))
        write(job.folder / "dumps", [rank], name_of(rank.rank), only_active=only_active)
    assert messages(job.tool("hang dumps", status=1)) == [
        f"tracegather: dumps/{refusal}, which is no member of its process groups; "
        "name each dump like rank_N, with its rank in the whole job"
    ]


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("last.pkl", as_pickle(DUMP), ([], [2])),
        ("other_7", as_pickle(DUMP)[:500], ([], [2])),
        ("config.json", b"{}", ([2], [])),
        ("slurm-7.out", b"log", ([2], [])),
    ],
    ids=["no rank", "damaged", "other json", "log"],
)
def test_a_rejected_dump_may_be_the_missing_one(job, name, data, expected):
    folder = write(job.folder / "dumps", [rank for rank in late_rank() if rank.rank != 2])
    (folder / name).write_bytes(data)
    assert blame(hang(job)) == expected


def test_folders_with_nothing_to_diagnose(job):
    (job.folder / "dumps").mkdir()
    assert messages(job.tool("hang dumps", status=1)) == [
        "tracegather: dumps has no Flight Recorder dump that can be read"
    ]
    write(job.folder / "dumps", make_ranks(2))
    assert "TORCH_FR_BUFFER_SIZE" in job.tool("hang dumps", status=1).stderr


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("executed",)


def laughs():
    value = ["ha"]
    for _ in range(25):
        value = [value] * 10
    return value


def holds_itself():
    value = []
    value.append(value)
    return value


def with_entry(**changes):
    return as_pickle(DUMP | {"entries": [DUMP["entries"][0] | changes]})


def with_ranks(ranks, groups=1):
    return as_pickle(DUMP | {"pg_config": {str(name): {"ranks": ranks} for name in range(groups)}})


def with_bad_checksum(data):
    packed = gzip.compress(data)
    return packed[:-8] + bytes([packed[-8] ^ 1]) + packed[-7:]


DAMAGE = {
    "cut pickle": (as_pickle(DUMP)[:500], "it is cut short, at byte 500"),
    "cut json": (as_json(DUMP)[:500], "it is cut short"),
    "cut gzip": (gzip.compress(as_pickle(DUMP))[:20], "it is cut short"),
    "checksum": (with_bad_checksum(as_pickle(DUMP)), "its gzip data is damaged"),
    "two pickles": (as_pickle(DUMP) * 2, "more follows the end of the pickle"),
    "zeros": (bytes(100), "it is neither a JSON object nor a pickle"),
    "global": (pickle.dumps(MakesAFolder(), 2), "it has the opcode GLOBAL, which runs code"),
    "stack global": (pickle.dumps(MakesAFolder(), 4), "it has the opcode STACK_GLOBAL, which runs code"),
    "reduce": (
        b"\x80\x02))R.",
        "it has the opcode REDUCE, which runs code; only plain values are read, at byte 4",
    ),
    "build": (b"\x80\x02}}b.", "it has the opcode BUILD"),
    "laughs": (with_entry(input_sizes=laughs()), "its shared references expand"),
    "laughs outside": (as_pickle(DUMP | {"pg_status": laughs()}), "its shared references expand"),
    "circle": (as_pickle(holds_itself()), "a value holds itself"),
    "deep marks": (b"\x80\x02" + b"(" * 10**5 + b".", "its values are nested deeper"),
    "deep tuples": (b"\x80\x02N" + b"\x85" * 10**5 + b".", "its values are nested deeper"),
    "deep json": (b'{"entries":' + b"[" * 40 + b"]" * 40 + b"}", "its values are nested deeper"),
    "long text": (b"\x80\x04\x8d" + b"\xff" * 8, "a value is longer than the limit of 16 MiB"),
    "many values": (gzip.compress(b"\x80\x02" + b"N" * 10**7 + b".", 1), "what it holds beside its entries"),
    "many groups": (with_ranks(str(list(range(10**5))), groups=100), "what it holds beside its entries"),
    "no operand": (b"\x80\x02a.", "its opcodes do not fit together"),
    "no memo": (b"\x80\x02h\x05.", "it refers to a value that it has not stored"),
    "no state": (with_entry(state=None), "an entry lacks its sequence number, its name or its state"),
    "no group": (with_entry(process_group=None), "an entry names no process group"),
    "no entry": (as_pickle(DUMP | {"entries": [1]}), "its entries are no list of operations"),
    "newer": (as_pickle(DUMP | {"version": "3.0"}), "its format is newer than version 2"),
    "huge rank": (with_ranks("[2, 2000000000]"), "the ranks of a process group are no list"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_dump_is_named_and_its_rank_is_not_blamed(job, damage):
    data, reason = DAMAGE[damage]
    folder = write(job.folder / "dumps", late_rank(), "dump_{}")
    (folder / "dump_2").write_bytes(data)
    result = job.tool("hang dumps --json")
    [message] = messages(result)
    assert message.startswith(f"tracegather: cannot read dumps/dump_2: {reason}")
    found = json.loads(result.stdout)
    assert (blame(found), found["unanswered_ranks"]) == (([], [2]), [2])
    for rank in (0, 1, 3):
        (folder / f"dump_{rank}").unlink()
    assert f"dumps/dump_2: {reason}" in job.tool("hang dumps", status=1).stderr
    assert job.files() == ["dumps"]


def test_names_stay_inert(job):
    odd = '\x1b[2J"\\%n'
    ranks = make_ranks(2, **{f"g{odd}": [0, 1]})
    ranks[0].call(odd, ISSUED, odd, stack=(odd,))
    ranks[1].call("all_reduce", ISSUED, odd, dtype=odd)
    folder = write(job.folder / "dumps", ranks)
    (folder / odd).touch()
    result = job.tool("hang dumps")
    assert "\x1b" not in result.stdout + result.stderr
    assert '    \\x1b[2J"\\%n (train.py:7)' in result.stdout
    found = hang(job)
    assert (found["operation"], found["communicator"], found["ranks"][0]["stack"]) == (odd, odd, [odd])
