"""torch_npu's trace_view.json, in the forms that its releases write. These files are generated."""

import json

import pytest
from ascend_files import Recording
from exports import export, summary
from importing import clocks, matching, named, run_import, save, since_epoch, stored

NO_RANK = 2**32 - 1


def load(job, *recordings, metadata=None):
    for rank, recording in enumerate(recordings):
        folder = f"in/{'zyxw'[rank]}_900_2025_ascend_pt"
        save(job, f"{folder}/ASCEND_PROFILER_OUTPUT/trace_view.json", recording.content())
        save(job, f"{folder}/profiler_info_{rank}.json", b"{}")
        if metadata:
            save(job, f"{folder}/profiler_metadata.json", metadata)
    return run_import(job)


def members(job):
    return sorted({(event.rank, *o["members"]) for event in stored(job) for o in event.operations})


def training(rank, level):
    """The queue's thread launches each step's all-reduce after the next step has begun."""
    recording = Recording(level, device=rank, offset=7000 * rank)
    for step, start in enumerate((0, 1000, 2300, 3900)):
        recording.operator(f"ProfilerStep#{step}", start, 400)
        recording.task("aclnnMatmul", "AI_CORE", start + 510, 40, 10 * step)
        recording.launch_last(start + 5, start + 20)
        recording.task("EVENT_WAIT", "EVENT_WAIT_SQE", start + 560, 90, 10 * step + 1)
        recording.task("MEMCPY_ASYNC", "SDMA_SQE", start + 660, 5, 10 * step + 2, **{"size(B)": 64})
        begin, length = start + 560 + 20 * rank, 90 - 20 * rank
        recording.task("Notify Wait", "Notify Wait", begin, length, 10 * step + 3, stream=4)
        recording.operation(f"hcom_allReduce__428_{step}_1", begin, length, 10 * step + 3, rank_size=2)
        recording.launch_last(start + 390, start + 450)
        recording.add("Communication", 1, "Notify_Wait", start + 600, 9)
        recording.add("CCU", 2, "LoopGroup", start + 600, 9)
        recording.add("Overlap Analysis", 2, "Computing", start + 510, 40)
        recording.add("Overlap Analysis", 1, "Communication", begin, length)
    return recording


@pytest.mark.parametrize(("level", "call"), [(0, "(launch)"), (1, "Node@launch")])
def test_each_layer_has_its_meaning(job, level, call):
    ranks = [training(rank, level) for rank in range(2)]
    save(
        job,
        "in/z_900_2025_ascend_pt/PROF_000001_1/mindstudio_profiler_output/msprof_1.json",
        ranks[0].content(),
    )
    save(job, "in/z_900_2025_ascend_pt/ASCEND_PROFILER_OUTPUT/communication.json", b"{}")
    said = load(job, *ranks)
    assert "skipped" not in said and "note" not in said
    events = [event for event in stored(job) if event.rank == 1 and 8000 <= since_epoch(event) < 9000]
    host, npu = (900, -1), (900, 1)
    assert {event.name: (event.kind, event.track[:2]) for event in events} == {
        "ProfilerStep#1": ("range", host),
        "aclnnOperator": ("operator", host),
        call: ("runtime", host),
        "aclnnMatmul": ("kernel", npu),
        "EVENT_WAIT": ("sync", npu),
        "MEMCPY_ASYNC": ("memcpy", npu),
        "hcom_allReduce__428_1_1": ("kernel", npu),
        **dict.fromkeys(
            ("Notify Wait", "Notify_Wait", "LoopGroup", "Computing", "Communication"), ("gpu_range", npu)
        ),
    }
    kernels = [event for event in events if event.kind == "kernel"]
    launched = {event.correlation: since_epoch(event) for event in named(events, call)}
    assert [(event.step, launched[event.correlation]) for event in kernels] == [(1, 8020), (1, 8450)]
    assert [[flow[:2] for flow in event.flows] for event in kernels] == [[("in", "torch_to_npu")]] * 2
    assert named(events, "Notify_Wait")[0].step == 1
    assert (kernels[0].start % 1000, named(events, "MEMCPY_ASYNC")[0].args["bytes"]) == (125, 64)
    assert [(o["kind"], o["bytes"], o["members"]) for o in kernels[1].operations] == [
        ("all_reduce", 200, [0, 1])
    ]
    assert (matching(job), clocks(job)[1][0]) == ((4, 0), 7_000_000)


def test_a_task_is_known_by_its_name_or_its_type(job):
    tasks = [
        ("aclnnAdd_AddAiCore_Add", "AI_VECTOR_CORE", "kernel"),
        ("aclnnDropoutGenMaskV2_DSAGenBitMask", "DSA_SQE", "kernel"),
        ("GEMM", "MIX_AIC", "kernel"),
        ("MatmulAllReduce", "KERNEL_MIX_AIC", "kernel"),
        ("atomic_memset-1_2", "Other", "kernel"),
        ("ReduceSum7", "N/A", "kernel"),
        ("MEMCPY_ASYNC", "Other", "memcpy"),
        ("MEMCPY_ASYNC", "PCIE_DMA_SQE", "memcpy"),
        ("MemcopyAsync", "other", "memcpy"),
        ("MEMSET_ASYNC", "SDMA_SQE", "memset"),
        ("EVENT_WAIT", "Other", "sync"),
        ("EVENT_RECORD", "PLACE_HOLDER_SQE", "sync"),
        ("NOTIFY_WAIT", "Other", "sync"),
        ("Notify Wait", "Other", "sync"),
        ("Write Value", "Write Value", "sync"),
        ("MODEL_EXECUTE", "Other", "sync"),
        ("A_KIND_OF_TOMORROW", "C_CORE_SQE", "sync"),
        ("SDMA", "SDMA", "gpu_range"),
        ("REDUCE_ASYNC_V2", "Other", "gpu_range"),
        ("hcom_allReduce_", "AI_VECTOR_CORE", "gpu_range"),
        ("allgatherAicpuKernel", "AI_CPU", "gpu_range"),
        ("AivKernel", "AI_VECTOR_CORE", "gpu_range"),
        ("aiv_all_reduce_half", "COMMUNICATION", "gpu_range"),
        ("a range of mstx", "", "gpu_range"),
    ]
    recording = Recording()
    for index, (name, kind, _) in enumerate(tasks):
        recording.task(name, kind, 10 * index, 5, connection=index)
    recording.operation("hcom_allReduce__428_0_1", 1000, 5, 99)
    load(job, recording)
    assert [(event.name, event.kind) for event in stored(job)[:-1]] == [
        (name, kind) for name, _, kind in tasks
    ]


def test_a_task_that_serves_an_operation_is_no_work(job):
    recording = Recording()
    recording.task("KERNEL_AIVEC", "KERNEL_AIVEC", 5, 3, 7)  # It starts before its operation.
    recording.task("MEMCPY_ASYNC", "Other", 10, 90, 7)
    recording.operation("hcom_allReduce__428_0_1", 10, 90, 7)
    recording.task("NOTIFY_WAIT", "Other", 20, 5, stream=11)
    recording.task("MEMCPY_ASYNC", "Other", 30, 5, stream=11)
    # These two are the program's own.
    recording.task("MatMul3", "AI_CORE", 40, 20, 7, stream=11, **{"Model Id": 1})
    recording.task("MEMCPY_ASYNC", "Other", 60, 7, stream=11)
    load(job, recording)
    gpu = summary(job)["ranks"][0]["gpu"]
    figures = [gpu[key] for key in ("compute_ns", "comm_ns", "comm_overlapped_ns", "copy_ns")]
    assert figures == [20_000, 90_000, 20_000, 7_000]


def test_a_task_before_its_arrow_has_its_launch(job):
    recording = Recording(level=0)
    for connection, (start, launched) in enumerate(((10, 15), (30, 25))):
        recording.task("aclnnAdd", "AI_CORE", start, 2, connection)
        recording.launch_last(connection, launched)
    load(job, recording)
    events = [event for event in stored(job) if event.correlation]
    assert [(since_epoch(event), event.correlation) for event in events] == [
        (10, 1),
        (15, 1),
        (25, 2),
        (30, 2),
    ]


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("hcom_allReduce__{tag}_0_1", ["0"] * 4),
        ("hcom_allReduce__{tag}_0", ["0", "1", "0", "1"]),
        ("allreduceAicpuKernel_{tag}_0_1", ["0"] * 4),
        ("Default/send_net/AllReduce-op3_{tag}_0_1", ["0"] * 4),
        ("hcom_allReduce__428_0_1", ["group_name_1", "group_name_1", "group_name_2", "group_name_2"]),
    ],
)
def test_groups_in_lockstep_are_told_apart(job, name, rows):
    ranks = [Recording() for _ in rows]
    for rank, recording in enumerate(ranks):
        recording.operation(name.format(tag=(428, 17)[rank // 2]), 10, 90, group=rows[rank])
    load(job, *ranks)
    assert members(job) == [(0, 0, 1), (1, 0, 1), (2, 2, 3), (3, 2, 3)]
    assert {o["kind"] for event in stored(job) for o in event.operations} == {"all_reduce"}
    assert matching(job) == (2, 0)


def test_our_export_for_kinetos_readers_keeps_the_groups(job):
    ranks = [Recording() for _ in range(4)]
    for rank, recording in enumerate(ranks):
        recording.operation(f"hcom_allReduce__{rank // 2}_0_1", 10, 90, group="0")
    load(job, *ranks)
    run_import(job, export(job, "kineto")[0])
    assert members(job) == [(0, 0, 1), (1, 0, 1), (2, 2, 3), (3, 2, 3)]


def test_a_pipelines_messages_are_matched(job):
    ranks = [Recording(), Recording()]
    for recording, name in zip(ranks, ("send", "receive"), strict=True):
        for index in range(3):
            recording.operation(f"hcom_{name}__428_{index}_1", 100 * index, 50)
    load(job, *ranks)
    assert matching(job) == (3, 0)


def test_the_metadata_gives_the_members(job):
    ranks = [Recording(), Recording()]
    for recording in ranks:
        recording.operation("hcom_allReduce__428_0_1", 10, 90)
    groups = {"group_name_0": {"global_ranks": [0, 9]}, "group_name_3": {"global_ranks": [0, 1, 4, 5]}}
    metadata = json.dumps({"ENV_VARIABLES": {}, "parallel_group_info": groups}).encode()
    assert "only 2 of 6 ranks have a file" in load(job, *ranks, metadata=metadata)
    assert members(job) == [(0, 0, 1, 4, 5), (1, 0, 1, 4, 5)]
    assert "profiler_metadata.json: warning: it is damaged" in load(job, *ranks, metadata=metadata[:-8])
    assert members(job) == [(0, 0, 1), (1, 0, 1)]


def test_planes_show_that_ranks_are_missing(job):
    recording = Recording()
    recording.operation("hcom_allReduce__428_0_1", 10, 90)
    for plane, peer in enumerate((NO_RANK, 3, 1), 1):
        recording.add("Communication", plane, "Memcpy", 20, 5, {"src rank": 0, "dst rank": peer})
    assert "only 1 of 4 ranks ha" in load(job, recording)


@pytest.mark.parametrize(("length", "is_noted"), [(1009, False), (1011, True)])
def test_a_total_that_is_not_the_vendors_gets_a_note(job, length, is_noted):
    recording = Recording()
    recording.task("aclnnAdd", "AI_CORE", 0, length)
    recording.add("Overlap Analysis", 2, "Computing", 0, 1000)
    recording.add("Overlap Analysis", 1, "Communication", 0, 50)
    notes = [line.partition("trace_view.json: note: ")[2] for line in load(job, recording).splitlines()]
    assert [note.partition(",")[0] for note in notes if note] == ["compute is read as 1.0 ms"] * is_noted + [
        "communication is read as 0 ns"
    ]


def test_a_file_that_is_cut_short_keeps_its_work(job):
    """The names of the layers come after their events."""
    rows = [row for row in training(0, level=0).rows if row["ph"] != "M"]
    save(job, "in/rank0.json", json.dumps(rows).encode()[:-20])
    assert "rank0.json: warning: cut short" in run_import(job)
    gpu = summary(job)["ranks"][0]["gpu"]
    assert (gpu["compute_ns"], gpu["comm_ns"], gpu["copy_ns"]) == (160_000, 360_000, 20_000)
