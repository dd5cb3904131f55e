import time

import pytest
from harness import PROGRAMS, Job


@pytest.fixture
def job(tmp_path):
    """A folder to run jobs in. Whatever happens in it, nothing may stay in the spool folder."""
    job = Job(tmp_path)
    yield job
    job.stop()
    deadline = time.monotonic() + 20
    while job.expects_clean_spool and any(job.spool.iterdir()):
        assert time.monotonic() < deadline, "a slot's folder was left behind"
        time.sleep(0.02)


@pytest.fixture
def gpu(job):
    """The same, with the doubles of the CUDA driver, CUPTI and NCCL."""
    job.environment["LD_LIBRARY_PATH"] = str(PROGRAMS / "doubles")
    return job
