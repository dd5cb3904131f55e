"""A made-up data-parallel job on GPUs, as torch.profiler would record it. Its times are exact."""

from dataclasses import dataclass

from importing import moved, run_import, save
from profiles import collective, host, kernel, launch


@dataclass
class Step:
    """One step of one rank. Times are in microseconds."""

    load: int = 5000
    gemm: int = 20000
    transfer: int = 2000
    blocks: int = 100
    loader: str = "data_load"
    kernel: str = "gemm"


def record(ranks, steps, plan):
    events, now = [[] for _ in range(ranks)], [0] * ranks
    for step in range(steps):
        parts = [plan(rank, step) for rank in range(ranks)]
        met = max(begin + part.load + 10 + part.gemm for begin, part in zip(now, parts, strict=True))
        for rank, part in enumerate(parts):
            begin, number, done = now[rank], 3 * step + 1, met + part.transfer
            loaded = begin + part.load
            computed = loaded + 10 + part.gemm
            events[rank] += [
                host(f"ProfilerStep#{step}", begin, done + 10 - begin),
                host(part.loader, begin, part.load),
                launch(number, loaded),
                kernel(part.kernel, number, loaded + 10, part.gemm, grid=[part.blocks, 1, 1]),
                launch(number + 1, loaded + 20),
                collective(number + 1, computed, done - computed, range(ranks)),
                launch(number + 2, loaded + 30, done + 10 - loaded - 30, "cudaDeviceSynchronize"),
            ]
            now[rank] = done + 10
    return events


def train(job, plan, ranks=4, steps=12, host_of=None, offsets=None):
    """Imports the job as trace.h5. `plan` gives the Step of a rank and a step's number."""
    for rank, events in enumerate(record(ranks, steps, plan)):
        header = {"host_name": host_of(rank)} if host_of else {}
        save(job, f"in/rank{rank}.json", moved(events, offsets[rank] if offsets else 0), **header)
    run_import(job)


def slow_loader(rank, _step):
    return Step(load=20000 if rank == 2 else 5000)
