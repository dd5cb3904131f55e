"""A DDP job on gloo whose data loader is slow on one rank: train.py SLOW_RANK, under mpirun or torchrun."""

import os
import sys
import time

import torch
import torch.distributed as dist
import tracegather as tg


class Samples(torch.utils.data.Dataset):
    def __init__(self, seconds):
        self.seconds = seconds

    def __len__(self):
        return 12

    @tg.annotate("read_sample")
    def __getitem__(self, index):
        time.sleep(self.seconds)
        return torch.full((32,), float(index))


def main():
    os.environ.setdefault("RANK", os.environ.get("OMPI_COMM_WORLD_RANK", "0"))
    os.environ.setdefault("WORLD_SIZE", os.environ.get("OMPI_COMM_WORLD_SIZE", "1"))
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, 32))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    samples = Samples(0.15 if dist.get_rank() == int(sys.argv[1]) else 0)
    batches = iter(torch.utils.data.DataLoader(samples, num_workers=1, prefetch_factor=1))

    schedule = tg.schedule(wait=1, warmup=1, active=4)
    with tg.profile("trace.h5", schedule=schedule, first_step=1002, operators=True) as profiler:
        for _ in range(len(samples)):
            with tg.annotate("data_load"):
                batch = next(batches)
            with tg.annotate("forward"):
                loss = model(batch).sum()
            with tg.annotate("backward"):
                loss.backward()
            with tg.annotate("optimizer"):
                optimizer.step()
                optimizer.zero_grad()
            profiler.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
