"""Dependencies between streams: from CUDA's event records to the verdict and to Chakra."""

import pytest
from harness import PROGRAMS, script
from profiles import collective, host, kernel, launch, load, load_sample, needs_samples

KEYS = ("wait_on_stream", "wait_on_cuda_event_record_corr_id", "wait_on_cuda_event_id")
THREAD = -1  # In place of a stream, it makes the calling thread wait.


def record(event, stream):
    return f"gpu double_record_event {event} {stream} "


def wait(event, stream):
    return f"gpu double_wait_event {event} {stream} "


@pytest.mark.parametrize("records", [1, 4096])
@pytest.mark.parametrize("version", [12060, 13000])
def test_each_wait_names_its_events_record(gpu, version, records):
    """Event 1 is reused, and nobody records event 3. Another thread records event 2 anew, in a buffer that a
    running kernel holds back."""
    text = (
        f"cuda launch first 10 7 {record(1, 7)} launch second 10 7 {wait(1, 8)} {record(1, 9)}"
        f"launch third 10 7 {wait(1, 8)} {record(2, 7)} thread [ launch long 30000 10 {record(2, 11)} ] "
        f"{wait(2, 8)} {wait(3, 8)} {wait(1, THREAD)} {record(1, 12)} call cuCtxSynchronize"
    )
    gpu.run(script(text, "script"), CUPTI_DOUBLE_VERSION=version, CUPTI_DOUBLE_RECORDS=records)
    events = sorted(gpu.chrome().events, key=lambda e: e.args.get("correlation", 0))

    def last_kernel_before(call):
        names = [e.name for e in events if e.category == "kernel" and e.args["correlation"] < call]
        return names[-1] if names else call

    waits = [[e.args[key] for key in KEYS] for e in events if e.name in ("Stream Wait Event", "Event Sync")]
    assert [(stream, last_kernel_before(call), event) for stream, call, event in waits] == [
        (7, "first", 1),
        (9, "second", 1),
        (11, "long", 2),
        (-1, -1, 3),
        (9, "second", 1),
    ]


def waits_of(nodes):
    """For each piece of GPU work that waits for other streams: the work, and its counts of recorded and
    inferred waits. A node has one name, and the later ones of a name get a number."""
    names, seen = {}, {}
    for node in nodes:
        if "stream" in node.attributes or "comm_type" in node.attributes:
            name = node.name.removeprefix("ncclDevKernel_").split("_")[0]
            seen[name] = seen.get(name, 0) + 1
            names[node] = name if seen[name] == 1 else f"{name} {seen[name]}"
    found = {}
    for node, name in names.items():
        counts = [node.attributes.get(f"{how}_stream_waits", 0) for how in ("recorded", "inferred")]
        if any(counts):
            stream = node.attributes.get("stream")
            others = [names[p] for p in node.parents if p in names and p.attributes.get("stream") != stream]
            found[name] = (" + ".join(sorted(others)), *counts)
    return found


@pytest.mark.parametrize(
    "between",
    ["", "gpu double_number_calls_from 5 0", "gpu double_set_device 1 0"],
    ids=["plain", "wrapped ids", "another gpu"],
)
def test_an_edge_needs_no_event_of_its_calls(gpu, between):
    text = (
        f"cuda gpu double_number_calls_from {2**32 - 100} 0 launch awaited 2000 7 {record(1, 7)} {between} "
        f"launch bystander 2000 7 {wait(1, 8)} launch waiter 10 8 call cuCtxSynchronize"
    )
    gpu.run(script(text, "script"), CUDA_DOUBLE_NO_EVENT_CALLS=1)
    assert not {"cuEventRecord", "cuStreamWaitEvent"} & {event.name for event in gpu.chrome().events}
    assert waits_of(gpu.chakra().ranks[0]) == {"waiter": ("awaited", 1, 0)}


COMPUTE, COPY_IN, GATHER, SCATTER, INTERNAL = 7, 8, 9, 10, 11
LAYERS, STEPS = 3, 14


def fsdp_step(slowdown):
    """Each layer's weights are gathered while the layer before it computes, and its gradients are scattered
    while the next does. As in NCCL, each collective also goes through an internal stream without work."""

    def follow(waiter, stream):
        return record(1, stream) + wait(1, waiter)

    def communicate(name, stream):
        return (
            follow(stream, INTERNAL)
            + f"gpu double_communicate_on {stream} 1500 nccl nccl{name} 1 1000 0 "
            + follow(INTERNAL, stream)
        )

    def gather(layer):
        return (
            f"launch pack{layer} 100 {COPY_IN} {follow(GATHER, COPY_IN)}"
            f"{communicate('AllGather', GATHER)}{record(10 + layer, GATHER)}"
        )

    text = f"push step {follow(COPY_IN, COMPUTE)}{gather(0)}"
    for layer in range(LAYERS):
        text += f"{wait(10 + layer, COMPUTE)}launch gemm{layer} {4000 + slowdown} {COMPUTE} "
        text += gather(layer + 1) if layer + 1 < LAYERS else ""
        text += follow(SCATTER, COMPUTE) + communicate("ReduceScatter", SCATTER)
    return text + f"{follow(COMPUTE, SCATTER)}launch optimizer 500 {COMPUTE} pop "


def run_fsdp(gpu, slowdown, late_ms=0):
    """A long first kernel lets the hosts run far ahead, and ends on all GPUs at once. So the GPUs' times do
    not depend on the hosts', as long as those launch all their work meanwhile. Rank 1's may start late."""
    (rendezvous := gpu.folder.parent / "rendezvous").mkdir()
    blocks = "".join(
        f"on {rank} [ sleep {late_ms * (rank == 1)} join init 1 3 {rank} nccl-call double_warm_up "
        f"nccl ncclAllReduce 1 1 0 repeat {STEPS} [ {fsdp_step(slowdown * (rank == 1))} ] ] "
        for rank in range(3)
    )
    text = f"init cuda load-nccl {PROGRAMS}/doubles/libnccl.so.2 {blocks} call cuCtxSynchronize finalize"
    options = "--step-range step --sources nvtx,cuda,nccl"
    assert gpu.run(script(text), options, 3, NCCL_DOUBLE_RENDEZVOUS=rendezvous).stderr == ""


def judge(job, keys=None):
    """Returns the verdict, which must not depend on where the trace is cut."""
    whole, cut = job.stragglers(), job.stragglers("--memory 1K")
    assert whole.pop("sections") == 1 and cut.pop("sections") > 1
    assert [cut[key] for key in keys or whole] == [whole[key] for key in keys or whole]
    return whole


# Other keys divide each step's time, whose host's part lies sections before its GPU's in these jobs.
FROM_EDGES = ("verdict", "stream_waits", "critical_path", "ranks", "wait_ns", "replay")


@pytest.mark.alone
def test_a_slow_rank_among_overlapping_streams(gpu):
    run_fsdp(gpu, 3000)
    verdict = judge(gpu, FROM_EDGES)
    assert [(f["ranks"], f["kind"]) for f in verdict["findings"]] == [([1], "slow_gpu")]
    recorded = 3 * STEPS * (2 + 7 * LAYERS)
    assert verdict["stream_waits"] == {"recorded": recorded, "inferred": 0}
    assert f"streams: {recorded} recorded, 0 inferred from times." in gpu.tool("stragglers trace.h5").stdout
    # In the second step, no gather waits for a layer. A second wait is for the other stream's collective.
    edges = list(waits_of(gpu.chakra().ranks[0]).items())
    assert dict(edges[11:22]) == {
        "pack0 2": ("optimizer", 1, 0),
        "AllGather 4": ("pack0 2", 2, 0),
        "gemm0 2": ("AllGather 4", 1, 0),
        "AllGather 5": ("pack1 2", 1, 0),
        "ReduceScatter 4": ("gemm0 2", 2, 0),
        "gemm1 2": ("AllGather 5", 1, 0),
        "AllGather 6": ("pack2 2", 2, 0),
        "ReduceScatter 5": ("gemm1 2", 2, 0),
        "gemm2 2": ("AllGather 6", 1, 0),
        "ReduceScatter 6": ("gemm2 2", 1, 0),
        "optimizer 2": ("ReduceScatter 6", 1, 0),
    }


@pytest.mark.alone
@pytest.mark.parametrize("late_ms", [0, 60])
def test_its_healthy_twin(gpu, late_ms):
    run_fsdp(gpu, 0, late_ms)
    verdict = judge(gpu, FROM_EDGES)
    assert (verdict["verdict"], verdict["findings"], verdict["unmatched"]) == ("none", [], 0)


def sync(name, number, start, length=1, stream=-1, **args):
    return kernel(name, number, start, length, stream, category="cuda_sync", **args)


def event_wait(number, start, stream, on_stream, recorded, length=1):
    """It is a stream's wait, or a thread's if the stream is THREAD."""
    name = "Event Sync" if stream == THREAD else "Stream Wait Event"
    return sync(name, number, start, length, stream, **dict(zip(KEYS, (on_stream, recorded, 1), strict=True)))


def work(name, number, launched, start, length, stream, **args):
    return [launch(number, launched), kernel(name, number, start, length, stream, **args)]


def without_records(events):
    return [event for event in events if event["cat"] != "cuda_sync"]


def bystander_job(rank, ahead):
    """An all-reduce waits for a layer, which is slow on rank 1. A logging kernel ends just after the layer.
    The host may run some steps ahead of the GPU."""
    events = work("warm", 1, 0, 5, 20000 * ahead + 4, 20)
    for step in range(30):
        at, number, late = 20000 * step, 100 * step + 10, 8000 * (rank == 1)
        gpu_at = at + 20000 * ahead
        events += [
            host(f"ProfilerStep#{step}", at, 20000),
            event_wait(number - 1, at + 4, 7, 20, number - 2),
            event_wait(number, at + 6, 8, 20, number - 2),
            *work("layer", number + 1, at + 10, gpu_at + 20, 10000 + late, 7),
            *work("logging", number + 3, at + 13, gpu_at + 20, 10003 + late, 8),
            event_wait(number + 4, at + 50, 20, 7, number + 2),
            launch(number + 5, at + 60),
            collective(number + 5, gpu_at + 10025 + late, 9960 - late, range(3)),
        ]
        if step >= ahead:
            events += [
                launch(number + 7, at + 70, 19920, "cudaEventSynchronize"),
                event_wait(number + 7, at + 71, THREAD, 20, number - 100 * ahead + 6, 19918),
            ]
    return events


@pytest.mark.parametrize("recorded", [True, False])
def test_times_alone_blame_a_bystander(job, recorded):
    load(
        job,
        *(
            bystander_job(rank, 0) if recorded else without_records(bystander_job(rank, 0))
            for rank in range(3)
        ),
    )
    verdict = judge(job)
    path = [row["name"] for row in verdict["critical_path"]]
    first = waits_of(job.chakra().ranks[1])["allreduce 2"]
    if recorded:
        assert [(f["ranks"], f["cause"]) for f in verdict["findings"]] == [([1], "layer")]
        assert (verdict["stream_waits"], verdict["replay"]["inferred"]) == (
            {"recorded": 270, "inferred": 0},
            0,
        )
        assert (path[0], "logging" in path, first) == ("layer", False, ("layer 2", 1, 0))
    else:
        assert verdict["stream_waits"] == {"recorded": 0, "inferred": 90}
        assert (path[0], first) == ("logging", ("layer 2 + logging 2", 0, 2))


def test_waits_from_long_before_a_section(job):
    load(job, *(bystander_job(rank, 8) for rank in range(3)))
    verdict = judge(job, FROM_EDGES)
    assert [(f["ranks"], f["cause"]) for f in verdict["findings"]] == [([1], "layer")]
    # The selected time holds the work of the last steps, and none of their calls.
    late = job.stragglers("--time 0.61:0.75")
    assert [(f["ranks"], f["cause"]) for f in late["findings"]] == [([1], "layer")]
    assert (late["critical_path"][0]["name"], late["stream_waits"]["inferred"]) == ("layer", 0)


EARLIER = [*work("a", 1, 0, 10, 500, 7), *work("b", 2, 10, 20, 510, 8)]
GRAPH = [
    launch(10, 30, name="cudaGraphLaunch"),
    kernel("root", 10, 600, 100, 7),
    kernel("left", 10, 700, 100, 7),
    kernel("right", 10, 702, 300, 30),
]
CASES = {
    "only work before the record": (
        [*work("later", 4, 20, 510, 10, 7), event_wait(5, 30, 9, 7, 3), *work("c", 6, 40, 535, 10, 9)],
        {"c": ("a", 1, 0)},
    ),
    "through streams without work": (
        [
            event_wait(4, 20, 10, 7, 3),
            event_wait(6, 22, 11, 10, 5),
            event_wait(8, 24, 10, 8, 7),
            event_wait(10, 26, 9, 11, 9),
            *work("c", 11, 40, 535, 10, 9),
            event_wait(13, 50, 9, 10, 12),
            *work("d", 14, 60, 600, 10, 9),
        ],
        {"c": ("a", 1, 0), "d": ("b", 1, 0)},
    ),
    "launches of two threads that overtook each other": (
        [
            *work("later", 6, 20, 510, 5, 7),
            *work("sooner", 3, 18, 516, 5, 7),
            event_wait(8, 30, 9, 7, 4),
            *work("c", 9, 40, 535, 10, 9),
        ],
        {"c": ("sooner", 1, 0)},
    ),
    "no wait, however it looks": ([event_wait(4, 20, 10, 7, 3), *work("c", 6, 40, 535, 10, 9)], {}),
    "an unknown record": (
        [event_wait(5, 30, 9, -1, -1), *work("c", 6, 40, 535, 10, 9)],
        {"c": ("a + b", 0, 2)},
    ),
    "a record after its wait": (
        [event_wait(5, 30, 9, 7, 50), *work("c", 6, 40, 535, 10, 9)],
        {"c": ("a + b", 0, 2)},
    ),
    "a record that the times contradict": (
        [event_wait(5, 30, 9, 8, 3), *work("c", 6, 40, 512, 10, 9)],
        {"c": ("a", 0, 1)},
    ),
    "a stream that the profiler left out": (
        [
            event_wait(4, 20, 9, 7, 3),
            event_wait(6, 30, 9, 55, 5),
            *work("c", 7, 40, 535, 10, 9),
            *work("d", 8, 50, 530, 200, 8),
            event_wait(10, 60, 9, 55, 9),
            *work("e", 11, 70, 735, 10, 9),
        ],
        {"c": ("a", 1, 0), "e": ("d", 0, 1)},
    ),
    "a graph": (
        [
            event_wait(4, 20, 7, 8, 3),
            *GRAPH,
            event_wait(12, 40, 9, 7, 11),
            *work("c", 13, 50, 1100, 10, 9),
            *work("next", 14, 1200, 1210, 10, 7),
        ],
        {
            "root": ("b", 1, 0),
            "right": ("b + root", 0, 2),
            "c": ("left + right", 2, 0),
            "next": ("right", 1, 0),
        },
    ),
}


def test_the_edges_of_each_case(job):
    """Each case is a rank."""
    load(job, *(EARLIER + events for events, _ in CASES.values()))
    found = dict(zip(CASES, map(waits_of, job.chakra().ranks), strict=True))
    assert found == {name: edges for name, (_, edges) in CASES.items()}


def test_a_thread_awaits_only_what_it_synchronises_with(job):
    def rank(name, *records):
        call = [launch(9, 100, 435, name), *records]
        return [*EARLIER, event_wait(4, 20, 10, 7, 3), *call, host("afterwards", 540, 10)]

    load(
        job,
        rank("cudaEventSynchronize", event_wait(9, 101, THREAD, 7, 5, 433)),
        rank("cudaStreamSynchronize", sync("Stream Sync", 9, 101, 433, 7)),
        rank("cudaStreamSynchronize", sync("Stream Sync", 9, 101, 433, 10)),
        rank("cudaMemcpy", kernel("copy", 9, 512, 5, 7, category="gpu_memcpy")),
        rank("cudaDeviceSynchronize", sync("Context Sync", 9, 101, 433, 2**32 - 1)),
        rank("cudaEventQuery", event_wait(9, 101, THREAD, 7, 5, 433)),
    )
    graphs = job.chakra()
    awaited = [
        sorted(
            node.name
            for node in graphs.named("afterwards", rank)[0].ancestors()
            if "stream" in node.attributes
        )
        for rank in range(6)
    ]
    assert awaited == [["a"], ["a"], ["a"], ["a", "copy"], ["a", "b"], []]


def test_a_long_trace_keeps_its_edges(job):
    """It has more work and waits than the export remembers."""
    events = []
    for i in range(1100):
        at, number = 20 * i, 20 * i + 1
        events += work("a", number, at, at + 3, 5, 7) + work("b", number + 19, at + 6, at + 10, 5, 8)
        events += [event_wait(number + 2 + k, at + 4, 8, 7, number + 1) for k in range(16)]
    load(job, events)
    assert list(waits_of(job.chakra().ranks[0]).items())[1:] == [
        (f"b {i}", (f"a {i}", 1, 0)) for i in range(2, 1101)
    ]


@needs_samples
def test_a_real_profile(job):
    """Two of its three streams never wait, and its queries of events are no waits."""
    load_sample(job, "kineto/event_sync_multi_stream")
    assert waits_of(job.chakra().ranks[0]) == {"Memset (Device) 3": ("ampere", 1, 0)}
    assert job.stragglers()["stream_waits"] == {"recorded": 1, "inferred": 0}
