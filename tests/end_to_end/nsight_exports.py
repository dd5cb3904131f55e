"""Exports of Nsight Systems: the recorded ones, and a writer of small ones with the real columns."""

import gzip
import json
import sqlite3
import struct

from harness import ROOT
from importing import run_import, save

RECORDED = ROOT / "tests/fixtures/nsight"
CALLS = ["calls-2024", "calls-2026-blobs", "calls-2026-json-utc"]
SESSION_START = 1_790_000_000_000_000_000
WORK = "start end deviceId contextId streamId correlationId globalPid"
TABLES = {
    "CUPTI_ACTIVITY_KIND_KERNEL": f"{WORK} demangledName shortName registersPerThread gridX gridY gridZ "
    "blockX blockY blockZ staticSharedMemory dynamicSharedMemory graphNodeId",
    "CUPTI_ACTIVITY_KIND_MEMCPY": f"{WORK} bytes copyKind srcDeviceId dstDeviceId graphNodeId",
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": f"{WORK} graphId graphExecId",
    "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION": f"{WORK} syncType eventId",
    "CUPTI_ACTIVITY_KIND_CUDA_EVENT": "deviceId contextId streamId correlationId globalPid eventId",
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start end eventClass globalTid correlationId nameId returnValue",
    "NVTX_EVENTS": "start end eventType text globalTid textId domainId jsonText binaryData",
    "NVTX_PAYLOAD_SCHEMA_ENTRIES": "domainId schemaId idx type name offset",
    "TARGET_INFO_SESSION_START_TIME": "utcEpochNs",
    "TARGET_INFO_SYSTEM_ENV": "name value",
    "TARGET_INFO_CUDA_DEVICE": "gpuId cudaId pid",
    "TARGET_INFO_GPU": "id name busLocation uuid",
    "META_DATA_CAPTURE": "name value",
}
# These are NCCL's names for a payload's fields, with their forms.
FIELDS = {
    "communicator": ("NCCL communicator ID", "Q"),
    "bytes": ("Message size [bytes]", "Q"),
    "peer": ("Peer rank", "i"),
    "root": ("Root", "i"),
    "size": ("No. of ranks", "i"),
    "rank": ("Rank", "i"),
}


class Export:
    """`payloads` is "json", "blobs" or None. Times are microseconds from the start of the session."""

    def __init__(self, host="node", payloads=None, late_by=0, **variables):
        self.rows, self.strings, self.schemas, self.payloads = {}, {}, {}, payloads
        self.add("TARGET_INFO_SESSION_START_TIME", utcEpochNs=SESSION_START + 1000 * late_by)
        self.add("TARGET_INFO_SYSTEM_ENV", name="Hostname", value=host)
        for name, value in variables.items():
            self.add("META_DATA_CAPTURE", name="PROCESS_0:ENVIRONMENT_VARIABLE", value=f'{name}="{value}"')

    def add(self, table, **row):
        assert set(row) <= set(TABLES[table].split())
        self.rows.setdefault(table, []).append(row)

    def string(self, text):
        return self.strings.setdefault(text, len(self.strings))

    def payload(self, fields):
        if not fields or not self.payloads:
            return {}
        if self.payloads == "json":
            return {"jsonText": json.dumps({FIELDS[key][0]: value for key, value in fields.items()})}
        is_new = tuple(fields) not in self.schemas
        schema, data = self.schemas.setdefault(tuple(fields), 2**24 + len(self.schemas)), b""
        for key, value in fields.items():
            if is_new:
                entry = {"schemaId": schema, "name": FIELDS[key][0], "offset": len(data) or None}
                self.add("NVTX_PAYLOAD_SCHEMA_ENTRIES", **entry)
            data += struct.pack(FIELDS[key][1], value)
        return {"binaryData": struct.pack("4Q", 1, schema, len(data), 32) + data}

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        database = sqlite3.connect(path)
        database.execute("CREATE TABLE StringIds (id INTEGER NOT NULL PRIMARY KEY, value TEXT NOT NULL)")
        database.executemany("INSERT INTO StringIds (value, id) VALUES (?, ?)", self.strings.items())
        for table, rows in self.rows.items():
            columns = TABLES[table].split()
            database.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            values = ([row.get(column) for column in columns] for row in rows)
            database.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(columns))})", values)
        database.commit()
        database.close()


class Process:
    """Each process counts its correlation ids from 1, so they repeat within a file."""

    def __init__(self, export, pid, device=0):
        self.export, self.pid, self.device, self.correlation = export, pid, device, 0
        self.id = 1 << 48 | pid << 24

    def host(self, table, start, length, **row):
        end = None if length is None else round(1000 * (start + length))
        self.export.add(table, start=round(1000 * start), end=end, globalTid=self.id | self.pid, **row)

    def range(self, name, start, length, **fields):
        self.host("NVTX_EVENTS", start, length, eventType=59, text=name, **self.export.payload(fields))

    def call(self, name, start, length=2):
        self.correlation += 1
        row = {"correlationId": self.correlation, "nameId": self.export.string(name)}
        self.host("CUPTI_ACTIVITY_KIND_RUNTIME", start, length, **row)

    def work(self, kind, start, length, stream=7, **row):
        """The work belongs to the last call."""
        row |= {"deviceId": self.device, "contextId": 1, "streamId": stream, "globalPid": self.id}
        row |= {"start": round(1000 * start), "end": round(1000 * (start + length))}
        self.export.add(f"CUPTI_ACTIVITY_KIND_{kind}", correlationId=self.correlation, **row)

    def kernel(self, name, launched, start, length, stream=7, **row):
        if launched is not None:
            self.call("cudaLaunchKernel_v7000", launched)
        self.work("KERNEL", start, length, stream, demangledName=self.export.string(name), **row)

    def nccl(self, calls, at, start, end, kernel="ncclDevKernel_Generic(ncclDevKernelArgsStorage<4096ul>)"):
        """Makes one call or a group of them, in 20 us. Each is a name and its payload's fields."""
        if len(calls) == 1:
            self.range(calls[0][0], at, 20, **calls[0][1])
        else:
            self.range("ncclGroupStart", at, 1)
            for index, (name, fields) in enumerate(calls):
                self.range(name, at + 1 + index, 1, **fields)
            self.range("ncclGroupEnd", at + 12, 8)
        self.call("cuLaunchKernelEx", at + 14)
        self.work("KERNEL", start, end - start, 20, demangledName=self.export.string(kernel))


def train(processes, slow=None, steps=12, groups=None, in_graphs=False):
    """Each step computes for 2 ms, or 3 ms on the slow rank, and then reduces within each group."""
    for number, members in enumerate(groups or [range(len(processes))]):
        now = 1000
        for step in range(steps):
            lengths = {
                r: 2000 + 1000 * (r == slow) + (37 * step * (r + 1) + 53 * number) % 41 for r in members
            }
            end = now + 30 + max(lengths.values()) + 200 + 90 * number
            for rank, length in lengths.items():
                process = processes[rank]
                process.range("forward", now, 20)
                if in_graphs:
                    process.call("cudaGraphLaunch_v10000", now + 5)
                    process.work("GRAPH_TRACE", now + 20, length, graphId=2, graphExecId=3)
                else:
                    process.kernel("gemm", now + 5, now + 20, length)
                call = ("ncclAllReduce", {"communicator": 2**64 - 7 - number, "bytes": 4096})
                process.nccl([call], now + 30, now + 25 + length, end)
                process.call("cudaDeviceSynchronize_v3020", now + 60, end + 5 - now - 60)
            now = end + 20


def unpack(job, name):
    for path in [*RECORDED.glob(f"{name}.sqlite.gz"), *RECORDED.glob(f"{name}/*")]:
        save(job, f"in/{path.stem}", gzip.decompress(path.read_bytes()))


def load(job, *files):
    for index, export in enumerate(files):
        export.write(job.folder / f"in/report{index}.sqlite")
    return run_import(job)


def node(count, **options):
    export = Export(**options)
    return export, [Process(export, 500 - device, device) for device in range(count)]


def change(path, statements):
    database = sqlite3.connect(path)
    database.executescript(statements)
    database.close()
