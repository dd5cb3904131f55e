"""What `info` and the Python package show of step summaries and alerts, on traces with chosen rows."""

import json

import pytest
from harness import messages, script
from python_jobs import program, reports
from summed_jobs import (
    BLOCKED,
    COLLECTING,
    COMMUNICATION,
    GPU_OPERATIONS,
    LENGTH,
    MPI,
    MS,
    NCCL,
    OPERATIONS,
    RUNNABLE,
    RUNNING,
    SENT,
    START,
    TRACER,
    WORK,
    write,
)

LATER_KIND = 200

# The first is longer than a row of the table, and its text could drive a terminal.
ALERTS = [
    {
        "kind": "slowdown",
        "step": 9,
        "findings": [{"message": "not this one", "cause": "é" * 300}],
        "message": "Rank 1 is slow in \x1b[2Jload.",
    },
    {"kind": "recovery", "step": 12, "findings": [], "message": "The job has recovered."},
]


def summarised(rank, steps, on_gpu):
    """Each step takes 100 ms, of which rank 1 works for 20 ms more and so waits for 20 ms less."""
    lines = [("members", 0xAB, MPI, 0, 1, 2), ("members", 0xCD, NCCL, rank, 1, 1)]
    for index, step in enumerate(steps):
        times = [(LENGTH, 100, "", -1), (WORK, 10, "", -1), (WORK, 40 + 20 * rank, "load", -1)]
        times += [(COMMUNICATION, 44 - 20 * rank, "", 0), (COMMUNICATION, 3, "", 1)]
        times += [(COMMUNICATION, 2, "", -1), (TRACER, 1, "", -1), (LATER_KIND, 7, "", -1)]
        times += [(RUNNING, 60, "", -1), (RUNNABLE, 25, "", -1), (BLOCKED, 15, "", -1)]
        rows = [(kind, value * MS, *rest) for kind, value, *rest in [*times, (COLLECTING, 5, "", -1)]]
        for kind, value, name, subject in [*rows, (OPERATIONS, 6, "", -1), (GPU_OPERATIONS, on_gpu, "", -1)]:
            lines.append(("row", kind, step, START + 100 * index * MS, value, subject, name))
    return [*lines, ("row", SENT, -1, START, 9, 1 - rank, ""), ("store", rank, 1)]


def write_monitored(job, steps=(range(5, 15), range(5, 13)), alerts=None, on_gpu=4):
    lines = [line for rank, own in enumerate(steps) for line in summarised(rank, own, on_gpu)]
    if alerts is None:
        alerts = [json.dumps(alert, ensure_ascii=False) for alert in ALERTS]
    lines += [("alert", alert) for alert in alerts]
    write(job, lines, len(steps))


def read(job, text):
    first = "trace = tg.open('trace.h5')\n"
    first += "def rows(columns): return list(zip(*(column.tolist() for column in columns.values())))\n"
    return reports(job.execute(program(job, first + text)))


def section(job, title):
    lines = job.tool("info trace.h5").stdout.splitlines()
    first = next(index for index, line in enumerate(lines) if line.startswith(title))
    end = next(index for index in range(first + 1, len(lines)) if not lines[index].startswith(" "))
    return [line[10:] for line in lines[first:end]]


def test_info_shows_the_steps_and_the_alerts(job):
    write_monitored(job)
    info = job.info()
    assert info["summaries"] == {"steps": 10, "first_step": 5, "last_step": 14}
    assert (info["alerts"], info["events"], info["duration_ns"]) == (ALERTS, 0, 1000 * MS)
    assert section(job, "summaries") == ["10 steps (5-14) in 1.00 s"]
    assert section(job, "alerts") == [
        "2",
        r"slowdown at step 9: Rank 1 is slow in \x1b[2Jload.",
        "recovery at step 12: The job has recovered.",
    ]


def test_info_does_not_count_steps_that_no_rank_has(job):
    write_monitored(job, (range(3), range(10, 12)), alerts=[])
    assert job.info()["summaries"] == {"steps": 5, "first_step": 0, "last_step": 11}
    assert section(job, "alerts") == ["none"]


def test_info_of_a_job_without_steps(job):
    write_monitored(job, ([-1] * 4, [-1] * 4))
    assert job.info()["summaries"] == {"steps": 0, "first_step": None, "last_step": None}
    assert section(job, "summaries") == ["no steps, so one for each 100.0 ms of 400.0 ms"]


def test_info_of_a_monitored_job_that_had_nothing_to_summarise(job):
    job.run(script("mark m", "script"), "--capture monitor")
    assert section(job, "summaries") == ["none; they begin with a job's first step or communication"]
    assert (section(job, "events"), section(job, "alerts")) == (["0 in 0 windows"], ["none"])


def test_info_shortens_a_long_list_of_alerts(job):
    write_monitored(job, alerts=[json.dumps({"kind": "stall", "step": n, "message": "m"}) for n in range(20)])
    lines = [f"stall at step {step}: m" for step in range(20)]
    assert section(job, "alerts") == ["20", *lines[:11], "...", lines[-1]]
    assert len(job.info()["alerts"]) == 20


@pytest.mark.parametrize("text", ['{"message": "cut', '"text"', '{"message": "a"}], "complete": [{}'])
def test_a_damaged_alert_is_left_out(job, text):
    write_monitored(job, alerts=[text, json.dumps(ALERTS[1])])
    result = job.tool("info trace.h5 --json")
    assert json.loads(result.stdout)["alerts"] == ALERTS[1:]
    assert messages(result) == ["tracegather: trace.h5: alert 0 is damaged, and is left out"]
    assert section(job, "alerts") == ["1", "recovery at step 12: The job has recovered."]


def test_another_trace_has_no_summaries_and_no_alerts(job):
    job.run(script("mark m", "script"))
    assert (job.info()["summaries"], job.info()["alerts"]) == (None, [])
    assert not {"summaries", "alerts"} & set(job.tool("info trace.h5").stdout.split())
    tables = "trace.step_summaries(), trace.phase_times(), trace.communication_times()"
    assert read(job, f"report([*map(rows, [{tables}]), trace.alerts()])") == [[[]] * 4]


def test_the_packages_tables(job):
    write_monitored(job)
    text = """
for table in (trace.step_summaries, trace.phase_times, trace.communication_times):
    report([list(table()), rows(table(ranks=1, steps=6))])
report(trace.alerts())
"""
    steps, phases, communication, alerts = read(job, text)
    key = [1, 6, START + 100 * MS]
    times = {"duration": 100, "work": 70, "communication": 29, "tracer": 1}
    times |= {"running": 60, "runnable": 25, "blocked": 15, "gc": 5}
    assert steps == [
        ["rank", "step", "start", *times, "operations", "gpu_operations"],
        [[*key, *(time * MS for time in times.values()), 6, 4]],
    ]
    assert phases == [
        ["rank", "step", "start", "name", "duration"],
        [[*key, "", 10 * MS], [*key, "load", 60 * MS]],
    ]
    assert communication == [
        ["rank", "step", "start", "communicator", "members", "duration"],
        [
            [*key, "00000000000000ab", "0-1", 24 * MS],
            [*key, "00000000000000cd", "", 3 * MS],
            [*key, "", "", 2 * MS],
        ],
    ]
    assert alerts == ALERTS


def test_the_packages_selections(job):
    write_monitored(job)
    text = """
for selection in ({}, {"steps": range(12, 14)}, {"ranks": 0, "time": (0.1, 0.25)}, {"steps": 99}):
    report([row[:2] for row in rows(trace.step_summaries(**selection))])
"""
    assert read(job, text) == [
        [[rank, step] for rank, end in enumerate((15, 13)) for step in range(5, end)],
        [[0, 12], [0, 13], [1, 12]],
        [[0, 6], [0, 7]],
        [],
    ]


def test_the_other_tables_of_a_trace_without_events_are_empty(job):
    write_monitored(job)
    text = """
tables = trace.events(args=True, sites=True), trace.samples(), trace.thread_times(), trace.readings()
report([*map(rows, tables), len(trace.frame())])
"""
    assert read(job, text) == [[[], [], [], [], 0]]


def test_the_analyses_of_a_trace_without_events(job):
    write_monitored(job, (range(40), range(40)), on_gpu=0)
    text = """
report([[finding["ranks"], finding["cause"]] for finding in trace.stragglers()["findings"]])
report(trace._repr_html_().startswith("<iframe"))
for needs_events in (trace.summary, lambda: trace.convert("chrome", "trace.json")):
    try:
        needs_events()
    except tg.TraceError as error:
        report("summaries" in str(error))
"""
    assert read(job, text) == [[[[1], "load"]], True, True, True]
