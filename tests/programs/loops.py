"""Training loops of many shapes, and gloo's operations, on two ranks: loops.py LOOP ...

Each marks its iterations with record_function, so that a test can see which step each falls in.
"""

import contextlib
import functools
import io
import os
import pickle
import subprocess
import sys

import fork_ranks
import torch
import torch._dynamo
import torch.distributed as dist
from torch import nn
from torch.distributed import _functional_collectives
from torch.profiler import record_function
from torch.utils.data import DataLoader

ITERATIONS = 6


def batches(count=ITERATIONS):
    return enumerate(DataLoader(torch.ones(count, 4)))


def model_and_optimizer(kind=torch.optim.SGD):
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
    return model, kind(model.parameters(), lr=0.01)


def loss_of(model, batch):
    with record_function("iteration"):
        return model(batch).sum()


def plain(kind=torch.optim.SGD):
    model, optimizer = model_and_optimizer(kind)
    for _, batch in batches():
        loss_of(model, batch).backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


def accumulation():
    model, optimizer = model_and_optimizer()
    for index, batch in batches():
        loss_of(model, batch).backward()
        if index % 3 == 2:
            optimizer.step()
            optimizer.zero_grad()


def two_optimizers():
    (critic, of_critic), (generator, of_generator) = (
        model_and_optimizer(),
        model_and_optimizer(torch.optim.Adam),
    )
    for _, batch in batches():
        critic.zero_grad()
        loss_of(critic, batch).backward()
        of_critic.step()
        generator.zero_grad()
        (generator(batch) + critic(batch)).sum().backward()
        of_generator.step()


def subclass():
    torch.optim.SGD([torch.ones(1)])  # PyTorch hooks a class when it is first used.

    class Clipping(torch.optim.SGD):
        def step(self):
            return super().step()

    plain(Clipping)


def closure():
    model, optimizer = model_and_optimizer(functools.partial(torch.optim.LBFGS, max_iter=3))
    for _, batch in batches():

        def evaluate(batch=batch):
            optimizer.zero_grad()
            loss = model(batch).square().sum()
            loss.backward()
            return loss

        loss_of(model, batch)
        optimizer.step(evaluate)


def skipped_by_the_scaler():
    (model, optimizer), scaler = model_and_optimizer(), torch.amp.GradScaler("cpu")
    for index, batch in batches():
        scaler.scale(loss_of(model, batch) * (torch.inf if index in (0, 3) else 1)).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()


def skipped_by_one_rank():
    model, optimizer = model_and_optimizer()
    for index, batch in batches():
        optimizer.zero_grad()
        loss_of(model, batch).backward()
        if index != 2 or dist.get_rank() == 0:
            optimizer.step()


def failed_update():
    model, optimizer = model_and_optimizer()
    for index, batch in batches():
        loss_of(model, batch).backward()
        with contextlib.suppress(ZeroDivisionError):
            optimizer.step(lambda index=index: 1 / (index - 2))
        optimizer.zero_grad()


def compiled():
    model, optimizer = model_and_optimizer(torch.optim.Adam)
    model, update = torch.compile(model, backend="eager"), torch.compile(optimizer.step, backend="eager")
    for _, batch in batches():
        loss_of(model, batch).backward()
        update()
        optimizer.zero_grad()


def own_steps():
    import tracegather

    model, optimizer = model_and_optimizer()
    for _, batch in batches():
        tracegather.step()
        for _ in range(2):
            loss_of(model, batch).backward()
            optimizer.step()


def checkpoints():
    import torch.distributed.checkpoint

    model = plain()
    pickle.dumps(model)
    torch.save(model, io.BytesIO())
    torch.distributed.checkpoint.save(model.state_dict(), checkpoint_id="checkpoint")


def every_operation():
    """Each kind of operation, in two groups, with sizes that tell them apart."""
    rank, other = dist.get_rank(), dist.new_group([0, 1])
    one, two = torch.ones(4), torch.ones(8)
    for group in (None, other):
        for work in [dist.all_reduce(torch.ones(size), group=group, async_op=True) for size in (1, 2, 3)]:
            work.wait()
        dist.all_gather_into_tensor(two, one, group=group)
        dist.all_to_all_single(two.clone(), two, group=group)
        dist.broadcast(one.double(), 1, group=group)
        dist.reduce(one, 0, group=group)
        dist.scatter(one, [one, one] if rank else None, 1, group=group)
        dist.reduce_scatter_tensor(one, two, group=group)
        _functional_collectives.all_reduce(torch.ones(5), "sum", group or dist.group.WORLD).wait()
        (dist.recv if rank else dist.send)(one, 1 - rank, group=group, tag=9)
        dist.barrier(group)
        dist.monitored_barrier(group)


def uneven_inputs():
    """Rank 1 runs out of batches, and both then evaluate."""
    model, optimizer = model_and_optimizer()
    parallel = nn.parallel.DistributedDataParallel(model)
    with parallel.join():
        for _, batch in batches(ITERATIONS - 2 * dist.get_rank()):
            loss_of(parallel, batch).backward()
            optimizer.step()
    with torch.no_grad():
        loss_of(model, torch.ones(1, 4))


def message_across_steps():
    """Rank 1 receives each message a step after rank 0 has sent it."""
    (model, optimizer), rank = model_and_optimizer(), dist.get_rank()
    sends = []
    for index, batch in batches():
        if rank == 0 and index < ITERATIONS - 1:
            sends.append(dist.isend(torch.ones(index + 1), 1))
        elif rank == 1 and index > 0:
            dist.recv(torch.ones(index), 0)
        loss_of(model, batch).backward()
        if rank == 0 and sends:
            sends.pop().wait()
        optimizer.step()


def child_process():
    subprocess.run(["true"], env=dict(os.environ), check=True)
    plain()


def be_rank(loop, rank):
    dist.init_process_group("gloo")
    loop()
    dist.destroy_process_group()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        fork_ranks.run(name, 2, functools.partial(be_rank, globals()[name]))
