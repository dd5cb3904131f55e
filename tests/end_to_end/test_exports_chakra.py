"""Chakra graphs of GPU and framework jobs. job.chakra() checks the simulator's rules on each."""

import random
import shutil

import pytest
from chakra_reader import BARRIER, BROADCAST, COLLECTIVE, COMPUTE, RECEIVE, SEND
from harness import BUILD, PROGRAMS, messages, script
from mpis import on
from profiles import DATA, collective, host, kernel, launch, load, load_sample, needs_samples


def of_type(graphs, kind):
    return [[node for node in nodes if node.type == kind] for nodes in graphs.ranks]


def work(graphs, name=None):
    """Each rank's compute, in microseconds."""
    return [sum(n.duration for n in nodes if name in (None, n.name)) for nodes in of_type(graphs, COMPUTE)]


@pytest.fixture(params=["replay", pytest.param("astra_sim", marks=pytest.mark.astra_sim)])
def run_time(request):
    """Gives the microseconds that graphs take, in the reader's own replay or in ASTRA-sim."""
    return lambda graphs: graphs.makespan() if request.param == "replay" else graphs.simulated


def report(job):
    return "\n".join(messages(job.tool("convert trace.h5 --to chakra -o ../reported")))


def test_the_demos_delay_reaches_every_rank(job, run_time):
    job.run([BUILD / "bin/tracegather-demo", 5, 2, 200], "--step-range step --steps 1:5", ranks=4)
    graphs = job.chakra()
    delay = work(graphs, "data_load")[2]
    assert delay >= 800000 and run_time(graphs) >= delay
    assert all(nodes[-1].end >= delay for nodes in graphs.ranks)


def test_a_delay_between_windows_survives(job, run_time):
    job.run(
        script("init repeat 9 [ on 1 [ sleep 100 ] push step barrier pop ] finalize"),
        "--step-range step --every 3",
        2,
    )
    graphs = job.chakra()
    late = [len(graphs.named("(late into the window)", rank)) for rank in range(2)]
    assert late == [0, 3] and run_time(graphs) >= work(graphs, "(late into the window)")[1]


def test_a_late_root_holds_up_its_broadcast(job, run_time):
    """The root works, and then the other rank does. Neither is the slower over the run."""
    turn = "on 0 [ work first 20 ] bcast 0 on 1 [ work second 20 ] barrier"
    job.run(script(f"init repeat 10 [ {turn} ] finalize"), ranks=2)
    graphs = job.chakra()
    assert run_time(graphs) >= work(graphs, "first")[0] + work(graphs, "second")[1] >= 400000
    assert {node.attributes["comm_type"] for node in job.chakra("--faithful").named("MPI_Bcast", 1)} == {
        BROADCAST
    }


def test_a_late_root_holds_up_a_rank_that_leaves_before_the_last_comes(job, run_time):
    """Rank 1 cannot depend on the collective, which needs rank 2 as well."""
    root = "on 0 [ await entering.1 work first 200 ]"
    others = "on 1 [ announce entering ] on 2 [ await left.1 ]"
    job.run(script(f"init {root} {others} bcast 0 on 1 [ announce left work second 200 ] finalize"), ranks=3)
    graphs = job.chakra()
    (call,) = job.chrome().named("MPI_Bcast", 1)
    assert work(graphs, "MPI_Bcast")[1] == pytest.approx((call.end - call.start) / 1000, abs=1)
    assert run_time(graphs) >= work(graphs, "MPI_Bcast")[1] + work(graphs, "second")[1] > 300000
    assert "before their collective's last member came, and became compute: " in report(job)


@on("open_mpi", "mpich")
@pytest.mark.parametrize("way", ["fence", "epoch", "file", "persistent"])
def test_a_late_rank_holds_up_every_way_to_meet(job, mpi, run_time, way):
    """Rank 1 works 90 ms in each of 12 steps, and rank 0 works 10 ms."""
    job.run([mpi.build("meetings.c"), way, 1], ranks=2)
    graphs = job.chakra()
    own = work(graphs, "(unannotated code)")
    last_to_work = graphs.named("(unannotated code)", 0)[-1]
    assert own[1] >= 1080000 and last_to_work.end >= 990000
    # Waiting that was kept as compute, and simulated as well, would take longer than the job did.
    events = job.chrome().events
    first = min(event.end for event in events if event.name.startswith("MPI_Init"))
    assert own[1] <= run_time(graphs) <= (max(event.end for event in events) - first) / 1000 + 20000


@on("open_mpi")
def test_a_collective_write_is_a_barrier_and_then_its_own_time(job, mpi):
    job.run([mpi.build("meetings.c"), "file", 1], ranks=2)
    graphs, timeline = job.chakra(), job.chrome()
    for name in ("MPI_File_open", "MPI_File_write_at_all"):
        nodes = graphs.named(name, 0)
        assert [n.attributes["comm_size"] for n in nodes if n.type == COLLECTIVE] == [8] * 12
        calls = zip(timeline.named(name, 0), timeline.named(name, 1), strict=True)
        assert [n.attributes["duration_ns"] for n in nodes if n.type == COMPUTE] == [
            own.end - (max(own.start, other.start) if other.start < own.end else own.start)
            for own, other in calls
        ]


@on("open_mpi", "mpich")
def test_one_sided_operations_are_compute_and_signals_are_messages(job, mpi):
    job.run([mpi.build("mpi_rma.c")], ranks=3)
    graphs = job.chakra()
    assert {
        node.type for name in ("MPI_Get", "MPI_Rput", "MPI_Win_lock") for node in graphs.named(name, 1)
    } == {COMPUTE}
    sends = [(n.name, n.attributes["comm_dst"], n.attributes["comm_tag"]) for n in of_type(graphs, SEND)[1]]
    assert sends == [("MPI_Win_post", 0, 499999998), ("MPI_Win_complete", 2, 499999997)] * 2
    said = report(job)
    assert "one-sided and file operations that became compute: 66" in said and "unmatched" not in said
    faithful = job.chakra("--faithful")
    assert [n.attributes["comm_type"] for n in faithful.named("MPI_Win_fence", 1)] == [BARRIER] * 2
    assert [n.type for n in faithful.named("MPI_Get", 1)] == [COMPUTE]


@on("mpich")
@pytest.mark.parametrize(
    "source, argument", [("mpi_io.c", "../data"), ("mpi_4.c", "persistent"), ("mpi_4.c", "partitioned")]
)
def test_the_rest_of_mpi_runs(job, mpi, source, argument):
    job.run([mpi.build(source), argument], ranks=2)
    job.chakra()
    assert "unmatched" not in report(job) and "deadlock" not in report(job)


@pytest.mark.parametrize("family", ["communicators", "messages"])
def test_sub_communicators_and_exchanges_run(job, family):
    job.run([PROGRAMS / "mpi-calls", family], ranks=4)
    graphs = job.chakra()
    sends, receives = (sum(map(len, of_type(graphs, kind))) for kind in (SEND, RECEIVE))
    assert sends == receives == sum(a.rank != b.rank for _, a, b in job.chrome().arrows) > 0


def slow_gpu(rank):
    """The all-reduce waits for a kernel on another stream, and the optimizer for the all-reduce."""
    backward = (1000, 5000)[rank]
    return [
        *(launch(number, 10 * number) for number in range(1, 5)),
        kernel("backward", 1, 100, backward),
        kernel("beside", 3, 101 + backward, 50),
        collective(2, 103 + backward, 5200 - 103 - backward, [0, 1]),
        kernel("optimizer", 4, 5205, 300),
        launch(5, 50, 5460, "cudaDeviceSynchronize"),
        host("after", 5510, 20),
    ]


def test_an_nccl_kernel_is_a_collective_between_the_work_around_it(job, run_time):
    load(job, slow_gpu(0), slow_gpu(1))
    graphs = job.chakra()
    for rank, (node,) in enumerate(of_type(graphs, COLLECTIVE)):
        backward, beside, optimizer, after = (
            graphs.named(name, rank)[0] for name in ("backward", "beside", "optimizer", "after")
        )
        assert (node.attributes["comm_size"], node.attributes["pg_name"]) == (4000, "1")
        assert backward in node.parents and beside not in node.ancestors() and node not in beside.ancestors()
        assert node in optimizer.parents and optimizer in after.parents and after.end >= 5320
    assert work(graphs, "cudaDeviceSynchronize") == [0, 0] and run_time(graphs) >= 5320
    assert "dependencies between streams inferred from their times: 4" in report(job)


def test_host_time_beside_the_gpus_is_not_added_to_it(job):
    load(job, [launch(1, 0), kernel("k", 1, 100, 300), host("prepare", 2, 998)])
    for options, expected in [("", 698), ("--faithful", 998)]:
        (node,) = job.chakra(options).named("prepare", 0)
        assert (node.duration, node.attributes["duration_ns"]) == (expected, 998000)
    assert "shortened by the GPU compute beside them (--faithful keeps it): 1" in report(job)


def test_work_that_starts_before_its_launch_follows_the_host(job):
    load(job, [host("data_load", 0, 900), kernel("k", 1, 998, 10), launch(1, 1000)])
    graphs = job.chakra()
    assert graphs.named("data_load", 0)[0] in graphs.named("k", 0)[0].ancestors()


def test_a_thread_that_waits_for_another_does_not_count_twice(job):
    load(job, [host("backward", 0, 1000), host("AddmmBackward0", 100, 800, "cpu_op", thread=12)])
    (nodes,) = job.chakra().ranks
    assert [(node.name, node.duration) for node in nodes] == [
        ("backward", 100),
        ("AddmmBackward0", 800),
        ("backward", 100),
    ]
    assert [node.parents for node in nodes] == [[], nodes[:1], nodes[1:2]]


@pytest.mark.parametrize("seed", range(6))
def test_no_order_of_posts_and_no_clock_deadlocks_the_graphs(job, seed):
    """Overlapping groups, each on its stream, whose members post in any order, on clocks that wander."""
    draw = random.Random(seed)
    groups, ranks = [[0, 1, 2, 3], [0, 1], [1, 2, 3], [0, 2]], [[] for _ in range(4)]
    for turn in range(25):
        error = [draw.randrange(400) for _ in ranks]
        for index, group in enumerate(groups):
            number, end = 10 * turn + index + 1, 1000 * turn + draw.randrange(300, 500)
            for rank in group:
                start = 1000 * turn + draw.randrange(290) + error[rank]
                length = end + error[rank] - start
                ranks[rank] += [
                    launch(number, start - 1, 1),
                    collective(number, start, length, group, index, Seq=turn),
                ]
    load(job, *ranks)
    assert [len(nodes) for nodes in of_type(job.chakra(), COLLECTIVE)] == [75, 75, 75, 50]


@needs_samples
def test_dlrm_runs_and_keeps_its_late_rank(job, run_time):
    load_sample(job, "kineto/dlrm_8rank")
    graphs = job.chakra()
    assert [len(nodes) for nodes in of_type(graphs, COLLECTIVE)] == [8] * 8
    late = work(graphs, "(late into the window)")
    assert late.index(max(late)) == 7 and late[7] - late[1] > 7000
    assert (
        all(nodes[0].end > late[7] for nodes in of_type(graphs, COLLECTIVE)) and run_time(graphs) >= late[7]
    )
    assert {node.attributes["comm_size"] for node in of_type(graphs, COLLECTIVE)[0]} >= {24576, 1576964}


@needs_samples
@pytest.mark.astra_sim
def test_astra_sim_takes_nearly_as_long_as_dlrm_did(job):
    load_sample(job, "kineto/dlrm_8rank")
    recorded = job.info()["duration_ns"] / 1000
    assert 0.85 * recorded < job.chakra().simulated < recorded


@needs_samples
def test_waiting_for_gloo_is_in_no_node(job, run_time):
    load_sample(job, "gloo/dataloader_rank2")
    graphs = job.chakra()
    assert [len(nodes) for nodes in of_type(graphs, COLLECTIVE)] == [20] * 4
    loader = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
    delay, totals = work(graphs, loader)[2], work(graphs)
    assert delay > 150000 and all(totals[2] - totals[rank] > delay / 2 for rank in (0, 1, 3))
    assert run_time(graphs) >= totals[2] and all(nodes[-1].end > 0.9 * totals[2] for nodes in graphs.ranks)


@needs_samples
def test_a_host_execution_trace_adds_its_tensor_dependencies(job):
    sample = DATA / "gloo/dataloader_rank1_et"
    shutil.copytree(sample, job.folder / "alone", ignore=shutil.ignore_patterns("et"))
    job.tool("import alone -o trace.h5")
    without = job.chakra().ranks[0]
    load_sample(job, sample)
    nodes = job.chakra().ranks[0]
    assert [node.name for node in nodes] == [node.name for node in without]

    operators = {e.args["et_id"]: e for e in job.chrome("--ranks 0").events if "et_id" in e.args}
    pairs = [(operators[n], e) for e in operators.values() for n in e.args.get("et_depends_on", [])]
    pairs = [(a, b) for a, b in pairs if a.end <= b.start and "operation" not in a.args]

    def joined(nodes):
        starts = {(parent.start, parent.name, node.start) for node in nodes for parent in node.parents}
        return sum(
            any(
                name == a.name and a.start // 1000 <= first <= a.end // 1000 and second == b.start // 1000
                for first, name, second in starts
            )
            for a, b in pairs
        )

    assert joined(without) < len(pairs) / 4 and joined(nodes) == len(pairs) > 100, (
        joined(without),
        joined(nodes),
        len(pairs),
    )


def test_tensors_join_kernels_on_different_streams(job):
    def operator(name, start, number, stream, **args):
        rows = [host(name, start, 10, "cpu_op", et_id=number, **args), launch(number, start + 1)]
        return [*rows, kernel(f"{name} kernel", number, start + 5, 5, stream)]

    load(
        job,
        operator("make", 0, 1, 7)
        + operator("other", 100, 2, 7)
        + operator("use", 200, 3, 9, et_depends_on=[1]),
    )
    graphs = job.chakra()
    assert sorted(node.name for node in graphs.named("use kernel", 0)[0].parents) == [
        "cudaLaunchKernel",
        "make kernel",
    ]
    assert graphs.named("make", 0)[-1] in graphs.named("use", 0)[0].parents


@needs_samples
def test_a_pipeline_runs(job):
    load_sample(job, "megatron/last_stage")
    graphs = job.chakra()
    sends, receives = (sum(map(len, of_type(graphs, kind))) for kind in (SEND, RECEIVE))
    assert sends == receives == sum(e.args.get("operation") == "send" for e in job.chrome().events) > 0
    assert "size is unknown, and so the least possible: 3968" in report(job)


@needs_samples
@pytest.mark.astra_sim
def test_astra_sim_takes_as_long_as_the_pipeline_did(job):
    load_sample(job, "megatron/last_stage")
    assert job.chakra().simulated == pytest.approx(job.info()["duration_ns"] / 1000, rel=0.01)
