"""The fixtures that every test can use."""

import gc
import signal
import time

import needs
import pytest
from harness import PROGRAMS, Job, wait_until
from hosts import Hosts
from mpis import MPIS
from torch_jobs import torch  # noqa: F401


def pytest_configure(config):
    config.pluginmanager.register(needs)
    # The readers of exports make millions of objects, and frequent collections took a quarter of their time.
    gc.set_threshold(100_000)
    # Under nohup or in a script's background these are ignored, and the commands that tests interrupt would
    # inherit that.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def job(tmp_path):
    """A folder to run jobs in. Whatever happens in it, nothing may stay in the spool folder."""
    job = Job(tmp_path)
    yield job
    job.stop()
    deadline = time.monotonic() + 20
    while job.expects_clean_spool and any(job.spool.iterdir()):
        assert time.monotonic() < deadline, "a control block's folder was left behind"
        time.sleep(0.02)


@pytest.fixture(params=[mpi.name for mpi in MPIS])
def mpi(job, request):
    """Each MPI in turn, which `job` then launches with."""
    return next(mpi for mpi in MPIS if mpi.name == request.param).serve(job)


@pytest.fixture
def gpu(job):
    """A job that runs on the doubles of the CUDA driver, CUPTI and NCCL."""
    job.environment["LD_LIBRARY_PATH"] = str(PROGRAMS / "doubles")
    return job


@pytest.fixture
def hosts(job, tmp_path_factory):
    """Hosts for `job`, once the test has called `boot`. Nothing of ours may stay in their /tmp."""
    hosts = Hosts(job, tmp_path_factory.mktemp("disks"))
    try:
        yield hosts
        if job.expects_clean_spool:
            wait_until(lambda: not any(map(hosts.spools, hosts.nodes)), "the spool folders' removal", 20)
    finally:
        hosts.shut_down()
