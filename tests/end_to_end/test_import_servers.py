"""Importing the folders of inference servers, and refusing by name the formats that are not read."""

import gzip
import random
import sqlite3

import exports
import pytest
from importing import matching, run_import, save, save_ranks, stored
from profiles import DATA, collective, host, kernel, launch, needs_samples
from verdicts_told import judge, told


def serving(size, is_slow, replica_is_slow, name_groups=True, **message):
    """Returns one rank's eight steps, each with a kernel and an all-reduce within its replica."""
    events, length = [], 3300 if replica_is_slow else 2300
    for step in range(8):
        now, work = step * (length + 20), 3000 if is_slow else 2000
        waiting = (2 * step + 2, now + 25 + work, length - 35 - work)
        events += [
            host(f"ProfilerStep#{step}", now, length + 10),
            launch(2 * step + 1, now + 5),
            kernel("gemm", 2 * step + 1, now + 20, work),
            launch(2 * step + 2, now + 10),
            collective(*waiting, range(size), stream=7, **message)
            if name_groups
            else kernel("ncclDevKernel_AllReduce_Sum_bf16_RING_LL", *waiting),
            launch(100 + step, now + 30, length - 35, "cudaDeviceSynchronize"),
        ]
    return events


def save_replicas(job, pattern, sizes, slow, **options):
    for replica, size in sizes.items():
        for rank in range(size):
            events = serving(size, (replica, rank) == slow, replica == slow[0], **options)
            name = pattern.format(replica=replica, rank=rank)
            save(job, f"in/{name}", events, distributedInfo={"rank": rank, "world_size": size})


@pytest.mark.parametrize("name_groups", [True, False])
@pytest.mark.parametrize(
    "pattern",
    [
        "1790.5-TP-{rank}-DP-{replica}.trace.json.gz",
        "dp{replica}_pp0_tp{rank}_dcp0_ep0_rank{rank}.1790.pt.trace.json.gz",
        "a1b2_dp{replica}-rank-{rank}.1790.pt.trace.json",
        "replica{replica}/dp0_tp{rank}_rank{rank}.json",
    ],
)
def test_replicas_are_ordered_by_number_and_then_by_rank(job, pattern, name_groups):
    save_replicas(job, pattern, {10: 2, 2: 3, 0: 2}, slow=(2, 1), name_groups=name_groups)
    messages = run_import(job)
    assert "ranks now begin at 5" in messages and "warning" not in messages
    groups = {tuple(operation["members"]) for event in stored(job) for operation in event.operations}
    assert groups == {(0, 1), (2, 3, 4), (5, 6)} and matching(job) == (24, 0)
    assert told(judge(job), "ranks", "cause") == [([3], "gemm")]


def test_a_replicas_peers_are_renumbered_too(job):
    for replica in range(2):
        for rank, (name, key) in enumerate([("send", "Dst Rank"), ("recv", "Src Rank")]):
            events = serving(3, False, False, name=name, **{key: 1 - rank})
            save(
                job,
                f"in/dp{replica}_rank{rank}.json",
                events,
                distributedInfo={"rank": rank, "world_size": 3},
            )
    assert "only 4 of 6 ranks have a file: 0-1,3-4" in run_import(job)
    assert {(e.rank, o["peer"]) for e in stored(job) for o in e.operations} == {
        (0, 1),
        (1, 0),
        (3, 4),
        (4, 3),
    }


def test_replicas_that_count_their_ranks_together_keep_them(job):
    for rank in range(4):
        name = f"in/1790.5-TP-{rank}-DP-{1 - rank // 2}.trace.json"
        save(job, name, serving(4, rank == 0, True), distributedInfo={"rank": rank, "world_size": 4})
    assert "replica" not in run_import(job)
    assert told(judge(job), "ranks") == [([0],)] and matching(job) == (8, 0)


def test_replicas_that_nothing_names_are_refused_with_advice(job):
    save_replicas(job, "fsdp{replica}_rank{rank}.json", {0: 2, 1: 2}, slow=(0, 1))
    assert "named replica0, replica1 and so on" in run_import(job, status=1)


@pytest.mark.parametrize(
    ("name", "events", "header", "why"),
    [
        ("merged-1790.5.trace.json.gz", serving(2, 0, 1), {"distributedInfo": {"rank": 0}}, "merged from"),
        ("capture_traces/graph_capture_rank_0.1780.pt.trace.json.gz", serving(2, 0, 1), {}, "server's start"),
        ("all.json", serving(2, 0, 1), {}, "every rank of the job has another file"),
        ("worker-0_77.async_llm.1790.pt.trace.json.gz", [host("add_request", 0, 9)], {}, "front end"),
    ],
)
def test_a_file_beside_the_ranks_is_no_rank(job, name, events, header, why):
    save_replicas(job, "1790.5-TP-{rank}.trace.json.gz", {0: 2}, slow=(0, 1))
    save(job, f"in/{name}", events, **header)
    (line,) = [line for line in run_import(job).splitlines() if "skipped" in line]
    assert name in line and why in line
    assert (job.info()["world_size"], matching(job), told(judge(job), "ranks")) == (2, (8, 0), [([1],)])


def test_a_front_end_is_known_by_its_content_where_no_file_names_its_rank(job):
    for rank in range(2):
        save(job, f"in/node_{20 + rank}.1790.pt.trace.json", serving(2, rank == 1, True))
    save(job, "in/node_19.1790.pt.trace.json", [host("add_request", 0, 9)])
    assert "node_19.1790.pt.trace.json: skipped: it names no rank, and unlike" in run_import(job)
    assert (job.info()["world_size"], told(judge(job), "ranks")) == (2, [([1],)])


def test_an_empty_file_of_a_servers_rank_makes_the_trace_incomplete(job):
    save_replicas(job, "1790.5-TP-{rank}.trace.json", {0: 2}, slow=(0, 1))
    save(job, "in/1790.5-TP-1.trace.json", b"")
    assert "incomplete" in run_import(job)


def test_a_merged_file_alone_gets_a_warning(job):
    save(job, "in/merged-1790.5.trace.json", serving(2, 0, 1))
    assert "warning: all its processes are taken for one rank" in run_import(job)


@needs_samples
@pytest.mark.parametrize(("case", "rank", "matched"), [("merged_file", 2, 24), ("replicas", 3, 48)])
def test_the_sample_folders(job, case, rank, matched):
    run_import(job, DATA / f"verdicts/import_{case}")
    assert (job.info()["world_size"], matching(job), told(judge(job), "ranks")) == (
        4,
        (matched, 0),
        [([rank],)],
    )
    exports.passes_through_all_commands(job)


@pytest.mark.parametrize("titles", [False, True])
@pytest.mark.parametrize("stages", [3, 4, 8])
def test_sends_with_no_peer_get_true_advice(job, titles, stages):
    """A send is over at once, and its receive takes a while longer, so their ends do not pair them."""
    generator, events, free = random.Random(stages), [[] for _ in range(stages)], [0] * stages

    def put(rank, name, title, end):
        number = len(events[rank]) + 1
        events[rank] += [host(title, free[rank], 9)] * (titles and bool(title)) + [
            launch(number, free[rank] + 2)
        ]
        events[rank].append(kernel(name, number, free[rank] + 10, end - free[rank] - 10))
        free[rank] = end

    for _ in range(12):
        for rank in range(stages):
            if rank > 0:
                arrival = max(free[rank - 1], free[rank]) + generator.randrange(100, 300)
                put(rank, "ncclDevKernel_SendRecv", "nccl:recv", arrival)
            put(rank, "gemm", "", free[rank] + generator.randrange(900, 1100) + 1000 * (rank == 1))
            if rank < stages - 1:
                put(rank, "ncclDevKernel_SendRecv", "nccl:send", free[rank] + 40)
    save_ranks(job, events, host_name="node")
    run_import(job)
    verdict = judge(job)
    assert verdict["verdict"] == "unknown" and "'tracegather run' records the peers" in verdict["reason"]


def serial_pipeline(stages, width, pause):
    """Each stage computes for 1 ms and hands the batch on. The first then pauses for so many milliseconds."""
    events = [[] for _ in range(stages * width)]
    for rank, own in enumerate(events):
        stage, free = rank // width, 0
        for step in range(20):
            now, number = round(step * (1150 + 1000 * pause)), 10 * step
            begin, free = now + 40 + 1100 * stage, free if stage > 0 else now
            kernels = [("ncclDevKernel_SendRecv", free + 20, begin - 10)] * (stage > 0)
            kernels += [("gemm", begin, begin + 1000 + (step * rank) % 7)]
            kernels += [("vllm::cross_device_reduce_1stage", begin + 1010, begin + 1040)] * (width > 1)
            kernels += [("ncclDevKernel_SendRecv", begin + 1050, begin + 1090)] * (stage < stages - 1)
            for index, (name, start, end) in enumerate(kernels, 1):
                own.append(launch(number + index, free + 3 * index))
                own.append(kernel(name, number + index, start, end - start))
            own.append(launch(number + 9, free + 15, end - free - 13, "cudaDeviceSynchronize"))
            free = end + 5
    return events


@pytest.mark.parametrize("width", [1, 2])
def test_a_stage_that_idles_while_the_next_one_works_is_not_blamed(job, width):
    save_ranks(job, serial_pipeline(2, width, pause=1.1), host_name="node")
    run_import(job)
    verdict = judge(job)
    assert verdict["verdict"] == "unknown" and "about as long as the later stages work" in verdict["reason"]


def test_a_stage_that_stalls_for_much_longer_is_blamed(job):
    save_ranks(job, serial_pipeline(2, 1, pause=4), host_name="node")
    run_import(job)
    assert judge(job)["findings"][0]["ranks"] == [0]


def database_with(table):
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE {table} (id)")
    return database.serialize()


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("traces.otf2", b"\x03\x42OTF2\0", "an OTF2 archive"),
        ("plugins/profile/1/host.xplane.pb", b"\n\x05plane", "an XPlane file"),
        ("77_results.json", b'{"rocprofiler-sdk-tool":[{}]}', "rocprof's output"),
        ("77_kernel_trace.csv", b'"Kind","Agent_Id"\n', "rocprof's output"),
        ("77_results.db", database_with("rocpd_string_0001"), "rocprof's output"),
        ("77_results.pftrace", b"\n\x02hi", "a Perfetto trace, such as rocprof writes"),
        (
            "ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler_0.db",
            database_with("STRING_IDS"),
            "a database of torch_npu",
        ),
        (
            "report.sqlite.gz",
            gzip.compress(database_with("StringIds")),
            "a gzipped database; unpack it first",
        ),
        ("nccl_trace_rank_3", b"\x80\x02}q", "perhaps a dump of PyTorch's Flight Recorder"),
        ("report.json", b'{"data":["GpuMetrics"]}\n{}', "perhaps a JSON export of Nsight Systems"),
        ("report.sqlite", b"NVIDIA Tegra Profiler Report 1.", "a report of Nsight Systems"),
        ("mail.db", database_with("messages"), "a database, but no export of Nsight Systems"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(job, name, content, words, is_named):
    (job.folder / "in" / name).parent.mkdir(parents=True)
    (job.folder / "in" / name).write_bytes(content)
    messages = run_import(job, f"in/{name}" if is_named else "in", status=1)
    assert f"in/{name}: skipped: it is {words}" in messages and "no trace was found" in messages


def test_other_formats_beside_a_trace_need_no_word(job):
    save(job, "in/host.xplane.pb", b"\n\x05plane")
    save(job, "in/host.trace.json.gz", [host("step", 0, 9)])
    assert "skipped" not in run_import(job)
