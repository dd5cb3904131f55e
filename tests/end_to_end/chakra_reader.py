"""Reads a Chakra export with the protobuf library, checks the rules of ASTRA-sim, and replays it.

The schema is built here from Chakra's field numbers, apart from the product's own. If ASTRA_SIM names the
binary of ASTRA-sim's analytical backend, that runs the export too, and every rank must finish.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

COMPUTE, SEND, RECEIVE, COLLECTIVE = 4, 5, 6, 7
ALL_REDUCE, REDUCE, ALL_GATHER, GATHER, SCATTER, BROADCAST, ALL_TO_ALL, REDUCE_SCATTER, _, BARRIER = range(10)
ATTRIBUTE_TYPES = {
    "is_cpu_op": "bool",
    "comm_type": "int64",
    "comm_size": "int64",
    "comm_src": "int32",
    "comm_dst": "int32",
    "comm_tag": "int32",
    "pg_name": "string",
}
RING = {
    f"{name}-implementation": ["ring"]
    for name in ("all-reduce", "all-gather", "reduce-scatter", "all-to-all")
}
SYSTEM = RING | {
    "scheduling-policy": "LIFO",
    "endpoint-delay": 10,
    "active-chunks-per-dimension": 1,
    "preferred-dataset-splits": 4,
    "collective-optimization": "localBWAware",
    "local-mem-bw": 1600,
}


def build_schema():
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="et_def.proto", package="chakra", syntax="proto3")

    def add(message, name, number, kind, **more):
        message.field.add(name=name, number=number, type=getattr(kinds, f"TYPE_{kind.upper()}"), **more)

    attribute = file.message_type.add(name="Attribute", oneof_decl=[{"name": "value"}])
    add(attribute, "name", 1, "string")
    scalars = (
        "double float int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool string"
    )
    for index, kind in enumerate(scalars.split()):
        add(attribute, kind, 3 + 2 * index, kind, oneof_index=0)
    add(file.message_type.add(name="Metadata"), "version", 1, "string")
    node = file.message_type.add(name="Node")
    for name, number, kind in [
        ("id", 1, "uint64"),
        ("name", 2, "string"),
        ("type", 3, "int32"),
        ("start", 6, "uint64"),
        ("duration", 7, "uint64"),
    ]:
        add(node, name, number, kind)
    add(node, "ctrl_deps", 4, "uint64", label=kinds.LABEL_REPEATED)
    add(node, "data_deps", 5, "uint64", label=kinds.LABEL_REPEATED)
    add(node, "attr", 10, "message", label=kinds.LABEL_REPEATED, type_name=".chakra.Attribute")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [
        message_factory.GetMessageClass(pool.FindMessageTypeByName(f"chakra.{n}"))
        for n in ("Metadata", "Node")
    ]


Metadata, NodeMessage = build_schema()


@dataclass(eq=False)
class Node:
    rank: int
    name: str
    type: int
    start: int
    duration: int
    attributes: dict
    parents: list = field(repr=False)
    end: int = -1  # in the replay, in microseconds

    def ancestors(self):
        found, todo = set(), list(self.parents)
        while todo:
            if (node := todo.pop()) not in found:
                found.add(node)
                todo += node.parents
        return found


@dataclass
class Graphs:
    ranks: list
    groups: dict
    simulated: int | None = None  # by ASTRA-sim, in microseconds

    def named(self, name, rank):
        return [node for node in self.ranks[rank] if node.name == name]

    def makespan(self):
        return max(node.end for nodes in self.ranks for node in nodes)


def records(data):
    offset = 0
    while offset < len(data):
        size = shift = 0
        while shift == 0 or data[offset - 1] & 0x80:
            size |= (data[offset] & 0x7F) << shift
            offset, shift = offset + 1, shift + 7
        assert size > 0 and offset + size <= len(data)
        yield data[offset : offset + size]
        offset += size


def read_rank(path, rank):
    first, *rest = records(path.read_bytes())
    assert Metadata.FromString(first).version == "1.0.0" and rest
    nodes = {}
    for message in map(NodeMessage.FromString, rest):
        assert message.id >= 2**32 and message.id not in nodes and not message.ctrl_deps
        assert len(set(message.data_deps)) == len(message.data_deps)
        attributes = {a.name: getattr(a, a.WhichOneof("value")) for a in message.attr}
        assert all(ATTRIBUTE_TYPES.get(a.name) in (None, a.WhichOneof("value")) for a in message.attr)
        assert attributes["is_cpu_op"] is False and message.type in (COMPUTE, SEND, RECEIVE, COLLECTIVE)
        parents = [
            nodes[parent] for parent in message.data_deps
        ]  # so parents come first, and there is no cycle
        nodes[message.id] = Node(
            rank, message.name, message.type, message.start, message.duration, attributes, parents
        )
    return list(nodes.values())


def channel_of(node):
    return tuple(node.attributes[f"comm_{name}"] for name in ("src", "dst", "tag", "size"))


def check_communication(graphs):
    assert list(graphs.groups) == [str(number + 1) for number in range(len(graphs.groups))]
    balance, by_group = Counter(), defaultdict(lambda: defaultdict(list))
    for node in (node for nodes in graphs.ranks for node in nodes):
        if node.type in (SEND, RECEIVE):
            source, target, tag, size = channel = channel_of(node)
            assert (
                source != target
                and tag >= 0
                and size > 0
                and node.rank == (source, target)[node.type == RECEIVE]
            )
            balance[channel] += 1 if node.type == SEND else -1
        elif node.type == COLLECTIVE:
            kind, size = node.attributes["comm_type"], node.attributes["comm_size"]
            # The simulator also runs a broadcast, but lets nobody wait in it.
            assert kind in (ALL_REDUCE, ALL_GATHER, ALL_TO_ALL, REDUCE_SCATTER)
            assert size >= (4 if kind == ALL_GATHER else 0)
            by_group[node.attributes["pg_name"]][node.rank].append((kind, size))
    assert not any(balance.values())
    for name, by_rank in by_group.items():
        assert sorted(by_rank) == graphs.groups[name] and len(by_rank) > 1
        assert len({tuple(calls) for calls in by_rank.values()}) == 1


def replay(graphs):
    """Sets each node's end. Transfers take no time, and a rank does one send or collective at a time."""
    children, missing, ready = defaultdict(list), {}, deque()
    for node in (node for nodes in graphs.ranks for node in nodes):
        missing[node] = len(node.parents)
        for parent in node.parents:
            children[parent].append(node)
        if not node.parents:
            ready.append(node)
    sent, receiving, arrived = defaultdict(deque), defaultdict(deque), defaultdict(list)
    in_collective, blocked = set(), defaultdict(list)

    def start_of(node):
        return max((parent.end for parent in node.parents), default=0)

    def finish(node, time):
        node.end = time
        for child in children[node]:
            missing[child] -= 1
            if missing[child] == 0:
                # A collective goes first: that is the order most likely to deadlock.
                (ready.appendleft if child.type == COLLECTIVE else ready.append)(child)

    while ready:
        node = ready.popleft()
        if node.type == COMPUTE:
            finish(node, start_of(node) + node.duration)
        elif node.type != RECEIVE and node.rank in in_collective:
            blocked[node.rank].append(node)
        elif node.type == COLLECTIVE:
            in_collective.add(node.rank)
            members = arrived[node.attributes["pg_name"]]
            members.append(node)
            if len(members) == len(graphs.groups[node.attributes["pg_name"]]):
                for member in members:
                    finish(member, max(map(start_of, members)))
                    in_collective.remove(member.rank)
                    ready.extend(blocked.pop(member.rank, []))
                members.clear()
        else:
            channel = channel_of(node)
            (sent if node.type == SEND else receiving)[channel].append(node)
            if node.type == SEND:
                finish(node, start_of(node))
            if sent[channel] and receiving[channel]:
                receive = receiving[channel].popleft()
                finish(receive, max(start_of(receive), sent[channel].popleft().end))
    assert not [node for node in missing if node.end < 0], "the graphs deadlock"


def simulate(binary, folder, count):
    """Returns when the last rank finishes. It reads the log, since a run that stalls also exits with 0."""
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(shutil.copytree(folder, f"{scratch}/run"))
        (work / "system.json").write_text(json.dumps(SYSTEM))
        (work / "memory.json").write_text('{"memory-type": "NO_MEMORY_EXPANSION"}')
        (work / "network.yml").write_text(
            f"topology: [ Ring ]\nnpus_count: [ {count} ]\nbandwidth: [ 50.0 ]\nlatency: [ 500.0 ]\n"
        )
        inputs = {
            "workload": "trace",
            "comm-group": "comm_groups.json",
            "system": "system.json",
            "network": "network.yml",
            "remote-memory": "memory.json",
        }
        command = [shutil.which(binary), *(f"--{key}-configuration={name}" for key, name in inputs.items())]
        command[0] = os.path.abspath(command[0])
        result = subprocess.run(command, cwd=work, capture_output=True, errors="replace", timeout=120)
    log = result.stdout + result.stderr
    finished = re.findall(r"sys\[(\d+)\] finished, (\d+) cycles", log)
    assert sorted(int(rank) for rank, _ in finished) == list(range(count)) and "critical" not in log, log[
        -2000:
    ]
    return max(int(cycles) for _, cycles in finished) // 1000


def read(folder, simulable=True):
    count = len(list(folder.iterdir())) - 1
    ranks = [read_rank(folder / f"trace.{rank}.et", rank) for rank in range(count)]
    graphs = Graphs(ranks, json.loads((folder / "comm_groups.json").read_text()))
    if simulable:
        check_communication(graphs)
        replay(graphs)
        if os.environ.get("ASTRA_SIM") and count > 1:
            graphs.simulated = simulate(os.environ["ASTRA_SIM"], folder, count)
    return graphs
