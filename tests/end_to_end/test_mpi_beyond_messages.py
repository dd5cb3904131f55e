"""One-sided communication, MPI-IO, the calls of MPI 4, polls and MPI_Finalize, on every MPI."""

import sys
from collections import Counter

import pytest
from harness import script
from mpis import having, on


def trace(job, command, output="", ranks=2):
    result = job.run(command, ranks=ranks)
    info, verdict = job.info(), job.stragglers()
    assert (result.stdout, result.stderr, info["complete"], info["dropped"]) == (output, "", True, 0)
    assert job.files() == ["trace.h5"]
    return verdict["matched"], verdict["unmatched"]


def operations(job, rank, *keys):
    """Returns a row for each of the rank's operations: its call without MPI_, its kind, and these keys."""
    return [
        (event.name[4:], operation["operation"], *((event.args | operation).get(key) for key in keys))
        for event in job.chrome().own()
        if event.rank == rank
        for operation in event.args.get("operations", [event.args] if "operation" in event.args else [])
    ]


def test_one_sided_communication(job, mpi):
    windows, fences, signals, barriers = 4, 2, 2 * 2 * 3, 1
    matched = 2 * windows + fences + signals + barriers
    assert trace(job, [mpi.build("mpi_rma.c")], "12 12\n", ranks=3) == (matched, 0)
    epoch = [
        ("Win_post", "send", 0, 0),
        ("Win_start", "probe", 2, 0),
        ("Put", "put", 2, 16),
        ("Win_complete", "receive", 2, 0),
        ("Win_complete", "send", 2, 0),
    ]
    requested = [("Rput", "put", 24), ("Rget", "get", 28), ("Raccumulate", "accumulate", 32)]
    requested.append(("Rget_accumulate", "accumulate", 36))
    free = ("Win_free", "win_free", None, 0)
    rows = operations(job, 1, "peer", "bytes")
    # Requests that are complete at once may share a handle, and then have no order.
    assert sorted(row for row in rows if row[0] == "Waitall") == sorted(
        ("Waitall", kind, 2, size) for _, kind, size in requested
    )
    assert [row for row in rows if row[0] != "Waitall"] == [
        ("Win_allocate", "win_create", None, 256),
        ("Win_fence", "fence", None, 0),
        ("Put", "put", 2, 4),
        ("Get", "get", 2, 8),
        ("Accumulate", "accumulate", 2, 12),
        ("Win_fence", "fence", None, 0),
        *epoch,
        ("Win_wait", "receive", 0, 0),
        *epoch,
        ("Win_test", "receive", 0, 0),
        ("Win_lock", "lock", 2, 0),
        ("Get_accumulate", "accumulate", 2, 20),
        ("Win_flush", "flush", 2, 0),
        ("Fetch_and_op", "get", 2, 4),
        ("Win_flush_local", "flush", 2, 0),
        ("Compare_and_swap", "accumulate", 2, 4),
        ("Win_unlock", "unlock", 2, 0),
        ("Barrier", "barrier", None, 0),
        ("Win_lock_all", "lock", None, 0),
        *((call, kind, 2, size) for call, kind, size in requested),
        ("Win_flush_local_all", "flush", None, 0),
        ("Win_flush_all", "flush", None, 0),
        ("Win_unlock_all", "unlock", None, 0),
        free,
        ("Win_create", "win_create", None, 16),
        free,
        ("Win_allocate_shared", "win_create", None, 32),
        free,
        ("Win_create_dynamic", "win_create", None, 0),
        free,
    ]


def test_io_has_its_file_offset_and_bytes(job, mpi):
    name = "../a <b> é.dat"
    assert trace(job, [mpi.build("mpi_io.c"), name], "1 2\n")[1] == 0
    rows = operations(job, 1, "offset", "bytes", "file")
    own = ["{}", "{}_all", "i{}", "i{}_all", "{}_all_begin"]
    explicit = ["{}_at", "{}_at_all", "i{}_at", "i{}_at_all", "{}_at_all_begin"]
    shared = ["{}_ordered", "{}_ordered_begin", "{}_shared", "i{}_shared"]
    offsets = [2000 + 4 * position for position in (0, 1, 3, 6, 10, 20, 30, 40, 50, 60)] + [None] * 4
    for verb in ("write", "read"):
        expected = [
            (
                "File_" + call.format(verb),
                f"file_{verb}" + ("_all" if "_all" in call or "_ordered" in call else ""),
                offset,
                4 * (index + 1),
                name,
            )
            for index, (call, offset) in enumerate(zip(own + explicit + shared, offsets, strict=True))
        ]
        expected += [("File_read_at", "file_read", 2992, 8, name)] * (verb == "read")
        assert [row for row in rows if verb in row[1] and row[0] != "Wait"] == expected
    assert [(row[0], row[4]) for row in rows if row[1] in ("file_open", "file_close")] == [
        ("File_open", "missing"),
        ("File_open", name),
        ("File_close", name),
    ]
    assert sum(row[1] == "file_control" for row in rows) == 15


def test_persistent_collectives(job, mpi):
    assert trace(job, [mpi.build("mpi_4.c"), "persistent"], "3\n") == (8, 0)
    kinds = [("all_reduce", 4), ("broadcast", 8), ("all_to_all", 24), ("barrier", 0)]
    rows = operations(job, 1, "bytes", "sequence")
    assert [row[0] for row in rows[:4]] == ["Allreduce_init", "Bcast_init", "Alltoall_init", "Barrier_init"]
    assert rows[4:] == [
        *((call, *kind, 0) for call in ("Startall", "Waitall") for kind in kinds),
        *(("Start", *kind, 1) for kind in reversed(kinds)),
        *(("Waitall", *kind, 1) for kind in kinds),
    ]


@having("partitioned")
def test_a_partitioned_message_leaves_with_its_last_partition(job, mpi):
    assert trace(job, [mpi.build("mpi_4.c"), "partitioned"], "3\n") == (4, 0)
    arrows = Counter((start.name, start.args["bytes"], end.name) for _, start, end in job.chrome().arrows)
    assert arrows == {("MPI_Pready", 32, "MPI_Waitall"): 2, ("MPI_Pready_range", 48, "MPI_Waitall"): 2}


@having("large")
def test_large_counts(job, mpi):
    assert trace(job, [mpi.build("mpi_4.c"), "large"], "3\n") == (2 + 4 + 4 + 3 + 2, 0)
    assert [(call, size) for call, _, size in operations(job, 1, "bytes") if size] == [
        ("Allreduce", 4),
        ("Allgatherv", 8),
        ("Irecv", 12),
        ("Send", 12),
        ("Wait", 12),
        ("Isend", 16),
        ("Recv", 16),
        ("Wait", 16),
        ("Win_allocate", 64),
        ("Put", 20),
        ("File_write_at_all", 24),
        ("Bcast", 6 << 30),
    ]


@having("session")
@pytest.mark.parametrize("family", ["session", "session-in-world"])
def test_sessions(job, mpi, family):
    assert trace(job, [mpi.build("mpi_4.c"), family], "3\n") == (3, 0)
    assert operations(job, 1, "bytes", "members") == [
        ("Comm_create_from_group", "comm_create", 0, "0-1"),
        ("Allreduce", "all_reduce", 4, "0-1"),
        ("Sendrecv", "send", 8, "0-1"),
        ("Sendrecv", "receive", 8, "0-1"),
        ("Comm_free", "comm_free", 0, "0-1"),
        *[("Session_finalize", "finalize", 0, "0-1")] * (family == "session"),
    ]


@on("open_mpi")
def test_a_library_that_is_loaded_after_mpi_has_started(job, mpi):
    library = mpi.build("mpi_4.c", "-DLIBRARY", "-shared", "-fPIC")
    program = (
        f"from mpi4py import MPI; import ctypes; exit(ctypes.CDLL('{library}').run_family(b'persistent'))"
    )
    assert trace(job, [sys.executable, "-c", program]) == (8, 0)


@on("open_mpi", "open_mpi_5", "mpich")
@pytest.mark.parametrize("binding", ["MPIF", "USE_MPI", "USE_F08"])
def test_fortran(job, mpi, binding):
    large = binding == "USE_F08" and "large" in mpi.has
    # Open MPI 5's mpi_f08 declares MPI_Psend_init without its info.
    partitions = "partitioned" in mpi.has and (mpi.name, binding) != ("open_mpi_5", "USE_F08")
    wanted = {binding: True, "EXTENSION": not mpi.has, "PARTITIONS": partitions, "LARGE": large}
    options = [f"-D{name}" for name, is_wanted in wanted.items() if is_wanted]
    matched = 8 + ("session" in mpi.has) + partitions + large
    assert trace(job, [mpi.build("newer.F90", *options)], "2 3\n") == (matched, 0)
    assert [row for row in operations(job, 1, "bytes", "offset") if row[2] and row[0] != "Wait"] == [
        ("Win_create", "win_create", 16, None),
        ("Put", "put", 8, None),
        ("File_write_at_all", "file_write_all", 12, 12),
        ("Start", "all_reduce", 16, None),
        *[("Pready", "send", 8, None)] * partitions,
        *[("Bcast", "broadcast", 12, None)] * large,
    ]
    assert [event.args["operation"] for event in job.chrome().named("MPI_Finalize")] == ["finalize"] * 2


def test_failed_polls_are_merged_and_counted(job, mpi):
    trace(job, [mpi.build("mpi_polls.c")], ranks=1)
    events = job.chrome().own()
    failed = Counter()
    for event in events:
        if "operation" not in event.args:
            failed[event.name[4:]] += event.args.get("count", 1)
    calls = ("Test", "Testany", "Testall", "Testsome", "Iprobe", "Improbe")
    assert failed == dict.fromkeys(calls, 100000) | {"Iprobe": 200000}
    # Only an interruption of the thread ends a series, and none comes nearly this often.
    assert len(events) < sum(failed.values()) / 100
    assert [row for row in operations(job, 0, "tag", "bytes") if row[0] in calls] == [
        (call, "probe" if "probe" in call else "receive", way, 4 * (way + 1))
        for way, call in enumerate(calls)
    ]


@on("open_mpi")
def test_polls_amid_work_are_merged_and_marked(job, mpi):
    trace(job, [mpi.build("mpi_polls.c"), "work"], ranks=1)
    events = job.chrome().own()
    assert sum(event.args.get("count", 1) for event in events) == 1000
    assert {event.args.get("amid_work") for event in events if "count" in event.args} == {1}


@on("open_mpi_5")
def test_the_gather_keeps_out_of_a_partitioned_send(job, mpi):
    """Open MPI 5 would hang."""
    assert trace(job, [mpi.build("mpi_4.c"), "slow-partitions"], "0\n") == (20, 0)


@pytest.mark.parametrize("options", ["", "--defer"])
def test_finalize_lasts_until_the_last_rank_comes(job, options):
    job.run(script("init on 1 [ work late 200 ] finalize"), options, ranks=2)
    if options:
        job.tool("merge trace.h5")
    early, late = sorted(job.chrome().named("MPI_Finalize"), key=lambda event: event.rank)
    assert early.start < late.start < early.end and early.args["communicator"] == late.args["communicator"]


@pytest.mark.parametrize("name", ["MPI_Allreduce", "mpi_allreduce"])
def test_an_mpi_call_marks_steps(job, name):
    text = "init work read 0 repeat 9 [ work solve 0 barrier allreduce ] finalize"
    assert job.run(script(text), f"--step-range {name} --steps 2:4", ranks=2).stderr == ""
    assert [(event.name, event.args["step"]) for event in job.chrome().own() if event.rank == 1] == [
        (event, step)
        for step in (2, 3)
        for event in (f"step {step}", "solve", "MPI_Barrier", "MPI_Allreduce")
    ]


def test_a_step_range_that_is_no_recorded_call_is_reported(job):
    result = job.run(script("init barrier finalize"), "--step-range MPI_Wtime", ranks=2)
    assert result.stderr.count("MPI_Wtime is no MPI call that is recorded") == 1
