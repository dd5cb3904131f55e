"""The verdict, the report and the other commands on step summaries with a planted truth."""

import html
import json
import random
import re
import shutil
from collections.abc import Callable
from typing import Any

import pytest
from harness import Job, script
from summed_jobs import (
    GLOO,
    MPI,
    MS,
    NCCL,
    RECEIVED,
    SENT,
    START,
    WORK,
    Line,
    Work,
    alert,
    in_step,
    message,
    summary,
    window,
    write,
)

SLOW = Work(load=7, blocked=5)


def slow(work: Work = SLOW, rank: int = 2, since: int = 0) -> Callable[[int, int], Work]:
    return lambda own, step: work if own == rank and step >= since else Work()


def healthy(_rank: int, _step: int) -> Work:
    return Work()


def pick(found: dict[str, Any], keys: str) -> tuple[Any, ...]:
    return tuple(found[key] for key in keys.split())


def only_finding(verdict: dict[str, Any]) -> dict[str, Any]:
    assert (verdict["verdict"], len(verdict["findings"]), verdict["minor"]) == ("straggler", 1, [])
    return verdict["findings"][0]


def test_a_steady_delay_has_exact_sums_though_no_clock_was_measured(job: Job) -> None:
    write(job, in_step(slow()))
    verdict = job.stragglers()
    finding = only_finding(verdict)
    assert pick(finding, "ranks cause shape delay_ns") == ([2], "data_load", "steady", 5 * MS)
    assert pick(finding, "waiters cost_ns mechanism") == ([0, 1, 3], 600 * MS, "blocked")
    assert pick(finding, "gain gain_if_removed gain_if_balanced") == (0.3125, 0.3125, 0.2344)
    assert pick(verdict, "basis wait_ns unexplained_ns") == ("summaries", 600 * MS, 0)
    assert verdict["summaries"] == {"per": "step", "group": 1, "compared": 160, "left_out": 0}
    assert pick(verdict["efficiency"], "load_balance serialisation transfer") == (0.75, 1, 0.9375)
    assert pick(verdict["replay"], "measured_ns replayed_ns") == (640 * MS, 640 * MS)
    assert [pick(row, "name share") for row in verdict["critical_path"]] == [
        ("compute", 0.5),
        ("data_load", 0.4375),
        ("(communication)", 0.0625),
    ]
    text = job.tool("stragglers trace.h5").stdout
    assert text.startswith("Rank 2 spends 5.0 ms more in data_load in every step.\nThe other 3 ranks wait")
    assert text.endswith("This rests on the summaries of 40 steps, over 640.0 ms.\n")


def test_an_onset_and_the_selections(job: Job) -> None:
    write(job, in_step(slow(since=20)))
    finding = only_finding(job.stragglers())
    assert pick(finding, "shape since_step since_ns gain_now") == ("onset", 20, 220 * MS, 0.3125)
    for before in ("--steps 0:20", "--time :0.22"):
        assert pick(job.stragglers(before), "verdict wait_ns") == ("none", 0)
    for after in ("--steps 20:40", "--time 0.22:"):
        assert pick(only_finding(job.stragglers(after)), "steps gain") == ([*range(20, 40)], 0.3125)
    assert only_finding(job.stragglers("--ranks 1-2"))["waiters"] == [1]
    assert "a rank that is left out" in job.stragglers("--ranks 0-1,3")["reason"]
    assert "no event or step summary" in job.tool("stragglers trace.h5 --steps 40:50", status=1).stderr


def test_a_known_name_keeps_its_time_once_the_table_of_names_is_full(job: Job) -> None:
    rare = [("row", WORK, 39, START + 624 * MS, 1, -1, f"rare {number}") for number in range(5000)]
    write(job, in_step(slow(), ending=lambda rank: rare if rank == 0 else []))
    assert pick(only_finding(job.stragglers()), "ranks cause delay_ns") == ([2], "data_load", 5 * MS)


def test_a_delay_that_has_ended(job: Job) -> None:
    write(job, in_step(lambda rank, step: SLOW if rank == 2 and 10 <= step < 25 else Work()))
    assert pick(only_finding(job.stragglers()), "shape since_step until_step") == ("recurring", 10, 24)
    for options, steps in (("", "step 10 until step 24"), ("--steps 10:40", "until step 24")):
        assert job.tool(f"stragglers trace.h5 {options}").stdout.splitlines()[0].endswith(f" {steps}.")


def test_a_real_job_has_the_verdict_of_its_whole_trace(job: Job) -> None:
    steps = "repeat 15 [ push step push load sleep 2 on 1 [ sleep 60 ] pop allreduce pop ]"
    for options, basis in (("--capture monitor", "summaries"), ("", "events")):
        job.run(script(f"init {steps} finalize"), f"--step-range step {options}", ranks=2)
        verdict = job.stragglers("--steps 1:14")
        assert pick(verdict, "basis verdict") == (basis, "straggler")
        assert pick(verdict["findings"][0], "ranks cause waiters") == ([1], "load", [0])


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_healthy_job_has_no_finding(job: Job, seed: int) -> None:
    noise = random.Random(seed)
    write(job, in_step(lambda *_: Work(0.5, 8 * noise.lognormvariate(0, 0.04)), steps=range(500)))
    assert pick(job.stragglers(), "verdict findings minor") == ("none", [], [])


@pytest.mark.parametrize("library", [MPI, GLOO])
@pytest.mark.parametrize(
    ("work", "mechanism"),
    [
        (Work(compute=16), "computing"),
        (Work(load=4, compute=16, runnable=10), "cpu_contention"),
        (Work(compute=16, blocked=8), "blocked"),
        (Work(compute=16, collecting=8), "gc"),
    ],
)
def test_waiting_does_not_pass_for_a_mechanism(job: Job, library: int, work: Work, mechanism: str) -> None:
    write(job, in_step(slow(work), library=library, transfer=30))
    assert pick(only_finding(job.stragglers()), "ranks mechanism") == ([2], mechanism)


def test_no_mechanism_where_the_thread_times_allow_two(job: Job) -> None:
    write(job, in_step(slow(Work(compute=16)), library=None, transfer=30))
    assert only_finding(job.stragglers())["mechanism"] is None


def test_a_short_delay_has_no_mechanism_but_a_collection(job: Job) -> None:
    for pause, mechanism in ((Work(compute=28), None), (Work(compute=28, collecting=20), "gc")):
        works = {(2, step): pause for step in range(5, 40, 10)}
        write(job, in_step(lambda *cell, works=works: works.get(cell, Work())))
        finding = only_finding(job.stragglers())
        assert pick(finding, "shape steps mechanism") == ("recurring", [5, 15, 25, 35], mechanism)


def by_hand(
    steps: Callable[[int, int], tuple[Work, float]], count: int = 40, timed: bool = False
) -> list[Line]:
    """`steps` gives each of two ranks' work and communication."""
    lines: list[Line] = []
    for rank in range(2):
        lines.append(("members", 1, MPI, 0, 1, 2))
        now = 0.0
        for step in range(count):
            work, communication = steps(rank, step)
            lines += summary(-1 if timed else step, now, work, communication, MPI)
            now += work.busy + communication
        lines.append(("store", rank, 1))
    return lines


def test_a_wait_is_charged_to_the_stall_in_an_earlier_step(job: Job) -> None:
    special = {(1, 11): (Work(compute=108), 1.0), (0, 12): (Work(), 101.0)}
    write(job, by_hand(lambda *cell: special.get(cell, (Work(), 1))), ranks=2)
    verdict = job.stragglers()
    assert pick(only_finding(verdict), "ranks steps cost_ns gain") == ([1], [11], 100 * MS, 0.1852)
    assert (verdict["unexplained_ns"], verdict["replay"]["error"]) == (0, 0)


def test_delays_that_cancel_between_two_meetings_are_no_finding(job: Job) -> None:
    def steps(rank: int, step: int) -> tuple[Work, float]:
        return Work(compute=18 if step % 2 == rank else 8), step % 10 == 9

    write(job, by_hand(steps), ranks=2)
    verdict = job.stragglers()
    assert (verdict["verdict"], verdict["replay"]["error"]) == ("none", 0)


def test_slack_between_the_ranks_leaves_the_gain_unknown(job: Job) -> None:
    """The ranks are late in turn, which their slack hides, and one is a little slower."""

    def steps(rank: int, step: int) -> tuple[Work, float]:
        return Work(compute=8 + 10 * (step % 2 == rank) + rank / 2), 1.5 - rank / 2

    write(job, by_hand(steps), ranks=2)
    assert "do not wait for each other in every step" in job.stragglers()["reason"]


def test_a_job_without_steps(job: Job) -> None:
    def intervals(rank: int, number: int) -> tuple[Work, float]:
        if number < 30:
            return Work(0, 95), 5
        return (Work(0, 95, runnable=45), 5) if rank == 1 else (Work(0, 50), 50)

    write(job, by_hand(intervals, 60, timed=True), ranks=2)
    verdict = job.stragglers()
    finding = only_finding(verdict)
    assert pick(finding, "ranks mechanism since_ns gain") == ([1], "cpu_contention", 3000 * MS, 0.225)
    assert (finding["since_step"], verdict["summaries"]["per"]) == (None, "interval")
    assert job.tool("stragglers trace.h5").stdout.startswith(
        "Rank 1 spends 45.0 ms more in compute in every 100.0 ms, from 3.00 s into the trace"
    )
    assert job.stragglers("--time :3")["verdict"] == "none"
    assert only_finding(job.stragglers("--time 3:"))["gain"] == 0.45


def test_groups_that_never_talk_are_not_compared(job: Job) -> None:
    write(job, in_step(healthy, range(2)) + in_step(lambda *_: SLOW, range(2, 4)))
    assert pick(job.stragglers(), "verdict wait_ns") == ("none", 0)


def test_stages_follow_from_the_messages(job: Job) -> None:
    def messages(rank: int) -> list[Line]:
        return [
            message(SENT, rank ^ 1, 40, 5 + rank % 2),
            message(RECEIVED, rank ^ 1, 40, 7 - 2 * (rank % 2)),
        ]

    write(job, in_step(lambda rank, _: Work(compute=8 + 8 * (rank % 2)), ending=messages))
    verdict = job.stragglers()
    assert (verdict["verdict"], [rank["stage"] for rank in verdict["ranks"]]) == ("imbalance", [0, 1, 0, 1])
    assert [pick(finding, "ranks scope") for finding in verdict["findings"]] == [([1, 3], "stage")]


def farm(rank: int) -> list[Line]:
    tasks = {1: 80, 2: 40, 3: 80}
    peers = tasks if rank == 0 else {0: tasks[rank]}
    return [message(kind, peer, count, 1) for peer, count in peers.items() for kind in (SENT, RECEIVED)]


BLIND = {
    "wait for NCCL on their GPUs": lambda: in_step(slow(), library=NCCL),
    "rank 0 seems to hand out tasks": lambda: in_step(healthy, ending=farm),
    "no collective or message": lambda: [line for rank in range(4) for line in in_step(slow(), [rank])],
    "rank 2 waits for a core within": lambda: in_step(slow(Work(runnable=5)), transfer=10),
    "the tracer's own": lambda: in_step(slow(Work(tracer=5))),
    "lack those of other ranks": lambda: (
        in_step(healthy, steps=range(5)) + in_step(slow(), range(3), range(5, 40))
    ),
}


@pytest.mark.parametrize("reason", BLIND)
def test_blind_summaries_give_no_verdict(job: Job, reason: str) -> None:
    write(job, BLIND[reason]())
    verdict = job.stragglers()
    assert pick(verdict, "verdict basis findings") == ("unknown", "summaries", [])
    assert reason in verdict["reason"]


@pytest.mark.parametrize("first", [40, 10**15])
def test_ranks_that_share_no_step(job: Job, first: int) -> None:
    late = in_step(healthy, range(2), range(first, first + 3))
    write(job, in_step(healthy, range(1)) + late[len(late) // 2 :], ranks=2)
    verdict = job.stragglers()
    assert (verdict["verdict"], verdict["summaries"]["compared"]) == ("unknown", 0)
    for command in ("stragglers trace.h5", "report trace.h5 -o report.html", "diff trace.h5 trace.h5"):
        job.tool(command)


def test_steps_that_a_rank_has_not_shipped_are_left_out(job: Job) -> None:
    write(job, in_step(slow()) + in_step(healthy, range(2), range(40, 45)))
    verdict = job.stragglers()
    assert (only_finding(verdict)["gain"], verdict["summaries"]["left_out"]) == (0.3125, 10)


@pytest.mark.parametrize("library", [MPI, NCCL])
def test_windows_are_judged_if_chosen_or_if_summaries_are_blind(job: Job, library: int) -> None:
    write(job, window([Work(), Work(), SLOW, Work()], range(10, 20)) + in_step(slow(), library=library))
    chosen, whole = job.stragglers("--windows 0"), job.stragglers()
    assert pick(chosen, "basis matched") == ("events", 10)
    assert pick(only_finding(chosen), "ranks steps gain") == ([2], [*range(10, 20)], 0.3125)
    if library == MPI:
        assert (whole["basis"], only_finding(whole)["steps"]) == ("summaries", [*range(40)])
    else:
        assert "NCCL" in whole.pop("why_not_summaries") and whole == chosen
        assert "This rests on the windows alone, because" in job.tool("stragglers trace.h5").stdout
    assert "has events only in its windows" in job.tool("summary trace.h5").stderr


def long_run(job: Job, late: Callable[[int, int], Work]) -> None:
    """Steps 60,000 to 99,999 are as `late` says."""
    early = in_step(healthy, range(2), range(200), repeats=300)
    write(job, early + in_step(late, range(2), range(60000, 60200), repeats=200, start=660000), ranks=2)


def test_a_long_run_is_compared_in_groups(job: Job) -> None:
    long_run(job, slow(rank=1))
    for options, group in (("", 5), ("--memory 1M", 200)):
        verdict = job.stragglers(options)
        finding = only_finding(verdict)
        assert pick(verdict["summaries"], "group compared") == (group, 200000)
        assert pick(finding, "since_step delay_ns gain gain_now") == (60000, 5 * MS, 0.1538, 0.3125)
        assert finding["steps"] == [*range(60000, 100000, group)][:1000]
    text = job.tool("stragglers trace.h5 --memory 1M").stdout
    assert text.startswith("Rank 1 spends 5.0 ms more in data_load in each step since about step 60000.")
    assert "They are compared in groups of 200; --steps looks closer." in text
    job.tool("report trace.h5 -o report.html --memory 1M")
    assert (job.folder / "report.html").stat().st_size < 100_000


def test_groups_give_no_all_clear_for_a_delay_that_moves_within_them(job: Job) -> None:
    long_run(job, lambda rank, step: Work(load=12) if step % 2 == rank else Work())
    assert "groups of 200 summaries hide" in job.stragglers("--memory 1M")["reason"]
    assert job.stragglers("--steps 70000:70100")["verdict"] == "imbalance"


def test_other_commands_on_a_trace_without_events(job: Job) -> None:
    write(job, in_step(healthy), name="before.h5")
    write(job, [*in_step(slow()), alert("slowdown", 30, "Rank 2 is slow.")])
    assert job.info()["duration_ns"] == 640 * MS
    for command in ("summary trace.h5", "convert trace.h5 --to chrome -o trace.json"):
        assert "has step summaries but no window of events" in job.tool(command, status=1).stderr
    diff = json.loads(job.tool("diff before.h5 trace.h5 --json").stdout)
    assert pick(diff, "basis per verdict_after") == ("summaries", "step", "straggler")
    assert (diff["time"]["change_ns"], diff["wait"]["change_ns"]) == (5 * MS, 3.75 * MS)
    assert pick(diff["ranges"][0], "name rank rank_change_ns") == ("data_load", 2, 5 * MS)
    write(job, window([Work()] * 4, range(10)), name="events.h5")
    assert "cannot be compared with events" in job.tool("diff events.h5 trace.h5", status=1).stderr
    first, second = job.tool("stragglers trace.h5 --follow").stdout.splitlines()
    assert first == "tracegather: slowdown at step 30: Rank 2 is slow."
    assert second.startswith("tracegather: the whole run: Rank 2 spends 5.0 ms more in data_load")


HOSTILE = "</script><img src=x onerror='ran=1'>\x1b[31m %3C"
ALERTS = [
    alert("slowdown", 25, "Rank 2 is slow in " + "a long name " * 30),
    ("alert", '{"kind": "cut short", "message": "by damage'),
    alert("hang", None, HOSTILE, seconds=2),
]


def test_the_text_lists_the_alerts(job: Job) -> None:
    write(job, in_step(slow(since=20)) + ALERTS)
    text = job.tool("stragglers trace.h5").stdout
    lines = text.partition("The run's alerts:\n")[2].partition("\n\n")[0].splitlines()
    assert lines[0] == "  slowdown at step 25: Rank 2 is slow in " + "a long name " * 30
    assert lines[1].startswith("  hang after 2.00 s: </script>") and len(lines) == 2 and "\x1b" not in text


PROBE = """<script>
const canvas = byId("run-ranks"), tips = {};
const point = (target, type, column, y) => {
  const { left, top, width } = target.getBoundingClientRect();
  const clientX = left + LEFT + ((column + 0.5) * (width - LEFT)) / data.run.columns.length;
  target.dispatchEvent(new MouseEvent(type, { clientX, clientY: top + y }));
  return byId("tip").textContent;
};
for (const column of [12, 25, 39]) tips[column] = point(byId("run"), "mousemove", column, 100);
const before = byId("run").toDataURL();
point(canvas, "click", 0, 50);
const found = {
  tips,
  clicked: byId("run").toDataURL() !== before && point(byId("run"), "mousemove", 30, 100),
  text: document.body.innerText,
  charts: document.querySelectorAll("canvas").length,
  foreign: document.querySelectorAll("img").length + (window.ran ? 1 : 0),
};
document.body.innerHTML = "<pre id=found></pre>";
byId("found").textContent = JSON.stringify(found);
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
@pytest.mark.parametrize(("library", "has_window", "charts"), [(MPI, True, 6), (NCCL, False, 2)])
def test_the_page_shows_the_whole_run(job: Job, library: int, has_window: bool, charts: int) -> None:
    events = window([Work()] * 4, range(10, 15)) if has_window else []
    write(job, events + in_step(slow(since=20), library=library) + ALERTS)
    job.tool("report trace.h5 -o report.html")
    probed = job.folder.parent / "probed.html"
    probed.write_text((job.folder / "report.html").read_text() + PROBE)
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--window-size=1280,900", "--dump-dom"]
    profile = f"--user-data-dir={job.folder.parent / 'browser'}"
    dom = job.execute(
        ["chromium", *flags, "--disable-background-networking", profile, probed.as_uri()]
    ).stdout
    page = json.loads(html.unescape(re.findall(r'<pre id="found">(.*?)</pre>', dom, re.DOTALL)[0]))
    assert (page["charts"], page["foreign"]) == (charts, 0)
    assert page["tips"]["12"].splitlines() == [
        "all ranks, step 12: 11 ms",
        "compute: 8 ms",
        "data_load: 2 ms",
        "(communication and waiting): 1 ms",
        "the longest on any rank: 11 ms",
        *["window 0"] * has_window,
    ]
    assert "\nslowdown at step 25: Rank 2" in page["tips"]["25"]
    assert page["tips"]["39"].endswith(f"\nhang after 2.00 s: {HOSTILE}")
    assert page["clicked"].startswith("rank 2, step 30: 16 ms\ncompute: 8 ms\ndata_load: 7 ms\n")
    assert "hang after 2.00 s: </script><img" in page["text"]
    assert ("Window 0 has the events of steps 10 to 14" in page["text"]) == has_window
