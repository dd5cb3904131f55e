"""Makes Flight Recorder dumps of made-up NCCL jobs, in the form that PyTorch's NCCL backend gives them."""

import json
import pickle
import random
from collections import Counter

DONE, STARTED, ISSUED = "completed", "started", "scheduled"
TIMEOUT_S = 600


def frames_of(*functions):
    """Takes the functions from the outermost."""
    return [{"name": name, "filename": "/job/train.py", "line": 7} for name in reversed(functions)]


class Rank:
    """The operations that one rank has issued. Group "0" has all ranks."""

    def __init__(self, rank, groups, backend):
        self.rank = rank
        self.groups = {name: members for name, members in groups.items() if rank in members}
        self.entries, self.status = [], {}
        self.collectives, self.messages, self.operations = Counter(), Counter(), Counter()
        self.backend, self.first_id, self.now = backend, 0, 1_700_000_000 * 10**9

    def sleep(self, seconds):
        self.now += int(seconds * 10**9)
        return self

    def restart(self):
        """Destroys the groups, and makes them again."""
        self.first_id += len(self.groups)
        self.collectives, self.messages, self.operations = Counter(), Counter(), Counter()
        return self.sleep(1)

    def record(self, group, name, state, is_p2p, size=8, dtype="Float", stack=("main",), has_work=True):
        group_id = self.first_id + list(self.groups).index(group)
        self.operations[group] += 1
        self.entries.append(
            {
                "frames": frames_of(*stack),
                "record_id": len(self.entries),
                "pg_id": group_id,
                "process_group": (group, "default_pg" if group == "0" else "undefined"),
                "collective_seq_id": self.collectives[group],
                "p2p_seq_id": self.messages[group],
                "op_id": self.operations[group],
                "profiling_name": f"{self.backend}:{name}",
                "time_created_ns": self.now + len(self.entries),
                "timeout_ms": TIMEOUT_S * 1000,
                "input_sizes": [[size]],
                "input_dtypes": [dtype],
                "output_sizes": [[size]],
                "output_dtypes": [dtype],
                "state": state,
                "time_discovered_started_ns": None,
                "retired": state == DONE,
                "is_p2p": is_p2p,
            }
        )
        if has_work:
            status = self.status.setdefault(str(group_id), {"last_completed_collective": -1})
            status["last_enqueued_collective"] = (self.messages if is_p2p else self.collectives)[group]
            if state == DONE:
                status["last_completed_collective"] = status["last_enqueued_collective"]
        return self

    def call(self, name="all_reduce", state=DONE, group="0", times=1, **details):
        for _ in range(times):
            self.collectives[group] += 1
            self.record(group, name, state, False, **details)
        return self

    def title(self, direction, peer, group):
        members = self.groups[group]
        arrow = "->" if direction == "send" else "<-"
        return f"{direction} {members.index(self.rank)}{arrow}{members.index(peer)}"

    def message(self, direction, peer, state=DONE, group="0"):
        self.messages[group] += 1
        return self.record(group, self.title(direction, peer, group), state, True)

    def batch(self, messages, state=DONE, group="0"):
        self.messages[group] += 1
        for direction, peer in messages:
            self.record(group, self.title(direction, peer, group), ISSUED, True, has_work=False)
        return self.record(group, "coalesced", state, True)

    def dump(self, ring=None, only_active=False):
        entries = self.entries[-ring:] if ring else self.entries
        used = {entry["process_group"][0] for entry in self.entries}
        return {
            "version": "2.9",
            "pg_config": {
                name: {
                    "name": name,
                    "desc": "default_pg" if name == "0" else "undefined",
                    "ranks": str(members),
                }
                for name, members in self.groups.items()
                if name in used
            },
            "pg_status": self.status,
            "entries": [entry for entry in entries if not (only_active and entry["state"] == DONE)],
        }


def make_ranks(size, backend="nccl", **groups):
    """Takes further groups as in g1=[0, 1], which is named "1"."""
    named = {"0": list(range(size))} | {name[1:]: members for name, members in groups.items()}
    return [Rank(rank, named, backend) for rank in range(size)]


def late_rank(size=4, late=2, done=3):
    """All but one rank wait in an all_reduce."""
    ranks = make_ranks(size)
    for rank in ranks:
        rank.call(times=done, stack=("main", "step"))
        if rank.rank != late:
            rank.call(state=ISSUED, stack=("main", "evaluate"))
    return ranks


def as_json(dump):
    """PyTorch's JSON has sorted keys and quoted counts, and lacks the frames and an empty list of entries."""
    entries = [{key: value for key, value in entry.items() if key != "frames"} for entry in dump["entries"]]
    status = {
        name: {key: str(count) for key, count in row.items()} for name, row in dump["pg_status"].items()
    }
    document = dump | {"entries": entries, "pg_status": status}
    if not entries:
        del document["entries"]
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def as_pickle(dump):
    return pickle.dumps(dump, 2)


def write(folder, ranks, name="nccl_trace_rank_{}", encode=as_pickle, **view):
    folder.mkdir(exist_ok=True)
    for rank in ranks:
        (folder / name.format(rank.rank)).write_bytes(encode(rank.dump(**view)))
    return folder


def hybrid_program(chance, size=8):
    """Returns a job's tensor, data and pipeline groups, and its operations as (group, name, ranks)."""
    groups = {f"g{1 + i}": [2 * i, 2 * i + 1] for i in range(4)}
    groups |= {f"g{5 + i}": list(range(4 * i, 4 * i + 4)) for i in range(2)}
    groups |= {f"g{7 + i}": [i, i + 4] for i in range(4)}
    program = []
    for _ in range(40):
        layer = chance.choice([["g1", "g2", "g3", "g4"], ["g5", "g6"], ["g7", "g8", "g9", "g10"], ["g0"]])
        name = "send" if "g7" in layer else chance.choice(["all_reduce", "_all_gather_base", "all_to_all"])
        direction = chance.choice([1, -1])
        program += [(group[1:], name, groups.get(group, list(range(size)))[::direction]) for group in layer]
    return groups, [*program, ("0", "all_reduce", list(range(size)))]


def stop_one_rank(seed, batches):
    """Runs a random job in which one rank stops. The others issue a few operations beyond the one that holds
    them up, as a CPU runs ahead of its GPU. Returns the ranks and the one that stopped."""
    chance = random.Random(seed)
    groups, program = hybrid_program(chance)
    ranks = make_ranks(8, **groups)
    culprit, stop = chance.randrange(8), chance.randrange(len(program))
    lead = {}  # It has the ranks that are held up, with how many more operations each will issue.
    for index, (group, name, members) in enumerate(program):
        if index == stop:
            lead[culprit] = 0
        is_stuck = any(member in lead for member in members)
        for place, member in enumerate(members):
            if is_stuck:
                if lead.setdefault(member, chance.randint(1, 6)) == 0:
                    continue
                lead[member] -= 1
            state, message = ISSUED if is_stuck else DONE, ("recv" if place else "send", members[place - 1])
            if name != "send":
                ranks[member].call(name, state, group)
            elif batches:
                ranks[member].batch([message], state, group)
            else:
                ranks[member].message(*message, state, group)
    return ranks, culprit
