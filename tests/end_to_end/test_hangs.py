"""`hang`, on jobs that really are stuck."""

import ctypes
import json
import os
import random
import re
import shutil
import stat
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from harness import PROGRAMS, messages, script, stopped, traced, wait_until

NO_WINDOW = "--step-range step --steps 1000:1001"
NCCL = PROGRAMS / "doubles/libnccl.so.2"
LATE_RANK = "init repeat 9 [ push step at 3 [ announce stuck on 2 [ {} ] ] allreduce pop ] finalize"


def start(job, command, options=f"{NO_WINDOW} --hang-timeout 0.2", ranks=4):
    process = job.start(traced(command, options, ranks), OMPI_MCA_odls_base_sigkill_timeout=0)
    wait_until(lambda: len(list(job.folder.glob("stuck.?"))) == ranks and job.live_info(), "the ranks")
    return process


def kill(job, process):
    process.terminate()
    result = job.finish(process, status=None)
    wait_until(lambda: not job.agents(), "the agents")
    return result


def hang(job, trace="trace.h5"):
    return json.loads(job.tool(f"hang {trace} --json").stdout)


def gist(found):
    return found["operation"], found["waiting_ranks"], found["missing_ranks"]


def places(found):
    return {rank["rank"]: (rank["open"], rank["call"]) for rank in found["ranks"]}


def stuck(job, way, ranks=4):
    start(job, [PROGRAMS / "stuck", way], ranks=ranks)
    return hang(job)


def states(job):
    return sorted(job.folder.glob("trace.h5.ranks-*/state-?"))


def await_states(job):
    """A slow MPI_Init may raise an earlier alarm. This judges a copy, or `hang` would ask the job."""

    def show_the_hang():
        with tempfile.TemporaryDirectory(dir=job.folder.parent) as copy:
            shutil.copy(job.trace, copy)
            for path in states(job):
                (Path(copy) / path.parent.name).mkdir(0o700, exist_ok=True)
                shutil.copy(path, Path(copy) / path.parent.name)
            found = hang(job, f"{copy}/trace.h5")
        return len(found["waiting_ranks"] + found["missing_ranks"]) == 4 and not found["unanswered_ranks"]

    wait_until(lambda: len(states(job)) == 4 and show_the_hang(), "the states")


@pytest.mark.parametrize("options", ["--step-range step", f"{NO_WINDOW} --ranks 0"])
def test_a_running_job_is_asked(job, options):
    start(job, script(LATE_RANK.format("push data_load sleep 99000")), options)
    found = hang(job)
    assert gist(found) == ("MPI_Allreduce", [0, 1, 3], [2])
    assert (found["sequence"], found["members"], found["culprits"]) == (3, [0, 1, 2, 3], [2])
    assert (found["running"], found["cycles"], found["mismatches"]) == (True, [], [])
    assert places(found) == {rank: (["step"], "MPI_Allreduce") for rank in (0, 1, 3)} | {
        2: (["step", "data_load"], None)
    }
    assert [(rank["rank"], rank["step"]) for rank in found["ranks"]] == [(2, 3), (0, 3), (1, 3), (3, 3)]
    text = re.sub(
        r"[\d.]+ m?s\b|[0-9a-f]{16}|(?<=process |.thread )\d+", "_", job.tool("hang trace.h5").stdout
    )
    diagnosis, stacks = text.split("\nStacks, outermost first:\n")
    assert re.findall(r"^  (rank.*):$", stacks, re.MULTILINE) == ["rank 2", "ranks 0-1,3"]
    assert stacks.endswith("\n    MPI_Allreduce\n") and stacks.count("    main (script.c:") == 2
    assert diagnosis.replace(os.uname().nodename, "HOST", 1).splitlines() == [
        "MPI_Allreduce, collective 3 on communicator _ (ranks 0-3)",
        "  waiting for _: ranks 0-1,3",
        "  never came: rank 2",
        "",
        "Rank 2 on HOST, silent for _: step > data_load (step 3)",
        "  process _, thread _",
        "",
        "Where the ranks are:",
        "  ranks 0-1,3: step > MPI_Allreduce (step 3)",
        "  rank 2: step > data_load (step 3)",
    ]


@pytest.mark.parametrize("away", ["sleep 99000", "repeat 99000 [ mark retry sleep 1 ]"])
def test_the_timeout_saves_what_outlives_the_job(job, away):
    process = start(job, script(LATE_RANK.format(f"push data_load {away}")), f"{NO_WINDOW} --hang-timeout 1")
    await_states(job)
    (message,) = [line for line in messages(kill(job, process)) if "merge" not in line]
    assert message.endswith(f"tracegather hang {job.trace}") and "no progress for 1" in message
    job.tool("merge trace.h5")
    job.run(["true"])  # renames the trace
    found = hang(job, "trace.h5.1")
    assert gist(found) == ("MPI_Allreduce", [0, 1, 3], [2]) and not found["running"]
    assert places(found)[2] == (["step", "data_load"], None)
    assert {stat.S_IMODE(path.stat().st_mode) for path in [states(job)[0].parent, *states(job)]} == {
        0o700,
        0o600,
    }


def test_a_false_alarm_harms_nothing_and_leaves_nothing(job):
    process = start(job, script(LATE_RANK.format("await go")), "--hang-timeout 0.2")
    await_states(job)
    (job.folder / "go").touch()
    assert ["no progress" in line for line in messages(job.finish(process))] == [True]
    assert [name for name in job.files() if "trace" in name] == ["trace.h5"]
    assert "no rank has saved its state" in job.tool("hang trace.h5", status=1).stderr


def test_a_healthy_job_is_not_called_hung(job):
    text = "init announce stuck repeat 99000 [ push step on 1 [ work slow 30 ] allreduce pop ]"
    process = start(job, script(text), f"{NO_WINDOW} --hang-timeout 60", ranks=2)
    found = hang(job)
    assert gist(found) == (None, [], []) and sorted(places(found)) == [0, 1]
    assert not [line for line in messages(kill(job, process)) if "progress" in line]


def test_the_operation_nearest_the_cause_comes_first(job):
    found = stuck(job, "subgroup")
    assert [gist(operation) for operation in found["operations"]] == [
        ("MPI_Allreduce", [0], [2]),
        ("MPI_Barrier", [1, 3], [0, 2]),
    ]
    assert (gist(found), found["members"], found["culprits"]) == (("MPI_Allreduce", [0], [2]), [0, 2], [2])


@pytest.mark.parametrize(
    "way, operation, call, place",
    [
        ("polling", "MPI_Ibarrier", "MPI_Test", (["step", "data_load"], None)),
        ("any-source", "MPI_Recv", "MPI_Recv", (["step", "data_load"], None)),
        ("listener", "MPI_Allreduce", "MPI_Allreduce", (["step", "data_load"], None)),
        ("fence", "MPI_Win_fence", "MPI_Win_fence", (["step", "data_load"], None)),
        ("crowded", "MPI_Allreduce", "MPI_Allreduce", (["step", "data_load"], None)),
        ("early-finalize", "MPI_Allreduce", "MPI_Allreduce", (["step"], "MPI_Finalize")),
        ("late-finalize", "MPI_Finalize", "MPI_Finalize", (["step", "data_load"], None)),
    ],
)
def test_other_ways_to_wait_for_a_rank(job, way, operation, call, place):
    found = stuck(job, way)
    assert (gist(found), found["cycles"]) == ((operation, [0, 1, 3], [2]), [])
    assert (places(found)[0], places(found)[2]) == ((["step"], call), place)


@pytest.mark.parametrize("way", ["many", "ahead", "tests", "freed"])
def test_a_rank_that_has_done_its_part_is_not_blamed(job, way):
    found = stuck(job, way, ranks=3)
    operation = "MPI_Gather" if way == "freed" else "MPI_Irecv"
    assert (gist(found), found["culprits"], found["cycles"]) == ((operation, [0], [2]), [2], [])


def test_any_source_of_an_intercommunicator_is_in_the_other_group(job):
    found = stuck(job, "inter", ranks=3)
    assert (found["cycles"], found["culprits"]) == ([[0, 2]], [])


def test_of_many_requests_only_the_unmet_ones_count(job):
    found = stuck(job, "halo", ranks=5)
    edges = {(rank, each["peer"]) for each in found["operations"] for rank in each["waiting_ranks"]}
    assert edges == {(1, 2), (3, 2), (0, 1), (4, 3)}
    assert (gist(found), found["culprits"], found["cycles"]) == (("MPI_Irecv", [1, 3], [2]), [2], [])


@pytest.mark.parametrize(
    "way, calls",
    [
        ("other-call", [("MPI_Barrier", None, None, [0, 1, 3]), ("MPI_Bcast", 2, 4, [2])]),
        ("other-root", [("MPI_Bcast", 2, 8, [0, 1, 3]), ("MPI_Bcast", 3, 8, [2])]),
    ],
)
def test_mismatched_collectives(job, way, calls):
    found = stuck(job, way)
    (mismatch,) = found["mismatches"]
    assert [tuple(call.values()) for call in mismatch["calls"]] == calls
    assert (mismatch["sequence"], found["operation"], found["cycles"]) == (3, calls[0][0], [])
    assert (
        f"  rank 2: MPI_Bcast, {calls[1][2]} bytes, root {calls[1][1]}\n" in job.tool("hang trace.h5").stdout
    )


def test_a_receive_cycle(job):
    found = stuck(job, "receive-cycle")
    assert (gist(found), found["tag"], found["cycles"]) == (("MPI_Recv", [0], [1]), 7, [[0, 1, 2]])
    assert job.tool("hang trace.h5").stdout.startswith(
        "Cycle: rank 0 waits for rank 1, which waits for rank 2, which waits for rank 0.\n"
    )


def test_send_cycles(job):
    found = stuck(job, "send-cycle")
    assert (found["operation"], found["cycles"], found["culprits"]) == ("MPI_Send", [[0, 1], [2, 3]], [])


def test_a_rank_that_never_starts_mpi(job):
    start(job, script("announce stuck on 1 [ push imports sleep 99000 ] init"), ranks=2)
    found = hang(job)
    assert gist(found) == ("MPI_Init", [0], [1]) and places(found)[1] == (["imports"], None)


def nccl_hang(gpu, texts, groups=None):
    """NCCL's calls return at once, and the ranks then wait for their GPUs."""
    groups = groups or {7: range(len(texts))}
    blocks = ""
    for rank, text in enumerate(texts):
        joins = [f"join plain {id} {len(g)} {list(g).index(rank)}" for id, g in groups.items() if rank in g]
        blocks += f" on {rank} [ {' '.join(joins)} push step {text} ]"
    command = script(f"cuda load-nccl {NCCL} {blocks} announce stuck sleep 99000", "script")
    start(gpu, command, f"{NO_WINDOW} --hang-timeout 0.2 --mpi agent", len(texts))
    return hang(gpu)


def test_a_rank_that_never_issues_an_nccl_collective(gpu):
    before = "repeat 300 [ nccl ncclAllGather 7 4 0 ]"
    ahead = f"{before} nccl ncclAllReduce 7 4 0 repeat 20 [ nccl ncclAllGather 7 4 0 ]"
    found = nccl_hang(gpu, [ahead, ahead, f"{before} push data_load", ahead])
    assert gist(found) == ("ncclAllReduce", [0, 1, 3], [2]) and places(found)[2][0] == ["step", "data_load"]
    assert (found["communicator"], found["sequence"], found["mismatches"]) == (f"{7:016x}", 300, [])


def test_nccl_sizes_that_differ_long_before_the_last_call(gpu):
    texts = [f"nccl ncclAllReduce 7 {count} 0 repeat 50 [ nccl ncclAllGather 7 4 0 ]" for count in (4, 5, 4)]
    found = nccl_hang(gpu, texts)
    assert [(call["bytes"], call["ranks"]) for call in found["mismatches"][0]["calls"]] == [
        (16, [0, 2]),
        (20, [1]),
    ]
    assert (found["operation"], found["sequence"]) == ("ncclAllReduce", 0)


def test_an_nccl_receive_cycle_in_a_subgroup(gpu):
    texts = ["", "nccl ncclRecv 8 4 0", "nccl ncclRecv 8 4 1"]
    found = nccl_hang(gpu, texts, {7: [0, 1, 2], 8: [2, 1]})
    assert (gist(found), found["cycles"]) == (("ncclRecv", [1], [2]), [[1, 2]])


def test_a_rank_whose_node_is_gone(job):
    process = start(job, script(LATE_RANK.format("sleep 99000")), f"{NO_WINDOW} --hang-timeout 0.2")
    await_states(job)
    kill(job, process)
    states(job)[2].unlink()
    found = hang(job)
    assert gist(found) == ("MPI_Allreduce", [0, 1, 3], [2]) and found["unanswered_ranks"] == [2]


def test_every_thread_and_process_of_a_rank_is_shown(job):
    worker = "fork [ push decode announce stuck sleep 3000 ]"
    text = (
        f"push gone pop begin epoch push 'a\x1b[2J\"' begin request push inner thread [ push feed {worker} ]"
    )
    start(job, script(text, "script"), "--capture api --hang-timeout 0.2", ranks=1)
    (rank,) = hang(job)["ranks"]
    assert sorted(thread["open"] for thread in rank["threads"]) == [
        ["decode"],
        ["epoch", 'a\x1b[2J"', "request", "inner"],
        ["feed"],
    ]
    assert 'rank 0: epoch > a\\x1b[2J" > request > inner\n' in job.tool("hang trace.h5").stdout


def test_damaged_states_are_left_out(job):
    process = start(job, [PROGRAMS / "stuck", "halo"])
    hang(job)
    kill(job, process)
    job.tool("merge trace.h5")
    victim, generator = states(job)[1], random.Random(1)
    whole = victim.read_bytes()
    victim.write_bytes(whole[:-1])
    result = job.tool("hang trace.h5 --json")
    assert json.loads(result.stdout)["unanswered_ranks"] == [1] and "1 of the states" in result.stderr
    used = [place for place, byte in enumerate(whole) if byte]
    for turn in range(40):
        damaged = bytearray(whole)
        for place in generator.sample(used, 2):
            damaged[min(place + generator.randrange(4), len(whole) - 1)] = generator.choice([0, 1, 127, 255])
        victim.write_bytes(damaged)
        job.tool("hang trace.h5" + " --json" * (turn % 2))


def test_a_link_in_the_folders_place_is_not_followed(job):
    elsewhere = job.folder.parent / "elsewhere"
    elsewhere.mkdir()
    text = "announce stuck await on repeat 3 [ mark m sleep 300 ]"
    process = start(job, script(text, "script"), "--hang-timeout 0.1", ranks=1)
    folder = wait_until(lambda: states(job), "the state")[0].parent
    folder.rename(job.folder.parent / "aside")
    folder.symlink_to(elsewhere)
    assert "cannot ask the job" in job.tool("hang trace.h5", status=1).stderr
    (job.folder / "on").touch()
    assert sum("cannot save" in line for line in messages(job.finish(process))) == 1
    assert not any(elsewhere.iterdir())


@pytest.mark.parametrize("idle", [128, 1200])
def test_a_thread_that_starts_after_a_large_pool_is_seen(job, idle):
    start(job, [PROGRAMS / "excess-mpi", "pool", idle], ranks=2)
    found = hang(job)
    assert gist(found) == ("MPI_Allreduce", [0], [1]) and found["sees_all"]
    assert places(found) == {0: ([], "MPI_Allreduce"), 1: (["data_load"], None)}
    assert [len(rank["threads"]) for rank in found["ranks"]] == [idle + 1] * 2
    assert f" and {idle - 1} more: await_task\n" in job.tool("hang trace.h5").stdout


def test_threads_that_find_no_room_forbid_an_all_clear(job):
    """The limit on a file's size leaves room for four pages of 96 threads, besides the control block's."""
    start(job, [PROGRAMS / "excess-mpi", "cramped", 500], ranks=2)
    found = hang(job)
    assert (found["operation"], found["sees_all"]) == (None, False)
    assert [rank["unseen_threads"] for rank in found["ranks"]] == [22, 22]
    first, second = job.tool("hang trace.h5").stdout.splitlines()[:2]
    assert first.startswith("No stuck MPI or NCCL operation is in sight")
    assert second == "Not all can be seen: up to 44 of the threads of ranks 0-1 are hidden."


def test_communicators_that_find_no_room_are_told(job):
    found = stuck(job, "crowded", ranks=3)
    assert not found["sees_all"] and all(rank["unseen_communicators"] > 0 for rank in found["ranks"])
    assert "of the communicators of ranks 0-2 are hidden" in job.tool("hang trace.h5").stdout


@contextmanager
def debugged(process):
    """Stops the process's main thread as a debugger does."""
    ptrace, attach, detach = ctypes.CDLL(None).ptrace, 16, 17
    assert ptrace(attach, process, 0, 0) == 0
    os.waitpid(process, 0)
    try:
        yield
    finally:
        ptrace(detach, process, 0, 0)


@pytest.mark.parametrize(
    "freeze, with_agent, cause",
    [(stopped, False, "signal"), (debugged, False, "debugger"), (stopped, True, "no_answer")],
)
def test_a_rank_that_is_frozen_inside_a_call(job, freeze, with_agent, cause):
    start(job, [PROGRAMS / "excess-mpi", "late", 1 << 20], ranks=2)
    wait_until(lambda: gist(hang(job)) == ("MPI_Allreduce", [1], [0]), "rank 1 to enter the call")
    with freeze(job.announced("stuck", 1)), stopped(job.agents()[1]) if with_agent else nullcontext():
        (job.folder / "go").touch()
        found = wait_until(lambda: (found := hang(job))["operation"] and found, "rank 0 to wait")
        assert gist(found) == ("MPI_Allreduce", [0], []) and found["frozen_ranks"] == found["culprits"] == [1]
        assert {rank["rank"]: rank["frozen"] for rank in found["ranks"]} == {0: None, 1: cause}
        if not with_agent:
            lines = job.tool("hang trace.h5").stdout.splitlines()
            assert (lines[0], lines[3]) == (
                f"Frozen: rank 1, stopped by a {cause}.",
                "  came, but frozen: rank 1",
            )
