"""Times the steps of a DDP transformer on gloo: training_step.py WIDTH PEER

PEER is "none", "torch.profiler" or "traceml". For each byte in the pipe `turn`, the job takes a cycle of ten
steps, of which the last eight are a window. Rank 0 then writes their times to the pipe `times`.
"""

import contextlib
import json
import os
import statistics
import sys
import time

import torch
import torch.distributed as dist

width, peer, cycles = int(sys.argv[1]), sys.argv[2], int(os.environ["CYCLES"])

dist.init_process_group("gloo")
layers = [torch.nn.TransformerEncoderLayer(width, 2, 4 * width, 0, batch_first=True) for _ in range(4)]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
batches = iter(torch.utils.data.DataLoader(torch.randn(40 * cycles, width // 2, width), batch_size=4))

profiler, traced_step = None, contextlib.nullcontext
if peer == "torch.profiler":
    profiler = torch.profiler.profile(
        schedule=torch.profiler.schedule(wait=1, warmup=1, active=8),
        on_trace_ready=lambda profiler: profiler.export_chrome_trace(f"rank{dist.get_rank()}.json"),
    )
    profiler.start()
elif peer == "traceml":
    import traceml_ai

    traceml_ai.init(mode="auto")

    def traced_step():
        return traceml_ai.trace_step(model)


def step():
    """Returns the step's wall time and CPU time, and the wall time of its update, in which a window ends."""
    wall, cpu = time.perf_counter(), time.thread_time()
    batch = next(batches)
    with traced_step():
        optimizer.zero_grad()
        model(batch).sum().backward()
        update = time.perf_counter()
        optimizer.step()
    if profiler:
        profiler.step()
    return time.perf_counter() - wall, time.thread_time() - cpu, time.perf_counter() - update


with open("turn", "rb", buffering=0) as turn, open("times", "w", buffering=1) as times:
    for _ in range(cycles):
        if dist.get_rank() == 0:
            turn.read(1)
        steps = [step() for _ in range(10)]
        wall, cpu, update = map(statistics.median, zip(*steps[3:9], strict=True))
        if dist.get_rank() == 0:
            print(json.dumps({"wall": wall, "cpu": cpu, "pause": steps[9][2] - update}), file=times)
dist.destroy_process_group()
