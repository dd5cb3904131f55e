"""A monitored job traces its GPU only for a window. The GPU is that of tests/doubles."""

import re

import pytest
from harness import script, wait_until
from monitored_jobs import finish, start
from test_nccl import DOUBLE


def keep_window(gpu, text, options, request):
    """Returns what `trigger` and the job have printed, and the window's kernels."""
    process = start(gpu, script(text, "script"), options)
    gpu.announced("ready", 0)
    wait_until(gpu.live_info, "the trace")
    answer = gpu.tool(f"trigger trace.h5 {request}").stdout
    wait_until(lambda: [window["complete"] for window in gpu.info()["windows"]][:1] == [True], "the window")
    printed = finish(gpu, process).stdout.split()
    assert gpu.info()["dropped"] == 0
    return answer, printed, [event for event in gpu.chrome("--windows 0").own() if event.category == "kernel"]


@pytest.mark.parametrize("step", ["step {}", "push step {} pop"])
def test_cupti_runs_only_for_the_requested_steps(gpu, step):
    graph = "call double_begin_capture launch replayed 10 7 call double_end_capture"
    work = step.format("call double_print_state launch k 10 7 call double_launch_graph sleep 10")
    text = f"cuda {graph} repeat 50 [ {work} ] announce ready until go [ {work} ] call double_await_pause"
    answer, states, kernels = keep_window(
        gpu, text, "--step-range step" if "push" in step else "", "--steps 3"
    )
    first, last = map(int, re.findall(r"\d+", answer))
    assert sorted((kernel.args["step"], kernel.name) for kernel in kernels) == [
        (step, name) for step in range(first, last + 1) for name in ("k", "replayed")
    ]
    assert set(states[: first - 1]) == {"paused"} and states[first : last + 1] == ["collecting"] * 3


@pytest.mark.parametrize("sources", ["cuda,nccl", "nccl-events"])
def test_nccls_kernels_have_their_operations(gpu, sources):
    work = "step nccl ncclAllReduce 7 1 0 nccl-call double_await_proxy sleep 10"
    text = f"cuda load-nccl {DOUBLE} join init 7 2 0 repeat 50 [ {work} ] announce ready until go [ {work} ]"
    answer, _, kernels = keep_window(gpu, text, f"--sources nvtx,{sources}", "--steps 3")
    first, last = map(int, re.findall(r"\d+", answer))
    assert [(kernel.args["step"], kernel.args["sequence"]) for kernel in kernels] == [
        (step, step) for step in range(first, last + 1)
    ]


def test_a_job_without_steps_runs_cupti_for_a_time(gpu):
    text = (
        "cuda launch before 10 7 announce ready call double_await_collecting launch within 10 7 "
        "call double_await_pause launch after 10 7 await go"
    )
    _, _, kernels = keep_window(gpu, text, "", "--seconds 1")
    assert [kernel.name for kernel in kernels] == ["within"]
