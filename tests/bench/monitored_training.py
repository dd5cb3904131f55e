"""Trains training_step.py's DDP transformer without a pause: monitored_training.py WIDTH PEER SLOT

PEER is "none" or "traceml". With a SLOT from 0 to 1, each step waits for that point of the clock's next
50 ms, so that several jobs can share the cores. With -1 it does not wait. After every 20 steps each rank
appends its CPU time for them to the file `cpu.PID`. The job ends once the file `stop` exists.
"""

import contextlib
import os
import sys
import time

import torch
import torch.distributed as dist

PERIOD, BLOCK = 0.05, 20
width, peer, slot = int(sys.argv[1]), sys.argv[2], float(sys.argv[3])

dist.init_process_group("gloo")
layers = [torch.nn.TransformerEncoderLayer(width, 2, 4 * width, 0, batch_first=True) for _ in range(4)]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
samples = torch.randn(1, width // 2, width).expand(1 << 20, -1, -1)
batches = iter(torch.utils.data.DataLoader(samples, batch_size=4))
store = dist.distributed_c10d._get_default_store()

traced_step = contextlib.nullcontext
if peer == "traceml":
    import traceml_ai

    traceml_ai.init(mode="auto")

    def traced_step() -> contextlib.AbstractContextManager[None]:
        return traceml_ai.trace_step(model)


def step() -> None:
    if slot >= 0:
        time.sleep((slot * PERIOD - time.monotonic()) % PERIOD)
    batch = next(batches)
    with traced_step():
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()


with open(f"cpu.{os.getpid()}", "w", buffering=1) as blocks:
    for block in range(1 << 30):
        cpu = time.process_time()
        for _ in range(BLOCK):
            step()
        print(time.monotonic(), (time.process_time() - cpu) / BLOCK, file=blocks)
        # The other rank cannot finish the next block without this one, so it is sure to see the key by then.
        if dist.get_rank() == 0 and os.path.exists("stop"):
            store.set(f"last {block + 1}", "")
        if store.check([f"last {block}"]):
            break
dist.destroy_process_group()
