"""Makes traces of MPI jobs with chosen times, by importing what an export of them would hold."""

import json

import h5py


def message(operation, start, length, peer, size):
    """A blocking send or receive. Times are whole microseconds, and a pair has only one message."""
    name = "MPI_Send" if operation == "send" else "MPI_Recv"
    args = {"operation": operation, "bytes": size, "communicator": "1", "peer": peer, "tag": 0, "sequence": 0}
    return {"ph": "X", "name": name, "tid": 1, "cat": "mpi", "ts": start, "dur": length, "args": args}


def ring(ranks):
    """Rank r sends 1000 (r + 1) bytes to the next. Each message takes 10 us, after a wait of 90."""

    def calls(rank):
        before = (rank - 1) % ranks
        return [
            message("send", 100 * rank + 90, 10, (rank + 1) % ranks, 1000 * (rank + 1)),
            message("receive", 100 * before, 100, before, 1000 * (before + 1)),
        ]

    return list(map(calls, range(ranks)))


def load_calls(job, ranks, host_of=None):
    """Takes a list of calls for each rank."""
    events = []
    for rank, calls in enumerate(ranks):
        title = f"rank {rank} ({host_of(rank)})" if host_of else f"rank {rank}"
        events.append({"ph": "M", "name": "process_name", "pid": rank + 1, "tid": 1, "args": {"name": title}})
        members = {"members": f"0-{len(ranks) - 1}"}
        events += [call | {"pid": rank + 1, "args": call["args"] | members} for call in calls]
    document = {"otherData": {"world_size": len(ranks), "origin_ns": 0}, "traceEvents": events}
    (job.folder / "calls.json").write_text(json.dumps(document))
    job.tool("import calls.json -o trace.h5")


def share_a_clock(job):
    """An import does not know that its times are exact."""
    with h5py.File(job.trace, "r+") as trace:
        rows = trace["ranks"][:]
        rows["clock_id"] = 1
        trace["ranks"][:] = rows
