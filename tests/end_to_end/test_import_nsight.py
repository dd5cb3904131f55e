"""Importing generated exports of Nsight Systems, for what takes a GPU or several nodes to record."""

import random

import pytest
from importing import clocks, matching, named, run_import, stored
from nsight_exports import SESSION_START, Export, Process, load, node, train
from verdicts_told import MS, judge, told


@pytest.mark.parametrize("payloads", [None, "json", "blobs"])
@pytest.mark.parametrize("slow", [None, 3])
def test_a_slow_gpu_in_one_of_two_groups(job, payloads, slow):
    export, processes = node(4, payloads=payloads)
    train(processes, slow, groups=[(0, 2), (1, 3)])
    assert ("--include-json true" in load(job, export)) == (payloads is None)
    verdict = judge(job)
    assert (verdict["matched"], verdict["unmatched"]) == (24, 0)
    assert told(verdict, "ranks", "cause", "launched_in") == ([([3], "gemm", "forward")] if slow else [])
    assert verdict["verdict"] == ("straggler" if slow else "none")
    own = {(o["kind"], o["bytes"], *o["members"]) for e in stored(job) if e.rank == 3 for o in e.operations}
    assert own == {("all_reduce", 4096, 1, 3) if payloads else ("all_reduce", 0, 0, 1, 2, 3)}


@pytest.mark.parametrize("payloads", [None, "json"])
def test_a_file_for_each_node_with_clocks_apart(job, payloads):
    (second, later), (first, earlier) = (
        node(2, host=f"node{n}", payloads=payloads, late_by=9000 * n, SLURM_PROCID=n) for n in (1, 0)
    )
    train(earlier + later, slow=2)
    load(job, second, first)
    assert told(judge(job), "ranks", "cause") == [([2], "gemm")] and matching(job) == (12, 0)
    offset, error = clocks(job)[2]
    assert abs(offset - 9 * MS) <= min(error, 50_000)
    assert {(event.rank, event.track[0]) for event in stored(job)} == {(0, 500), (1, 499), (2, 500), (3, 499)}


@pytest.mark.parametrize(
    ("variables", "name", "rank", "world_size"),
    [
        ({"LOCAL_RANK": 1, "RANK": 5, "WORLD_SIZE": 8, "SLURM_PROCID": 0}, "rank1", 5, 8),
        ({"OMPI_COMM_WORLD_RANK": 2, "OMPI_COMM_WORLD_SIZE": 4}, "report", 2, 4),
        ({"SLURM_PROCID": 3, "SLURM_STEP_NUM_TASKS": 6}, "report", 3, 6),
        ({"SLURM_PROCID": 3, "SLURM_STEP_NUM_TASKS": 6}, "profile_node3_rank24", 24, 25),
        ({"SLURM_PROCID": 3, "SLURM_STEP_NUM_TASKS": 6, "RAY_RAYLET_PID": 9}, "worker_process_77.1", 0, 1),
    ],
)
def test_the_rank_of_a_file_with_one_process(job, variables, name, rank, world_size):
    export, (process,) = node(1, API_TOKEN="a secret", **variables)
    process.kernel("gemm", 0, 10, 10)
    export.write(job.folder / f"in/{name}.sqlite")
    run_import(job)
    assert ({event.rank for event in stored(job)}, job.info()["world_size"]) == ({rank}, world_size)
    assert b"a secret" not in job.trace.read_bytes()


def test_ranks_follow_the_hosts_gpus_where_each_process_sees_only_its_own(job):
    export = Export()
    for pid, gpu in [(10, 1), (11, 0)]:
        Process(export, pid).kernel("gemm", 0, 10, 10)
        export.add("TARGET_INFO_CUDA_DEVICE", gpuId=gpu, cudaId=0, pid=pid)
        export.add("TARGET_INFO_GPU", id=gpu, name="H100", uuid=f"ab-{gpu}", busLocation=f"0000:0{gpu}:00.0")
    load(job, export)
    assert [(event.rank, event.track[0]) for event in named(stored(job), "gemm")] == [(0, 11), (1, 10)]
    assert [(d["rank"], d["name"], d["uuid"]) for d in job.info()["devices"]] == [
        (0, "H100", "GPU-ab-0"),
        (1, "H100", "GPU-ab-1"),
    ]


def test_loaders_and_a_controller_are_no_ranks(job):
    export, processes = node(2)
    train(processes, slow=1)
    Process(export, 7).range("read", 0, 50)
    Process(export, 8).kernel("decode", 0, 10, 10)
    controller = Export()
    Process(controller, 9).range("step", 0, 50)
    messages = load(job, controller, export)
    assert "report1.sqlite: left out 3 events of 2 processes that are no rank" in messages
    assert "report0.sqlite: skipped: it names no rank, and unlike" in messages
    assert job.info()["world_size"] == 2 and told(judge(job), "ranks") == [([1],)]


def test_a_single_rank_keeps_its_loaders(job):
    export, (process,) = node(1)
    Process(export, 7).range("read", 0, 50)
    process.kernel("gemm", 0, 10, 10)
    load(job, export)
    assert [(event.rank, event.track[0]) for event in named(stored(job), "read")] == [(0, 7)]


def test_repeated_captures_are_windows(job):
    nodes = [node(2, late_by=100_000 * capture) for capture in range(2)]
    for _, processes in nodes:
        train(processes, slow=1)
    load(job, *(export for export, _ in nodes))
    assert (job.info()["world_size"], len(job.windows()), matching(job)) == (2, 2, (24, 0))


def pipeline(payloads):
    """Ranks 2, 1 and 0 are the stages, in that order, and each one's rank in the communicator says so."""
    export, processes = node(3, payloads=payloads)
    for place, process in enumerate(reversed(processes)):
        process.range("ncclCommInitRankConfig", 0, 50, communicator=9, size=3, rank=place)
        for step in range(8):
            for name, peer, hop in [("ncclRecv", place - 1, place - 1), ("ncclSend", place + 1, place)]:
                at = 1000 + 3000 * step + 1000 * hop
                if 0 <= peer < 3:
                    call = (name, {"communicator": 9, "bytes": 64, "peer": peer})
                    process.nccl([call], at, at + 30, at + 300, "ncclDevKernel_SendRecv")
    return export


@pytest.mark.parametrize("payloads", [None, "json", "blobs"])
def test_messages_of_a_pipeline(job, payloads):
    load(job, pipeline(payloads))
    sends = {(e.rank, o["peer"]) for e in stored(job) for o in e.operations if o["kind"] == "send"}
    assert matching(job) == (16, 0) and sends == ({(2, 1), (1, 0)} if payloads else {(2, -1), (1, -1)})


def test_peers_are_not_guessed_while_a_member_may_be_missing(job):
    files = []
    for rank, name, peer in [(0, "ncclSend", 1), (5, "ncclRecv", 0)]:
        export, (process,) = node(1, payloads="json", RANK=rank, WORLD_SIZE=8)
        process.nccl([(name, {"communicator": 9, "bytes": 64, "peer": peer})], 0, 30, 300)
        files.append(export)
    assert "only 2 of 8 ranks have a file" in load(job, *files)
    assert [o["peer"] for event in stored(job) for o in event.operations] == [-1, -1]


def test_peers_are_not_guessed_from_ranks_that_are_guessed(job):
    files = [node(1, payloads="json", host=f"node{index}") for index in range(3)]
    for (_, (process,)), peer in zip(files, [2, 0, 1], strict=True):
        process.nccl([("ncclSend", {"communicator": 9, "bytes": 64, "peer": peer})], 0, 30, 300)
    load(job, *(export for export, _ in files))
    assert [o["peer"] for event in stored(job) for o in event.operations] == [-1, -1, -1]


def test_groups_of_calls(job):
    export, processes = node(2, payloads="blobs")
    for rank, process in enumerate(processes):
        process.correlation = 5
        process.kernel("ncclDevKernel_AllGather_RING_LL", None, 10, 20, 20)
        sizes = {"communicator": 9, "bytes": 64}
        peers = [(name, sizes | {"peer": peer}) for peer in (0, 1) for name in ("ncclSend", "ncclRecv")]
        process.nccl(peers, 100, 130 + rank, 300)
        process.nccl([("ncclReduceScatter", sizes), ("ncclBroadcast", sizes | {"root": 1})], 400, 430, 600)
        two = [("ncclAllReduce", sizes), ("ncclAllReduce", sizes | {"communicator": 10})]
        process.nccl(two, 700, 730, 900, "ncclDevKernel_AllReduce_Sum_f32_RING_LL")
    load(job, export)
    kernels = [event for event in stored(job) if event.rank == 0 and event.operations]
    assert [[(o["kind"], o["peer"], o["bytes"]) for o in kernel.operations] for kernel in kernels] == [
        [("all_gather", -1, 0)],
        [("send", 0, 64), ("receive", 0, 64), ("send", 1, 64), ("receive", 1, 64)],
        [("reduce_scatter", -1, 128), ("broadcast", 1, 64)],
        [("all_reduce", -1, 0)],
    ]
    groups = [kernel.operations[0]["communicator"] for kernel in kernels]
    assert groups[0] == groups[1] == groups[2] != groups[3] and matching(job) == (8, 0)


@pytest.mark.parametrize("slow", [None, 1])
def test_graphs_without_their_kernels_allow_no_verdict(job, slow):
    export, processes = node(2)
    train(processes, slow, in_graphs=True)
    assert "24 launches of CUDA graphs hide their kernels" in load(job, export)
    verdict = judge(job)
    assert verdict["verdict"] == "unknown" and "--cuda-graph-trace=node" in verdict["reason"]


def test_the_details_of_gpu_work_and_ranges(job):
    export, (process,) = node(1)
    shape = {"gridX": 4, "gridY": 2, "gridZ": 1, "blockX": 128, "blockY": 1, "blockZ": 1}
    memory = {"registersPerThread": 32, "staticSharedMemory": 16, "dynamicSharedMemory": 1024}
    process.call("cudaGraphLaunch_v10000", 1)
    process.kernel("gemm", None, 10, 5, graphNodeId=3 << 32 | 1, **shape, **memory)
    process.call("cuMemcpyPeer", 20, 15)
    process.work("MEMCPY", 25, 5, bytes=64, copyKind=10, srcDeviceId=0, dstDeviceId=1)
    process.range("aten::mul, seq = 7, op_id = 12, sizes = [[4], [4]]", 40, 1)
    process.range("load, op_id = 13", 41, 1)
    process.range("a, seq = b", 42, 1)
    process.range("left open", 2, None)
    process.range("backwards", 50, -1)
    assert "dropped 1 event: the duration was negative" in load(job, export)
    sizes = {"grid": [4, 2, 1], "block": [128, 1, 1], "registers per thread": 32, "shared memory": 1040}
    assert [
        (e.name, e.kind, (e.start - SESSION_START) / 1000, e.duration / 1000, e.correlation, e.flags, e.args)
        for e in stored(job)
    ] == [
        ("cudaGraphLaunch", "runtime", 1, 2, 1, 0, {}),
        ("left open", "range", 2, 41, 0, 1, {}),
        ("gemm", "kernel", 10, 5, 1, 0, {"context": 1, "graph id": 3} | sizes),
        ("cuMemcpyPeer", "driver", 20, 15, 2, 8, {}),
        ("Memcpy PtoP", "memcpy", 25, 5, 2, 0, {"context": 1, "bytes": 64, "fromDevice": 0, "toDevice": 1}),
        ("aten::mul", "operator", 40, 1, 0, 0, {"Sequence number": 7, "op_id": 12, "sizes": "[[4], [4]]"}),
        ("load", "range", 41, 1, 0, 0, {"op_id": 13}),
        ("a, seq = b", "range", 42, 1, 0, 0, {}),
    ]


@pytest.mark.parametrize(
    ("names", "option", "steps"),
    [
        (["ProfilerStep#4, op_id = 1", "ProfilerStep#5"], "", [4, 5]),
        (["Iteration 41", "Iteration 42"], "", [41, 42]),
        (["step_2", "step_1"], "", [-1, -1]),
        (["step", "step"], "", [-1, -1]),
        (["step", "step"], "--step-range step", [0, 1]),
        (["batch:7", "batch:8"], "--step-range batch", [7, 8]),
    ],
)
def test_ranges_that_mark_steps(job, names, option, steps):
    export, (process,) = node(1)
    for index, name in enumerate(names):
        process.range(name, 10 + 10 * index, 10)
    for launched in (5, 15, 25, 35):
        process.kernel("gemm", launched, launched + 12, 5)
    Process(export, 7).range("read", 0, 1)
    export.write(job.folder / "in/report.sqlite")
    assert "warning" not in run_import(job, f"in {option}")
    events = stored(job)
    assert [event.step for event in named(events, "gemm") + named(events, "read")] == [-1, *steps, -1, -1]
    assert "has a range named other" in run_import(job, "in --step-range other")


def test_a_kernel_that_covers_its_successors_gets_a_note(job):
    export, (process,) = node(1)
    process.kernel("wrong", 0, 10, 5000)
    process.kernel("gemm", 5, 100, 50)
    assert 'report0.sqlite: note: the kernel "wrong" of 5.0 ms covers 1 later event' in load(job, export)


def test_a_wait_finds_the_latest_record_of_its_event(job):
    export, processes = node(2)
    for process in processes:
        for at, stream in [(0, 8), (10, 9 + process.device), (20, None), (30, 12)]:
            process.call("cudaEventRecord_v3020" if stream else "cudaStreamWaitEvent_v3020", at)
            if stream:
                row = {"globalPid": process.id, "deviceId": process.device, "streamId": stream, "eventId": 4}
                export.add("CUPTI_ACTIVITY_KIND_CUDA_EVENT", correlationId=process.correlation, **row)
            else:
                process.work("SYNCHRONIZATION", at, 1, syncType=2, eventId=4)
        process.call("cudaEventSynchronize_v3020", 40)
        process.work("SYNCHRONIZATION", 40, 1, 2**32 - 1, syncType=1, eventId=5)
        process.kernel("gemm", 50, 60, 10)
    load(job, export)
    keys = ("wait_on_stream", "wait_on_cuda_event_record_corr_id", "wait_on_cuda_event_id")
    assert [(e.rank, e.name, *(e.args[key] for key in keys)) for e in stored(job) if e.kind == "sync"] == [
        (0, "Stream Wait Event", 9, 2, 4),
        (0, "Event Sync", -1, -1, 5),
        (1, "Stream Wait Event", 10, 2, 4),
        (1, "Event Sync", -1, -1, 5),
    ]


def test_more_rows_and_names_than_fit_in_memory(job):
    export, (process,) = node(1)
    count = 70_000
    for index in random.Random(1).sample(range(count), count):
        process.kernel(f"kernel {index % 40_000}", 10 * index, 10 * index + 3, 4)
    load(job, export)
    names = [event.name for event in stored(job) if event.kind == "kernel"]
    assert names == [f"kernel {index % 40_000}" for index in range(count)]
