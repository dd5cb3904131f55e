"""Runs programs that use the real PyTorch, on the CPU.

TG_TORCH_PYTHON names an interpreter that has it and the frameworks, if that is not this one.
"""

import contextlib
import importlib.util
import os
import socket
import sys
from pathlib import Path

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


# These lie below the ports that the kernel hands out, of which mpirun might get one before PyTorch listens.
FIRST_EPHEMERAL = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
PORTS = iter(range(FIRST_EPHEMERAL - 1 - os.getpid() % 1000, 1023, -1))


def free_port():
    for port in PORTS:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    pytest.fail("no port is free")


def set_up_for_torch(job):
    port = free_port()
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
