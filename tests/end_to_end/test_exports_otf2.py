"""The OTF2 export. archive_of() checks the nesting and the matching of each archive."""

import json
import os
from collections import Counter, defaultdict
from itertools import pairwise

import exports
import h5py
import otf2
import otf2_reader
import pytest
from harness import BUILD, PROGRAMS, READER, TRACEGATHER, messages, script
from mpis import on
from otf2_reader import NO_RANK, PROGRAM, kind_of, ranks_of, word
from profiles import ODD_CASES, collective, host, kernel, launch, load, load_sample, needs_samples, write

# The call, its region's role, its root, and the bytes that rank 1 of 4 sends and receives.
COLLECTIVES = [
    ("Barrier", "BARRIER", NO_RANK, 0, 0),
    ("Bcast", "COLL_ONE2ALL", 1, 160, 40),
    ("Gather", "COLL_ALL2ONE", 2, 12, 0),
    ("Gatherv", "COLL_ALL2ONE", 0, 8, 0),
    ("Scatter", "COLL_ONE2ALL", 3, 0, 24),
    ("Scatterv", "COLL_ONE2ALL", 0, 0, 8),
    ("Allgather", "COLL_ALL2ALL", NO_RANK, 112, 112),
    ("Allgatherv", "COLL_ALL2ALL", NO_RANK, 32, 40),
    ("Alltoall", "COLL_ALL2ALL", NO_RANK, 32, 32),
    ("Alltoallv", "COLL_ALL2ALL", NO_RANK, 32, 40),
    ("Alltoallw", "COLL_ALL2ALL", NO_RANK, 40, 40),
    ("Reduce", "COLL_ALL2ONE", 1, 36, 144),
    ("Allreduce", "COLL_ALL2ALL", NO_RANK, 352, 352),
    ("Reduce_scatter", "COLL_ALL2ALL", NO_RANK, 40, 40),
    ("Reduce_scatter_block", "COLL_ALL2ALL", NO_RANK, 48, 48),
    ("Scan", "COLL_OTHER", NO_RANK, 156, 104),
    ("Exscan", "COLL_OTHER", NO_RANK, 112, 56),
]


def archive_of(job, options=""):
    """Returns the archive, after checking that it has the slices of the Chrome export, and its messages."""
    archive, timeline = otf2_reader.read(exports.export(job, "otf2", options)[0]), job.chrome(options)

    def place(each):
        return each.rank, each.name, each.start, each.end

    with h5py.File(job.trace) as trace:
        repeats_ranges = not trace.attrs["imported"]
    assert Counter(place(each) for each in archive.slices if each.name != PROGRAM) == Counter(
        place(event)
        for event in timeline.events
        if event.phase != "C" and not (repeats_ranges and event.category == "gpu_user_annotation")
    )
    arrows = defaultdict(set)
    for name, start, end in timeline.arrows:
        if name == "message":
            arrows[place(start)].add(place(end))
    # An arrow is missing only where it would point backwards.
    for send, receive in archive.messages:
        start, end = send.posted_in, receive.completed_in
        assert place(end) in arrows[place(start)] or end.end <= start.start + 1
    return archive


def described(record):
    return word(record.collective_op).removeprefix("OP_"), record.root, record.size_sent, record.size_received


def size_of(record):
    return record.bytes_sent if kind_of(record) == "RmaAtomic" else record.bytes


def routes(archive):
    return Counter((send.posted_in.rank, receive.posted_in.rank) for send, receive in archive.messages)


def meetings(archive, name):
    """The ranks of each collective that calls of this name post."""
    return [
        [s.posted_in.rank for s in shares]
        for shares in archive.collectives
        if shares[0].posted_in.name == name
    ]


def test_every_collective(job):
    job.run([PROGRAMS / "mpi-calls", "collectives"], ranks=4)
    archive = archive_of(job)
    by_call = {shares[1].posted_in.name: shares[1] for shares in archive.collectives}
    for call, role, *expected in COLLECTIVES:
        blocking, other = by_call[f"MPI_{call}"], by_call[f"MPI_I{call.lower()}"]
        assert described(blocking.record) == described(other.record) == (call.upper(), *expected)
        assert [word(each.posted_in.region.region_role) for each in (blocking, other)] == [role, role]
        begin, end = blocking.posted_in.records
        assert (begin.time, end.time) == (blocking.posted_in.start, blocking.posted_in.end)
        assert (other.posted_in.kinds(), other.completed_in.name) == (
            ["NonBlockingCollectiveRequest"],
            "MPI_Wait",
        )
    assert sum("eighbor" in call for call in by_call) == 10


def test_every_way_to_send_and_receive(job):
    job.run([PROGRAMS / "mpi-calls", "messages"], ranks=4)
    archive = archive_of(job)
    assert len(archive.messages) == job.stragglers()["matched"] - len(meetings(archive, "MPI_Barrier")) == 123
    found = Counter(
        (
            send.posted_in.name,
            kind_of(send.record),
            receive.completed_in.name,
            kind_of(receive.record),
            send.record.msg_length,
        )
        for send, receive in archive.messages
        if (send.posted_in.rank, receive.posted_in.rank) == (0, 1)
    )
    assert found["MPI_Bsend", "MpiSend", "MPI_Recv", "MpiRecv", 12] == 1
    assert found["MPI_Send", "MpiSend", "MPI_Test", "MpiIrecv", 28] == 1
    assert found["MPI_Isend", "MpiIsend", "MPI_Waitall", "MpiIrecv", 236] == 1
    assert found["MPI_Start", "MpiIsend", "MPI_Wait", "MpiIrecv", 60] == 3
    (exchange,) = archive.named("MPI_Sendrecv", 1)
    assert [(kind_of(r), r.time) for r in exchange.records] == [
        ("MpiSend", exchange.start),
        ("MpiRecv", exchange.end),
    ]
    roles = {
        word(each.region.region_role) for each in archive.slices if each.name in ("MPI_Waitall", "MPI_Probe")
    }
    assert roles == {"POINT2POINT"}


def test_peers_and_roots_are_ranks_within_the_communicator(job):
    job.run([PROGRAMS / "mpi-calls", "communicators"], ranks=4)
    archive = archive_of(job)
    of_three, between = (each.records[-1] for each in archive.named("MPI_Bcast", 1))
    assert (ranks_of(of_three.communicator.group), of_three.root) == ([3, 0, 1], 0)
    assert (ranks_of(between.communicator.group), between.root) == ([0, 1, 2, 3], 0)
    send, receive = archive.named("MPI_Sendrecv", 1)[0].records
    assert (ranks_of(send.communicator.group), send.receiver, receive.sender) == ([3, 1], 0, 0)
    assert [each.records for each in archive.slices if each.name in ("MPI_Comm_split", "MPI_Finalize")] == [
        []
    ] * 8


def test_threads_are_locations(job):
    job.run([PROGRAMS / "mpi-calls", "threads"], ranks=2)
    archive = archive_of(job)
    assert routes(archive) == {(0, 1): 400, (1, 0): 400}
    assert [word(location.type) for location in archive.locations(1)] == ["CPU_THREAD"] * 2


@pytest.mark.parametrize("way, count", [("free-in-use", 4), ("cancel", 2), ("free-after-arrival", 4)])
def test_no_request_stays_open(job, way, count):
    job.run([PROGRAMS / "awkward", way], ranks=2)
    assert len(archive_of(job).messages) == count


@on("open_mpi", "mpich")
def test_one_sided_communication(job, mpi):
    job.run([mpi.build("mpi_rma.c")], ranks=3)
    archive = archive_of(job)
    own = [each for each in archive.transfers if each.posted_in.rank == 1]
    assert [
        (e.posted_in.name[4:], kind_of(e.record), e.record.remote, size_of(e.record), e.completed_in.name[4:])
        for e in own
    ] == [
        ("Put", "RmaPut", 2, 4, "Win_fence"),
        ("Get", "RmaGet", 2, 8, "Win_fence"),
        ("Accumulate", "RmaAtomic", 2, 12, "Win_fence"),
        *[("Put", "RmaPut", 2, 16, "Win_complete")] * 2,
        ("Get_accumulate", "RmaAtomic", 2, 20, "Win_flush"),
        ("Fetch_and_op", "RmaGet", 2, 4, "Win_flush_local"),
        ("Compare_and_swap", "RmaAtomic", 2, 4, "Win_unlock"),
        ("Rput", "RmaPut", 2, 24, "Waitall"),
        ("Rget", "RmaGet", 2, 28, "Waitall"),
        ("Raccumulate", "RmaAtomic", 2, 32, "Waitall"),
        ("Rget_accumulate", "RmaAtomic", 2, 36, "Waitall"),
    ]
    assert {word(each.posted_in.region.region_role) for each in own} == {"RMA"}
    last = {each.name[4:]: each.records[-1] for each in archive.slices if each.rank == 1 and each.records}
    epoch = [last[f"Win_{call}"] for call in ("post", "start", "complete", "wait", "test")]
    assert [ranks_of(record.group) for record in epoch] == [[0], [2], [2], [0], [0]] and not archive.messages
    locks = [last["Win_lock"], last["Win_lock_all"]]
    assert [(r.remote, word(r.lock_type)) for r in locks] == [(2, "EXCLUSIVE"), (NO_RANK, "SHARED")]
    assert [(kind_of(last[call]), last[call].remote) for call in ("Win_unlock", "Win_unlock_all")] == [
        ("RmaReleaseLock", 2),
        ("RmaReleaseLock", NO_RANK),
    ]
    assert meetings(archive, "MPI_Win_fence") == [[0, 1, 2]] * 2 and len(archive.definitions.rma_wins) == 4
    assert archive.named("MPI_Win_create", 1)[0].kinds() == [
        "RmaCollectiveBegin",
        "RmaWinCreate",
        "RmaCollectiveEnd",
    ]

    # Rank 2's target is left out, and rank 1's is now the second of two.
    smaller = archive_of(job, "--ranks 1-2")
    assert Counter((each.posted_in.rank, each.record.remote) for each in smaller.transfers) == {(1, 1): 12}


@on("open_mpi", "mpich")
def test_file_io(job, mpi):
    job.run([mpi.build("mpi_io.c"), "../data"], ranks=2)
    archive = archive_of(job)
    writes = [
        each for each in archive.transfers if each.posted_in.rank == 1 and word(each.record.mode) == "WRITE"
    ]
    assert [each.record.bytes_request for each in writes] == [4 * size for size in range(1, 15)]
    flags = otf2.IoOperationFlag
    assert [
        (e.posted_in.name, e.posted_in.attributes["offset"], e.record.operation_flags, e.completed_in.name)
        for e in writes[:4]
    ] == [
        ("MPI_File_write", 2000, flags.NONE, "MPI_File_write"),
        ("MPI_File_write_all", 2004, flags.COLLECTIVE, "MPI_File_write_all"),
        ("MPI_File_iwrite", 2012, flags.NON_BLOCKING, "MPI_Wait"),
        ("MPI_File_iwrite_all", 2024, flags.NON_BLOCKING | flags.COLLECTIVE, "MPI_Wait"),
    ]
    (handle,) = {each.record.handle for each in archive.transfers}
    assert (handle.file.name, handle.io_paradigm.identification, ranks_of(handle.comm.group)) == (
        "../data",
        "MPI-IO",
        [0, 1],
    )
    assert len(archive.transfers) == 2 * (14 + 15)
    assert [each.kinds() for each in archive.named("MPI_File_close")] == [["IoDestroyHandle"]] * 2
    roles = [word(archive.named(f"MPI_File_{call}")[0].region.region_role) for call in ("read_at", "open")]
    assert roles == ["FILE_IO", "FILE_IO_METADATA"]


@on("open_mpi")
def test_a_file_and_a_window_that_are_older_than_the_selection(job, mpi):
    job.run([mpi.build("mpi_io.c"), "../data"], "--step-range MPI_Barrier --steps 1:3", ranks=2)
    (handle,) = archive_of(job).definitions.io_handles
    assert (handle.file.name, handle.io_handle_flags) == ("../data", otf2.IoHandleFlag.PRE_CREATED)
    job.run([mpi.build("meetings.c"), "fence", 1], "--step-range MPI_Win_fence --steps 2:5", ranks=2)
    archive = archive_of(job)
    assert len(meetings(archive, "MPI_Win_fence")) == 3 and len(archive.transfers) == 6


@on("mpich")
def test_persistent_and_partitioned_operations(job, mpi):
    job.run([mpi.build("mpi_4.c"), "persistent"], ranks=2)
    started = [shares[0] for shares in archive_of(job).collectives if "Start" in shares[0].posted_in.name]
    assert Counter(described(each.record)[0] for each in started) == dict.fromkeys(
        ("ALLREDUCE", "BCAST", "ALLTOALL", "BARRIER"), 2
    )
    job.run([mpi.build("mpi_4.c"), "partitioned"], ranks=2)
    sends = Counter((send.posted_in.name, send.record.msg_length) for send, _ in archive_of(job).messages)
    assert sends == {("MPI_Pready", 32): 2, ("MPI_Pready_range", 48): 2}


def test_a_selection_of_ranks_is_a_smaller_job(job):
    job.run([PROGRAMS / "mpi-calls", "communicators"], ranks=4)
    archive = archive_of(job, "--ranks 1-2")
    assert [group.name for group in archive.definitions.location_groups] == ["rank 1", "rank 2"]
    assert [1, 2] in meetings(archive, "MPI_Allreduce") and not archive.messages
    # The root of both is left out.
    assert [each.records for each in archive.named("MPI_Bcast", 1)] == [[], []]


def test_a_message_that_leaves_the_selection_has_no_records(job):
    """Each message is received one step after it is sent."""
    step = "push step on 0 [ send 1 ] on 1 [ recv 0 ] allreduce pop"
    text = f"init on 0 [ send 1 ] repeat 6 [ {step} ] on 1 [ recv 0 ] finalize"
    job.run(script(text), "--step-range step --steps 0:6", ranks=2)
    archive = archive_of(job, "--steps 2:5")
    steps = [(a.posted_in.attributes["step"], b.posted_in.attributes["step"]) for a, b in archive.messages]
    assert steps == [(2, 3), (3, 4)] and len(archive.named("MPI_Send")) == 3
    assert meetings(archive, "MPI_Allreduce") == [[0, 1]] * 3
    (message,) = messages(exports.export(job, "otf2", "--steps 2:5")[1])
    assert "2 sends, receives and shares in collectives are only regions" in message


def test_the_programs_own_time_ends_with_each_window(job):
    job.run([BUILD / "bin/tracegather-demo", 9, 1, 0], "--step-range step --every 3", ranks=2)
    archive = archive_of(job)
    programs, steps = archive.named(PROGRAM, 1), archive.named("step", 1)
    assert [step.parent for step in steps] == programs and len(steps) == 3
    assert all(earlier.end < later.start for earlier, later in pairwise(programs))


def test_a_rank_without_events_keeps_its_place(job):
    job.run(script("on 1 [ mark m ]", "script"), ranks=2)
    archive = archive_of(job)
    assert [location.name for location in archive.locations(0)] == ["(no events)"]
    assert [(each.rank, each.end - each.start) for each in archive.named("m")] == [(1, 0)]


def test_nccl_kernels_communicate_on_their_streams(gpu, tmp_path):
    """The communicator's order is the reverse of the ranks', and one kernel runs two collectives."""
    calls = "nccl ncclReduce 7 2 0 group nccl ncclAllReduce 7 8 0 nccl ncclAllGather 7 9 0 end-group"
    exchanges = ["nccl ncclSend 7 5 0", "nccl ncclRecv 7 5 1"]
    ranks = " ".join(f"on {r} [ join init 7 2 {1 - r} {calls} {exchanges[r]} ]" for r in range(2))
    text = (
        f"init cuda load-nccl {PROGRAMS}/doubles/libnccl.so.2 {ranks} copy 64 call cuCtxSynchronize finalize"
    )
    (tmp_path / "rendezvous").mkdir()
    gpu.run(script(text), ranks=2, NCCL_DOUBLE_RENDEZVOUS=tmp_path / "rendezvous")
    archive = archive_of(gpu)
    on_gpu = [
        shares[0] for shares in archive.collectives if shares[0].record.communicator.name.startswith("NCCL")
    ]
    assert [(share.posted_in.rank, *described(share.record)) for share in on_gpu] == [
        (1, "REDUCE", 0, 8, 16),
        (1, "ALLREDUCE", NO_RANK, 64, 64),
        (1, "ALLGATHER", NO_RANK, 72, 72),
    ]
    ((send, receive),) = archive.messages
    assert (send.posted_in.rank, send.record.receiver, receive.record.sender, send.record.msg_length) == (
        0,
        0,
        1,
        20,
    )
    streams = {
        each.name for each in archive.locations(0) if each.type == otf2.LocationType.ACCELERATOR_STREAM
    }
    assert send.posted_in.location in streams and on_gpu[1].posted_in is on_gpu[2].posted_in
    (copy,) = [e for e in archive.slices if e.rank == 0 and word(e.region.region_role) == "DATA_TRANSFER"]
    assert (word(copy.region.paradigm), copy.attributes["bytes"]) == ("CUDA", 64)


def test_an_import_has_its_hosts_and_its_kinds_of_region(job):
    def events(rank):
        values = {"count": -3, "real": 0.5, "text": "a", "list": [1], "yes": True}
        counter = host("memory", 5, 0, value=7 + rank) | {"ph": "C"}
        return [
            host("op", 0, 9, "cpu_op", **values),
            launch(1, 1),
            kernel("k", 1, 4, 5),
            counter,
            collective(2, 20, 5, [0, 1, 2]),
        ]

    write(job.folder / "profiles", *map(events, range(3)))
    for rank, path in enumerate(sorted((job.folder / "profiles").iterdir())):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"host_name": f"node{rank % 2}"}))
    job.tool("import profiles -o trace.h5")
    archive = archive_of(job)
    hosts = [group.system_tree_parent for group in archive.definitions.location_groups]
    assert [each.name for each in hosts] == ["node0", "node1", "node0"] and hosts[0] is hosts[2]
    assert [
        (e.name, e.location, word(e.region.paradigm), word(e.region.region_role)) for e in archive.slices[:3]
    ] == [
        ("op", "thread 11", "USER", "FUNCTION"),
        ("cudaLaunchKernel", "thread 11", "CUDA", "WRAPPER"),
        ("k", "GPU 0 stream 7", "CUDA", "FUNCTION"),
    ]
    assert archive.slices[0].attributes == {"count": -3, "real": 0.5, "text": "a", "yes": "true"}
    assert [(rank, name, value) for rank, name, _, value in archive.samples] == [
        (r, "memory", 7 + r) for r in range(3)
    ]
    assert [[share.record.size_sent for share in shares] for shares in archive.collectives] == [[12000] * 3]


def test_slices_that_cross_get_locations_of_their_own(job):
    """There are more at once than the export keeps files open for."""
    load(job, [host("span", 1000 * turn + index, 200) for turn in range(2) for index in range(80)])
    archive = archive_of(job)
    assert Counter(each.location for each in archive.slices) == {"thread 11": 2} | {
        f"thread 11 #{depth}": 2 for depth in range(2, 81)
    }


def test_odd_names_and_counters(job):
    job.run([PROGRAMS / "nvtx-features"])
    archive = otf2_reader.read(exports.export(job, "otf2")[0])
    assert max(len(each.name) for each in archive.slices) == 65536
    assert [archive.named(name)[0].attributes["payload"] for name in ("u64", "i64", "f64")] == [
        2**64 - 1,
        -(2**63),
        0.1,
    ]
    assert archive.named("never popped")[0].attributes == {"unfinished": "true"}
    assert archive.named('quote" back\\ line\n\x01 bad\ufffd\ufffd(')
    job.run([PROGRAMS / "api-user"])
    samples = [
        (e.rank, e.name, e.start, float(e.args["value"])) for e in job.chrome().events if e.phase == "C"
    ]
    assert archive_of(job).samples == samples != []


def test_many_busy_threads_need_few_descriptors(job):
    """Each thread fills more than a chunk, and all of them end after the last has begun."""
    thread = "threads 10 [ repeat 25000 [ push a pop ] sleep 2000 mark end ]"
    job.run(script(f"threads 7 [ {thread} ]", "script"))
    job.execute(["sh", "-c", f"ulimit -n 48; exec {TRACEGATHER} convert trace.h5 --to otf2 -o out"])
    listing = job.execute(["otf2-print", "-G", "out/traces.otf2"]).stdout
    assert listing.count("# Events: 50002,") == 70


@pytest.mark.parametrize("count", [3000, 400000], ids=["at the close", "before it"])
def test_the_folder_gets_all_its_files_or_none(job, count):
    def inodes():
        return {path: path.stat().st_ino for path in (job.folder / "out").rglob("*")}

    job.run(script(f"mark m on 1 [ repeat {count} [ push a pop ] ]", "script"), ranks=2)
    limited = ["sh", "-c", f"trap '' XFSZ; ulimit -f 16; exec {READER} convert trace.h5 --to otf2 -o out/"]
    assert job.execute(limited, status=1).stderr == "tracegather: cannot write in out: File is too large\n"
    assert job.files() == ["trace.h5"]
    job.tool("convert trace.h5 --to otf2 -o out")
    before = inodes()
    job.execute(limited, status=1)
    assert inodes() == before


def test_an_earlier_archive_is_replaced_and_other_files_stay(job):
    job.run(script("mark earlier", "script"), ranks=2)
    job.tool("convert trace.h5 --to otf2 -o out")
    (job.folder / "out/traces/notes").write_text("mine")
    job.run(script("mark later", "script"))
    assert job.tool("convert trace.h5 --to otf2 -o out").stderr == ""
    archive = otf2_reader.read(job.folder / "out")
    assert (len(archive.named("later")), archive.named("earlier")) == (1, [])
    assert sorted(os.listdir(job.folder / "out")) == ["traces", "traces.def", "traces.otf2"]
    assert (job.folder / "out/traces/notes").read_text() == "mine"


@needs_samples
@pytest.mark.parametrize(
    "name, collectives", [("kineto/dlrm_8rank", [8] * 8), ("gloo/dataloader_rank2", [4] * 20)]
)
def test_a_samples_collectives_are_all_there(job, name, collectives):
    load_sample(job, name)
    assert [len(shares) for shares in archive_of(job).collectives] == collectives


@needs_samples
def test_a_pipelines_messages_are_all_there(job):
    load_sample(job, "megatron/last_stage")
    sends = sum(event.args.get("operation") == "send" for event in job.chrome().events)
    assert len(archive_of(job).messages) == sends > 0


@needs_samples
@pytest.mark.parametrize(
    "name", ["kineto/alexnet_cuda_sync", "kineto/mi210_gpu_only", *(f"odd/{name}" for name in ODD_CASES)]
)
def test_the_archive_of_a_sample_is_valid(job, name):
    load_sample(job, name)
    archive = archive_of(job)
    assert len(archive.slices) + len(archive.samples) == job.info()["events"]
