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
        """Returns the program's events, without those that come by chance, and the start and end of MPI."""
        edges, by_chance = ("MPI_Init", "MPI_Finalize"), ("overhead", "gc")
        return [e for e in self.events if e.category not in by_chance and not e.name.startswith(edges)]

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


def parse(data):
    text = data.decode("utf-8")
    return json.loads(text, parse_float=Decimal, parse_constant=refuse, object_pairs_hook=without_repeats)


def titles_of(rows, subject, key):
    return {key(r): r["args"]["name"] for r in rows if r["ph"] == "M" and r["name"] == f"{subject}_name"}


def read_rows(rows, rank_of):
    """Returns the events and arrows. An arrow's end must come right after the event that it belongs to."""
    titles = titles_of(rows, "thread", lambda row: (row["pid"], row["tid"]))
    events, slices, flows, latest_track = [], defaultdict(list), defaultdict(dict), None
    for position, row in enumerate(row for row in rows if row["ph"] != "M"):
        track, start = (row["pid"], row["tid"]), nanoseconds(row["ts"])
        assert min(track) >= 0 and max(track) < 2**31
        if row["ph"] in "sf":
            assert row["ph"] not in flows[row["id"]] and (row["ph"] == "s" or row["bp"] == "e")
            assert track == latest_track and (
                start == events[-1].start or events[-1].start < start < events[-1].end
            )
            flows[row["id"]][row["ph"]] = (row["name"], row["cat"], (start, position), events[-1])
            continue
        end = start + nanoseconds(row["dur"]) if row["ph"] == "X" else start
        events.append(
            Event(row["ph"], row["name"], row["cat"], rank_of(row), titles[track], start, end, row["args"])
        )
        latest_track = track
        if row["ph"] == "X":
            slices[track].append(events[-1])
        elif row["ph"] == "C":
            assert row["args"] and all(isinstance(value, int | Decimal) for value in row["args"].values())
    for on_track in slices.values():
        check_nesting(on_track)
    for flow in flows.values():
        assert flow["s"][:2] == flow["f"][:2] and flow["s"][2] < flow["f"][2]
    return events, [(flow["s"][0], flow["s"][3], flow["f"][3]) for flow in flows.values()]


def read(data):
    document = parse(data)
    rows = document["traceEvents"]
    processes = titles_of(rows, "process", lambda row: row["pid"])
    assert all(
        row["tid"] >= 1 and processes[row["pid"]].split()[:2] == ["rank", str(row["pid"] - 1)] for row in rows
    )
    return Timeline(document["otherData"]["origin_ns"], *read_rows(rows, lambda row: row["pid"] - 1))
