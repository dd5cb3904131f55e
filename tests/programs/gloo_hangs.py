"""A gloo job that never calls the tracer, and hangs in each of the ways that its arguments name.

In each, rank 1 stays away and the others wait for it. Every rank creates WAY.RANK when it gets there, and the
file WAY.go ends that hang. The first way must be "join".
"""

import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist

RANK = int(os.environ.get("RANK", os.environ.get("OMPI_COMM_WORLD_RANK", "0")))
SIZE = int(os.environ.get("WORLD_SIZE", os.environ.get("OMPI_COMM_WORLD_SIZE", "1")))


def read_shard(way: str) -> None:
    while not os.path.exists(f"{way}.go"):
        time.sleep(0.05)


def spin(way: str) -> None:
    while not os.path.exists(f"{way}.go"):
        sum(range(100_000))


def take_lock(way: str) -> None:
    def hold() -> None:
        read_shard(way)
        lock.release()

    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=hold).start()
    lock.acquire()


class Shards(torch.utils.data.Dataset):
    def __init__(self, way: str) -> None:
        self.way = way

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: int) -> int:
        read_shard(self.way)
        return index


def load(way: str) -> None:
    list(torch.utils.data.DataLoader(Shards(way), num_workers=1))


def receive() -> None:
    if RANK != 1:
        dist.recv(torch.ones(1), 1)
        return
    for peer in set(range(SIZE)) - {1}:
        dist.send(torch.ones(1), peer)


def be_slow() -> None:
    """Rank 1 is late for every step, until it tells the others to stop."""
    stop = torch.zeros(1)
    for step in range(1000):
        if RANK == 1:
            time.sleep(0.8)
            stop += os.path.exists("slow.go")
        dist.all_reduce(stop)
        if stop:
            return
        if step == 1:
            Path(f"slow.{RANK}").touch()


def main() -> None:
    models = []

    def join() -> None:
        dist.init_process_group("gloo", rank=RANK, world_size=SIZE)
        models.append(torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8)))

    hangs: dict[str, tuple[Callable[[str], object], Callable[[], object]]] = {
        "join": (read_shard, join),
        "backward": (read_shard, lambda: models[0](torch.ones(8)).sum().backward()),
        "barrier": (spin, dist.barrier),
        "broadcast": (take_lock, lambda: dist.broadcast(torch.ones(1), 1)),
        "recv": (load, receive),
        "deadlock": (lambda _: dist.recv(torch.ones(1), 0), dist.barrier),
    }
    for way in sys.argv[1:]:
        if way == "slow":
            be_slow()
            continue
        stay_away, operation = hangs[way]
        Path(f"{way}.{RANK}").touch()
        if RANK == 1:
            stay_away(way)
        operation()
    dist.destroy_process_group()


main()
