"""Runs programs that use the real PyTorch, on the CPU.

TG_TORCH_PYTHON names an interpreter that has it and the frameworks, if that is not this one.
"""

import importlib.util
import os
import socket
import sys

import pytest
from harness import Job
from python_jobs import PACKAGE, program

PYTHON = os.environ.get("TG_TORCH_PYTHON", sys.executable)
TORCHRUN = [PYTHON, "-m", "torch.distributed.run"]

pytestmark = pytest.mark.skipif(
    "TG_TORCH_PYTHON" not in os.environ
    and not all(map(importlib.util.find_spec, ("lightning", "transformers", "accelerate"))),
    reason="needs PyTorch and the frameworks: tools/setup --tests --torch fetches them (3 GB)",
)


@pytest.fixture
def torch(job):
    return set_up_for_torch(job)


def set_up_for_torch(job):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    job.environment |= {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "PET_MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": str(PACKAGE),
    }
    return job


def with_torch(job, text, forks=False):
    """The collector would walk PyTorch's objects again and again, for a quarter of a short program's time."""
    imports = "import torch, torch.distributed as dist"
    if forks:
        # PyTorch's profiler imports this, which each rank would otherwise do for itself.
        imports += ", torch._inductor.config"
    return program(job, text, f"import gc; gc.disable(); {imports}; gc.freeze(); gc.enable()", PYTHON)


def run_without_package(base, command, options="", **variables):
    """Runs a program of tests/programs under the bare prefix. Returns the job and the result."""
    job = set_up_for_torch(Job(base))
    del job.environment["PYTHONPATH"]
    return job, job.run(command, options, **variables)
