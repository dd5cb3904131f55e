"""Workers whose controller waits for them, and ranks that only seem to have one."""

import random
import sys

import pytest
from harness import ROOT
from importing import moved, run_import, save
from profiles import collective, host, launch
from python_jobs import PACKAGE
from verdicts_told import MS, judge, told

PHASES = {"generate": 20000, "compute_log_prob": 8000, "update_actor": 14000}
RANKS, STEPS, LATENCY = 4, 12, 200


def slow(phase, delay=30000, steps=range(STEPS)):
    return lambda rank, step, name: delay if (rank, name) == (1, phase) and step in steps else 0


def healthy(*_):
    return 0


def controlled(extra, works=lambda step, phase: 0, groups=(), stagger=0, steps=STEPS):
    """Returns each rank's events by step and phase, and the run's length. Times are in microseconds.

    The controller `works` after a phase. Each of the `groups` ends update_actor with an all-reduce.
    """
    events, now = [{} for _ in range(RANKS)], 0
    for step in range(steps):
        began = now
        for phase, length in PHASES.items():
            starts = [now + LATENCY + stagger * rank for rank in range(RANKS)]
            ends = [start + length + extra(rank, step, phase) for rank, start in enumerate(starts)]
            inner = [[] for _ in range(RANKS)]
            for group in groups if phase == "update_actor" else ():
                done = max(ends[rank] for rank in group) + 100
                for rank in group:
                    at, ends[rank] = ends[rank], done + 10
                    inner[rank] = [
                        launch(2 * step + 1, at - 2),
                        collective(2 * step + 1, at, done - at, group),
                        launch(2 * step + 2, at, done + 5 - at, "cudaDeviceSynchronize"),
                    ]
            for rank, start in enumerate(starts):
                events[rank][step, phase] = [host(phase, start, ends[rank] - start), *inner[rank]]
            now = max(ends) + works(step, phase)
        now += LATENCY
        for own in events:
            own[step, None] = [host(f"ProfilerStep#{step}", began, now - began)]
    return events, now


def load(job, ranks, hosts=None):
    for rank, events in enumerate(ranks):
        save(job, f"in/rank{rank}.json", events, host_name=hosts[rank] if hosts else "node")
    run_import(job)
    return judge(job)


def whole(events):
    return [[event for part in own.values() for event in part] for own in events]


def gain(length, healthy_length):
    return pytest.approx(1 - healthy_length / length, abs=1e-4)


@pytest.mark.parametrize(
    ("phase", "options"),
    [
        ("generate", {}),
        ("update_actor", {}),
        ("generate", {"stagger": 700}),
        ("generate", {"works": lambda _, phase: 15000 if phase == "generate" else 0}),
        ("update_actor", {"works": lambda *_: 9000}),
        (
            "update_actor",
            {"works": lambda step, phase: 9000 + step**3 * 10 if phase == "update_actor" else 0},
        ),
        ("generate", {"groups": [range(4)]}),
        ("update_actor", {"groups": [(0, 1), (2, 3)]}),
        ("compute_log_prob", {"groups": [(2, 3)]}),
    ],
)
def test_a_slow_worker_has_the_gain_of_a_rerun(job, phase, options):
    events, length = controlled(slow(phase), **options)
    verdict = load(job, whole(events))
    expected = gain(length, controlled(healthy, **options)[1])
    assert told(verdict, "ranks", "cause", "delay_ns", "waiters", "gain") == [
        ([1], phase, 30 * MS, [0, 2, 3], expected)
    ]
    assert verdict["minor"] == [] and verdict["inferred_barriers"] == 3 * STEPS
    assert verdict["replay"]["inferred"] > 0 and verdict["replay"]["error"] == 0
    assert ("caveat" in verdict) == ("groups" not in options)
    in_sections = judge(job, "--memory 1k")
    assert in_sections["sections"] == 2 and in_sections | {"sections": 1} == verdict


def test_the_next_slowest_worker_limits_the_gain(job):
    def second(rank, _step, phase):
        return 500 if (rank, phase) == (3, "generate") else 0

    events, length = controlled(lambda *at: slow("generate", steps=[5])(*at) * 3 + second(*at))
    verdict = load(job, whole(events))
    assert told(verdict, "ranks", "steps", "gain") == [([1], [5], gain(length, controlled(second)[1]))]


def test_the_controllers_own_time_is_a_bottleneck_and_no_ranks(job):
    events, length = controlled(slow("generate"), works=lambda *_: 9000)
    verdict = load(job, whole(events))
    share = pytest.approx(STEPS * (3 * 9200 + 200) / length, abs=1e-4)
    assert verdict["bottlenecks"] == [{"kind": "controller", "cause": None, "share": share}]
    assert [rank["time_ns"]["host"] for rank in verdict["ranks"]] == [
        STEPS * MS * n for n in (42, 72, 42, 42)
    ]
    assert "36 barriers are inferred" in job.tool("stragglers trace.h5").stdout
    job.tool("report trace.h5 -o report.html")
    assert "Controller: ranks spend 28% of the run" in (job.folder / "report.html").read_text()


@pytest.mark.parametrize("phase", ["generate", "update_actor"])
def test_in_discrete_mode_the_gain_is_a_share_of_the_phases(job, phase):
    events, _ = controlled(slow(phase), works=lambda *_: 9000, stagger=700, steps=4)
    for rank, own in enumerate(events):
        for window, (step, name) in enumerate(key for key in own if key[1]):
            task = own[step, name][0]
            header = {"host_name": "node", "distributedInfo": {"rank": rank, "world_size": RANKS}}
            save(job, f"in/{rank}-{window}.json", [task | {"name": f"ProfilerStep#{step}"}, task], **header)
    run_import(job)
    assert len(job.windows()) == 12
    verdict = judge(job)
    # The last worker gets each call 2.1 ms after the first, and the slow one 0.7 ms.
    expected = gain(42000 + 2 * 2100 + 700 + 30000, 42000 + 3 * 2100)
    assert told(verdict, "ranks", "cause", "gain") == [([1], phase, expected)]
    assert verdict["minor"] == [] and verdict["replay"]["error"] == 0


@pytest.mark.parametrize(("groups", "expected"), [((), "unknown"), ([range(4)], "none")])
def test_healthy_workers_name_nobody(job, groups, expected):
    noise = random.Random(1)
    verdict = load(job, whole(controlled(lambda *_: noise.randrange(900), groups=groups, stagger=20)[0]))
    assert (verdict["verdict"], verdict["findings"]) == (expected, [])


def test_a_call_to_one_worker_alone_is_its_delay_but_its_wait_for_the_call_is_not(job):
    events, length = controlled(healthy, works=lambda _, phase: 40000 if phase == "generate" else 0)
    for step in range(STEPS):
        generate = events[2][step, "generate"]
        generate.append(generate[0] | {"name": "save", "ts": generate[0]["ts"] + 30000, "dur": 30000})
    verdict = load(job, whole(events))
    assert told(verdict, "ranks", "cause", "delay_ns") == [([2], "save", 30 * MS)]
    assert verdict["findings"][0]["gain"] == gain(length, length - STEPS * 30000)


@pytest.mark.parametrize("options", ["--steps 3:9", "--time 0.11:0.7", "--ranks 1-3"])
def test_a_part_of_the_trace_has_the_same_worker(job, options):
    load(job, whole(controlled(slow("generate"))[0]))
    assert told(judge(job, options), "ranks", "cause") == [([1], "generate")]


def looping(rank, starts, phases, gap=200):
    """A rank that begins its steps at these times. `phases` gives their lengths in a step."""
    events = []
    for step, now in enumerate(starts[:-1]):
        events.append(host(f"ProfilerStep#{step}", now, starts[step + 1] - now))
        for name, length in phases(rank, step).items():
            events.append(host(name, now, length))
            now += length + gap
    return events


def jittery(step):
    return step * 7919 % 4000


TIMED = {
    "steady": lambda rank, _: {"work": 20000 + 30000 * (rank == 1)},
    "in phases": lambda rank, _: PHASES | {"update_actor": 14000 + 30000 * (rank == 1)},
    "nearly overrun": lambda rank, step: {"work": 95000 + jittery(step) if rank == 1 else 20000},
}


@pytest.mark.parametrize("phases", TIMED.values(), ids=TIMED)
def test_a_timer_is_no_controller(job, phases):
    verdict = load(job, [looping(rank, range(0, 1300000, 100000), phases) for rank in range(RANKS)])
    assert (verdict["verdict"], verdict["inferred_barriers"], verdict["minor"]) == ("unknown", 0, [])
    assert ("a timer may pace them" in verdict["reason"]) == (phases is not TIMED["nearly overrun"])


def test_a_timer_for_each_phase_is_no_controller(job):
    def works(_step, phase):
        return (
            60000
            - LATENCY * (2 if phase == "update_actor" else 1)
            - PHASES[phase]
            - 30000 * (phase == "generate")
        )

    verdict = load(job, whole(controlled(slow("generate"), works)[0]))
    assert verdict["inferred_barriers"] == 0 and "a timer may pace them" in verdict["reason"]


def test_a_controller_that_a_timer_paces_gains_nothing(job):
    events, _ = controlled(
        lambda rank, step, phase: slow("generate", 30000 + jittery(step))(rank, step, phase),
        works=lambda step, phase: 20000 - jittery(step) if phase == "update_actor" else 0,
    )
    verdict = load(job, whole(events))
    assert (verdict["verdict"], verdict["inferred_barriers"]) == ("unknown", 0)


@pytest.mark.parametrize("shift", [0, 7000, 33000])
def test_equal_periods_are_no_barrier(job, shift):
    def independent(rank):
        work, rest = (47000, 3000) if rank == 1 else (20000, 30000)
        lengths = [work + (1000 * (step % 2) - 500 if rank == 1 else 0) for step in range(STEPS)]
        starts = [sum(lengths[:step]) + step * rest for step in range(STEPS + 1)]
        return moved(looping(rank, starts, lambda _, step: {"work": lengths[step]}), shift * (rank % 2))

    verdict = load(job, [independent(rank) for rank in range(RANKS)])
    assert (verdict["verdict"], verdict["inferred_barriers"]) == ("unknown", 0)


def test_ranks_that_keep_their_lateness_through_a_pause_start_by_themselves(job):
    def independent(rank):
        noise, events, now = random.Random(rank), [], 0
        for step in range(STEPS):
            began = now
            for phase, length in PHASES.items():
                delay = slow("generate")(rank, step, phase)
                events.append(host(phase, now, length + delay + noise.randrange(300)))
                now += events[-1]["dur"] + (35000 - delay if phase == "generate" else 5000)
            events.append(host(f"ProfilerStep#{step}", began, now - began))
        return events

    verdict = load(job, [independent(rank) for rank in range(RANKS)])
    assert (verdict["verdict"], verdict["inferred_barriers"]) == ("unknown", 0)


def test_a_recorded_collective_explains_a_common_start(job):
    events, length = controlled(slow("update_actor"), groups=[range(4)])
    verdict = load(job, whole(events))
    assert verdict["inferred_barriers"] == 0 and "caveat" not in verdict
    assert told(verdict, "ranks", "gain") == [([1], gain(length, length - STEPS * 30000))]


def test_clocks_that_are_not_bounded_show_no_barrier(job):
    verdict = load(job, whole(controlled(slow("generate"))[0]), hosts="abcd")
    assert (verdict["verdict"], verdict["inferred_barriers"]) == ("unknown", 0)


@pytest.mark.parametrize(("delay", "barriers"), [(30000, 3 * STEPS), (150, 0)])
def test_a_wait_must_exceed_the_clock_bound(job, delay, barriers):
    events, _ = controlled(slow("generate", delay), groups=[range(4)])
    ranks = [moved(own, 5000000 * rank) for rank, own in enumerate(whole(events))]
    assert load(job, ranks, hosts="abcd")["inferred_barriers"] == barriers


@pytest.mark.parametrize("mode", ["stepping", "restarting-discrete"])
def test_real_workers(job, mode):
    program = ROOT / "tests/programs/controller.py"
    job.execute([sys.executable, program, mode, "generate", 100, 0, 8], PYTHONPATH=PACKAGE)
    job.await_end()
    verdict = judge(job)
    assert told(verdict, "ranks", "cause")[0] == ([1], "generate") and verdict["inferred_barriers"] > 0
    # A busy machine lengthens the run, but not the time that is saved.
    assert verdict["findings"][0]["gain"] * verdict["replay"]["measured_ns"] > 8 * 50 * MS
