"""What --capture monitor keeps of real jobs: a summary of every step, and the windows that are asked for."""

import os
import re
import signal

import pytest
from harness import TRACEGATHER, script, traced, wait_until
from monitored_jobs import finish, start, summaries

MONITOR = "--capture monitor"


def adds_up(summary):
    times = (
        value for (kind, _), value in summary.values.items() if kind in ("work", "communication", "tracer")
    )
    return sum(times) == summary.length


def names(summary):
    return {name for kind, name in summary.values if kind == "work"} - {""}


@pytest.mark.parametrize(
    ("step", "options"),
    [("push step {} pop", "--step-range step"), ("step {}", ""), ("{} barrier", "--step-range MPI_Barrier")],
)
def test_every_step_leaves_a_summary_that_adds_up(job, step, options):
    body = "push outer work load 2 work solve 1 pop allreduce bcast 0"
    result = job.run(
        script(f"init push all repeat 60 [ {step.format(body)} ] pop finalize"), f"{MONITOR} {options}", 2
    )
    assert (result.stderr, job.files()) == ("", ["trace.h5"])
    info = job.info()
    assert (info["events"], info["windows"], info["complete"]) == (0, [], True)
    found = summaries(job)
    for rank in (0, 1):
        assert [summary.step for summary in found[rank]] == list(range(60))
        assert all(map(adds_up, found[rank]))
        for summary in found[rank][:59]:
            assert names(summary) == {"outer", "load", "solve"}
            assert summary.values["work", "load"] >= 2_000_000
            assert summary.values["operations", ""] == (3 if "Barrier" in options else 2)


def test_a_job_without_steps_is_summarised_by_time(job):
    job.run(script("init repeat 50 [ on 1 [ work solve 20 ] allreduce ] finalize"), MONITOR, 2)
    found = summaries(job)
    for rank, busiest in ((0, ("communication", "")), (1, ("work", "solve"))):
        assert len(found[rank]) >= 8
        assert {(summary.step, summary.length) for summary in found[rank]} == {(-1, 100_000_000)}
        assert all(map(adds_up, found[rank]))
        assert 2 * sum(summary.values[busiest] for summary in found[rank]) > 100_000_000 * len(found[rank])


def test_a_step_of_more_events_than_may_wait_still_adds_up(job):
    text = "init step work first 1 repeat 400000 [ push tiny pop barrier ] work last 1 step finalize"
    job.run(script(text), MONITOR, 1)
    summary = summaries(job)[0][0]
    assert (summary.step, names(summary), summary.values["operations", ""]) == (
        0,
        {"first", "tiny", "last"},
        400000,
    )
    assert adds_up(summary)


def test_a_summary_stays_small_whatever_the_names(job):
    ranges = " ".join(f"push part_{number} pop" for number in range(300))
    job.run(script(f"repeat 3 [ step {ranges} work solve 20 ] step", "script"), MONITOR)
    for summary in summaries(job)[0][:3]:
        assert len(names(summary)) == 13 and {"solve", "part_*", "(other names)"} <= names(summary)
        assert adds_up(summary)


def test_summaries_reach_the_trace_while_a_job_without_mpi_runs(job):
    process = start(job, script("until go [ step sleep 20 ]", "script"), ranks=2)
    wait_until(job.live_info, "the trace")
    wait_until(lambda: len(summaries(job)) == 2, "both ranks' summaries")
    finish(job, process)
    for own in summaries(job).values():
        assert [summary.step for summary in own] == list(range(len(own)))


def test_trigger_keeps_the_same_steps_of_all_ranks(job):
    text = "init announce ready all-until go [ step work solve 10 allreduce ] finalize"
    process = start(job, script(text), ranks=2)
    job.announced("ready", 1)
    wait_until(lambda: job.live_info() and summaries(job), "summaries")
    first, last = map(int, re.findall(r"\d+", job.tool("trigger trace.h5 --steps 4").stdout))
    wait_until(lambda: [window["complete"] for window in job.info()["windows"]][:1] == [True], "the window")
    finish(job, process)
    assert job.windows()[0] == (first, last) == (first, first + 3)
    solving = [(event.rank, event.name) for event in job.chrome("--windows 0").own() if event.name == "solve"]
    assert sorted(solving) == [(0, "solve")] * 4 + [(1, "solve")] * 4


def test_a_killed_job_keeps_its_summaries_and_merge_adds_the_last(job):
    text = "init repeat 150 [ step work solve 10 allreduce ] step announce ready await never"
    process = job.start(traced(script(text), MONITOR, 2))
    for rank in (0, 1):
        job.announced("ready", rank)
    job.kill_outright()
    job.finish(process, status=None)
    job.tool("merge trace.h5")
    for own in summaries(job).values():
        steps = [summary.step for summary in own]
        assert steps == sorted(set(steps)) and 149 in steps
        assert all(adds_up(summary) and names(summary) == {"solve"} for summary in own if summary.step < 150)


def test_the_job_goes_on_when_the_monitors_agent_dies(job):
    process = start(
        job, script("init announce ready all-until go [ step sleep 5 ] finalize print done"), ranks=2
    )
    job.announced("ready", 0)
    os.kill(job.agents()[0], signal.SIGKILL)
    assert finish(job, process).stdout.count("done") == 2


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--on-alert true", "--on-alert needs --capture monitor"),
        ("--metrics m.prom", "--metrics needs --capture monitor"),
        ("--capture monitor --every 10", "--capture monitor cannot be combined with --every"),
        ("--capture monitor --defer", "--capture monitor cannot be combined with --defer"),
    ],
)
def test_options_that_do_not_fit_are_refused(job, options, complaint):
    result = job.execute([TRACEGATHER, "run", *options.split(), "--", "true"], status=2)
    assert result.stderr == f"tracegather: {complaint}\n"
