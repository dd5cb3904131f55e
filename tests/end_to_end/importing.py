"""Files to import, and a reader of the result that shares no code with the product."""

import gzip
import json
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

import batch_tables
import h5py
import numpy as np
from profiles import EPOCH

KINDS = [
    "range",
    "span",
    "mark",
    "counter",
    "step",
    "mpi",
    "runtime",
    "driver",
    "kernel",
    "memcpy",
    "memset",
    "overhead",
    "operator",
    "python",
    "sync",
    "gpu_range",
    "gc",
]
OPERATIONS = [
    "send",
    "receive",
    "probe",
    "barrier",
    "broadcast",
    "scatter",
    "gather",
    "reduce",
    "all_gather",
    "all_reduce",
    "all_to_all",
    "reduce_scatter",
    "scan",
    "neighbor_exchange",
    "comm_create",
    "comm_free",
    "finalize",
    "win_create",
    "win_free",
    "fence",
    "put",
    "get",
    "accumulate",
    "lock",
    "unlock",
    "flush",
    "file_open",
    "file_close",
    "file_control",
    "file_read_all",
    "file_write_all",
    "file_read",
    "file_write",
]


@dataclass
class Event:
    rank: int
    window: int
    name: str
    kind: str
    start: int  # on its file's clock
    duration: int
    step: int
    correlation: int
    flags: int
    track: tuple  # process, device, id, name
    args: dict
    flows: list  # of ("out" or "in", name, id)
    operations: list


def rows_of(trace, batch, table):
    columns = batch_tables.columns(trace, batch, table)
    for name in {"start", "step", "correlation", "sequence", "request"} & set(columns):
        columns[name] = np.cumsum(columns[name])
    return [
        dict(zip(columns, row, strict=True))
        for row in zip(*(c.tolist() for c in columns.values()), strict=True)
    ]


def value_of(arg, strings):
    value, kind = arg["value"], arg["type"]
    if kind == 2:
        return float(np.int64(value).view(np.float64))
    if kind in (3, 4):
        return strings[value] if kind == 3 else json.loads(strings[value])
    return value % 2**64 if kind == 1 else value


def events_of(trace, batch):
    strings = batch_tables.columns(trace, batch, "strings")["bytes"].tobytes().decode().split("\0")
    args, operations, runs = (
        iter(rows_of(trace, batch, table)) for table in ("args", "operations", "members")
    )
    tracks = [
        (t["process"], t["device"], t["id"], strings[t["name"]]) for t in rows_of(trace, batch, "tracks")
    ]
    groups = []
    for group in rows_of(trace, batch, "communicators"):
        own = [next(runs) for _ in range(group["run_count"])]
        members = [run["first"] + i * run["stride"] for run in own for i in range(run["count"])]
        groups.append({"communicator": group["id"], "members": members})
    for row in rows_of(trace, batch, "events"):
        own = [next(args) for _ in range(row["arg_count"])]
        done = [next(operations) for _ in range(row["operation_count"])]
        yield Event(
            int(batch["rank"]),
            int(batch["window"]),
            strings[row["name"]],
            KINDS[row["kind"]],
            row["start"] + int(batch["shift"]),
            row["duration"],
            row["step"],
            row["correlation"],
            row["flags"],
            tracks[row["track"]],
            {strings[a["key"]]: value_of(a, strings) for a in own if a["type"] < 5},
            [
                ("out" if a["type"] == 5 else "in", strings[a["key"]], a["value"])
                for a in own
                if a["type"] >= 5
            ],
            [o | groups[o["communicator"]] | {"kind": OPERATIONS[o["kind"]]} for o in done],
        )


def stored(job, name="trace.h5"):
    with h5py.File(job.folder / name, "r") as trace:
        batches = [batch for batch in trace["batches"][:] if batch["events_count"]]
        events = [event for batch in batches for event in events_of(trace, batch)]
    return sorted(events, key=lambda event: (event.rank, event.start, -event.duration))


def named(events, name, rank=None):
    return [event for event in events if event.name == name and rank in (None, event.rank)]


def matches_of(events):
    """Groups the endpoints that share a sequence number, and lists each group's events by rank."""
    found = defaultdict(list)
    for event in events:
        for o in event.operations:
            ends = {"send": (event.rank, o["peer"]), "receive": (o["peer"], event.rank)}.get(o["kind"])
            if o["phase"] & 2:
                found[o["communicator"], ends, o["tag"], o["sequence"]].append(event)
    return list(found.values())


def matching(job):
    report = job.stragglers()
    return report["matched"], report["unmatched"]


def clocks(job):
    return {clock["rank"]: (clock["offset_ns"], clock["error_ns"]) for clock in job.info()["clocks"]}


def original(path):
    return json.loads(gzip.decompress(path.read_bytes()), parse_float=Decimal)


def save(job, name, content, **header):
    """`content` is bytes, or a list of events that the header's keys come before."""
    path = job.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, bytes):
        content = json.dumps(header | {"traceEvents": content}, default=str).encode()
    path.write_bytes(gzip.compress(content, 1) if name.endswith(".gz") else content)


def save_ranks(job, ranks, folder="in", **header):
    for rank, events in ranks.items() if isinstance(ranks, dict) else enumerate(ranks):
        save(job, f"{folder}/rank{rank}.json", events, **header)


def run_import(job, inputs="in", status=0):
    """Imports the inputs as trace.h5, and returns the command's messages."""
    job.trace.unlink(missing_ok=True)
    messages = job.tool(f"import {inputs} -o trace.h5", status).stderr
    assert status == 0 or not job.trace.exists()
    assert not list(job.folder.glob(".*"))
    return messages


def moved(events, microseconds):
    return [event | {"ts": event["ts"] + microseconds} if "ts" in event else event for event in events]


def since_epoch(event):
    return (event.start - 1000 * EPOCH) // 1000
