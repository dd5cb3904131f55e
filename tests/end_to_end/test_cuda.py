"""GPU tracing, through the doubles of the driver and of CUPTI in tests/doubles."""

import re
from collections import Counter

import pytest
from harness import BUILD, PROGRAMS, messages, script


@pytest.fixture
def gpu(job):
    job.environment["LD_LIBRARY_PATH"] = str(PROGRAMS / "doubles")
    return job


def kernels(job):
    return [
        (event.name, event.args.get("step")) for event in job.chrome().events if event.category == "kernel"
    ]


def test_work_is_tied_to_its_launch(gpu):
    text = "cuda push work launch first 3000 7 launch beside 500 9 memset 4096 copy 64 launch last 10 7 pop"
    assert gpu.run(script(text + " call cuCtxSynchronize", "script")).stderr == ""
    timeline = gpu.chrome()
    found = [
        (end.category, end.name, end.track, end.end - end.start, end.args.get("bytes"))
        for _, _, end in timeline.arrows
    ]
    assert sorted(found) == [
        ("gpu_memcpy", "Memcpy DtoH", "GPU 0 stream 7", 3000, 64),
        ("gpu_memset", "Memset", "GPU 0 stream 7", 2000, 4096),
        ("kernel", "beside", "GPU 0 stream 9", 500000, None),
        ("kernel", "first", "GPU 0 stream 7", 3000000, None),
        ("kernel", "last", "GPU 0 stream 7", 10000, None),
    ]
    assert all(start.args["correlation"] == end.args["correlation"] for _, start, end in timeline.arrows)
    assert Counter((event.category, event.name) for event in timeline.events if event.track == "script") == {
        ("user_annotation", "work"): 1,
        ("cuda_runtime", "cudaLaunchKernel"): 3,
        ("cuda_driver", "cuLaunchKernel"): 3,
        ("cuda_driver", "cuMemsetD8"): 1,
        ("cuda_driver", "cuMemcpyDtoH"): 1,
        ("cuda_driver", "cuCtxSynchronize"): 1,
    }
    assert gpu.info()["devices"] == [{"rank": 0, "device": 0, "name": "Double GPU 0"}]

    graphs = gpu.chakra()
    first, beside, fill, last = (graphs.named(name, 0)[0] for name in ("first", "beside", "Memset", "last"))
    assert [parent.name for parent in first.parents] == ["cudaLaunchKernel"] and first.duration == 3000
    assert first in fill.parents and first not in beside.ancestors()
    assert beside in last.ancestors()  # through the copy, which waited for the GPU


def test_the_real_cupti_reads_the_doubles_buffers_alike(gpu):
    real = re.search(r"^CUPTI_LIBRARY:FILEPATH=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[
        1
    ]
    if real.endswith("NOTFOUND"):
        pytest.skip("there is no real libcupti beside the headers")
    result = gpu.run(
        script("cuda repeat 3 [ launch k 10 7 memset 8 copy 8 ]", "script"), CUPTI_DOUBLE_REAL=real
    )
    assert result.stdout == "the real CUPTI agrees\n" * 2
    assert (gpu.info()["events"], gpu.info()["dropped"]) == (21, 0)


def test_kernels_belong_to_the_step_that_launched_them(gpu):
    """The GPU lags by several steps: warm-up kernels run in the window, and the window's after it."""
    text = "cuda repeat 10 [ push step launch slow 20000 7 pop ]"
    gpu.run(script(text, "script"), "--step-range step --wait 1 --warmup 2 --active 2")
    assert kernels(gpu) == [("slow", step) for step in (3, 4, 8, 9)]
    assert gpu.info()["dropped"] == 0


def test_many_buffers(gpu):
    gpu.run(script("cuda repeat 30000 [ launch k 1 7 ] call cuCtxSynchronize", "script"))
    assert (gpu.info()["events"], gpu.info()["dropped"]) == (90001, 0)


def test_profiler_start_and_stop_make_windows(gpu):
    window = "launch outside 10 7 call cuProfilerStart launch inside 5000 7 call cuProfilerStop"
    gpu.run(script(f"cuda repeat 3 [ {window} ]", "script"), "--capture api")
    assert kernels(gpu) == [("inside", None)] * 3 and len(gpu.windows()) == 3


def test_a_window_closes_without_breaking_a_stream_capture(gpu):
    step = "push step launch k 50000 7 call double_begin_capture pop"
    text = f"cuda {step} call double_end_capture call cuCtxSynchronize"
    gpu.run(script(text, "script"), "--step-range step --steps 0:1")
    assert kernels(gpu) == [("k", 0)]


@pytest.mark.parametrize("fault, reason", [("times", "impossible times"), ("dropped", "CUPTI dropped")])
def test_lost_records_are_counted(gpu, fault, reason):
    text = "cuda repeat 4 [ launch faulty 10 7 launch sound 10 7 ] call cuCtxSynchronize"
    gpu.run(script(text, "script"), CUPTI_DOUBLE_FAULT=fault)
    info = gpu.info()
    assert info["dropped"] == 4 and all(reason in drop["reason"] for drop in info["drops"])
    assert kernels(gpu) == [("sound", None)] * 4


def test_another_profiler_costs_one_warning(gpu):
    result = gpu.run(script("cuda work host 0 launch k 10 7", "script"), CUPTI_DOUBLE_FAULT="subscriber")
    assert len(messages(result)) == 1 and "another profiler" in result.stderr
    assert gpu.counts() == {(0, "host"): 1}


def test_a_forked_child_leaves_cupti_alone(gpu):
    assert (
        gpu.run(script("cuda launch k 10 7 fork [ mark child ] call cuCtxSynchronize", "script")).stderr == ""
    )
    assert kernels(gpu) == [("k", None)]


@pytest.mark.parametrize(
    "text, options, variables, loaded",
    [
        ("cuda", "", {}, True),
        ("", "", {}, False),
        ("cuda", "", {"CUDA_DOUBLE_STUB": 1}, False),
        ("cuda", "--sources nvtx", {}, False),
    ],
)
def test_cupti_is_loaded_only_behind_a_working_driver(gpu, text, options, variables, loaded):
    gpu.run(script(f"{text} mark here copy-maps maps", "script"), options, **variables)
    assert ("libcupti" in (gpu.folder / "maps").read_text()) == loaded


def test_the_demo_on_a_gpu(gpu):
    result = gpu.run([BUILD / "bin/tracegather-demo", 6], "--step-range step --steps 1:6", ranks=4)
    assert "on the GPU" in result.stdout
    assert Counter(kernels(gpu)) == {("add_one", step): 12 for step in range(1, 6)}
    finding = gpu.stragglers()["findings"][0]
    assert (finding["ranks"], finding["cause"]) == ([2], "data_load")
    gpu.chakra()
