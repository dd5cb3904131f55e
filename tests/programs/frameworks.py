"""Training jobs on gloo that know nothing of tracegather: frameworks.py JOB[:SLOW_RANK] ...

Under a launcher this is a rank of the one job that is named. Otherwise it runs each job in turn. A job with
no slow rank is healthy. Sleeps stand in for a device's work, so that a busy machine changes little.
"""

import functools
import importlib
import os
import sys
import time
from types import SimpleNamespace

import fork_ranks
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

STEPS = 6
WORK = 0.05  # seconds of a block's forward pass, and of its backward pass
DELAY = 4 * WORK
fault = SimpleNamespace(delay=0)


def read_shard():
    time.sleep(fault.delay)


def look_up_experts():
    time.sleep(fault.delay)


class Device(torch.autograd.Function):
    @staticmethod
    def forward(context, x, seconds):
        context.seconds = seconds
        time.sleep(seconds)
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        time.sleep(context.seconds)
        return gradient, None


class Block(nn.Module):
    def __init__(self, seconds=WORK, has_fault=False, rows=None):
        super().__init__()
        self.up, self.down = nn.Linear(8, 8), nn.Linear(8, 8)
        self.seconds, self.has_fault, self.rows = seconds, has_fault, rows

    def forward(self, x):
        if self.has_fault:
            look_up_experts()
        seconds = self.seconds * (len(x) / self.rows if self.rows else 1)
        return Device.apply(self.down(self.up(x).relu()), seconds)


class Samples(Dataset):
    def __init__(self, batches=STEPS):
        self.count = batches

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        read_shard()
        return torch.ones(8)


def train(model, batches, parameters=None):
    optimizer = torch.optim.SGD(parameters or model.parameters(), lr=1e-3, foreach=False)
    for batch in batches:
        model(batch).mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def ddp(workers=0):
    dist.init_process_group("gloo")
    # Each layer has a bucket, so that gloo works while the backward pass goes on.
    model = DistributedDataParallel(nn.Sequential(Block(), Block()), bucket_cap_mb=1e-4)
    fault.delay *= 2 if workers else 1
    train(model, DataLoader(Samples(), num_workers=workers))


def loader_workers():
    ddp(workers=1)


def buffers():
    """The ranks meet in the broadcast of the buffers, which DDP awaits in C++."""
    dist.init_process_group("gloo")
    model = DistributedDataParallel(nn.Sequential(Block(2 * WORK), nn.BatchNorm1d(8)))
    train(model, (torch.stack([sample[0]] * 2) for sample in DataLoader(Samples())))


def long_sequences():
    dist.init_process_group("gloo")
    train(
        DistributedDataParallel(Block(2 * WORK, rows=16)), [torch.ones(32 if fault.delay else 16, 8)] * STEPS
    )


def trainer():
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    def collate(samples):
        read_shard()
        return {"input_ids": torch.stack(samples), "labels": torch.stack(samples)}

    fault.delay /= 2
    config = GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=16, bos_token_id=0, eos_token_id=0)
    model = GPT2LMHeadModel(config)
    model.lm_head.register_forward_hook(lambda module, inputs, output: Device.apply(output, WORK))
    arguments = TrainingArguments(
        "checkpoints",
        use_cpu=True,
        ddp_backend="gloo",
        max_steps=STEPS,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=2,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        remove_unused_columns=False,
    )
    Trainer(model, arguments, collate, [torch.arange(8)] * 64).train()


def accelerate():
    from accelerate import Accelerator

    accelerator, model = Accelerator(cpu=True, gradient_accumulation_steps=2), Block(has_fault=True)
    optimizer = torch.optim.AdamW(model.parameters())
    model, optimizer, loader = accelerator.prepare(model, optimizer, DataLoader(torch.ones(4 * STEPS, 8)))
    fault.delay /= 2
    for batch in loader:
        with accelerator.accumulate(model):
            accelerator.backward(model(batch).mean())
            optimizer.step()
            optimizer.zero_grad()


def lightning():
    from lightning import LightningModule, Trainer
    from lightning.pytorch.plugins.environments import TorchElasticEnvironment

    class Model(LightningModule):
        def __init__(self):
            super().__init__()
            self.block = Block(2 * WORK)

        def training_step(self, batch, index):
            return self.block(batch).mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=1e-3)

    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    ranks = {"devices": 2, "strategy": "ddp", "plugins": [TorchElasticEnvironment()]}
    Trainer(accelerator="cpu", max_epochs=1, **ranks, **quiet).fit(Model(), DataLoader(Samples(2 * STEPS)))


def sharded(data, tensor):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    dist.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (data, tensor), mesh_dim_names=("dp", "tp"))
    model = nn.Sequential(Block(), Block(has_fault=True))
    for block in model if tensor > 1 else ():
        parallelize_module(block, mesh["tp"], {"up": ColwiseParallel(), "down": RowwiseParallel()})
    for part in (*model, model) if data > 1 else ():
        fully_shard(part, mesh=mesh["dp"])
    train(model, [torch.ones(2, 8)] * STEPS)


def fsdp2():
    sharded(2, 1)


def tensor_parallel():
    sharded(1, 2)


def fsdp2_and_tensor_parallel():
    sharded(2, 2)


def pipeline():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B

    dist.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "pp"))
    stage, block, batch = mesh["pp"].get_local_rank(), Block(WORK / 2, has_fault=True), torch.ones(8, 8)
    own = PipelineStage(block, stage, 2, torch.device("cpu"), group=mesh["pp"].get_group())
    schedule = Schedule1F1B(own, 4, loss_fn=nn.MSELoss())
    optimizer = torch.optim.SGD(block.parameters(), lr=1e-3)
    fault.delay /= 4
    for _ in range(STEPS):
        schedule.step(*[batch][stage:], target=batch if stage else None)
        for parameter in block.parameters():
            dist.all_reduce(parameter.grad, group=mesh["dp"].get_group())
        optimizer.step()
        optimizer.zero_grad()


def experts():
    """The router favours the slow rank's expert."""
    from torch.distributed.nn.functional import all_to_all_single

    dist.init_process_group("gloo")
    favoured = [None] * 2
    dist.all_gather_object(favoured, bool(fault.delay))
    sent = [80 if is_favoured else 20 for is_favoured in favoured] if any(favoured) else [50, 50]
    received = [sent[dist.get_rank()]] * 2

    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.dense, self.expert = DistributedDataParallel(Block(0)), Block(2 * WORK, rows=100)

        def forward(self, x):
            routed = all_to_all_single(torch.empty(sum(received), 8), self.dense(x), received, sent)
            return all_to_all_single(torch.empty(100, 8), self.expert(routed), sent, received)

    train(Layer(), [torch.ones(100, 8)] * STEPS)


# Each job has its number of ranks, and what they would all import.
JOBS = {
    ddp: (2, ""),
    loader_workers: (2, ""),
    buffers: (2, ""),
    long_sequences: (2, ""),
    trainer: (2, "transformers.trainer transformers.models.gpt2.modeling_gpt2"),
    accelerate: (2, "accelerate"),
    lightning: (2, "lightning"),
    fsdp2: (2, "torch.distributed.fsdp"),
    tensor_parallel: (2, "torch.distributed.fsdp torch.distributed.tensor.parallel"),
    fsdp2_and_tensor_parallel: (4, "torch.distributed.fsdp torch.distributed.tensor.parallel"),
    pipeline: (4, "torch.distributed.pipelining"),
    experts: (2, ""),
}


def be_rank(job, slow_rank, rank):
    fault.delay = DELAY if str(rank) == slow_rank else 0
    job()
    dist.destroy_process_group()


def main():
    if "OMPI_COMM_WORLD_RANK" in os.environ:
        os.environ.setdefault("RANK", os.environ["OMPI_COMM_WORLD_RANK"])
        os.environ.setdefault("WORLD_SIZE", os.environ["OMPI_COMM_WORLD_SIZE"])
    for argument in sys.argv[1:]:
        name, _, slow_rank = argument.partition(":")
        job = globals()[name]
        if "RANK" in os.environ:
            be_rank(job, slow_rank, int(os.environ["RANK"]))
            continue
        ranks, modules = JOBS[job]
        for module in ("torch._dynamo", *modules.split()):
            importlib.import_module(module)
        fork_ranks.run(argument, ranks, functools.partial(be_rank, job, slow_rank))


if __name__ == "__main__":
    main()
