"""`tracegather.on_alert`, and profiles that monitor or that meet a monitored run.

Most programs here append their own lines to the agent's file of alerts, so that they need no slowdown.
"""

import pytest
from harness import traced
from python_jobs import code_blocks, mpirun, program, reports, warnings

MONITOR = "--capture monitor"
HELPERS = """\
import queue, threading
MONITOR = {"capture": "monitor"}

def append(text):
    with open(tg._library.alerts_path(), "a") as file:
        file.write(text)

def alert(step):
    append(json.dumps({"step": step}) + "\\n")

def threads():
    return [thread.name for thread in threading.enumerate()[1:]]
"""


def run(job, text, options=MONITOR, ranks=None, status=0, **variables):
    """With None for the options there is no `run`."""
    command = program(job, HELPERS + text)
    launcher = mpirun(ranks) if ranks else []
    return job.execute(
        [*launcher, *(command if options is None else traced(command, options))], status, **variables
    )


def summarised(job, trace="trace.h5"):
    """Returns the steps that have a summary, by rank."""
    text = f"steps = tg.open({trace!r}).step_summaries()\n"
    text += "report([steps['rank'].tolist(), steps['step'].tolist()])"
    found = {}
    for rank, step in zip(*reports(job.execute(program(job, text)))[0], strict=True):
        if step >= 0:
            found.setdefault(rank, []).append(step)
    return found


@pytest.mark.parametrize("way", ["run", "profile"])
def test_the_manuals_function_hears_of_a_slow_rank(job, way):
    """The ranks use MPI, which is how they learn together that rank 0 has heard."""
    listening, profile = [
        block for block in code_blocks("python.md", "python") if "on_alert" in block or "job.prom" in block
    ]
    text = f"""{listening}
from mpi4py import MPI
heard = []
tg.on_alert(heard.append)
def batches():
    deadline = time.monotonic() + 60
    while not MPI.COMM_WORLD.allreduce(bool(heard) or time.monotonic() > deadline):
        with tg.annotate("load"):
            time.sleep(0.04 if RANK == 1 else 0.01)
        yield
loader = batches()
{profile if way == "profile" else "for batch in loader: tg.step()"}
"""
    # The profile replaces a recording of the whole run, which must leave no window behind.
    result = run(job, text, MONITOR if way == "run" else "", ranks=2)
    alert = job.info()["alerts"][0]
    assert [(finding["ranks"], finding["cause"]) for finding in alert["findings"]] == [([1], "load")]
    assert alert["window"] == 0
    assert result.stdout.splitlines()[0] == f"slowdown None {alert['message']}"
    assert job.files() == ["job.prom"] * (way == "profile") + ["trace.h5"]


def test_each_later_alert_comes_once_and_whole_on_another_thread(job):
    text = """
got = queue.Queue()
alert(0)
@tg.on_alert
def tell(alert):
    got.put([alert, threading.current_thread().name])
tg.on_alert(tell)
append('{"step": 1}\\n{"step": 2, "message": "\\u00e9')
report(got.get())
append('"}\\n')
report(got.get())
report(threads())
"""
    name = "tracegather alerts"
    assert reports(run(job, text)) == [[{"step": 1}, name], [{"step": 2, "message": "é"}, name], [name]]


def test_an_alert_just_before_the_exit_is_delivered(job):
    assert reports(run(job, "tg.on_alert(report)\nalert(1)")) == [{"step": 1}]


@pytest.mark.parametrize("options, expected", [(MONITOR, [0, 1]), ("", [0, 0]), (None, [0, 0])])
def test_only_a_monitored_rank_0_has_a_thread(job, options, expected):
    result = run(job, "tg.on_alert(print)\nreport(len(threads()))", options, ranks=2)
    assert sorted(reports(result)) == expected


def test_a_function_that_fails_or_hangs_affects_neither_the_others_nor_the_exit(job):
    text = """
got, entered = queue.Queue(), threading.Barrier(3)
@tg.on_alert
def fail(alert):
    got.put(alert["step"])
    raise SystemExit(9) if alert["step"] == 1 else KeyError("lost")
@tg.on_alert
def sleep(alert):
    entered.wait()
    time.sleep(10000)
@tg.on_alert
def chatter(alert):
    entered.wait()
    while True:
        sys.stdout.buffer.write(b" " * 9000)
alert(1)
alert(2)
steps = [got.get(), got.get()]
entered.wait()
sys.exit(sum(steps))
"""
    command = traced(program(job, HELPERS + text), MONITOR)
    result = job.execute(["sh", "-c", 'exec "$@" >/dev/null', "sh", *command], status=3)
    assert warnings(result) == ["tracegather: a function of on_alert has failed:"] * 2
    assert "SystemExit: 9" in result.stderr and "KeyError: 'lost'" in result.stderr


def test_a_worker_that_runs_the_script_again_repeats_no_alert(job):
    text = """
import multiprocessing
tg.on_alert(lambda alert: report([__name__, alert]))
if __name__ == "__main__":
    tg.step()
    worker = multiprocessing.get_context("spawn").Process(target=os.getpid)
    worker.start()
    worker.join()
else:
    alert(1)
    sys.modules["tracegather._alerts"]._finish()
"""
    assert reports(run(job, text)) == [["__main__", {"step": 1}]]


def test_mistakes_raise_at_once(job):
    text = """
async def later(alert): ...
from tracegather._callback import TrainerProfile
for mistake in (
    lambda: tg.on_alert("mail"),
    lambda: tg.on_alert(later),
    lambda: tg.profile(settings={**MONITOR, "on_alert": print}),
    lambda: tg.profile(settings=MONITOR, start_step=3),
    lambda: tg.profile(settings={"metrics": "job.prom"}),
    lambda: TrainerProfile(start_step=3, settings=MONITOR),
):
    try:
        mistake()
    except (TypeError, ValueError) as error:
        report(str(error).partition(" <")[0])
"""
    assert reports(run(job, text, None)) == [
        "on_alert takes a plain function, not 'mail'",
        "on_alert takes a plain function, not",
        "the setting on_alert is a shell command; give a function to tracegather.on_alert",
        "capture monitor cannot be combined with steps",
        "metrics needs capture monitor",
        "a callback that monitors follows every step, so none can be chosen",
    ]


@pytest.mark.parametrize("options", [None, "", MONITOR], ids=["alone", "under run", "under a monitor"])
def test_a_profile_monitors_from_each_start_to_its_stop(job, options):
    text = """
tg.on_alert(report)
profiler = tg.profile(settings=MONITOR, first_step=100, on_trace_ready=print)
for steps in (6, 4):
    with profiler:
        loop(profiler, steps)
    with tg.annotate("between"):
        pass
if RANK == 0:
    alert(1)
"""
    result = run(job, text, options, ranks=2)
    assert (reports(result), warnings(result), job.files()) == ([{"step": 1}], [], ["trace.h5"])
    assert summarised(job) == {rank: list(range(100, 110)) for rank in range(2)}
    assert (job.info()["complete"], job.info()["windows"]) == (True, [])


def test_profiles_that_monitor_and_others_take_turns(job):
    text = """
for name, settings in (("a", {}), ("b", MONITOR), ("c", {})):
    with tg.profile(name=name, settings=settings) as profiler:
        loop(profiler, 3)
"""
    assert warnings(run(job, text, None)) == []
    assert [len(job.info(f"{name}.h5")["windows"]) for name in "abc"] == [1, 0, 1]
    assert [summarised(job, f"{name}.h5") for name in "abc"] == [{}, {0: [0, 1, 2]}, {}]


def test_the_step_numbers_of_a_monitored_trace_never_go_back(job):
    text = """
for _ in range(2):
    with tg.profile(settings=MONITOR) as profiler:
        loop(profiler, 2)
        profiler.step_num = 0
        loop(profiler, 1)
with tg.profile(settings=MONITOR) as profiler:
    profiler.step_num = 50
    loop(profiler, 2)
with tg.profile("next.h5", settings=MONITOR, first_step=53) as profiler:
    loop(profiler, 2)
"""
    run(job, text, None)
    assert (summarised(job), summarised(job, "next.h5")) == ({0: [*range(6), 50, 51]}, {0: [53, 54]})


def test_a_trainers_callback_monitors_every_step(job):
    text = """
from tracegather._callback import TrainerProfile
callback = TrainerProfile(settings=MONITOR)
callback._start(7)
for step in range(7, 11):
    callback._advance(step)
    callback._enter("train_batch")
callback._stop()
"""
    run(job, text, None)
    assert summarised(job) == {0: [7, 8, 9, 10]}


@pytest.mark.parametrize("way", ["option", "variable"])
def test_other_profiles_leave_a_monitored_run_alone(job, way):
    text = """
for keywords in ({"schedule": tg.schedule(active=2)}, {"discrete": True, "output": "other.h5"}):
    with tg.profile(**keywords) as profiler:
        for _ in range(3):
            tg.step()
            loop(profiler, 1)
    report(profiler.export_chrome_trace("window.json"))
"""
    options, variable = (MONITOR, "") if way == "option" else ("", "monitor")
    variables = {"TRACEGATHER_CAPTURE": variable, "TRACEGATHER_ON_ALERT": "cat"}
    result = run(job, text, f"{options} --mpi agent", ranks=2, **variables)
    assert warnings(result) == [
        "tracegather: this job runs under --capture monitor, so its profiles record nothing of their own"
    ]
    assert (reports(result), job.files()) == ([False] * 4, ["trace.h5"])
    assert summarised(job) == {rank: list(range(6)) for rank in range(2)}


def test_a_profiles_schedule_wins_over_the_variables_of_a_monitor(job):
    text = "with tg.profile(start_step=1, end_step=3) as profiler: loop(profiler, 4)"
    run(job, text, None, TRACEGATHER_CAPTURE="monitor", TRACEGATHER_METRICS="job.prom")
    assert (job.windows(), job.files()) == ([(1, 2)], ["trace.h5"])
