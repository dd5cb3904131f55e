"""An ordinary DDP script that knows nothing of the tracer. It trains until the file `go` exists."""

import os

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, TensorDataset

dist.init_process_group("gloo")
cores = sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, {cores[dist.get_rank() % len(cores)]})
layers = [layer for _ in range(4) for layer in (torch.nn.Linear(256, 256), torch.nn.ReLU())]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
batches = DataLoader(TensorDataset(torch.randn(50, 2048, 256)), batch_size=None)
ends = torch.zeros(1)
while not ends:
    for (batch,) in batches:
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    ends += os.path.exists("go")
    dist.all_reduce(ends)
dist.destroy_process_group()
