"""Times the steps of a DDP transformer on gloo: training_step.py WIDTH PEER

PEER is "none", "torch.profiler" or "traceml". Rank 0 writes the medians to times.json. A window of 8 steps is
taken to end with every tenth step.
"""

import contextlib
import itertools
import json
import statistics
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

STEPS, WARM_UP = 130, 10
width, peer = int(sys.argv[1]), sys.argv[2]

dist.init_process_group("gloo")
layers = [
    torch.nn.TransformerEncoderLayer(width, 2, 4 * width, dropout=0, batch_first=True) for _ in range(4)
]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
loader = torch.utils.data.DataLoader(torch.randn(4 * STEPS, width // 2, width), batch_size=4)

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


marks, updates = [], []
for batch in loader:
    with traced_step():
        model(batch).sum().backward()
        began = time.perf_counter()
        optimizer.step()
    if profiler:
        profiler.step()
    updates.append(time.perf_counter() - began)
    optimizer.zero_grad()
    marks.append((time.perf_counter(), time.thread_time()))


def median(values, phases):
    return statistics.median(v for step, v in enumerate(values) if step >= WARM_UP and step % 10 in phases)


if dist.get_rank() == 0:
    steps = [(0, 0)] + [(end[0] - start[0], end[1] - start[1]) for start, end in itertools.pairwise(marks)]
    wall, cpu = (median(column, range(3, 9)) for column in zip(*steps, strict=True))
    pause = median(updates, [9]) - median(updates, range(3, 9))
    Path("times.json").write_text(json.dumps({"wall": wall, "cpu": cpu, "pause": pause}))
dist.destroy_process_group()
