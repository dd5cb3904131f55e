"""GPU tracing, through the doubles of the driver and of CUPTI in tests/doubles."""

import shlex
from collections import Counter

import pytest
from harness import BUILD, build_setting, messages, script, traced, wait_until

SYNC = "call cuCtxSynchronize"


def cuda(text):
    return script(f"cuda {text}", "script")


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
    assert [device["name"] for device in gpu.info()["devices"]] == ["Double GPU 0", "Double GPU 1"]

    graphs = gpu.chakra()
    first, beside, fill, last = (graphs.named(name, 0)[0] for name in ("first", "beside", "Memset", "last"))
    assert [parent.name for parent in first.parents] == ["cudaLaunchKernel"] and first.duration == 3000
    assert first in fill.parents and first not in beside.ancestors()
    assert beside in last.ancestors()  # through the copy, which waited for the GPU


EVERY_KIND = (
    "launch _Z4gemmIfEvPT_ 10 7 memset 8 copy 16 gpu double_copy_to_peer 32 1 gpu double_allocate 4096 64 "
    f"gpu double_overhead {1 << 16} 20 gpu double_await_stream 7 0"
)


@pytest.mark.parametrize("version", [12010, 12040, 12060, 12080, 13000, 13010])
def test_every_kind_of_record_in_each_versions_size(gpu, version):
    gpu.run(cuda(EVERY_KIND), "--sources cuda,memory", CUPTI_DOUBLE_VERSION=version)
    events = [e for e in gpu.chrome().events if e.category not in ("cuda_driver", "cuda_runtime")]
    found = {e.name: (e.category, {k: v for k, v in e.args.items() if k != "correlation"}) for e in events}
    stream = {"context": 1, "device": 0, "stream": 7}
    shape = {"grid": [4, 3, 2], "block": [128, 2, 1], "registers per thread": 40, "shared memory": 1024}
    assert len(events) == 7 and found == {
        "void gemm<float>(float*)": ("kernel", stream | shape),
        "Memset": ("gpu_memset", stream | {"bytes": 8}),
        "Memcpy DtoH": ("gpu_memcpy", stream | {"bytes": 16}),
        "Memcpy PtoP": ("gpu_memcpy", stream | {"bytes": 32, "fromDevice": 0, "toDevice": 1}),
        "GPU 0 memory": ("counter", {"value": 64}),
        "CUPTI buffer flush": ("overhead", {}),
        "Stream Sync": ("cuda_sync", stream),
    }


@pytest.mark.cuda_toolkit
def test_the_real_cupti_reads_the_doubles_buffers_alike(gpu):
    real = build_setting("CUPTI_LIBRARY")
    result = gpu.run(
        cuda(f"launch hole 1 7 repeat 3 [ {EVERY_KIND} ]"), "--sources cuda,memory", CUPTI_DOUBLE_REAL=real
    )
    assert set(result.stdout.splitlines()) == {"the real CUPTI agrees"}
    assert (gpu.info()["events"], gpu.info()["dropped"]) == (2 + 3 * 14, 1)


def test_only_mangled_names_change(gpu):
    names = ["f", "_Zbroken", "_Z1fv", "triton_poi_0", "_Z" + "N" * 5000]
    gpu.run(cuda(" ".join(f"launch {name} 1 7" for name in names) + f" {SYNC}"))
    assert [name for name, _ in kernels(gpu)] == ["f", "_Zbroken", "f()", *names[3:]]


def test_the_drivers_overhead_is_not_the_tracers(gpu):
    gpu.run(cuda(" ".join(f"gpu double_overhead {kind} 10" for kind in (1, 2 << 16, 6 << 16, 99 << 16))))
    assert [(event.name, event.category) for event in gpu.chrome().events] == [
        ("Driver compiler", "cuda_driver"),
        ("CUPTI instrumentation", "overhead"),
        ("Command buffer full", "cuda_driver"),
        ("CUPTI overhead", "overhead"),
    ]


def test_two_devices_and_many_threads_in_small_buffers(gpu):
    work = (
        "repeat 50 [ gpu double_set_device 0 0 launch zero 300 7 gpu double_set_device 1 0 launch one 400 9 ]"
    )
    text = f"repeat 4 [ push step threads 4 [ {work} ] pop ]"
    result = gpu.run(cuda(text), "--step-range step --every 2", CUPTI_DOUBLE_RECORDS=7)
    timeline = gpu.chrome()
    assert Counter((end.name, end.track, end.args["step"]) for _, _, end in timeline.arrows) == {
        (name, track, step): 200
        for name, track in [("zero", "GPU 0 stream 7"), ("one", "GPU 1 stream 9")]
        for step in (1, 3)
    }
    assert len({start.track for _, start, _ in timeline.arrows}) == 8
    assert gpu.info()["dropped"] == 0 and result.stderr == ""


def test_a_graphs_work_shares_its_launch(gpu):
    capture = "call double_begin_capture launch a 10 7 memset 8 launch b 10 9 call double_end_capture"
    gpu.run(
        cuda(f"{capture} repeat 4 [ push step call double_launch_graph pop ]"),
        "--step-range step --steps 2:4",
    )
    found = [
        (start.name, end.name, end.args["step"], end.args["graph id"])
        for _, start, end in gpu.chrome().arrows
    ]
    assert sorted(found) == [
        ("cuGraphLaunch", name, step, 5) for name in ("Memset", "a", "b") for step in (2, 3)
    ]
    gpu.chakra()


def test_ranges_appear_on_the_gpu_around_the_work_that_they_launched(gpu):
    gpu.run(
        cuda(
            "push outer launch a 9000 7 push inner launch b 100 "
            f"7 launch c 100 7 pop pop launch d 100 7 {SYNC}"
        )
    )
    timeline = gpu.chrome()
    a, b, c = (timeline.named(name)[0] for name in "abc")
    shown = [
        (e.name, e.track, e.start, e.end) for e in timeline.events if e.category == "gpu_user_annotation"
    ]
    assert shown == [("outer", "GPU 0 stream 7", a.start, c.end), ("inner", "GPU 0 stream 7", b.start, c.end)]


def test_memory_counts_allocations_from_before_the_window(gpu):
    text = (
        "gpu double_allocate 16 1000 gpu double_allocate 32 -77 thread [ gpu double_allocate 48 200 ] "
        "push step pop push step gpu double_allocate 16 0 thread "
        "[ gpu double_set_device 1 0 gpu double_allocate 64 5 ] "
        "gpu double_allocate 99 0 gpu double_allocate 16 30 pop "
        "push step gpu double_allocate 48 0 pop push step pop"
    )
    gpu.run(cuda(text), "--step-range step --every 2 --warmup 0 --sources memory")
    assert [(e.name[4], e.args["value"]) for e in gpu.chrome().events] == [
        ("0", 1200),
        ("0", 200),
        ("1", 5),
        ("0", 230),
        ("0", 30),
        ("1", 5),
    ]


def test_cupti_collects_only_in_warm_up_and_active_steps(gpu):
    idle, busy = "push step call double_await_pause pop", "push step call double_print_state pop"
    text = f"call double_print_state repeat 2 [ {idle} {idle} {busy} {busy} ] {idle}"
    result = gpu.run(cuda(text), "--step-range step --wait 2 --warmup 1 --active 1 --repeat 2")
    assert result.stdout.split() == ["paused", *["collecting"] * 4]


TWO_WINDOWS = (
    "repeat 4 [ push step launch k 2000 7 pop call double_await_pause ]",
    "--step-range step --every 2 --warmup 0 --repeat 2",
)


@pytest.mark.parametrize("option, state", [("--detach-cupti", "detached"), ("", "paused")])
def test_detaching_after_the_last_window(gpu, option, state):
    detach = "call double_await_detach" if option else "launch k 10 7"
    result = gpu.run(cuda(f"{TWO_WINDOWS[0]} {detach} call double_print_state"), f"{TWO_WINDOWS[1]} {option}")
    assert (result.stdout, result.stderr) == (f"{state}\n", "")
    assert kernels(gpu) == [("k", 1), ("k", 3)]


def test_a_process_follows_the_windows_of_the_one_that_takes_the_steps(gpu):
    worker = shlex.join(
        map(str, cuda(f"announce ready call double_await_collecting launch k 10 7 {SYNC} announce done"))
    )
    driver = shlex.join(map(str, script("await ready.0 push step await done.0 pop", "script")))
    gpu.run(["sh", "-c", f"{worker} & {driver}; wait"], "--step-range step --steps 0:1")
    assert kernels(gpu) == [("k", 0)]


def test_a_monitored_job_leaves_cupti_off(gpu):
    graph = "call double_begin_capture launch a 10 7 call double_end_capture"
    step = "push step launch k 10 7 call double_launch_graph call double_print_state pop"
    result = gpu.run(cuda(f"{graph} repeat 6 [ {step} ] {SYNC}"), "--step-range step --capture monitor")
    assert (result.stdout, result.stderr) == ("paused\n" * 6, "")
    assert gpu.info()["dropped"] == 0


def test_a_long_window_is_fetched_as_it_goes(gpu):
    process = gpu.start(traced(cuda("launch k 10 7 await end"), "--window-seconds 0.1"))
    wait_until(lambda: (gpu.live_info() or {}).get("events") == 3, "the kernel and its calls")
    (gpu.folder / "end").touch()
    gpu.finish(process)


def test_a_device_reset_loses_nothing(gpu):
    gpu.run(cuda("launch k 20000 7 call double_reset"))
    assert kernels(gpu) == [("k", None)]


def test_kernels_belong_to_the_step_that_launched_them(gpu):
    """The GPU lags by several steps: warm-up kernels run in the window, and the window's after it."""
    text = "cuda repeat 10 [ push step launch slow 20000 7 pop ]"
    gpu.run(script(text, "script"), "--step-range step --wait 1 --warmup 2 --active 2")
    assert kernels(gpu) == [("slow", step) for step in (3, 4, 8, 9)]
    assert gpu.info()["dropped"] == 0


def test_many_buffers(gpu):
    gpu.run(script("cuda repeat 30000 [ launch k 1 7 ] call cuCtxSynchronize", "script"))
    assert (gpu.info()["events"], gpu.info()["dropped"]) == (90002, 0)


@pytest.mark.parametrize("devices", [1, 2])
def test_profiler_start_and_stop_make_windows(gpu, devices):
    """In its callback the tracer can await only the current device."""
    inside = "".join(
        f"gpu double_set_device {device} 0 launch inside {9000 - 8000 * device} 7 "
        for device in range(devices)
    )
    window = f"launch outside 10 7 call cuProfilerStart {inside} call cuProfilerStop"
    gpu.run(cuda(f"repeat 20 [ {window} ] call double_await_pause"), "--capture api")
    assert kernels(gpu) == [("inside", None)] * 20 * devices
    assert (len(gpu.windows()), gpu.info()["dropped"]) == (20, 0)


def test_profiler_start_and_stop_work_without_the_cuda_source(gpu):
    gpu.run(
        cuda("mark a call cuProfilerStart mark b launch k 1 7 call cuProfilerStop mark c"),
        "--capture api --sources nvtx",
    )
    assert gpu.counts() == {(0, "b"): 1}


def test_a_window_closes_without_breaking_a_stream_capture(gpu):
    step = "push step launch k 50000 7 call double_begin_capture pop"
    gpu.run(
        cuda(f"{step} sleep 120 call double_end_capture call double_await_pause"),
        "--step-range step --steps 0:1",
    )
    assert kernels(gpu) == [("k", 0)]


@pytest.mark.parametrize("fault", ["zero-times", "no-end", "backward", "wrong-clock", "dropped", "hole"])
def test_lost_records_are_counted_once(gpu, fault):
    text = f"repeat 8 [ push step launch {fault} 10 7 launch sound 10 7 pop call double_await_pause ]"
    gpu.run(cuda(text), "--step-range step --every 2 --warmup 0")
    info = gpu.info()
    reason = "CUPTI dropped" if fault in ("dropped", "hole") else "impossible times"
    assert info["dropped"] == 4 and all(reason in drop["reason"] for drop in info["drops"])
    assert kernels(gpu) == [("sound", step) for step in (1, 3, 5, 7)]


@pytest.mark.parametrize("oddity", ["early", "late", "no-launch"])
def test_odd_kernels_keep_their_step(gpu, oddity):
    text = f"repeat 6 [ push step sleep 1 launch {oddity} 10 7 sleep 1 pop ]"
    gpu.run(cuda(text), "--step-range step --every 2 --warmup 0 --repeat 2")
    assert kernels(gpu) == [(oddity, 1), (oddity, 3)] and gpu.info()["dropped"] == 0
    gpu.chakra()


@pytest.mark.parametrize(
    "error, words",
    [
        ("cuptiSubscribe 39", "another profiler"),
        ("cuptiSubscribe 15", "CUPTI_ERROR_NOT_INITIALIZED"),
        ("cuptiActivityRegisterTimestampCallback 999", "CUPTI_ERROR_UNKNOWN"),
        ("cuptiActivityEnable 39", "another profiler"),
    ],
)
def test_a_refusal_costs_one_warning(gpu, error, words):
    text = "repeat 4 [ push step launch k 10 7 pop ]"
    result = gpu.run(cuda(text), "--step-range step --every 2", CUPTI_DOUBLE_ERROR=error)
    assert len(messages(result)) == 1 and words in result.stderr
    assert gpu.counts() == {(0, "step"): 2}


def test_a_profiler_that_starts_later_costs_one_warning(gpu):
    text = "repeat 6 [ at 2 [ flush flush call double_other_profiler flush ] push step launch k 10 7 pop ]"
    result = gpu.run(cuda(text), "--step-range step --every 2")
    assert len(messages(result)) == 1 and "another profiler has taken over" in result.stderr
    assert kernels(gpu) == [("k", 1)] and len(gpu.chrome().named("step")) == 3 + 1  # one on the GPU


def test_kinds_do_not_stay_on_under_a_profiler_that_took_over(gpu):
    text = "launch k 10 7 call double_other_profiler flush call double_print_state call double_await_pause"
    assert "collecting" in gpu.run(cuda(text), "--timeout 1").stdout


def test_calls_that_neither_launch_nor_wait_are_left_out(gpu):
    gpu.run(cuda("call double_count_devices call double_query_event"))
    assert [event.name for event in gpu.chrome().events] == ["cuEventQuery"]


def test_short_lived_threads_take_no_buffer_each(gpu):
    result = gpu.run(cuda("repeat 200 [ thread [ launch k 1 7 ] ] call double_print_buffers"))
    assert (result.stdout, len(kernels(gpu))) == ("2 buffers\n", 200)


def test_a_query_is_no_synchronisation(gpu):
    gpu.run(cuda(f"launch k 10 7 call double_query_event {SYNC}"))
    timeline = gpu.chrome()
    assert [event.name for event in timeline.events if event.category == "cuda_sync"] == ["Context Sync"]
    assert len(timeline.named("cuEventQuery")) == 1


def test_a_forked_child_leaves_cupti_alone(gpu):
    child = "fork [ mark child flush call cuProfilerStop ]"
    assert gpu.run(cuda(f"launch k 10 7 {child} {SYNC}")).stderr == ""
    assert kernels(gpu) == [("k", None)] and len(gpu.chrome().named("child")) == 1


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
