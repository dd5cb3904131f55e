"""Runs several jobs from one process, which pays once for importing PyTorch and the frameworks."""

import gc
import multiprocessing
import os
import socket


def _be_rank(main, rank, ranks, port):
    numbers = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks}
    os.environ |= {name: str(number) for name, number in numbers.items()}
    os.environ |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    main(rank)


def run(name, ranks, main):
    """Calls `main(rank)` in each rank. The job's trace, if it leaves one, is then called NAME.h5."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    gc.freeze()
    context = multiprocessing.get_context("fork")
    processes = [context.Process(target=_be_rank, args=(main, rank, ranks, port)) for rank in range(ranks)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * ranks, name
    gc.unfreeze()
    if os.path.exists("trace.h5"):
        os.rename("trace.h5", f"{name}.h5")
