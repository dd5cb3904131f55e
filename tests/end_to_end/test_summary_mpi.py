"""What `summary` says about MPI. tests/unit/test_mpi_summary.c has the cases that need chosen times."""

import h5py
import pytest
from exports import summary
from harness import PROGRAMS, script
from mpi_traces import load_calls, message, ring, share_a_clock
from profiles import kernel, load

PARTS = ("late_sender_ns", "late_receiver_ns", "collective_wait_ns", "unclear_ns", "io_ns", "other_ns")


def record(job, *words, ranks=2, options=""):
    job.run([PROGRAMS / "traffic", *words], options, ranks=ranks)
    result = summary(job)
    assert all(sum(rank["mpi"][key] for key in PARTS) == rank["mpi"]["mpi_ns"] for rank in result["ranks"])
    return result


def pairs(result, of="rank"):
    rows = result["job"]["messages"][f"{of}_pairs"]
    return [(row["from"], row["to"], row["count"], row["bytes"]) for row in rows]


def words(job, options=""):
    return " ".join(job.tool(f"summary trace.h5 {options}").stdout.split())


def call(events, rank, name):
    (event,) = (event for event in events if (event.rank, event.name) == (rank, name))
    return event


def test_messages_by_size_rank_and_pair(job):
    result = record(job, "ring", ranks=3, options="--step-range step")
    empty = [(0, 2, 12, 0), (1, 0, 12, 0), (2, 1, 12, 0)]
    assert pairs(result) == [(2, 0, 12, 36000), (1, 2, 12, 24000), (0, 1, 12, 12000), *empty]
    assert [row[2:] for row in pairs(result, "host")] == [(72, 72000)]
    assert [tuple(row.values()) for row in result["job"]["messages"]["sizes"]] == [
        (0, 0, 36, 0),
        (512, 1023, 12, 12000),
        (1024, 2047, 12, 24000),
        (2048, 4095, 12, 36000),
    ]
    first = result["ranks"][0]
    assert first["messages"] == {"sent": 24, "sent_bytes": 12000, "received": 24, "received_bytes": 36000}
    assert (first["mpi"]["calls"], first["io"], result["job"]["io"]) == (12 * 7, None, None)
    assert "0 24 11.7 KiB 24 35.2 KiB" in words(job) and "1.0 KiB 2.0 KiB 12 16.7% 23.4 KiB 33.3%" in words(
        job
    )

    chosen = summary(job, "--ranks 1 --steps 2:7")
    assert pairs(chosen) == [(1, 2, 5, 10000), (0, 1, 5, 5000), (1, 0, 5, 0), (2, 1, 5, 0)]
    assert (chosen["job"]["mpi"]["calls"], chosen["job"]["mpi"]["init_ns"]) == (5 * 7, 0)


def test_a_late_sender(job):
    result, events = record(job, "late-sender"), job.chrome().events
    receive, send = call(events, 0, "MPI_Sendrecv"), call(events, 1, "MPI_Send")
    time, pair = result["ranks"][0]["mpi"], result["job"]["messages"]["rank_pairs"][0]
    assert time["late_sender_ns"] == send.start - receive.start >= 20_000_000
    assert (time["mpi_ns"], time["late_receiver_ns"]) == (receive.end - receive.start, 0)
    assert (pair["from"], pair["timed_bytes"], pair["transfer_ns"]) == (1, 2**20, receive.end - send.start)
    assert pair["bytes_per_s"] == pytest.approx(2**20 * 1e9 / pair["transfer_ns"], abs=1)


def test_a_late_receiver(job):
    result, events = record(job, "late-receiver"), job.chrome().events
    send, receive = call(events, 0, "MPI_Ssend"), call(events, 1, "MPI_Recv")
    time, (pair,) = result["ranks"][0]["mpi"], result["job"]["messages"]["rank_pairs"]
    assert time["late_receiver_ns"] == receive.start - send.start >= 20_000_000
    assert (time["late_sender_ns"], pair["transfer_ns"]) == (0, receive.end - receive.start)


def test_the_span_ends_where_finalize_begins(job):
    job.run(script("init barrier on 1 [ sleep 20 ] finalize push after sleep 5 pop"), ranks=2)
    events = job.chrome().events
    for rank in summary(job)["ranks"]:
        init, finalize = (call(events, rank["rank"], name) for name in ("MPI_Init", "MPI_Finalize"))
        own = [e for e in events if e.rank == rank["rank"] and init.end <= e.start < finalize.start]
        overhead = sum(e.end - e.start for e in own if e.category == "overhead")
        assert [rank["mpi"][key] for key in ("calls", "span_ns", "init_ns", "finalize_ns")] == [
            1,
            finalize.start - init.end - overhead,
            init.end - init.start,
            finalize.end - finalize.start,
        ]


def test_one_sided_transfers_are_in_the_pairs(job):
    result = record(job, "one-sided")
    assert pairs(result) == [(1, 0, 1, 3000), (0, 1, 3, 147)]
    assert (result["job"]["messages"]["one_sided_bytes"], result["job"]["mpi"]["late_sender_ns"]) == (3147, 0)


def test_files(job):
    name = 'out \x1b[2J"<\u00e9>.dat'
    result = record(job, "files", name)

    def amounts(row):
        return [(row[key]["count"], row[key].get("bytes")) for key in ("read", "write", "other")]

    (file,) = result["job"]["io"]["top_files"]
    assert (file["name"], file["ranks"], amounts(file)) == (name, 2, [(2, 1000), (3, 8292), (4, None)])
    assert [amounts(rank["io"]) for rank in result["ranks"]] == [
        [(0, 0), (1, 4096), (2, None)],
        [(2, 1000), (2, 4196), (2, None)],
    ]
    events = job.chrome().events
    reads = [event for event in events if event.name in ("MPI_File_iread_at", "MPI_Waitall")]
    assert file["read"]["total_ns"] == max(e.end for e in reads) - min(e.start for e in reads)
    assert all(
        r["mpi"]["io_ns"] + r["mpi"]["collective_wait_ns"] == r["mpi"]["mpi_ns"] for r in result["ranks"]
    )
    text = words(job)
    assert "\x1b" not in text and '"<\u00e9>.dat' in text and result["job"]["messages"] is None


def test_merged_polls_count_as_their_calls(job):
    result = record(job, "polls", ranks=1)["job"]
    counts = {row["name"]: row["count"] for row in result["top_mpi_calls"]}
    assert result["mpi"]["calls"] == counts["MPI_Iprobe"] == 50_000 > job.info()["events"]


def test_the_span_is_that_of_the_selected_windows_or_steps(job):
    body = "sleep 1 push it allreduce pop sleep 1"
    job.run(
        script(f"init repeat 3 [ start {body} stop sleep 5 ] finalize"),
        "--capture api --step-range it",
        ranks=2,
    )
    with h5py.File(job.trace) as trace:
        windows = [int(row["end"] - row["begin"]) for row in trace["windows"][:] if row["rank"] == 0]
    events = [event for event in job.chrome().events if event.rank == 0]
    overhead = [event for event in events if event.category == "overhead"]

    def span(options):
        return summary(job, f"--ranks 0 {options}")["job"]["mpi"]["span_ns"]

    assert len(windows) == 3 and span("") == sum(windows) - sum(e.end - e.start for e in overhead)
    assert span("--windows 0,2") + span("--windows 1") == span("")
    assert span("--steps 1:2") <= span("--windows 1") - 1_000_000


def test_pairs_of_hosts_and_their_names(job):
    name = 'b\x1b[2J"\n'
    load_calls(job, ring(4), host_of=lambda rank: name if rank >= 2 else "a")
    share_a_clock(job)
    result = summary(job)
    assert pairs(result, "host") == [
        (name, "a", 1, 4000),
        (name, name, 1, 3000),
        ("a", name, 1, 2000),
        ("a", "a", 1, 1000),
    ]
    assert [row["bytes_per_s"] for row in result["job"]["messages"]["host_pairs"]] == [
        n * 10**8 for n in (4, 3, 2, 1)
    ]
    text = words(job)
    assert "\x1b" not in text and "1000 B 1 1000 B 0.100 100.0% a -> a" in text
    assert "1 200.0 us 110.0 us 55.0% 2 - -" in text and "1 90.0 us 0 ns 0 ns 0 ns 0 ns 20.0 us" in text


def test_clocks_that_were_never_measured_assert_no_wait_and_no_bandwidth(job):
    load_calls(job, [[message("send", 90, 10, 1, 1000)], [message("receive", 0, 100, 0, 1000)]])
    result = summary(job)["job"]
    assert (result["mpi"]["late_sender_ns"], result["mpi"]["unclear_ns"]) == (0, 100_000)
    assert (result["messages"]["bytes_per_s"], result["messages"]["host_pairs"]) == (None, [])


def test_only_the_largest_of_very_many_pairs_are_listed(job):
    size = 257
    load_calls(job, [[message("send", to, 1, to, size * r + to) for to in range(size)] for r in range(size)])
    result = summary(job)
    listed, messages = pairs(result), result["job"]["messages"]
    assert (messages["rank_pair_count"], messages["bytes"]) == (size**2, sum(range(size**2)))
    assert [row[3] for row in listed] == list(range(size**2 - 1, size**2 - 1 - 65536, -1))
    text = job.tool("summary trace.h5").stdout
    assert f"... and {size**2 - 8} more" in text and len(text.splitlines()) < 120


def test_nccl_messages_go_between_ranks_of_the_job(gpu):
    """The communicator numbers the two ranks the other way round."""
    sender, receiver = "join init 7 2 1 nccl ncclSend 7 100 0", "join init 7 2 0 nccl ncclRecv 7 100 1"
    program = f"cuda load-nccl libnccl.so.2 on 0 [ {sender} ] on 1 [ {receiver} ] call cuCtxSynchronize"
    gpu.run(script(program, "script"), ranks=2)
    result = summary(gpu)
    assert (pairs(result), result["job"]["mpi"]) == ([(0, 1, 1, 400)], None)


def test_a_job_without_mpi_has_no_figures_for_it(job):
    load(job, [kernel("k", 1, 0, 5)])
    result = summary(job)
    assert [part[key] for part in (result["job"], *result["ranks"]) for key in ("mpi", "messages", "io")] == [
        None
    ] * 6
    assert "MPI" not in words(job)
