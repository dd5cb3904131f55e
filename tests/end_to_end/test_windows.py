import os
import signal

import pytest
from harness import PROGRAMS, messages, script, traced, wait_until

SCHEDULES = [
    ("--wait 1 --warmup 2 --active 3", [(3, 5), (9, 11)]),
    ("--wait 1 --warmup 2 --active 3 --repeat 1", [(3, 5)]),
    ("--wait 4", [(5, 5), (11, 11)]),
    ("--every 5 --active 2", [(3, 4), (8, 9), (13, 13)]),
    ("--warmup 0 --active 7", [(0, 6), (7, 13)]),
    ("--steps 2:5", [(2, 4)]),
    ("--steps 12:99", [(12, 13)]),
    ("--wait 1 --warmup 2 --active 3 --first-step 1000", [(1000, 1001), (1005, 1007), (1011, 1013)]),
]


@pytest.mark.parametrize("step", ["push step {} pop", "begin step {} end", "step {}"])
@pytest.mark.parametrize("options, windows", SCHEDULES)
def test_schedules(job, step, options, windows):
    marker = "" if step.startswith("step") else "--step-range step"
    job.run(
        script(f"work setup 0 repeat 14 [ {step.format('work inner 0')} ]", "script"), f"{marker} {options}"
    )
    info = job.info()
    assert info["windows"] == [
        {"first_step": first, "last_step": last, "events": 2 * (last - first + 1), "complete": True}
        for first, last in windows
    ]
    events = job.chrome().events
    steps = [step for first, last in windows for step in range(first, last + 1)]
    assert [event.args for event in events if event.name == "inner"] == [{"step": step} for step in steps]
    assert not [event for event in events if "unfinished" in event.args]


def test_a_window_opens_and_closes_with_its_steps_ranges(job):
    text = "push epoch repeat 4 [ mark before push step at 2 [ begin lingering ] pop mark after ] end pop"
    job.run(script(text, "script"), "--step-range step --steps 1:3")
    events = job.chrome().events
    assert [(event.name, event.args) for event in events] == [
        ("step", {"step": 1}),
        ("after", {"step": 1}),
        ("before", {"step": 1}),
        ("step", {"step": 2}),
        ("lingering", {"step": 2, "unfinished": True}),
    ]


def test_the_whole_run_is_shipped_in_windows_with_ranges_intact(job):
    job.run(script("push all repeat 20 [ work tick 20 ] pop", "script"), "--window-seconds 0.05")
    info = job.info()
    assert len(info["windows"]) > 1 and info["events"] == 21 and set(job.windows()) == {(None, None)}
    (whole,), ticks = job.chrome().named("all"), job.chrome().named("tick")
    assert whole.start < ticks[0].start and ticks[-1].end < whole.end and whole.args == {}


def test_many_short_windows(job):
    job.run(script("repeat 10000 [ push step pop ]", "script"), "--step-range step --warmup 0")
    assert job.windows() == [(step, step) for step in range(10000)]


def test_capture_by_api(job):
    text = "stop mark out repeat 2 [ start start mark in stop mark out ] start mark in"
    job.run(script(text, "script"), "--capture api")
    assert [window["events"] for window in job.info()["windows"]] == [1, 1, 1] and job.counts() == {
        (0, "in"): 3
    }


def test_a_signal_opens_a_window_of_steps(job):
    text = f"repeat 12 [ push step at 3 [ raise {signal.SIGUSR1:d} ] at 4 [ raise {signal.SIGUSR1:d} ] pop ]"
    job.run(script(text, "script"), "--step-range step --capture trigger --trigger-signal USR1 --active 3")
    assert job.windows() == [(4, 6)]


def test_a_signal_opens_a_window_of_time(job):
    options = "--capture trigger --trigger-signal SIGUSR2 --window-seconds 0.1"
    process = job.start(traced(script("mark early announce pid await done mark late", "script"), options))
    job.announced("pid", 0)
    os.kill(process.pid, signal.SIGUSR2)
    wait_until(lambda: (job.live_info() or {}).get("windows"), "the window")
    (job.folder / "done").touch()
    job.finish(process)
    assert job.info()["windows"] == [{"first_step": None, "last_step": None, "events": 0, "complete": True}]


@pytest.mark.parametrize(
    "options, hint",
    [
        ("--step-range iteration --active 2", "no range was named 'iteration'"),
        ("--step-range step --steps 7:9", "steps 0 to 2"),
        ("--ranks 4-7", "names none"),
    ],
)
def test_an_empty_trace_is_explained(job, options, hint):
    (message,) = messages(job.run(script("repeat 3 [ push step pop ]", "script"), options))
    assert hint in message and job.info()["complete"] and job.windows() == []
    assert job.chrome().events == [] and len(job.chakra().ranks[0]) == 1


@pytest.mark.parametrize("under_run", [True, False])
def test_the_c_api(job, under_run):
    command = [PROGRAMS / "api-user"]
    result = job.execute(traced(command) if under_run else command, TRACEGATHER_STEPS="2:4")
    assert (result.stdout, result.stderr, job.info()["complete"]) == ("flush 0\n", "", True)
    assert [(event.phase, event.name, event.args) for event in job.chrome().own()] == [
        ("X", "step 2", {"step": 2}),
        ("X", "request", {"step": 2}),
        ("X", "solve", {"step": 2}),
        ("C", "residual", {"value": 0.25}),
        ("i", "", {"step": 2}),
        ("X", "step 3", {"step": 3}),
        ("X", "request", {"step": 3}),
        ("X", "solve", {"step": 3}),
        ("i", "residual", {"value": "nan", "step": 3}),
        ("i", "", {"step": 3}),
    ]


def test_a_linked_mpi_program_needs_no_run(job):
    command = script("init repeat 3 [ step work solve 0 barrier ] finalize", "script-linked")
    job.execute(["mpirun", "-n", 2, *command], TRACEGATHER_STEPS="1:2")
    assert job.counts() == {(rank, name): 1 for rank in (0, 1) for name in ("step 1", "solve", "MPI_Barrier")}


@pytest.mark.parametrize("mode", ["auto", "agent"])
def test_a_linked_program_without_mpi_needs_no_run(job, mode):
    job.execute(["mpirun", "-n", 2, PROGRAMS / "api-user"], TRACEGATHER_MPI=mode)
    info = job.info()
    assert (info["complete"], info["ranks"], len(job.chrome().named("solve"))) == (True, [0, 1], 8)


@pytest.mark.parametrize("variables, warnings", [({"TRACEGATHER_OFF": 1}, 0), ({"TRACEGATHER_WAIT": "x"}, 2)])
def test_a_linked_program_can_run_untraced(job, variables, warnings):
    result = job.execute([PROGRAMS / "api-user"], **variables)
    assert (result.stdout, len(messages(result)), job.files()) == ("flush 2\n", warnings, [])


def test_a_column_that_begins_with_thousands_of_zeros_can_be_read(job):
    """The second chunk of steps does, which takes ISA-L down a path of its own."""
    job.run(script("repeat 3 [ push step repeat 6500 [ mark m ] pop ]", "script"), "--step-range step")
    assert job.counts() == {(0, "step"): 3, (0, "m"): 19500}
