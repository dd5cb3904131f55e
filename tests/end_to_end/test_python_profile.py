"""The Python package in one process: control, annotations and reading."""

import json
import re
from collections import Counter
from html.parser import HTMLParser

import pytest
from harness import PROGRAMS, ROOT, messages, script
from python_jobs import mpirun, program, reports, steps_of, warnings


@pytest.mark.parametrize(
    "arguments, windows",
    [
        ("schedule=tg.schedule(wait=1, warmup=1, active=2), first_step=1000", [(1002, 1003), (1006, 1007)]),
        ("schedule=tg.schedule(every=4, active=1), first_step=2", [(3, 3), (7, 7), (11, 11)]),
        ("schedule=tg.schedule(warmup=0, active=2, skip_first=3, repeat=2)", [(3, 4), (5, 6)]),
        ("schedule=tg.schedule(warmup=0, active=4)", [(0, 3), (4, 7), (8, 9)]),
        ("schedule=tg.schedule(warmup=0, active=5)", [(0, 4), (5, 9)]),
        ("start_step=3, end_step=6", [(3, 5)]),
        ("start_step=8", [(8, 9)]),
        ("start_step=4, end_step=4", [(4, 4)]),
        ("", [(0, 9)]),
    ],
)
def test_schedules(job, arguments, windows):
    result = job.execute(program(job, f"with tg.profile({arguments}) as profiler: loop(profiler, 10)"))
    assert job.windows() == windows and job.info()["complete"] and job.files() == ["trace.h5"]
    assert steps_of(job) == {0: [step for first, last in windows for step in range(first, last + 1)]}
    assert [re.sub(r"[\d.]+ ms", "N ms", line) for line in messages(result)] == [
        f"tracegather: the trace goes to {job.trace}",
        *(f"tracegather: closing window {window} took N ms on rank 0" for window in range(len(windows))),
    ]


def test_bad_arguments_raise_at_once_with_the_reason(job):
    cases = {
        "tg.schedule(active=0)": "ValueError: active: '0' is not a whole number from 1 to 2^35",
        "tg.schedule(skip_first=-1)": "ValueError: skip_first: '-1' is not a whole number from 0 to 2^35",
        "tg.schedule(every=3, warmup=2, active=2)": "ValueError: every 3 is less than warmup 2 plus active 2",
        "tg.schedule(every=9, wait=1)": "ValueError: every cannot be combined with wait",
        "tg.schedule(wait=1.5)": "TypeError: wait must be a whole number, not 1.5",
        "tg.profile(schedule=3)": "TypeError: schedule must come from tracegather.schedule, not be 3",
        "tg.profile(start_step=5, end_step=4)": "ValueError: end_step 4, the first step left out,",
        "tg.profile(end_step=0)": "ValueError: end_step 0, the first step left out,",
        "setattr(tg.profile(), 'step_num', -1)": "ValueError: step_num is -1, but steps count from 0",
        "tg.profile().start(1, profile_step=1)": "ValueError: step and profile_step both",
        "tg.profile().export_chrome_trace('a')": "RuntimeError: export_chrome_trace has nothing to export",
        "tg.profile(profiler_kwargs=['with_flops'])": "TypeError: profiler_kwargs must be a dict",
        "tg.profile(execution_trace='s3://bucket')": "ValueError: execution_trace takes a folder and not",
        "tg.profile_function('name')": "TypeError: profile_function takes a function and keywords",
        "tg.profile(schedule=tg.schedule(), end_step=5)": "ValueError: schedule cannot be combined",
        "tg.profile(ranks='a')": "ValueError: ranks: 'a' is not 'all' or a list",
        "tg.profile(activities=['tpu'])": "ValueError: activities must be some of cpu, gpu",
        "tg.profile('a.h5', name='b')": "ValueError: output and name both",
        "tg.profile('.')": "ValueError: output '.' is a folder",
        "tg.profile(output_dir='s3://bucket')": "ValueError: the trace is written as the job runs",
        "tg.profile(settings={'spool': 1})": "ValueError: unknown option 'spool=1'",
    }
    text = f"""
        for case in {list(cases)}:
            try:
                eval(case)
            except Exception as error:
                report(f"{{type(error).__name__}}: {{error}}")
        """
    result = job.execute(program(job, text))
    found = [line[: len(wanted)] for line, wanted in zip(reports(result), cases.values(), strict=True)]
    assert found == list(cases.values()) and result.stderr == "" and job.files() == []


@pytest.mark.parametrize(
    "arguments, variables", [("enabled=False", {}), ("ranks=[]", {}), ("", {"TRACEGATHER_OFF": 1})]
)
def test_a_disabled_profile_leaves_nothing_and_loads_nothing(job, arguments, variables):
    text = f"""
        report([name for name in ("torch", "numpy", "h5py", "mpi4py") if name in sys.modules])
        import nvtx
        with tg.profile({arguments}) as profiler, nvtx.annotate("outer"):
            loop(profiler, 3)
            report(os.listdir(os.environ["TRACEGATHER_SPOOL_DIR"]))
        assert profiler.export_chrome_trace("window.json") is False
        """
    result = job.execute(program(job, text), **variables)
    assert reports(result) == [[], []] and result.stderr == "" and job.files() == []


def test_the_traced_process_gains_no_hdf5_zlib_or_mpi(job):
    text = """
        with tg.profile() as profiler:
            loop(profiler, 2)
        report(sorted(mapped() - before))
        """
    # Some builds of Python have zlib from the start.
    first = "mapped = lambda: {line.split('/')[-1] for line in open('/proc/self/maps')}; before = mapped()"
    python, path = program(job, text, first)
    for loaded in reports(job.execute([*mpirun(2), python, "-S", path])):
        assert {
            name.split(".")[0] for name in loaded if re.match(r"lib(z\.|hdf5|mpi|isal|cu|trace)", name)
        } == {"libtracegather"}


def test_where_the_trace_goes(job):
    text = """
        whole = os.path.abspath("whole.h5")
        for arguments in [{}, {"name": "named"}, {"name": "moved", "output_dir": "given"}, {"output": whole}]:
            with tg.profile(**arguments) as profiler:
                loop(profiler, 1)
            report(os.path.relpath(profiler.output))
        """
    paths = ["default/trace.h5", "default/named.h5", "given/moved.h5", "whole.h5"]
    assert reports(job.execute(program(job, text), TRACEGATHER_OUTPUT_DIR="default")) == paths
    for path in paths:
        assert steps_of(job, trace=path) == {0: [0]} and job.info(path)["complete"]


def test_starts_and_stops_add_windows(job):
    text = """
        profiler = tg.profile()
        @profiler
        def call(value):
            with tg.annotate("work"), profiler:
                return value
        report([call(1), call(2), call.__name__])
        loop(profiler, 2)
        profiler.start(step=40)
        profiler.start()
        with tg.profile("ignored.h5"):
            loop(profiler, 2)
        profiler.stop()
        profiler.stop()
        profiler.start()
        loop(profiler, 1)
        """
    result = job.execute(program(job, text))
    assert reports(result) == [[1, 2, "call"]] and job.files() == ["trace.h5"]
    assert job.windows() == [(0, 0), (1, 1), (40, 41), (42, 42)]
    assert warnings(result) == [
        "tracegather: a profile is running already, so a second one records nothing of its own"
    ]


def test_a_decorators_trace_can_be_named_after_its_function(job):
    text = """
        def generate(): tg.mark("work")
        def encode(): tg.mark("work")
        tg.profile_function(generate)()
        tg.profile_function(output_dir="folder", name=None)(encode)()
        tg.profile_function(name="given")(encode)()
        tg.profile()(encode)()
        """
    job.execute(program(job, text))
    assert job.files() == ["folder", "generate.h5", "given.h5", "trace.h5"]
    assert steps_of(job, trace="generate.h5") == steps_of(job, trace="folder/encode.h5") == {0: [0]}


@pytest.mark.parametrize(
    "arguments, before, windows",
    [
        ("schedule=tg.schedule(every=4, warmup=3)", "", [(107, 107), (111, 111)]),
        ("schedule=tg.schedule(warmup=0, active=4)", "", [(105, 107), (108, 111)]),
        ("schedule=tg.schedule(warmup=0, active=4)", "loop(profiler, 1)", [(0, 0), (105, 107), (108, 111)]),
        ("", "", [(105, 111)]),
        ("first_step=106", "loop(profiler, 2)", [(106, 107), (105, 111)]),
    ],
)
def test_setting_step_num(job, arguments, before, windows):
    text = f"""
        with tg.profile(on_trace_ready=lambda profiler: report(profiler.window), {arguments}) as profiler:
            {before}
            profiler.step_num = 105
            loop(profiler, 7)
        later = tg.profile("later.h5")
        later.step_num = 7
        with later:
            loop(later, 1)
        """
    assert reports(job.execute(program(job, text))) == list(range(len(windows)))
    assert job.windows() == windows and steps_of(job, trace="later.h5") == {0: [7]}
    steps = [step for first, last in windows for step in range(first, last + 1)]
    assert [(event.name, event.args["step"]) for event in job.chrome().own()] == [
        (name, step) for step in steps for name in (f"step {step}", "work")
    ]


def test_an_export_that_cannot_be_made_says_why(job):
    text = """
        with tg.profile() as profiler:
            loop(profiler, 1)
        report(profiler.export_chrome_trace("/dev/null/window.json"))
        with tg.profile("settings.h5", settings={"defer": 1}) as profiler:
            loop(profiler, 1)
        try:
            profiler.export_chrome_trace("window.json")
        except RuntimeError as error:
            report(str(error))
        """
    result = job.execute(program(job, text))
    assert reports(result) == [
        False,
        "export_chrome_trace cannot work with defer: merge and convert after the job",
    ]
    assert "window 0 of rank 0 is not exported to /dev/null/window.json" in warnings(result)[0]
    text = """
        with tg.profile() as profiler:
            loop(profiler, 1)
        report(profiler.export_chrome_trace("window.json"))
        """
    job.trace.unlink()  # The agent would tell of the earlier trace, before or after the warning.
    result = job.execute(program(job, text), TRACEGATHER_DEFER=1)
    assert reports(result) == [False] and "it has not reached the trace" in warnings(result)[0]
    assert "window.json" not in job.files()


def test_on_trace_ready_can_read_its_window(job):
    text = """
        def ready(profiler):
            events = tg.open(profiler.output).events(windows=profiler.window, kinds="range")
            report([profiler.window, profiler.step_num, events["step"].tolist()])
        with tg.profile(schedule=tg.schedule(wait=1, warmup=0, active=2), on_trace_ready=ready) as profiler:
            loop(profiler, 5)
        """
    assert reports(job.execute(program(job, text))) == [[0, 2, [1, 2]], [1, 5, [4]]]


def test_an_exception_saves_the_window(job):
    text = """
        with tg.profile(start_step=1, end_step=9) as profiler:
            loop(profiler, 3)
            with tg.annotate("work"):
                raise KeyError("mine")
        """
    assert "KeyError: 'mine'" in job.execute(program(job, text), status=1).stderr
    assert steps_of(job) == {0: [1, 2, 3]} and job.info()["complete"] and job.files() == ["trace.h5"]


def test_defer_leaves_the_work_to_merge(job):
    job.execute(program(job, "with tg.profile(defer=True) as profiler: loop(profiler, 2)"))
    assert job.info()["events"] == 0
    job.execute(program(job, "tg.open('trace.h5').merge()"))
    assert steps_of(job) == {0: [0, 1]}


def test_an_output_that_cannot_be_written_does_not_stop_the_job(job):
    result = job.execute(program(job, "with tg.profile('/dev/null/a.h5') as p: loop(p, 2)\nreport('done')"))
    assert reports(result) == ["done"] and ["cannot write" in line for line in warnings(result)] == [True]


@pytest.mark.parametrize("chosen, steps", [("start_step=1, end_step=3", [1, 2]), ("", [0, 1, 2, 3])])
def test_discrete_mode(job, chosen, steps):
    text = f"""
        @tg.annotate
        def update():
            with tg.annotate("inner"):
                pass
        with tg.profile(discrete=True, {chosen}) as profiler:
            for _ in range(4):
                update()
                tg.mark("between")
                with tg.annotate("generate"):
                    pass
                profiler.step()
        events = tg.open("trace.h5").events()
        report(list(zip(*(events[column].tolist() for column in ("window", "step", "name")))))
        """
    (found,) = reports(job.execute(program(job, text)))
    assert found == [
        [2 * turn + call, step, name]
        for turn, step in enumerate(steps)
        for call, name in ((0, "update"), (0, "inner"), (1, "generate"))
    ]


def test_annotations(job):
    text = """
        import asyncio, threading, nvtx
        nvtx.mark("too early")
        @tg.annotate(color=0x112233, category=7)
        def decorated(): pass
        @tg.annotate("awaited")
        async def coroutine(): await asyncio.sleep(0.02)
        @tg.annotate()
        def generator(): yield time.sleep(0.02)
        timings = {"timed": 1.0}
        with tg.profile():
            with tg.annotate("a \\"b\\"\\0\\udc80 caf\\u00e9", color="Red", domain="train", category="io"):
                decorated()
            started = tg.start_range("handed over", "#00ff00")
            thread = threading.Thread(target=tg.end_range, args=[started])
            thread.start(), thread.join()
            asyncio.run(coroutine()), list(generator())
            for _ in range(2):
                with tg.timer("timed", timings, domain="rl"):
                    time.sleep(0.01)
            with nvtx.annotate("from nvtx", domain="other", color="blue"):
                tg.counter("loss", 0.5)
        report(timings["timed"])
        """
    (seconds,) = reports(job.execute(program(job, text)))
    events = [event for event in job.chrome().events if event.category != "step"]
    assert [(event.name, {k: v for k, v in event.args.items() if k != "step"}) for event in events] == [
        ('a "b"\ufffd\\udc80 caf\u00e9', {"domain": "train", "category": "io", "color": "#ff0000"}),
        ("decorated", {"category": 7, "color": "#112233"}),
        ("handed over", {"color": "#00ff00"}),
        ("awaited", {}),
        ("generator", {}),
        ("timed", {"domain": "rl"}),
        ("timed", {"domain": "rl"}),
        ("from nvtx", {"domain": "other", "color": "#0000ff"}),
        ("loss", {"value": 0.5}),
    ]
    lengths = [(event.end - event.start) / 1e9 for event in events]
    assert min(lengths[3:5]) >= 0.02 and 0.02 <= seconds - 1 <= sum(lengths[5:7])


def test_further_keywords_become_arguments(job):
    text = """
        @tg.annotate(color="red", role="actor")
        def update(): pass
        profiler = tg.profile()
        profiler.start(role="e2e", profile_step=3)
        update()
        tg.end_range(tg.start_range("range", size=1, share=0.5, is_last=True, owner=None))
        with tg.timer("timed", {}, shape=[2, 3], huge=2**64):
            tg.mark("mark", size=1), tg.mark("mark", size=1.0), tg.mark("mark", size=True)
        profiler.stop()
        events = tg.open("trace.h5").events(kinds=["range", "mark"], args=True, steps=3)
        report([f"{name} {arguments}" for name, arguments in zip(events["name"], events["args"])])
        """
    assert reports(job.execute(program(job, text))) == [
        [
            "start {'role': 'e2e'}",
            "update {'color': '#ff0000', 'role': 'actor'}",
            "range {'size': 1, 'share': 0.5, 'is_last': True, 'owner': None}",
            "timed {'shape': '[2, 3]', 'huge': '18446744073709551616'}",
            *(f"mark {{'size': {size}}}" for size in ("1", "1.0", "True")),
        ]
    ]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_follow_their_rank_even_if_they_began_first(job, method):
    text = f"""
        import multiprocessing
        @tg.profile()
        def load(_):
            with tg.annotate("load"):
                return os.getpid()
        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            with context.Pool(1) as early, tg.profile(start_step=1, end_step=3) as profiler:
                with context.Pool(1) as late:
                    for _ in range(4):
                        workers = early.map(load, [0]) + late.map(load, [0])
                        profiler.step()
            events = tg.open("trace.h5").events(kinds="range")
            report([workers * 2, events["process"].tolist(), events["step"].tolist()])
        """
    ((workers, processes, steps),) = reports(job.execute(program(job, text)))
    assert (processes, steps) == (workers, [1, 1, 2, 2]) and job.files() == ["trace.h5"]


@pytest.mark.parametrize("activities, kernels", [("None", ["inside"]), ("['nvtx']", [])])
def test_a_gpu_that_was_started_before_the_profile(job, activities, kernels):
    text = f"""
        import ctypes
        cuda = ctypes.CDLL("libcuda.so.1")
        cuda.cuInit(0)
        launch = lambda name: cuda.double_launch(name, ctypes.c_int64(100), 7)
        launch(b"before")
        with tg.profile(activities={activities}):
            launch(b"inside")
        launch(b"after")
        """
    assert warnings(job.execute(program(job, text), LD_LIBRARY_PATH=PROGRAMS / "doubles")) == []
    assert [event.name for event in job.chrome().events if event.category == "kernel"] == kernels


def test_reading_agrees_with_the_export(job):
    text = "init repeat 6 [ push step on 1 [ work load 20 ] allreduce pop ] finalize"
    job.run(script(text), "--step-range step --warmup 0 --active 3", ranks=2)
    text = """
        trace = tg.open("trace.h5")
        events = trace.events()
        report(list(zip(*(events[column].tolist() for column in ("rank", "name", "start", "duration")))))
        frame = trace.frame(ranks=[1], windows=1, kinds=["mpi"])
        report(frame[["rank", "window", "step", "kind", "name", "operation"]].values.tolist())
        report(trace.events(steps=range(2, 4), kinds="range", ranks="0")["step"].tolist())
        report([len(trace.frame(kinds="kernel", args=True)), str(events["start"].dtype)])
        report([trace.info(), trace.stragglers(), trace.stragglers(windows=[0])["matched"], trace.summary()])
        trace.convert("chakra", "exported", windows=1)
        trace.report("page.html")
        report(trace.diff(trace, windows=1))
        """
    events, frame, steps, empty, analyses, diff = reports(job.execute(program(job, text)))
    summary = json.loads(job.tool("summary trace.h5 --json").stdout)
    origin = min(start for _, _, start, _ in events)
    assert Counter((rank, name, start - origin, length) for rank, name, start, length in events) == Counter(
        (event.rank, event.name, event.start, event.end - event.start) for event in job.chrome().events
    )
    assert frame == [[1, 1, step, "mpi", "MPI_Allreduce", "all_reduce"] for step in (3, 4, 5)]
    assert (steps, empty, analyses) == ([2, 3], [0, "int64"], [job.info(), job.stragglers(), 3, summary])
    assert diff == json.loads(job.tool("diff trace.h5 trace.h5 --windows 1 --json").stdout)
    assert (job.folder / "exported/trace.1.et").exists()
    assert (job.folder / "page.html").read_text() == job.tool("report trace.h5 -o -").stdout


class Elements(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_a_notebook_shows_the_report_in_a_sandbox(job):
    text = """
        name = "\\"'><img src=x> &amp; \\u00e9"
        with tg.profile() as profiler:
            for _ in range(3):
                with tg.annotate(name):
                    time.sleep(0.01)
                profiler.step()
        trace = tg.open("trace.h5")
        report([trace._repr_html_(), trace.report(steps=1)._repr_html_(), trace.report().html])
        trace.path = trace.path.with_name(name)
        report(trace._repr_html_())
        """
    (whole, part, page), failure = reports(job.execute(program(job, text)))
    assert page == job.tool("report trace.h5 -o -").stdout and "&lt;img" in page
    for shown, wanted in (whole, page), (part, job.tool("report trace.h5 -o - --steps 1:2").stdout):
        ((tag, attributes),) = Elements(shown).tags
        assert (tag, attributes["sandbox"], attributes["srcdoc"]) == ("iframe", "allow-scripts", wanted)
    assert Elements(failure).tags == [("pre", {})] and "<img src=x> &amp;" in Elements(failure).text


def test_reading_arguments_and_counters(job):
    text = """
        import nvtx
        with tg.profile():
            nvtx.mark("m", payload=2.5, color="red")
            tg.counter("loss", 0.25)
        events = tg.open("trace.h5").events(kinds=["mark", "counter"], args=True)
        report([events["args"].tolist(), events["value"][1]])
        """
    assert reports(job.execute(program(job, text))) == [
        [[{"color": "#ff0000", "payload": 2.5}, {"value": 0.25}], 0.25]
    ]


def test_reading_names_the_cause_of_a_failure(job):
    fixture = ROOT / "tests/fixtures/format-1.h5"
    text = f"""
        trace = tg.open("{fixture}")
        for attempt in ("tg.open('absent.h5')", "tg.open(__file__)",
                        "trace.events(kinds='op')", "trace.events(ranks='x')"):
            try:
                eval(attempt)
            except Exception as error:
                report([type(error).__name__, str(error)])
        """
    found = reports(job.execute(program(job, text)))
    assert [kind for kind, _ in found] == ["FileNotFoundError", "TraceError", "ValueError", "TraceError"]
    causes = ["absent.h5", "program.py", "'op' is none of the kinds range, mark", "ranks: 'x' is not a list"]
    assert [cause in reason for cause, (_, reason) in zip(causes, found, strict=True)] == [True] * 4
