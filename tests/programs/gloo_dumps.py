"""Hangs four ranks of gloo in several ways, and leaves their Flight Recorder dumps in WAY*/.

It forks the ranks of each way, since PyTorch takes long to import.
"""

import datetime
import json
import multiprocessing
import queue
import sys
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

RANKS = 4
STUCK = queue.Queue()  # It gets the number of operations that the rank will never finish.


def stall():
    STUCK.put(0)
    time.sleep(600)


def hang_in(work):
    """The operation is recorded by now, so the dump needs no guess of how long that takes."""
    STUCK.put(1)
    work.wait()


def reduce_gradients(group=None):
    hang_in(dist.all_reduce(torch.ones(8), group=group, async_op=True))


def load_batch():
    dist.broadcast(torch.ones(2), 0)


def late(rank, _pairs):
    load_batch()
    stall() if rank == 2 else reduce_gradients()


def chain(rank, pairs):
    """Rank 0 waits for 1, which waits for 2, which waits for 3."""
    stall() if rank == 3 else reduce_gradients(pairs[rank])


def cycle(rank, pairs):
    reduce_gradients(pairs[rank])


def mismatch(rank, _pairs):
    hang_in(dist.barrier(async_op=True)) if rank == 1 else reduce_gradients()


def pipeline(rank, _pairs):
    stall() if rank == 0 else hang_in(dist.irecv(torch.ones(8), rank - 1))


def healthy(rank, pairs):
    load_batch()
    dist.all_reduce(torch.ones(8), group=pairs[rank - rank % 2])
    stall()


def count_unfinished():
    return sum(not entry["retired"] for entry in json.loads(c10d._dump_fr_trace_json())["entries"])


def run(way, rank, all_stuck, all_dumped):
    store = Path(f"{way}.store").absolute().as_uri()
    dist.init_process_group("gloo", store, datetime.timedelta(seconds=600), RANKS, rank)
    pairs = [dist.new_group([first, (first + 1) % RANKS]) for first in range(RANKS)]
    for first, pair in enumerate(pairs):
        if rank in (first, (first + 1) % RANKS):
            dist.all_reduce(torch.ones(8), group=pair)
    for _ in range(30):
        dist.all_reduce(torch.ones(8))

    def dump():
        unfinished = STUCK.get()
        # A worker thread notes a completion just after it has woken the caller.
        while count_unfinished() != unfinished:
            time.sleep(0.01)
        all_stuck.wait()
        Path(f"{way}/fr_trace_{rank}").write_bytes(c10d._dump_fr_trace())
        Path(f"{way}.active/rank_{rank}.pkl").write_bytes(c10d._dump_fr_trace(onlyActive=True))
        Path(f"{way}.json/rank_{rank}.json").write_bytes(c10d._dump_fr_trace_json())
        all_dumped.wait()

    threading.Thread(target=dump, daemon=True).start()
    globals()[way](rank, pairs)
    stall()


def main():
    fork = multiprocessing.get_context("fork")
    for way in sys.argv[1:]:
        for ending in ("", ".active", ".json"):
            Path(way + ending).mkdir()
        all_stuck, all_dumped = fork.Barrier(RANKS), fork.Barrier(RANKS + 1)
        ranks = [
            fork.Process(target=run, args=(way, rank, all_stuck, all_dumped), daemon=True)
            for rank in range(RANKS)
        ]
        for process in ranks:
            process.start()
        all_dumped.wait(200)
        for process in ranks:
            process.kill()
            process.join()


main()
