"""The verdict on made-up jobs with exact answers, and on live jobs."""

import os
import pty
import random
import re
import subprocess

import pytest
from harness import PROGRAMS, READER, script
from importing import clocks
from profiles import host, load
from training import Step, slow_loader, train
from verdicts_told import MS, judge, told


def test_a_slow_loader_in_full(job):
    train(job, slow_loader)
    verdict = judge(job)
    assert (verdict["verdict"], verdict["matched"], verdict["unmatched"]) == ("straggler", 12, 0)
    keys = ("ranks", "cause", "kind", "pattern", "steps", "delay_ns", "cost_ns", "gain")
    gain = round(15000 / 42020, 4)
    assert told(verdict, *keys) == [
        ([2], "data_load", "host_stall", "persistent", list(range(12)), 15 * MS, 12 * 3 * 15 * MS, gain)
    ]
    assert verdict["replay"]["measured_ns"] == verdict["replay"]["replayed_ns"] == 12 * 42_020_000
    path = {row["name"]: row["time_ns"] for row in verdict["critical_path"]}
    assert (path["data_load"], path["gemm"]) == (12 * 20 * MS, 12 * 20 * MS)
    assert [(w["rank"], w["for"], w["wait_ns"]) for w in verdict["waits"]] == [
        (rank, 2, 180 * MS) for rank in (0, 1, 3)
    ]
    assert job.tool("stragglers trace.h5").stdout.startswith(
        "Rank 2 spends 15.0 ms more in data_load in every step.\n"
        "The other 3 ranks wait for it; curing it would save 36% of the run.\n"
    )


@pytest.mark.parametrize(
    ("slow", "cause", "kind"),
    [
        (Step(gemm=26000), "gemm", "slow_gpu"),
        (Step(gemm=26000, blocks=130), "gemm", "more_work"),
        (Step(transfer=8000), "ncclDevKernel_allreduce", "slow_transfer"),
    ],
)
def test_kinds_of_cause(job, slow, cause, kind):
    train(job, lambda rank, _: slow if rank == 1 else Step(), host_of=lambda _: "one")
    assert told(judge(job), "ranks", "cause", "kind", "delay_ns") == [([1], cause, kind, 6 * MS)]


def test_ranks_of_one_host_are_one_finding(job):
    train(
        job, lambda rank, _: Step(gemm=26000 if rank in (2, 3) else 20000), 8, host_of=lambda r: f"n{r // 2}"
    )
    assert told(judge(job), "ranks", "scope", "host") == [([2, 3], "host", "n1")]


def test_a_straggler_hidden_behind_another(job):
    train(job, lambda rank, _: Step(load=20000 if rank == 2 else 5000, gemm=30000 if rank == 5 else 20000), 8)
    verdict = judge(job)
    assert told(verdict, "ranks", "cause", "gain", "gain_if_last") == [
        ([2], "data_load", round(5000 / 42020, 4), round(15000 / 42020, 4)),
        ([5], "gemm", 0, round(10000 / 42020, 4)),
    ]
    assert verdict["gain_of_all"] == round(15000 / 42020, 4)


@pytest.mark.parametrize(
    ("ranks", "steps", "is_slow", "verdict", "found"),
    [
        (4, 12, lambda rank, _: rank < 3, "straggler", [([0, 1, 2], "persistent")]),
        (4, 1, lambda rank, _: rank == 1, "straggler", [([1], "one-off")]),
        (4, 30, lambda rank, step: rank == 0 and step % 5 == 4, "straggler", [([0], "persistent")]),
        (
            4,
            20,
            lambda rank, step: rank == (1 if step < 11 else 2),
            "straggler",
            [([1], "persistent"), ([2], "persistent")],
        ),
        (6, 12, lambda rank, step: step == 2 * rank, "imbalance", [([0, 1, 2, 3, 4, 5], "persistent")]),
    ],
    ids=[
        "most ranks",
        "a single step",
        "every fifth step",
        "one and then another",
        "moving, in half the steps",
    ],
)
def test_patterns(job, ranks, steps, is_slow, verdict, found):
    train(job, lambda rank, step: Step(gemm=30000 if is_slow(rank, step) else 20000), ranks, steps)
    result = judge(job)
    assert (result["verdict"], told(result, "ranks", "pattern")) == (verdict, found)
    assert set(told(result, "cause", "delay_ns")) == {("gemm", 10 * MS)}


def test_a_stall_stands_out_from_the_jitter_of_its_range(job):
    chance = random.Random(3)
    train(job, lambda rank, step: Step(load=chance.randint(1000, 25000) + 300000 * ((rank, step) == (1, 6))))
    assert told(judge(job), "ranks", "cause", "steps")[0] == ([1], "data_load", [6])


def test_a_culprit_that_is_left_out_gives_no_verdict(job):
    train(job, slow_loader)
    verdict = judge(job, "--ranks 0,1,3")
    assert verdict["verdict"] == "unknown" and "left out" in verdict["reason"]
    assert "Only 2 of the job's 4 ranks are seen." in job.tool("stragglers trace.h5 --ranks 1,2").stdout


def test_an_operator_that_overlaps_a_collective_is_no_wait(job):
    """Two buckets over gloo: while the first waits for rank 1, the others compute the second."""

    def step(rank, number):
        begin, loading = 70000 * number, 22000 if rank == 1 else 2000
        events = [host(f"ProfilerStep#{number}", begin, 70000), host("data_load", begin, loading)]
        for bucket in range(2):
            start, end = begin + loading + 20050 * bucket, begin + 46000 + 20050 * bucket
            events += [
                host("MmBackward0", start, 20000, "cpu_op"),
                host("c10d::allreduce_", start + 20000, 30, "cpu_op"),
                host("gloo:all_reduce", start + 20040, end - start - 20040, thread=20 + bucket),
            ]
        return [*events, host("optimizer", begin + 66100, 3800)]

    load(job, *([event for number in range(8) for event in step(rank, number)] for rank in range(3)))
    assert told(judge(job), "ranks", "cause", "delay_ns") == [([1], "data_load", 20 * MS)]


def test_a_clock_that_hides_the_delay_is_corrected(job):
    """By the files' clocks, all ranks enter together."""
    train(job, slow_loader, offsets=[0, 0, -15000, 0])
    assert [offset for offset, _ in clocks(job).values()] == [0, 0, -15 * MS, 0]
    assert told(judge(job), "ranks", "cause", "delay_ns") == [([2], "data_load", 15 * MS)]


def test_sections_add_up_to_the_whole(job):
    def plan(rank, step):
        return Step(load=5000 + 15000 * (rank == 2) + 400000 * ((rank, step) == (0, 31)))

    train(job, plan, steps=48)
    whole, cut = judge(job), judge(job, "--memory 50K")
    assert (whole.pop("sections"), cut.pop("sections")) == (1, 6)
    assert told(whole, "ranks", "pattern") == [([2], "persistent"), ([0], "one-off")]
    assert cut == whole


def test_a_hiccup_that_matters_only_to_its_section_is_not_told(job):
    train(job, lambda rank, step: Step(load=20000 if (rank, step) == (1, 7) else 5000), steps=96)
    assert told(judge(job, "--steps 0:12"), "ranks", "steps") == [([1], [7])]
    assert judge(job)["verdict"] == judge(job, "--memory 50K")["verdict"] == "none"


def test_a_trace_without_steps_is_cut_between_rounds(job):
    job.run(script("init repeat 60 [ work solve 1 on 1 [ work read 6 ] allreduce ] finalize"), ranks=2)
    whole, cut = judge(job), judge(job, "--memory 25K")
    assert whole.pop("sections") == 1 < cut.pop("sections") and cut == whole
    assert (cut["matched"], cut["unmatched"], told(cut, "ranks", "cause")[0]) == (60, 0, ([1], "read"))


@pytest.mark.parametrize(
    ("before", "after", "part", "words"),
    [
        ("on 1 [ work alone 1500 ] barrier", "", "setup", "in alone during set-up, before the main loop."),
        ("", "on 1 [ work alone 1500 ]", "wrap_up", "in alone during wrap-up, after the main loop."),
    ],
)
def test_a_rank_that_works_alone_outside_the_loop(job, before, after, part, words):
    job.run(script(f"init {before} repeat 40 [ work solve 20 allreduce ] {after} finalize"), ranks=2)
    verdict = judge(job)
    assert told(verdict, "ranks", "part", "shape", "gain_in_loop")[0] == ([1], part, "one-off", None)
    assert words in job.tool("stragglers trace.h5").stdout
    assert "The time of each iteration" in job.tool("report trace.h5 -o -").stdout


def test_a_slow_gpu_from_the_driver_to_the_verdict(gpu):
    rendezvous = gpu.folder.parent / "rendezvous"
    rendezvous.mkdir()
    step = "push step launch gemm_large 20000 7 launch relu 500 7 nccl ncclAllReduce 7 1000 0"
    ranks = " ".join(f"on {rank} [ join init 7 4 {rank} ]" for rank in range(4))
    command = script(
        f"init cuda load-nccl {PROGRAMS}/doubles/libnccl.so.2 {ranks} barrier "
        f"repeat 10 [ {step} call cuCtxSynchronize pop ] finalize"
    )
    slow_third = 'export CUDA_DOUBLE_SLOWDOWN=$((OMPI_COMM_WORLD_RANK == 2 ? 80 : 0)); exec "$@"'
    options = "--mpi program --step-range step --steps 2:10"
    gpu.run(["bash", "-c", slow_third, "-", *command], options, 4, NCCL_DOUBLE_RENDEZVOUS=rendezvous)
    verdict = judge(gpu)
    assert (verdict["matched"], verdict["unmatched"]) == (8, 0)
    assert told(verdict, "ranks", "cause", "kind")[0] == ([2], "gemm_large", "slow_gpu")
    assert verdict["findings"][0]["delay_ns"] == pytest.approx(16 * MS, abs=10_000)
    assert len([event for event in gpu.chrome().named("gemm_large") if event.category == "kernel"]) == 32
    assert len(gpu.chakra().named("gemm_large", 2)) == 8


def test_live_verdicts(job):
    step = "push step work solve 5 on 1 [ work read 40 ] allreduce pop"
    options = "--live --step-range step --wait 0 --warmup 1 --active 5"
    result = job.run(script(f"init repeat 12 [ {step} ] finalize"), options, ranks=2)
    pattern = r"tracegather: window (\d), steps (\d+-\d+): Rank (\d) spends [\d.]+ ms more in (\w+) "
    expected = [("0", "1-5", "1", "read"), ("1", "7-11", "1", "read")]
    assert re.findall(pattern, result.stderr) == expected and len(result.stderr.splitlines()) == 2
    assert re.findall(pattern, job.tool("stragglers trace.h5 --follow").stdout) == expected


@pytest.mark.parametrize(("refusal", "coloured"), [("", True), ("1", False)])
def test_colour_is_for_terminals_that_want_it(job, refusal, coloured):
    train(job, slow_loader)
    ours, theirs = pty.openpty()
    environment = job.environment | {"TERM": "xterm", "NO_COLOR": refusal}
    subprocess.run([READER, "stragglers", job.trace], stdout=theirs, env=environment, check=True)
    os.write(theirs, b"END")
    shown = b""
    while not shown.endswith(b"END"):
        shown += os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    piped = job.tool("stragglers trace.h5").stdout
    assert (b"\033[" in shown) == coloured and "\033" not in piped
    assert re.search(r"^ +2 +0 ns +540.0 ms   #{12}$", piped, re.MULTILINE)
