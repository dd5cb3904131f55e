"""What a finding says of a training job's device mesh and tokens."""

import random

import pytest
from importing import run_import, save_ranks
from profiles import collective, host, kernel, launch
from verdicts_told import judge, told

RANKS, STEPS = 4, 12


def phase(name, start, length, **args):
    return host(name, start, length, domain="torch", **args)


def train(job, tokens, stall=lambda rank, step: {}, on_gpu=False, mesh=None, routed=False, power=1):
    """Imports a job whose passes take 30 ms for 1000 tokens, which come in two microbatches.

    `stall` adds microseconds to phases. With `routed`, the tokens are those that an all-to-all brings.
    """
    events, now = [[] for _ in range(RANKS)], 0
    for step in range(STEPS):
        ends = []
        for rank, own in enumerate(events):
            count, extra, at = tokens(rank, step), stall(rank, step), now
            work = round(5000 * (count / 1000) ** power)
            lengths = [
                ("data_load", 2000),
                *[("forward", work), ("backward", 2 * work)] * 2,
                ("checkpoint", 500),
            ]
            for index, (name, length) in enumerate(lengths):
                length += extra.pop(name, 0)
                args = (
                    {"module": "<b>Net\x1b", "tokens": 500 if routed else count // 2}
                    if name == "forward"
                    else {}
                )
                args |= {"mesh": mesh(rank)} if mesh and args else {}
                if on_gpu and name in ("forward", "backward"):
                    number = 10 * step + index
                    own += [phase(name, at, 20, **args), launch(number, at + 1)]
                    own += [kernel("gemm", number, at + 5, length - 10, grid=[100, 1, 1])]
                    own += [launch(1000 + number, at + 20, length - 20, "cudaDeviceSynchronize")]
                else:
                    own.append(phase(name, at, length, **args))
                if routed and index == 1:
                    mark = phase("tokens", at + 1, 0, module="all_to_all", tokens=count)
                    own.append(mark | {"ph": "i", "s": "t"})
                at += length
            ends.append(at)
        done = max(ends) + 1000
        for own, at in zip(events, ends, strict=True):
            own += [
                host(f"ProfilerStep#{step}", now, done + 10 - now),
                launch(10 * step + 8, at),
                collective(10 * step + 8, at + 5, done - at - 5, range(RANKS)),
                launch(10 * step + 9, at + 5, done + 5 - at, "cudaDeviceSynchronize"),
            ]
        now = done + 10
    save_ranks(job, events)
    run_import(job)
    return judge(job)


def heavy(count, ranks=(2,)):
    return lambda rank, _: count if rank in ranks else 1000


def stalled(name, length=30000, ranks=(2,)):
    return lambda rank, _: {name: length} if rank in ranks else {}


@pytest.mark.parametrize("options", [{}, {"on_gpu": True}, {"routed": True}, {"power": 2}])
def test_more_tokens_are_more_work(job, options):
    verdict = train(job, heavy(2000), **options)
    extra = 30000 * (2 ** options.get("power", 1) - 1)
    tokens = {"own": 2000, "peers": 1000, "module": "all_to_all" if "routed" in options else "<b>Net\x1b"}
    balanced = pytest.approx(0.75 * extra / (33510 + extra), abs=1e-4)
    assert told(verdict, "ranks", "kind", "tokens", "coordinates", "gain") == [
        ([2], "more_work", tokens, None, balanced)
    ]
    assert judge(job, "--memory 1k") == verdict | {"sections": 2}


@pytest.mark.parametrize(
    ("tokens", "stall", "power"),
    [
        (heavy(1000), stalled("forward"), 1),
        (heavy(1050), stalled("forward", 0), 4),
        (heavy(1200), stalled("forward", 60000), 1),
        (heavy(2000), stalled("data_load"), 0),
        (heavy(2000), stalled("checkpoint"), 0),
        (heavy(2000, ranks=(0, 2)), stalled("forward"), 0),
    ],
    ids=[
        "as many",
        "hardly more",
        "too few for the delay",
        "loader",
        "checkpoint",
        "a fast peer has as many",
    ],
)
def test_tokens_that_cannot_explain_the_delay_are_not_told(job, tokens, stall, power):
    (finding,) = train(job, tokens, stall, power=power)["findings"]
    assert (finding["ranks"], finding["tokens"], finding["gain"]) == ([2], None, finding["gain_if_removed"])
    assert finding["kind"] != "more_work"


@pytest.mark.parametrize("name, causes", [("forward", []), ("data_load", ["data_load"])])
def test_a_phase_that_computes_may_be_a_little_slower_on_a_healthy_core(job, name, causes):
    """On CPUs, with no operators. Removing the delay would gain 4.6%, and sharing it 3.4%."""
    events = [[] for _ in range(RANKS)]
    for rank, own in enumerate(events):
        work = 33600 if rank == 2 else 32000
        for step in range(STEPS):
            start = 34600 * step
            own += [
                host(f"ProfilerStep#{step}", start, 34600),
                phase(name, start, work),
                host("gloo:all_reduce", start + work, 34600 - work),
            ]
    save_ranks(job, events)
    run_import(job)
    assert [finding["cause"] for finding in judge(job)["findings"]] == causes


def lengths(seed):
    noise = random.Random(seed)
    counts = [[2 * noise.randrange(300, 1200) for _ in range(RANKS)] for _ in range(STEPS)]
    return counts, lambda rank, step: counts[step][rank]


@pytest.mark.parametrize("on_gpu", [False, True])
def test_random_lengths_move_the_delay(job, on_gpu):
    counts, tokens = lengths(1)
    verdict = train(job, tokens, on_gpu=on_gpu)
    saved = sum(30 * (max(step) - sum(step) / RANKS) for step in counts)
    balanced = pytest.approx(saved / sum(3510 + 30 * max(step) for step in counts), abs=0.01)
    assert told(verdict, "scope", "kind", "gain") == [("moving", "more_work", balanced)]
    assert "Whichever rank was late simply had more tokens: " in job.tool("stragglers trace.h5").stdout


def test_a_moving_stall_is_not_put_down_to_random_lengths(job):
    verdict = train(
        job, lengths(2)[1], lambda rank, step: {"forward": 20000 * (rank == step % RANKS)}, power=0
    )
    assert told(verdict, "scope", "tokens") == [("moving", None)]


@pytest.mark.parametrize(
    ("mesh", "expected"),
    [
        ("dp=1/2,tp=0/2", (1, 0, None)),
        ("PP=3/4,dp_replicate=1/2,dp_shard=2/3,cp=1/2", (5, None, 3)),
        ("Data Parallel=1/2,tensor_model_parallel=2/4,pipeline_model_parallel=0/2", (1, 2, 0)),
        ("dp_replicate=1/2,dp_shard_cp=3/4,mp=1/2,database=0/2", (None, 1, None)),
        ("rows=1/2,columns=0/2", (None, None, None)),
    ],
)
def test_coordinates_come_from_the_usual_names(job, mesh, expected):
    verdict = train(job, heavy(1000), stalled("data_load"), mesh=lambda rank: mesh if rank == 2 else "dp=0/2")
    places = {part.split("=")[0]: int(part[-3]) for part in mesh.split(",")}
    usual = dict(zip(("data", "tensor", "pipeline"), expected, strict=True))
    assert told(verdict, "coordinates") == [([{"rank": 2, **usual, "mesh": places}],)]


@pytest.mark.parametrize("mesh", ["", "dp=2/2", "dp=1/2,", "dp=1/2,dp=0/2", "dp=-1/2", "dp=1/2 tp=0/2"])
def test_a_malformed_mesh_gives_no_coordinates(job, mesh):
    assert told(train(job, heavy(2000), mesh=lambda _: mesh), "coordinates") == [(None,)]


def test_the_text_and_the_page_tell_both_and_keep_names_as_text(job):
    train(job, heavy(2000, ranks=(2, 3)), mesh=lambda rank: f"dp={rank // 2}/2,<i>\x1b={rank % 2}/2")
    text = job.tool("stragglers trace.h5").stdout
    assert "These ranks simply had more tokens: 2000 a step in <b>Net" in text and "\x1b" not in text
    assert "against 1000 on the peers. In the device mesh, rank 2 is at data 1 (dp=1, <i>" in text
    job.tool("report trace.h5 -o report.html")
    page = (job.folder / "report.html").read_text()
    assert "2000 a step in &lt;b&gt;Net" in page and "rank 3 is at data 1 (dp=1, &lt;i&gt;" in page
