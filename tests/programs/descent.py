"""The ranks descend on the solution of a linear system, and one has a fault. Nothing is annotated.

It takes the arguments of heat.c: descent.py FAULT RANK STEPS SWEEPS SIZE
"""

import gc
import hashlib
import os
import sys
import threading
import time
from array import array
from concurrent.futures import ThreadPoolExecutor

from mpi4py import MPI

CELLS = 128
BLOCK = b"s" * 65536
world = MPI.COMM_WORLD
logger = ThreadPoolExecutor(1)


def exchange_halos(values: list[float]) -> None:
    left, right = (world.rank - 1) % world.size, (world.rank + 1) % world.size
    halo = array("d", [0])
    world.Sendrecv(array("d", [values[1]]), left, recvbuf=halo, source=right)
    values[-1] = halo[0]
    world.Sendrecv(array("d", [values[-2]]), right, recvbuf=halo, source=left)
    values[0] = halo[0]


def total_energy(values: list[float]) -> float:
    energy = array("d", [sum(values)])
    world.Allreduce(MPI.IN_PLACE, energy)
    return energy[0]


def relax(values: list[float], sweeps: int) -> None:
    for _ in range(sweeps):
        for cell in range(1, CELLS + 1):
            values[cell] = 0.49 * (values[cell - 1] + values[cell + 1]) + 1


def refine_mesh(values: list[float], sweeps: int) -> None:
    for _ in range(sweeps):
        for cell in range(1, CELLS + 1):
            values[cell] = 0.48 * (values[cell - 1] + values[cell + 1]) + 2


def await_input(microseconds: int) -> None:
    time.sleep(microseconds / 1e6)


class Table:
    def __init__(self, refresh_us: int) -> None:
        self.lock, self.lookups = threading.Lock(), 0
        self.is_stale, self.is_locked = threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=self.refresh_table, args=(refresh_us,), daemon=True).start()

    def refresh_table(self, microseconds: int) -> None:
        while self.is_stale.acquire():
            with self.lock:
                self.is_locked.release()
                time.sleep(microseconds / 1e6)

    def look_up_table(self) -> None:
        self.is_stale.release()
        self.is_locked.acquire()
        with self.lock:
            self.lookups += 1


def write_checkpoint(blocks: int) -> None:
    file = os.open("checkpoint", os.O_WRONLY | os.O_CREAT, 0o600)
    for _ in range(blocks):
        os.write(file, BLOCK)
    os.fsync(file)
    os.close(file)


def append_to_log(lines: int) -> None:
    with open("log", "a") as file:
        for line in range(lines):
            print("line", line, file=file, flush=True)
            os.fsync(file)


def verify_shards(done: threading.Event) -> None:
    """Hashing releases the interpreter's lock, so this thread competes only for the core."""
    while not done.is_set():
        hashlib.pbkdf2_hmac("sha256", b"shard", b"salt", 50_000)


def format_metrics(sweeps: int) -> None:
    values = [0.0] * (CELLS + 2)
    for _ in range(sweeps):
        for cell in range(1, CELLS + 1):
            values[cell] = 0.47 * (values[cell - 1] + values[cell + 1]) + 3


def log_in_the_background(sweeps: int) -> None:
    """The thread takes the GIL as soon as this one lets go of it, and keeps it until it is done."""
    sys.setswitchinterval(10)
    logger.submit(format_metrics, sweeps)
    time.sleep(1e-3)


def free_buffers() -> None:
    gc.collect()


def load_index(entries: int, freezes: bool) -> list[list[int]]:
    """Every rank has the same index, but the late one has not hidden it from the collector."""
    gc.freeze()
    gc.disable()
    index = [[entry] for entry in range(entries)]
    if freezes:
        gc.freeze()
    gc.enable()
    return index


def advance(values: list[float], table: Table | None, fault: str, sweeps: int, size: int) -> None:
    """The size is 0 on a healthy rank."""
    relax(values, sweeps + size if fault == "load" else sweeps)
    if fault == "gc":
        free_buffers()
    elif size == 0:
        return
    elif fault == "work":
        refine_mesh(values, size)
    elif fault == "sleep":
        await_input(size)
    elif fault == "io":
        write_checkpoint(size)
    elif fault == "log":
        append_to_log(size)
    elif fault == "gil":
        log_in_the_background(size)
    elif table:
        table.look_up_table()


def main(fault: str, late_rank: int, steps: int, sweeps: int, planted_size: int) -> None:
    size = planted_size if world.rank == late_rank else 0
    values, energy = [0.0] * (CELLS + 2), 0.0
    table = Table(size) if fault == "lock" else None
    index = load_index(planted_size, freezes=size == 0) if fault == "gc" else []
    done = threading.Event()
    for _ in range(size - 1 if fault == "threads" else 0):
        threading.Thread(target=verify_shards, args=(done,)).start()

    began = time.process_time()
    for _ in range(steps):
        exchange_halos(values)
        advance(values, table, fault, sweeps, size)
        energy = total_energy(values)
    done.set()
    if world.rank == 0:
        print(f"{time.process_time() - began:f} s, energy {energy:g}, {len(index)} entries")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
