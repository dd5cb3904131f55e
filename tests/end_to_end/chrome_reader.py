"""Reads a Chrome export strictly, and checks what Perfetto needs of one."""

import json
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal


@dataclass
class Event:
    phase: str
    name: str
    category: str
    rank: int
    track: str
    start: int
    end: int
    args: dict


@dataclass
class Timeline:
    origin: int
    events: list
    arrows: list  # of (name, the slice it leaves, the slice it reaches)

    def own(self):
        """Without the events that the tracer adds, whose number varies."""
        return [e for e in self.events if e.category != "overhead" and not e.name.startswith("MPI_Init")]

    def named(self, name, rank=None):
        return [e for e in self.events if e.name == name and rank in (None, e.rank)]


def nanoseconds(microseconds):
    assert microseconds.as_tuple().exponent == -3 and microseconds >= 0
    return int(microseconds * 1000)


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def without_repeats(pairs):
    assert len({key for key, _ in pairs}) == len(pairs)
    return dict(pairs)


def check_nesting(slices):
    ends, previous = [], 0
    for event in slices:
        assert event.start >= previous, "parents must be written before their children"
        previous = event.start
        while ends and ends[-1] <= event.start:
            ends.pop()
        assert not ends or event.end <= ends[-1], f"{event} crosses its parent"
        ends.append(event.end)


def slice_under(slices, time):
    """The innermost of those written so far."""
    return next(event for event in reversed(slices) if event.start <= time < event.end)


def read(data):
    text = data.decode("utf-8")
    document = json.loads(text, parse_float=Decimal, parse_constant=refuse, object_pairs_hook=without_repeats)
    rows = document["traceEvents"]
    titles = {(r["pid"], r["tid"]): r["args"]["name"] for r in rows if r["name"] == "thread_name"}
    processes = {r["pid"]: r["args"]["name"] for r in rows if r["name"] == "process_name"}
    events, slices, flows = [], defaultdict(list), defaultdict(dict)
    for row in (row for row in rows if row["ph"] != "M"):
        track, start = (row["pid"], row["tid"]), nanoseconds(row["ts"])
        assert min(track) >= 1 and processes[row["pid"]].startswith(f"rank {row['pid'] - 1} ")
        if row["ph"] in "sf":
            assert row["ph"] not in flows[row["id"]] and (row["ph"] == "s" or row["bp"] == "e")
            flows[row["id"]][row["ph"]] = (row["name"], row["cat"], start, slice_under(slices[track], start))
            continue
        end = start + nanoseconds(row["dur"]) if row["ph"] == "X" else start
        events.append(
            Event(row["ph"], row["name"], row["cat"], row["pid"] - 1, titles[track], start, end, row["args"])
        )
        if row["ph"] == "X":
            slices[track].append(events[-1])
    for on_track in slices.values():
        check_nesting(on_track)
    for flow in flows.values():
        assert flow["s"][:2] == flow["f"][:2] and flow["s"][2] < flow["f"][2]
    arrows = [(flow["s"][0], flow["s"][3], flow["f"][3]) for flow in flows.values()]
    return Timeline(document["otherData"]["origin_ns"], events, arrows)
