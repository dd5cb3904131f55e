"""Ascend files: the real samples, longer jobs that are made of them, and small generated ones."""

import csv
import gzip
import json
from decimal import Decimal

from harness import SAMPLES
from profiles import EPOCH

# A repeat's ids are raised by this much, which is more than any in the samples.
ID_STRIDE = 10_000


def rows_of(case, rank):
    """`case` is a folder of the sample data, such as ascend/level0."""
    path = sorted((SAMPLES / case).rglob("*trace_view.json.gz"))[rank]
    return json.loads(gzip.decompress(path.read_bytes()))


def vendors_times(case, rank):
    """Returns the one row of step_trace_time.csv, in nanoseconds."""
    path = sorted((SAMPLES / case).rglob("step_trace_time.csv"))[rank]
    (row,) = csv.DictReader(path.read_text().splitlines())
    return {key: float(value) * 1000 for key, value in row.items()}


def pid_of(rows, layer):
    return next(row["pid"] for row in rows if row["name"] == "process_name" and row["args"]["name"] == layer)


def as_level_0(rows):
    """Leaves out what torch_npu leaves out at level 0: CANN's calls, and the name of their process."""
    cann = pid_of(rows, "CANN")
    return [row for row in rows if row["pid"] != cann or (row["ph"] != "X" and row["name"] != "process_name")]


def repeated(rows, count, period):
    """Yields the rows of `count` steps, `period` microseconds apart."""
    yield from (row for row in rows if row["ph"] == "M")
    for step in range(count):
        for row in rows:
            if row["ph"] == "M":
                continue
            copy = row | {"ts": str(Decimal(row["ts"]) + step * period)}
            if "id" in row:
                copy["id"] = f"{row['id']}.{step}"
            if row.get("args", {}).get("connection_id", -1) >= 0:
                copy["args"] = row["args"] | {
                    "connection_id": row["args"]["connection_id"] + step * ID_STRIDE
                }
            if row["name"].startswith("ProfilerStep#"):
                copy["name"] = f"ProfilerStep#{step}"
            yield copy


class Recording:
    """Makes one rank's trace_view.json, laid out as torch_npu and msprof write it. Times are microseconds."""

    def __init__(self, level=1, device=0, offset=0):
        self.rows, self.level, self.offset = [], level, offset
        self.pids = {"Python": 900, "CANN": 900 << 10 | 7 << 5 | 31}
        for index, name in enumerate(("Ascend Hardware", "Communication", "Overlap Analysis", "CCU"), 13):
            self.pids[name] = 900 << 10 | index << 5 | device
            self.describe(name, 0, "process_labels", labels="NPU")
        for name in self.pids:
            if level > 0 or name != "CANN":
                self.describe(name, 0, "process_name", name=name)

    def describe(self, layer, thread, what, **args):
        self.rows.append({"ph": "M", "name": what, "pid": self.pids[layer], "tid": thread, "args": args})

    def add(self, layer, thread, name, start, length, args=None, **more):
        time = str(Decimal(EPOCH + self.offset + start) + Decimal("0.125"))
        row = {"ph": "X", "name": name, "pid": self.pids[layer], "tid": thread, "ts": time, "dur": length}
        self.rows.append(row | {"args": args or {}} | more)

    def operator(self, name, start, length):
        self.add("Python", 900, name, start, length, cat="cpu_op")

    def task(self, name, kind, start, length, connection=-1, stream=2, **args):
        args |= {"Task Type": kind, "connection_id": connection}
        self.add("Ascend Hardware", stream, name, start, length, args)

    def operation(self, name, start, length, connection=-1, group="group_name_3", row=0, **args):
        self.describe("Communication", row, "thread_name", name=f"Group {group} Communication")
        args |= {"connection_id": connection, "alg_type": "RING", "count": 100, "data_type": "BFP16"}
        self.add("Communication", row, name, start, length, args)

    def launch_last(self, asked, launched):
        """Gives the last slice an operator on the main thread, and a launch on the queue's thread."""
        work = self.rows[-1]
        self.operator("aclnnOperator", asked, 1)
        if self.level > 0:
            self.add(
                "CANN", 901, "Node@launch", launched, 1, {"connection_id": work["args"]["connection_id"]}
            )
        for layer, thread, time, category, name in (
            ("Python", 900, asked, "async_npu", "torch_to_npu"),
            ("CANN", 901, launched, "HostToDevice", "HostToDevice"),
        ):
            self.add(layer, thread, name, time, 0, ph="s", cat=category, id=len(self.rows))
            self.rows.append(
                self.rows[-1] | {"ph": "f", "bp": "e"} | {k: work[k] for k in ("pid", "tid", "ts")}
            )

    def content(self):
        return json.dumps(self.rows).encode()
