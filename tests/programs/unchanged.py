"""Writes to seen.json what tracing must leave alone: results, torch.compile's graphs, and warnings.

unchanged.py [BACKEND]
"""

import copy
import hashlib
import io
import json
import pickle
import sys
import warnings
from pathlib import Path

import fork_ranks
import torch
import torch._dynamo
import torch.distributed as dist
from torch import nn
from torch.distributed import _functional_collectives
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

BACKEND = sys.argv[1] if sys.argv[1:] else "eager"


class Broken(nn.Module):
    """Its graph is broken by a collective that Python waits for."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.BatchNorm1d(4))

    def forward(self, x):
        dist.all_reduce(torch.ones(1), async_op=True).wait()
        return self.layers(x)


def train(rank):
    torch.manual_seed(rank)
    whole = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
    models = nn.ModuleList([DistributedDataParallel(Broken()), whole])
    optimizer = torch.optim.SGD(models.parameters(), lr=0.1)
    first = torch.compile(models[0], backend=BACKEND)

    @torch.compile(backend=BACKEND, fullgraph=True)
    def second(x):
        return _functional_collectives.all_reduce(whole(x).detach(), "sum", dist.group.WORLD) + whole(x)

    @torch.compile(backend=BACKEND)
    def step(x):
        whole(x).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    for batch in DataLoader(torch.randn(12, 4), batch_size=4, shuffle=True):
        second(first(batch)).sum().backward()
        step(batch)
    return models


def main(rank):
    dist.init_process_group("gloo")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        models = train(rank)
        plain, x = copy.deepcopy(models[1]), torch.randn(2, 4)
        forms = [torch.fx.symbolic_trace(plain).code]
        if hasattr(torch.jit, "trace"):
            forms += torch.jit.trace(plain, x).code, torch.jit.script(plain).code
    torch.save(plain, saved := io.BytesIO())
    numbers = [tensor.tolist() for tensor in (*models.state_dict().values(), torch.rand(3))]
    counters = torch._dynamo.utils.counters
    seen = {
        "results": hashlib.sha256(repr(numbers).encode()).hexdigest(),
        "graph_breaks": sum(counters["graph_break"].values()),
        "graphs": counters["stats"]["unique_graphs"],
        "warnings": [str(warning.message)[:80] for warning in caught],
        "forms": forms,
        "pickles_us": b"tracegather" in saved.getvalue() + pickle.dumps((torch.save, plain)),
    }
    if rank == 0:
        Path("seen.json").write_text(json.dumps(seen))
    dist.destroy_process_group()


fork_ranks.run("unchanged", 2, main)
