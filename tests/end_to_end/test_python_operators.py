"""The way of torch.profiler's file to the agent. tests/unit/test_operators.c has what the agent makes of it.

Importing torch takes seconds, so each program here does several things.
"""

import os
import signal

import pytest
from harness import TRACEGATHER, wait_until
from python_jobs import reports, steps_of, warnings
from torch_jobs import pytestmark, with_torch  # noqa: F401

HEALTHY = """
    import glob
    from pathlib import Path
    from unittest import mock
    from tracegather._operators import Detail, Operators

    def refusal(**keywords):
        try:
            Operators(Detail(*[False] * 5), keywords)
        except ValueError as error:
            return str(error)
    report([refusal(schedule=None), refusal(flops=True).split(", but")[0], refusal(with_flops=True)])

    with mock.patch.object(torch.profiler, "profile", autospec=True) as create:
        Operators(Detail(*[False] * 5), {"with_flops": True})._create_profiler()
    report(sorted(create.call_args.kwargs))

    for option in ("operators", "with_modules"):
        for ending in ("empty", "used"):
            profiler = tg.profile(name=f"{option}-{ending}", start_step=0, end_step=9, **{option: True})
            with profiler:
                with torch.profiler.record_function("around"):
                    for _ in range(2):
                        torch.ones(1)
                        profiler.step()
                    if ending == "used":
                        torch.ones(1)
    with tg.profile(name="no-window", start_step=1, end_step=9, operators=True) as profiler:
        profiler.step()

    with tg.profile(name="long", operators=True) as profiler:
        torch.ones(1)
        for _ in range(9000):
            profiler.step()
        torch.ones(1)

    finish = Operators.finish
    kept = Path("kept/host.json")
    with mock.patch.object(Operators, "finish", lambda self, *_, **__: finish(self, kept)):
        with tg.profile(execution_trace=True), torch.profiler.record_function('say "hi"'):
            x = torch.zeros(4)
            x[:2].add_(1)
            x.sin()
    report(glob.glob(os.environ["TRACEGATHER_SPOOL_DIR"] + "/**/operators.*", recursive=True))
"""


def test_a_healthy_job(torch):
    result = torch.execute(with_torch(torch, HEALTHY))
    refusals, keywords, files_left = reports(result)
    assert refusals == [
        "profiler_kwargs cannot set schedule: use tracegather's own argument schedule",
        "profiler_kwargs has 'flops'",
        None,
    ]
    assert keywords == ["activities", "profile_memory", "record_shapes", "with_flops", "with_stack"]
    assert files_left == [] and warnings(result) == []

    # A last step is left out only if it has no operator either.
    for option in ("operators", "with_modules"):
        for ending, steps in (("empty", [0, 1]), ("used", [0, 1, 2])):
            trace = f"{option}-{ending}.h5"
            assert steps_of(torch, "aten::ones", trace) == {0: steps}
            assert [window["last_step"] for window in torch.info(trace)["windows"]] == steps[-1:]
    assert torch.info("no-window.h5")["windows"] == []
    # The history of steps is shorter than this window.
    assert [e.args.get("step") for e in torch.chrome(trace="long.h5").named("aten::ones")] == [None, 9000]

    timeline = torch.chrome()
    (added,), (sine,) = timeline.named("aten::add_"), timeline.named("aten::sin")
    # Some releases of PyTorch replace the quotes, and others write bad JSON.
    (said,) = timeline.named('say "hi"') + timeline.named("say 'hi'")
    assert said.args == {"step": 0}
    assert set(sine.args) == {"step", "Fwd thread id", "Sequence number", "et_id", "et_depends_on"}
    assert sine.args["et_depends_on"] == [added.args["et_id"]]
    assert sorted(os.listdir(torch.folder / "kept")) == ["host.json", "host.kineto.json"]
    assert '"aten::sin"' in (torch.folder / "kept/host.kineto.json").read_text()
    assert f'"id": {sine.args["et_id"]}, "name": "aten::sin"' in (torch.folder / "kept/host.json").read_text()


# Each step is a window. The file of step 3 alone passes the limit.
NEGLECTED = """
    settings = {"spool_limit": "1M"}
    with tg.profile(operators=True, schedule=tg.schedule(warmup=0, repeat=5), settings=settings) as profiler:
        for step in range(5):
            torch.ones(1)
            for _ in range(5000 if step == 3 else 0):
                torch.empty(1)
            profiler.step()
            if step == 0:
                tg.flush()
                open("flushed", "w").close()
                wait_for("go")
        open("done", "w").close()
        wait_for("end")
"""


@pytest.mark.parametrize("heir", ["successor", "merge"])
def test_files_wait_for_the_heir_of_a_dead_agent(torch, heir):
    # Only under `run` is the control block a file, which stays up to date while the agent is stopped.
    wrapper = [TRACEGATHER, "run", "--"] if heir == "merge" else []
    process = torch.start([*wrapper, *with_torch(torch, NEGLECTED)])
    wait_until((torch.folder / "flushed").exists, "the first window", 200)
    os.kill(torch.agents()[0], signal.SIGSTOP)
    (torch.folder / "go").touch()
    wait_until((torch.folder / "done").exists, "the last window", 200)
    _, second, _ = sorted(torch.spool.rglob("operators.*"), key=lambda path: int(path.name.split(".")[1]))
    os.truncate(second, 1000)
    if heir == "successor":
        os.kill(torch.agents()[0], signal.SIGKILL)
        (torch.folder / "end").touch()
        result = torch.finish(process)
    else:
        torch.kill_outright()
        torch.finish(process, status=-9)
        result = torch.tool("merge trace.h5")
    (complaint,) = (line for line in warnings(result) if "operators." in line)
    assert str(second) in complaint and complaint.endswith("it ends too soon")
    assert steps_of(torch, "aten::ones") == {0: [0, 1, 3]}
    assert torch.info()["dropped"] == 2
