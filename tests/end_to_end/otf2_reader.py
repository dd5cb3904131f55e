"""Reads an OTF2 archive with otf2-print and with the library's Python reader, and checks what they do not.

Both accept a leave of the wrong region, and a send without its receive. So this replays the archive as an
analyser would: it nests the regions, pairs the requests and the messages, and lines up the collectives.
"""

import re
import subprocess
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import otf2

NO_RANK = 2**32 - 1
PROGRAM = "(unannotated code)"


@dataclass(eq=False)
class Slice:
    rank: int  # in the job
    location: str
    region: object
    start: int
    attributes: dict
    parent: object = field(repr=False)
    end: int = -1
    records: list = field(default_factory=list, repr=False)

    @property
    def name(self):
        return self.region.name

    def kinds(self):
        return [kind_of(record) for record in self.records]


@dataclass
class Endpoint:
    """One rank's part in a message or a collective. `record` is the one that describes it."""

    posted_in: Slice
    completed_in: Slice = None
    record: object = None


@dataclass
class Archive:
    definitions: object
    slices: list = field(default_factory=list)
    samples: list = field(default_factory=list)  # of (rank, name, time, value)
    messages: list = field(default_factory=list)  # of (send, receive)
    collectives: list = field(default_factory=list)  # of the members' endpoints, in the communicator's order
    transfers: list = field(default_factory=list)  # the endpoints of puts, gets, reads and writes

    def named(self, name, rank=None):
        return [each for each in self.slices if each.name == name and rank in (None, each.rank)]

    def locations(self, rank):
        return [each for each in self.definitions.locations if rank_of(each) == rank]


def kind_of(record):
    return type(record).__name__


def word(constant):
    """Returns "BCAST" for CollectiveOp.BCAST."""
    return str(constant).rpartition(".")[2]


def rank_of(location):
    return int(location.group.name.removeprefix("rank "))


def ranks_of(group):
    """Returns the job's rank for each rank within the group."""
    return [rank_of(location) for location in group.members]


def nest(archive, location, records):
    """Returns each record that is no enter, leave or sample, with the slice that holds it."""
    inner, held = None, []
    assert [record.time for record in records] == sorted(record.time for record in records)
    assert len(records) == location.number_of_events
    for record in records:
        if kind_of(record) == "Enter":
            attributes = {key.name: value for key, value in (record.attributes or {}).items()}
            inner = Slice(rank_of(location), location.name, record.region, record.time, attributes, inner)
            archive.slices.append(inner)
        elif kind_of(record) == "Leave":
            assert inner.region is record.region
            inner.end, inner = record.time, inner.parent
        elif kind_of(record) == "Metric":
            archive.samples.append((rank_of(location), record.member.name, record.time, record.value))
        else:
            inner.records.append(record)
            held.append((record, inner))
    assert inner is None
    return held


# Each record that begins something, with the records that can end it. A request may end on another thread.
REQUESTS = {
    "MpiIsend": ["MpiIsendComplete"],
    "MpiIrecvRequest": ["MpiIrecv"],
    "NonBlockingCollectiveRequest": ["NonBlockingCollectiveComplete"],
    "RmaPut": ["RmaOpCompleteNonBlocking"],
    "RmaGet": ["RmaOpCompleteNonBlocking"],
    "RmaAtomic": ["RmaOpCompleteNonBlocking"],
    "IoOperationBegin": ["IoOperationComplete"],
}
BRACKETS = {"MpiCollectiveBegin": "MpiCollectiveEnd", "RmaCollectiveBegin": "RmaCollectiveEnd"}
DESCRIBED_AT_THE_END = ("MpiIrecv", "NonBlockingCollectiveComplete")


def id_of(record):
    return record.request_id if hasattr(record, "request_id") else record.matching_id


def endpoints_of(held):
    """Returns one rank's endpoints in the order of their posts."""
    endings = {ending for endings in REQUESTS.values() for ending in endings}
    ends = {id_of(record): (record, inside) for record, inside in held if kind_of(record) in endings}
    assert len(ends) == sum(kind_of(record) in endings for record, _ in held)
    endpoints, begun = [], {}
    for record, inside in sorted(held, key=lambda pair: (pair[1].start, pair[0].time)):
        kind = kind_of(record)
        if kind in REQUESTS:
            end, completed_in = ends.pop(id_of(record))
            assert kind_of(end) in REQUESTS[kind] and end.time >= record.time
            endpoints.append(
                Endpoint(inside, completed_in, end if kind_of(end) in DESCRIBED_AT_THE_END else record)
            )
        elif kind in BRACKETS:
            assert inside not in begun
            begun[inside] = BRACKETS[kind]
        elif kind in ("MpiSend", "MpiRecv", *BRACKETS.values()):
            assert kind in ("MpiSend", "MpiRecv") or begun.pop(inside) == kind
            endpoints.append(Endpoint(inside, inside, record))
    assert not ends and not begun
    return endpoints


def pair_messages(archive, endpoints):
    channels = defaultdict(lambda: ([], []))
    for endpoint in endpoints:
        record, rank = endpoint.record, endpoint.posted_in.rank
        if hasattr(record, "msg_tag"):
            members = ranks_of(record.communicator.group)
            assert rank in members and record.msg_tag < 2**31
            sends = hasattr(record, "receiver")
            ranks = (rank, members[record.receiver]) if sends else (members[record.sender], rank)
            channels[record.communicator, ranks, record.msg_tag][0 if sends else 1].append(endpoint)
    for sends, receives in channels.values():
        archive.messages += zip(sends, receives, strict=True)
    assert all(send.record.msg_length == receive.record.msg_length for send, receive in archive.messages)


def line_up_collectives(archive, endpoints):
    series = defaultdict(lambda: defaultdict(list))
    for endpoint in endpoints:
        if hasattr(record := endpoint.record, "collective_op"):
            communicator = record.communicator if hasattr(record, "communicator") else record.win.comm
            series[communicator][endpoint.posted_in.rank].append(endpoint)
    for communicator, by_rank in series.items():
        members = ranks_of(communicator.group)
        assert sorted(by_rank) == sorted(members)
        for shares in zip(*(by_rank[rank] for rank in members), strict=True):
            ((kind, collective, root),) = {
                (kind_of(s.record), word(s.record.collective_op), s.record.root) for s in shares
            }
            assert root == NO_RANK or root < len(members)
            assert "HANDLE" not in collective or kind == "RmaCollectiveEnd", "Scalasca aborts on this"
            archive.collectives.append(shares)


def check_handles(held):
    """A rank may use a file only between its opening and its closing."""
    is_open = {}
    for record, _ in sorted(held, key=lambda pair: pair[0].time):
        if kind_of(record).startswith("Io"):
            at_first = bool(record.handle.io_handle_flags & otf2.IoHandleFlag.PRE_CREATED)
            assert is_open.get(record.handle, at_first) == (kind_of(record) != "IoCreateHandle")
            is_open[record.handle] = kind_of(record) != "IoDestroyHandle"


def check_definitions(definitions):
    """These are what Scalasca asks for."""
    (world,) = [group for group in definitions.groups if word(group.group_type) == "COMM_LOCATIONS"]
    assert [location.group for location in world.members] == list(definitions.location_groups)
    for location in world.members:
        first = next(each for each in definitions.locations if each.group is location.group)
        assert location is first and word(location.type) == "CPU_THREAD"
    assert all(
        (region.source_file == "MPI") == (word(region.paradigm) == "MPI") for region in definitions.regions
    )


def printed_kinds(anchor):
    command = ["otf2-print", "-Werror", "--show-all", anchor]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "") and " INVALID <" not in result.stdout
    events = result.stdout.partition("=== Events ==")[2]
    return Counter(
        kind.replace("_", "") for kind in re.findall(r"^([A-Z_]+) +\d+ +\d+\b", events, re.MULTILINE)
    )


def read(folder):
    anchor, by_location, by_rank = str(folder / "traces.otf2"), defaultdict(list), defaultdict(list)
    with otf2.reader.open(anchor) as reader:
        archive = Archive(reader.definitions)
        for location, record in reader.events:
            by_location[location].append(record)
    records = [record for each in by_location.values() for record in each]
    assert printed_kinds(anchor) == Counter(kind_of(record).upper() for record in records)
    clock, times = archive.definitions.clock_properties, [record.time for record in records] or [0]
    assert (clock.timer_resolution, clock.global_offset, clock.trace_length) == (
        10**9,
        min(times),
        max(times) - min(times),
    )
    check_definitions(archive.definitions)

    for location in archive.definitions.locations:
        by_rank[rank_of(location)] += nest(archive, location, by_location[location])
    endpoints = [endpoint for held in by_rank.values() for endpoint in endpoints_of(held)]
    pair_messages(archive, endpoints)
    line_up_collectives(archive, endpoints)
    archive.transfers = [endpoint for endpoint in endpoints if hasattr(endpoint.record, "matching_id")]
    for held in by_rank.values():
        check_handles(held)
    return archive
