"""A small transformer's training loop, which prints its step times as JSON.

    train.py plain|torch-profiler|two-ranks STEPS [CHROME_TRACE]

Each step is the NVTX range "step". Steps from WARMUP on are the measured ones.
"""

import json
import os
import sys
import time
from contextlib import nullcontext

import torch
import torch.distributed as distributed

WARMUP = 10
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def build():
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, dropout=0, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4, enable_nested_tensor=False).to(DEVICE)
    batch = torch.randn(16 if DEVICE == "cuda" else 1, 128, 512, device=DEVICE)
    return model, torch.optim.SGD(model.parameters(), lr=1e-3), batch


def join_group(backend):
    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    # NCCL refuses two ranks on one GPU, unless they seem to be on two nodes.
    os.environ |= {"NCCL_HOSTID": f"host{rank}", "NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}
    os.environ |= {"NCCL_IB_DISABLE": "1", "NCCL_P2P_DISABLE": "1", "NCCL_SHM_DISABLE": "1"}
    distributed.init_process_group(backend, f"file://{os.getcwd()}/{backend}.store", rank=rank, world_size=2)
    return rank


def nvtx(name):
    return torch.cuda.nvtx.range(name) if DEVICE == "cuda" else nullcontext()


def main(mode, steps, argument=None):
    rank = join_group(argument) if mode == "two-ranks" else None
    model, optimizer, batch = build()
    profiler = torch.profiler.profile(
        activities=torch.profiler.supported_activities(),
        schedule=torch.profiler.schedule(
            wait=WARMUP - 2, warmup=2, active=max(int(steps) - WARMUP, 1), repeat=1
        ),
    )
    times = []
    with profiler if mode == "torch-profiler" else nullcontext():
        for _ in range(int(steps)):
            start = time.perf_counter()
            with nvtx("step"):
                with nvtx("data_load"):
                    time.sleep(0.05) if rank == 1 else None
                optimizer.zero_grad()
                model(batch).square().mean().backward()
                if rank is not None:
                    distributed.all_reduce(torch.ones(1024, device=DEVICE))
                optimizer.step()
                torch.cuda.synchronize() if DEVICE == "cuda" else None
                times.append(time.perf_counter() - start)
            if mode == "torch-profiler":
                profiler.step()
    if mode == "torch-profiler" and argument:
        profiler.export_chrome_trace(argument)
    if rank is not None:
        distributed.destroy_process_group()
    else:
        print(json.dumps(times[WARMUP:]))


if __name__ == "__main__":
    main(*sys.argv[1:])
