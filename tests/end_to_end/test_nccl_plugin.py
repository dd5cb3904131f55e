"""NCCL's profiler plugin: a site's own profiler, and the source nccl-events."""

import os
import re
import shutil

import pytest
from harness import PROGRAMS, TRACEGATHER, build_setting, script, traced
from needs import not_applicable
from python_jobs import program
from test_nccl import DOUBLE, matches, operations, run
from test_recorder import under_thread_sanitizer

SITE = PROGRAMS / "doubles/site/libnccl-profiler.so"
HEARD = "site profiler: member 0 of 2\nsite profiler: collective\n"
EVENTS = "--sources nvtx,nccl-events"
STEPS = "--step-range step"
REDUCE = "nccl ncclAllReduce 7 1 0"
AWAIT = "nccl-call double_await_proxy"


def alone(text, first=""):
    """One of a communicator's two members. Its kernels wait for nobody."""
    return script(f"{first} cuda load-nccl {DOUBLE} join init 7 2 0 {text}", "script")


def kernels(job, category="kernel"):
    return [event for event in job.chrome().events if event.category == category]


def dropped(job):
    return job.info()["dropped"]


def said(result):
    return [line for line in result.stderr.splitlines() if "nccl-events" in line]


def install(job, name):
    """Returns the variables under which the site's profiler is found by this name."""
    shutil.copy(SITE, job.folder / name)
    return {"LD_LIBRARY_PATH": f"{job.environment['LD_LIBRARY_PATH']}:{job.folder}"}


def configure(job, text):
    (job.folder / "nccl.conf").write_text(text)
    return {"NCCL_CONF_FILE": job.folder / "nccl.conf"}


WAYS = {
    "variable": lambda job: {"NCCL_PROFILER_PLUGIN": SITE},
    "file": lambda job: configure(job, f"#NCCL_PROFILER_PLUGIN=none\nA=b\nNCCL_PROFILER_PLUGIN={SITE}"),
    "default name": lambda job: install(job, "libnccl-profiler.so"),
    "network": lambda job: install(job, "libnccl-net.so"),
    "configured network": lambda job: (
        install(job, "libnccl-net-x.so") | configure(job, "NCCL_NET_PLUGIN=x\n")
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_sites_profiler_keeps_working(gpu, way):
    result = gpu.run(alone(REDUCE), **WAYS[way](gpu))
    assert (result.stdout, result.stderr) == (HEARD, "")
    assert operations(gpu, 0) == [[("all_reduce", 4, 0)]]


@pytest.mark.namespaces
@pytest.mark.parametrize("place", ["etc/nccl.conf", "home/.nccl.conf", "cache"])
def test_a_profiler_in_the_systems_files_keeps_working(gpu, place):
    """The job has an /etc of its own. NCCL takes the home folder from there, and not from HOME."""
    etc, home = gpu.folder / "etc", gpu.folder / "home"
    etc.mkdir(), home.mkdir()
    (etc / "passwd").write_text(f"me:x:{os.getuid()}:0::{home}:/bin/sh\n")
    if place == "cache":
        gpu.execute(["/sbin/ldconfig", "-X", "-C", etc / "ld.so.cache", SITE.parent])
    else:
        shutil.copy("/etc/ld.so.cache", etc)
        (gpu.folder / place).write_text(f"NCCL_PROFILER_PLUGIN={SITE}\n")
    with_etc = ["unshare", "-m", "sh", "-c", 'mount --bind etc /etc && exec "$@"', "sh"]
    assert gpu.execute([*with_etc, *traced(alone(REDUCE))]).stdout == HEARD


@pytest.mark.parametrize("way", ["file", "network"])
def test_a_profiler_that_a_wrapper_script_brings_keeps_working(gpu, way):
    variables = [f"{name}={value}" for name, value in WAYS[way](gpu).items()]
    assert gpu.run(["env", *variables, *alone(REDUCE)]).stdout == HEARD


@pytest.mark.nccl
@pytest.mark.parametrize("way", ["file", "default name", None])
def test_the_real_nccl_loads_the_sites_profiler_or_else_ours(gpu, way):
    """A communicator needs a GPU, so this calls NCCL's loader of plugins by its address."""
    library = build_setting("NCCL_LIBRARY")
    symbols = gpu.execute(["nm", library]).stdout
    names = ("ncclGroupStart", "_Z22ncclProfilerPluginInitP8ncclComm")
    found = [re.search(rf"^(\w+) \w {name}$", symbols, re.MULTILINE) for name in names]
    if not all(found):
        pytest.skip(not_applicable("this NCCL has no symbol table"))
    text = f"""
        import ctypes
        os.environ["NCCL_CONF_FILE"] = "{WAYS[way](gpu)["NCCL_CONF_FILE"] if way == "file" else os.devnull}"
        nccl = ctypes.CDLL("{library}")
        nccl.ncclGroupStart()
        base = ctypes.cast(nccl.ncclGroupStart, ctypes.c_void_p).value - 0x{found[0][1]}
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(base + 0x{found[1][1]})(ctypes.create_string_buffer(1 << 24))
    """
    variables = WAYS[way](gpu) if way == "default name" else {}
    output = gpu.execute(program(gpu, text), NCCL_DEBUG="INFO", **variables).stdout
    assert re.findall(r"Loaded (\w+) \(v4\)", output) == ["site" if way else "tracegather"]


def test_a_network_plugin_without_a_profiler_leaves_ours(gpu):
    variables = install(gpu, "libnccl-net.so")
    shutil.copy(PROGRAMS / "doubles/libserial_mpi.so", gpu.folder / "libnccl-net.so")
    assert gpu.run(alone(REDUCE), EVENTS, **variables).stderr == ""
    assert [event.name for event in kernels(gpu)] == ["nccl AllReduce"]


PYTHON_NCCL = f"""
import ctypes
ctypes.CDLL("libcuda.so.1").cuInit(0)
nccl = ctypes.CDLL("{DOUBLE}")
nccl.double_add_communicator(b"init", *map(ctypes.c_long, (7, 2, 0)))
def reduce():
    nccl.ncclAllReduce(None, None, ctypes.c_size_t(1), 7, 0, ctypes.byref(ctypes.c_long(7)), None)
    nccl.double_await_proxy()
reduce()
"""


def test_importing_the_package_leaves_a_sites_profiler(gpu):
    assert gpu.execute(program(gpu, PYTHON_NCCL), **WAYS["default name"](gpu)).stdout == HEARD


@pytest.mark.parametrize(
    "variables, reason",
    [
        ({"NCCL_PROFILER_PLUGIN": SITE}, f"profiler plugin is {SITE}"),
        ({"NCCL_DOUBLE_VERSION": 22605}, "needs NCCL 2.27"),
    ],
)
def test_the_loss_of_the_source_is_said_once(gpu, variables, reason):
    result = gpu.run(alone(f"repeat 3 [ {REDUCE} ]"), EVENTS, ranks=2, **variables)
    assert [reason in line for line in said(result)] == [True]


def test_the_doctor_names_a_sites_profiler_and_its_advice_works(gpu):
    variables = WAYS["default name"](gpu)
    report = gpu.execute([TRACEGATHER, "doctor"], status=None, **variables).stdout
    assert f"its profiler is {gpu.folder}/libnccl-profiler.so" in report
    assert "NCCL_PROFILER_PLUGIN=libtracegather.so.0" in report
    result = gpu.run(alone(REDUCE), EVENTS, NCCL_PROFILER_PLUGIN="libtracegather.so.0", **variables)
    assert (result.stdout, result.stderr, len(kernels(gpu))) == ("", "", 1)


def test_events_give_operations_without_cupti(gpu):
    """The communicator's order is the reverse of the ranks'."""

    def text(rank):
        own = 2 - rank
        ring = f"group nccl ncclSend 7 2 {(own + 1) % 3} nccl ncclRecv 7 2 {(own - 1) % 3} end-group"
        both = "group nccl ncclAllReduce 7 10 0 nccl ncclReduceScatter 7 5 0 end-group"
        return (
            f"join split 7 3 {own} repeat 4 [ push step {both} nccl ncclBroadcast 7 3 0 {ring} pop ] {AWAIT}"
        )

    run(gpu, 3, text, f"{EVENTS} {STEPS} --steps 2:3")
    assert operations(gpu, 1) == [
        [("all_reduce", 40, "2,1,0", 6), ("reduce_scatter", 60, "2,1,0", 7)],
        [("broadcast", 12, "2,1,0", 8, 2)],
        [("send", 8, "2,1,0", 2, 0), ("receive", 8, "2,1,0", 2, 2)],
    ]
    keys = ("step", "algorithm", "protocol", "channels")
    assert [(e.name, *map(e.args.get, keys)) for e in kernels(gpu) if e.rank == 1] == [
        ("nccl mixed", 2, "RING", "LL", 2),
        ("nccl Broadcast", 2, "RING", "LL", 2),
        ("nccl SendRecv", 2, None, None, 1),
    ]
    assert matches(gpu) == (6, 0) and dropped(gpu) == 0
    assert [len([node for node in nodes if node.type == 7]) for nodes in gpu.chakra().ranks] == [3] * 3


def test_beside_cupti_nothing_counts_twice_and_the_times_keep_their_bound(gpu):
    text = f"repeat 20 [ launch gemm 300 7 {REDUCE} ] {AWAIT}"
    run(gpu, 2, lambda rank: f"join init 7 2 {rank} {text}", "--sources nvtx,cuda,nccl-events")
    assert operations(gpu, 0) == [[("all_reduce", 4, "0-1", turn)] for turn in range(20)]
    assert matches(gpu) == (20, 0)
    events = [event for event in gpu.chrome().events if event.rank == 0]
    true = [event for event in events if event.name.startswith("ncclDevKernel")]
    ours = [event for event in events if event.name == "nccl AllReduce"]
    for kernel, event in zip(true, ours, strict=True):
        assert event.category == "gpu_user_annotation" and "operation" not in event.args
        assert 0 <= event.start - kernel.start <= event.args["clock error ns"]
        assert 0 <= event.end - kernel.end <= event.args["clock error ns"]


@pytest.mark.parametrize("first, expected", [("", (3, 0)), ("nccl ncclAllReduce 7 0 0", (0, 6))])
def test_a_rank_that_loses_cupti_is_matched_only_if_both_count_alike(gpu, first, expected):
    """A call with no data is counted, but never launched."""
    text = (
        f"load-nccl {DOUBLE} on 0 [ join init 7 2 0 ] on 1 [ join init 7 2 1 ] {first} repeat 3 [ {REDUCE} ]"
    )
    taken = '[ $OMPI_COMM_WORLD_RANK = 1 ] || export CUPTI_DOUBLE_ERROR="cuptiSubscribe 39"; exec "$@"'
    command = ["sh", "-c", taken, "sh", *script(f"cuda {text} call cuCtxSynchronize", "script")]
    gpu.run(command, "--sources nvtx,cuda,nccl,nccl-events", ranks=2)
    assert [event.name[:13] for event in kernels(gpu)] == ["nccl AllReduc"] * 3 + ["ncclDevKernel"] * 3
    assert matches(gpu) == expected


def test_events_need_no_nvtx(gpu):
    gpu.run(["env", "-u", "NVTX_INJECTION64_PATH", *alone(f"repeat 2 [ {REDUCE} ]")], EVENTS)
    assert operations(gpu, 0) == [[("all_reduce", 4, 0)], [("all_reduce", 4, 1)]]


def test_events_name_a_slow_rank(gpu):
    """The other ranks do not sleep at all, since late wake-ups on a busy machine would grade the load."""

    def text(rank):
        step = f"push step push load {'sleep 80' if rank == 2 else ''} pop {REDUCE} pop"
        return f"join init 7 3 {rank} repeat 12 [ {step} ] {AWAIT}"

    run(gpu, 3, text, f"{EVENTS} {STEPS}")
    verdict = gpu.stragglers()
    assert verdict["verdict"] == "straggler"
    assert (verdict["findings"][0]["ranks"], verdict["findings"][0]["cause"]) == ([2], "load")


SELF = "group nccl ncclSend 7 1 0 nccl ncclRecv 7 1 0 nccl ncclSend 7 1 1 nccl ncclRecv 7 1 1 end-group"
SCHEDULE = f"{EVENTS} {STEPS} --warmup 0 --active 1 --every 2"


def masks(job, steps, options=SCHEDULE):
    """Runs steps of which every second is a window. Returns whether the GPU's times were on in each."""
    text = " ".join(f"push step nccl-call double_print_mask {step} {REDUCE} {AWAIT} pop" for step in steps)
    result = job.run(alone(f"{text} nccl-call double_destroy"), options)
    return [int(line.split()[1]) & 64 > 0 for line in result.stdout.splitlines()], said(result)


def test_times_are_off_in_a_monitored_job(gpu):
    """They can be switched only once an operation has been launched."""
    assert masks(gpu, [""] * 4, f"{EVENTS} {STEPS} --capture monitor") == ([True, True, False, False], [])
    assert gpu.info()["dropped"] == 0


def test_times_are_off_between_windows(gpu):
    assert masks(gpu, [""] * 6) == ([True, True, False, True, False, True], [])
    assert [(e.args["step"], e.args["sequence"]) for e in kernels(gpu)] == [(1, 1), (3, 3), (5, 5)]


def test_times_are_not_switched_where_nccl_could_hang(gpu):
    assert masks(gpu, [SELF, "", "", ""]) == ([True] * 4, [])
    on, lines = masks(gpu, ["", "", SELF, "", "", ""])
    assert on == [True, True] + [False] * 4 and ["could hang" in line for line in lines] == [True]


def test_a_lagging_channel_is_left_out(gpu):
    """Channel 0 gives an earlier kernel's times after the messages to oneself."""
    text = f"{SELF} repeat 4 [ launch gemm 2000 7 {REDUCE} ] {AWAIT}"
    gpu.run(alone(text), "--sources nvtx,cuda,nccl-events")
    true = [event for event in kernels(gpu) if "AllReduce" in event.name]
    ours = gpu.chrome().named("nccl AllReduce")
    assert [event.start >= kernel.start for kernel, event in zip(true, ours, strict=True)] == [True] * 4


def test_times_that_were_written_over_are_dropped(gpu):
    text = f"nccl-call double_hold_proxy repeat 70 [ {REDUCE} ] call cuCtxSynchronize {AWAIT}"
    gpu.run(alone(text), EVENTS)
    assert [event.args["sequence"] for event in kernels(gpu)] == list(range(6, 70)) and dropped(gpu) == 6


def test_a_kernel_belongs_to_the_step_of_its_launch(gpu):
    text = f"push step nccl-call double_stall {REDUCE} pop push step nccl-call double_release {AWAIT} pop"
    gpu.run(alone(text), f"{EVENTS} {STEPS} --steps 0:1")
    assert [(event.args["step"], event.args.get("unfinished")) for event in kernels(gpu)] == [(0, None)]


def test_the_end_of_a_job_waits_for_a_kernel_that_is_still_queued(gpu):
    text = f"init cuda load-nccl {DOUBLE} join init 7 2 0 launch gemm 100000 7 {REDUCE} finalize _exit 0"
    gpu.run(script(text), f"{EVENTS} --ranks 0", ranks=2)
    assert [event.args.get("unfinished") for event in kernels(gpu)] == [None]


def test_a_kernel_that_an_abort_ends_is_unfinished(gpu):
    text = f"{REDUCE} nccl-call double_stall {REDUCE} call cuCtxSynchronize {REDUCE} nccl-call double_abort"
    gpu.run(alone(text), EVENTS)
    assert [(e.args["sequence"], e.args.get("unfinished")) for e in kernels(gpu)] == [(0, None), (1, True)]
    assert dropped(gpu) == 1


@pytest.mark.parametrize("in_time", [True, False])
def test_a_python_profile_needs_the_source_before_nccl_starts(gpu, in_time):
    text = (
        PYTHON_NCCL
        + """
with tg.profile(output="trace.h5", settings={"sources": "nvtx,nccl-events"}):
    reduce()
"""
    )
    result = gpu.execute(program(gpu, text), **({"TRACEGATHER_SOURCES": "nccl-events"} if in_time else {}))
    assert ["TRACEGATHER_SOURCES" in line for line in said(result)] == ([] if in_time else [True])
    assert [event.args["sequence"] for event in kernels(gpu)] == ([1] if in_time else [])


CAPTURE = f"call double_begin_capture {REDUCE} call double_end_capture"
REPLAY = "launch gemm 100 7 call double_launch_graph"


def test_replays_of_a_graph_from_before_the_window_are_matched(gpu):
    steps = f"repeat 5 [ push step {REPLAY} {AWAIT} pop ]"
    run(
        gpu,
        2,
        lambda rank: f"join init 7 2 {rank} {REDUCE} {CAPTURE} {steps}",
        f"{EVENTS} {STEPS} --steps 3:5",
    )
    assert operations(gpu, 1) == [[("all_reduce", 4, "0-1", turn)] for turn in (4, 5)]
    assert matches(gpu) == (2, 0)


def test_stale_times_after_a_graph_and_a_plain_launch_are_dropped(gpu):
    both = f"{REPLAY} {REDUCE}"
    text = f"{CAPTURE} {both} {AWAIT} flush repeat 3 [ {both} ] call cuCtxSynchronize {AWAIT}"
    result = gpu.run(alone(text), EVENTS)
    assert [event.args["sequence"] for event in kernels(gpu)] == [0, 1] and dropped(gpu) == 6
    assert ["times of earlier kernels" in line for line in said(result)] == [True]


def test_the_config_forms_count_as_the_plain_calls(gpu):
    gpu.run(alone(f"nccl ncclAllReduceConfig 7 2 0 nccl ncclReduceConfig 7 3 0 {REDUCE}"))
    assert operations(gpu, 0) == [[("all_reduce", 8, 0)], [("reduce", 12, 1, 0)], [("all_reduce", 4, 2)]]


def test_no_kernel_takes_the_operation_of_a_copy_engine(gpu):
    gather = "nccl ncclAllGather 7 5 0"
    text = (
        f"join non-blocking 8 2 0 {gather} thread [ launch ncclDevKernel_AllReduce_Sum 10 7 ] "
        f"{gather} nccl ncclAllReduce 8 1 0 group {gather} {REDUCE} end-group {gather} {REDUCE}"
    )
    gpu.run(alone(text), NCCL_DOUBLE_COPY_ENGINE=1)
    found = [(e.args.get("operation"), e.args.get("sequence"), "inferred" in e.args) for e in kernels(gpu)]
    by_name = ("all_reduce", None, True)
    assert found == [by_name, ("all_reduce", 0, False), by_name, ("all_reduce", 5, False)]


def test_waits_in_copy_engine_collectives_give_no_all_clear(gpu):
    def text(rank):
        step = (
            f"launch gemm {30000 if rank else 3000} 7 nccl ncclAllGather 7 1 0 {REDUCE} call cuCtxSynchronize"
        )
        return f"join init 7 2 {rank} barrier repeat 10 [ push step {step} pop ]"

    run(gpu, 2, text, STEPS, NCCL_DOUBLE_COPY_ENGINE=1)
    verdict = gpu.stragglers()
    assert (verdict["verdict"], verdict["findings"]) == ("unknown", [])


def test_the_plugins_threads_have_no_race(gpu):
    steps = f"repeat 100 [ push step {REDUCE} {AWAIT} pop ] nccl-call double_destroy"
    command = script(f"cuda load-nccl {DOUBLE} join init 7 2 0 {steps}", "script-tsan")
    schedule = {"TRACEGATHER_STEP_RANGE": "step", "TRACEGATHER_WARMUP": 0, "TRACEGATHER_EVERY": 2}
    under_thread_sanitizer(
        gpu, command, TRACEGATHER_SOURCES="nvtx,nccl-events", TRACEGATHER_ACTIVE=1, **schedule
    )
    assert [event.args["sequence"] for event in kernels(gpu)] == list(range(1, 100, 2))
