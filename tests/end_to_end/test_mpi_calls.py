from collections import Counter

import chakra_reader
import pytest
from harness import script
from mpis import on
from needs import not_applicable

OWN_BLOCK = [4, 8, 12, 16]
# The call, its operation, its root, and its bytes: for all ranks, or for each.
COLLECTIVES = [
    ("Barrier", "barrier", None, 0),
    ("Bcast", "broadcast", 1, 40),
    ("Gather", "gather", 2, 12),
    ("Gatherv", "gather", 0, OWN_BLOCK),
    ("Scatter", "scatter", 3, 24),
    ("Scatterv", "scatter", 0, OWN_BLOCK),
    ("Allgather", "all_gather", None, 28),
    ("Allgatherv", "all_gather", None, OWN_BLOCK),
    ("Alltoall", "all_to_all", None, 32),
    ("Alltoallv", "all_to_all", None, [16, 32, 48, 64]),
    ("Alltoallw", "all_to_all", None, 40),
    ("Reduce", "reduce", 1, 36),
    ("Allreduce", "all_reduce", None, 88),
    ("Reduce_scatter", "reduce_scatter", None, 40),
    ("Reduce_scatter_block", "reduce_scatter", None, 48),
    ("Scan", "scan", None, 52),
    ("Exscan", "scan", None, 56),
    ("Neighbor_allgather", "neighbor_exchange", None, 60),
    ("Neighbor_allgatherv", "neighbor_exchange", None, 8),
    ("Neighbor_alltoall", "neighbor_exchange", None, 64),
    ("Neighbor_alltoallv", "neighbor_exchange", None, 16),
    ("Neighbor_alltoallw", "neighbor_exchange", None, 16),
]


def trace_family(job, mpi, family, ranks=4):
    assert job.run([mpi.build("mpi_calls.c"), family], ranks=ranks).stderr == ""
    verdict = job.stragglers()
    return verdict["matched"], verdict["unmatched"]


def endpoints(event):
    own = {key: value for key, value in event.args.items() if key != "site"}
    return own.get("operations", [own] if "operation" in own else [])


def test_every_collective(job, mpi):
    assert trace_family(job, mpi, "collectives") == (2 * len(COLLECTIVES), 0)
    timeline = job.chrome()
    for index, (call, operation, root, sizes) in enumerate(COLLECTIVES):
        on_ring = call.startswith("Neighbor")
        for rank in range(4):
            for offset, name in enumerate([f"MPI_{call}", f"MPI_I{call.lower()}"]):
                (event,) = timeline.named(name, rank)
                assert [
                    event.args.get(key) for key in ("operation", "root", "bytes", "members", "sequence")
                ] == [
                    operation,
                    root,
                    sizes[rank] if isinstance(sizes, list) else sizes,
                    "0-3",
                    2 * (index - 17 * on_ring) + offset,
                ], name

    def kinds(graphs):
        calls = ("Barrier", "Gatherv", "Reduce", "Allgatherv")
        nodes = [graphs.named(f"MPI_{call}", 0)[0] for call in calls]
        return [(node.attributes["comm_type"], node.attributes["comm_size"]) for node in nodes]

    et = chakra_reader
    assert kinds(job.chakra()) == [
        (et.ALL_REDUCE, 8),
        (et.ALL_GATHER, 16),
        (et.ALL_REDUCE, 36),
        (et.ALL_GATHER, 16),
    ]
    assert kinds(job.chakra("--faithful")) == [
        (et.BARRIER, 0),
        (et.GATHER, 4),
        (et.REDUCE, 36),
        (et.ALL_GATHER, 4),
    ]


def test_every_way_to_send_and_receive(job, mpi):
    sizes = [0, *range(1, 15), 15, 15, 15, *range(20, 60)]
    assert trace_family(job, mpi, "messages") == (2 * len(sizes) + 1 + 3 + 4, 0)
    timeline = job.chrome()

    # Each arrow joins the two calls that handled one message: sizes tell messages apart.
    arrows = Counter()
    for _, start, end in timeline.arrows:
        (sent,) = [endpoint for endpoint in endpoints(start) if endpoint["operation"] == "send"]
        expected = sent | {"operation": "receive", "peer": start.rank}
        assert sent["peer"] == end.rank
        assert [
            endpoint for endpoint in endpoints(end) if all(endpoint[key] == expected[key] for key in endpoint)
        ]
        arrows[start.rank, end.rank, start.name[4:], end.name[4:], sent["bytes"] // 4] += 1
    assert sorted(size for first, last, *_, size in arrows.elements() if {first, last} == {2, 3}) == [
        *sizes,
        70,
    ]
    for send, receive, size in [
        ("Bsend", "Recv", 3),
        ("Issend", "Recv", 6),
        ("Send", "Test", 7),
        ("Send", "Wait", 8),
        ("Send", "Mrecv", 10),
        ("Send", "Testany", 11),
        ("Send", "Testsome", 12),
        ("Send", "Testall", 14),
        ("Isend", "Waitall", 59),
        ("Sendrecv", "Sendrecv", 70),
    ]:
        assert arrows[0, 1, send, receive, size] == 1
    assert (
        arrows[0, 1, "Start", "Wait", 15] == 3
        and arrows[2, 2, "Sendrecv_replace", "Sendrecv_replace", 71] == 1
    )

    wildcard = timeline.named("MPI_Irecv", 3)[3]
    (probe,) = timeline.named("MPI_Probe", 3)
    assert [[event.args[key] for key in ("peer", "tag", "bytes")] for event in (wildcard, probe)] == [
        [2, 7, 28],
        [2, 9, 36],
    ]
    job.chakra()


def test_communicators_have_their_members(job, mpi):
    assert trace_family(job, mpi, "communicators") == (14, 0)
    timeline = job.chrome()
    calls = [event for event in timeline.events if event.rank == 1 and event.args.get("bytes")]
    assert [
        (event.args["bytes"], endpoints(event)[0]["members"]) for event in calls if event.name != "MPI_Wait"
    ] == [
        (1, "0-3"),
        (2, "0-3"),
        (3, "3,0-1"),
        (4, "3,0-1"),
        (5, "0-1"),
        (6, "3,1"),
        (7, "0-3"),
        (8, "2,0,3,1"),
        (9, "3,1"),
    ]
    assert [event.args["root"] for event in timeline.named("MPI_Bcast", 1)] == [3, 0]
    assert [endpoint["peer"] for endpoint in endpoints(timeline.named("MPI_Sendrecv", 1)[0])] == [3, 3]
    created, freed = (
        sorted(
            {
                endpoint["communicator"]
                for event in timeline.events
                for endpoint in endpoints(event)
                if endpoint["operation"] == kind
            }
        )
        for kind in ("comm_create", "comm_free")
    )
    assert created == freed and len(created) == 11
    assert sorted(job.chakra().groups.values()) == [[0, 1], [0, 1, 2, 3], [0, 1, 3], [0, 2], [1, 3], [2, 3]]


def test_the_rarer_calls(job, mpi):
    assert trace_family(job, mpi, "rarities") == (4 + 4 * 3, 0)
    timeline = job.chrome()
    for rank, degree in [(0, 3), (1, 1)]:
        calls = timeline.named("MPI_Neighbor_alltoall", rank)
        assert [event.args["bytes"] for event in calls] == [4 * degree, 8, 20]
    assert [
        event.name
        for event in timeline.own()
        if event.rank == 2 and "comm_" in event.args.get("operation", "")
    ] == [
        "MPI_Comm_dup_with_info",
        "MPI_Comm_disconnect",
        "MPI_Comm_split_type",
        "MPI_Graph_create",
        "MPI_Dist_graph_create",
        "MPI_Dist_graph_create_adjacent",
    ]
    assert [endpoint["bytes"] for endpoint in endpoints(timeline.named("MPI_Startall", 3)[0])] == [4, 8, 12]


def test_threads_call_mpi_at_once(job, mpi):
    assert trace_family(job, mpi, "threads", ranks=2) == (800, 0)
    assert len(job.chrome().arrows) == 800
    job.chakra()


@on("open_mpi")
def test_more_tags_than_are_numbered_still_match(job, mpi):
    assert trace_family(job, mpi, "tags", ranks=1) == (140000, 0)


def test_numbers_count_from_the_start_of_the_process(job):
    step = "push step on 0 [ send 1 ] on 1 [ recv 0 ] allreduce pop"
    job.run(script(f"init repeat 9 [ {step} ] finalize"), "--step-range step --every 4", ranks=2)
    numbers = [
        (event.name, event.args["sequence"])
        for event in job.chrome().own()
        if event.rank == 1 and endpoints(event)
    ]
    assert numbers == [("MPI_Recv", 3), ("MPI_Allreduce", 3), ("MPI_Recv", 7), ("MPI_Allreduce", 7)]


@pytest.mark.parametrize(
    "way, messages", [("free-in-use", 4), ("cancel", 2), ("free-after-arrival", 4), ("mpi-4", 6)]
)
def test_awkward_programs_keep_their_messages_paired(job, mpi, way, messages):
    result = job.run([mpi.build("awkward.c"), way], ranks=2)
    if "too old" in result.stdout:
        pytest.skip(not_applicable("this Open MPI is older than 5"))
    arrows = job.chrome().arrows
    assert (result.stderr, len(arrows), job.stragglers()["unmatched"]) == ("", messages, 0)
    exchanged = [end.args["bytes"] for _, start, end in arrows if start.name == "MPI_Isendrecv"]
    assert exchanged == [4, 4] * (way == "mpi-4")
    last = [(start.args["bytes"], end.args["bytes"]) for _, start, end in arrows if start.name == "MPI_Send"]
    assert sorted(last)[-2:] == [(8, 8), (12, 12)]
