"""Ends gloo's group while its worker still holds DDP's last bucket, before the model and after it."""

import faulthandler
import gc
import os

import torch
import torch._dynamo  # If DDP imported this, the default arguments in it would keep the first group alive.
import torch.distributed as dist


def threads():
    return set(map(int, os.listdir("/proc/self/task")))


# On one core, a worker with the idle policy runs only while this thread waits.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
gc.freeze()
faulthandler.dump_traceback_later(200, exit=True)
for model_ends_first in (True, False) * 5:
    before = threads()
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    workers = threads() - before
    for worker in workers:
        os.sched_setscheduler(worker, os.SCHED_IDLE, os.sched_param(0))
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
    for _ in range(3):
        model(torch.ones(1, 4)).sum().backward()
    if not model_ends_first:
        dist.destroy_process_group()
    del model
    gc.collect()
    if model_ends_first:
        dist.destroy_process_group()
print("ended")
