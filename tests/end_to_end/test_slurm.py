"""The template and srun, on a real Slurm of two virtual nodes that the test starts on loopback."""

import os
import shutil
import socket
import subprocess

import pytest
from harness import BUILD, ROOT, TRACEGATHER, script, wait_until

DAEMONS = ("munged", "slurmctld", "slurmd", "sbatch")
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
MailProg=/bin/true
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/%n
TmpFS={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port=17001 CPUs=8
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port=17002 CPUs=8
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def can_run_slurm():
    with open("/proc/self/uid_map") as users:
        is_real_root = os.geteuid() == 0 and users.read().split()[2] != "1"
    is_isolated = "TG_ISOLATED" in os.environ
    return is_real_root and is_isolated and all(map(shutil.which, DAEMONS))


pytestmark = pytest.mark.skipif(not can_run_slurm(), reason="needs Slurm, munge, root and tests/isolated")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    for node in ("n1", "n2"):
        (folder / node).mkdir()
    (folder / "slurm.conf").write_text(
        CONFIGURATION.format(host=socket.gethostname().split(".")[0], folder=folder)
    )
    environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
    subprocess.run(["mungekey", "-c", "-k", folder / "key"], check=True)
    files = {"key-file": "key", "socket": "munge.socket", "pid-file": "munge.pid", "seed-file": "seed"}
    munged = [
        "munged",
        "--foreground",
        "--force",
        *(f"--{option}={folder / name}" for option, name in files.items()),
    ]

    def idle_nodes():
        listing = ["sinfo", "-h", "-t", "idle", "-o", "%D"]
        return subprocess.run(
            listing, env=environment, capture_output=True, text=True, check=False
        ).stdout.strip()

    daemons = []
    with open(folder / "log", "w") as log:
        try:
            for command in (
                munged,
                ["slurmctld", "-D"],
                ["slurmd", "-D", "-N", "n1"],
                ["slurmd", "-D", "-N", "n2"],
            ):
                daemons.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
                wait_until((folder / "munge.socket").exists, "munge")
            wait_until(lambda: idle_nodes() == "2", "both nodes")
            yield environment["SLURM_CONF"]
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait(30)


@pytest.fixture
def slurm(job, cluster):
    path = f"{BUILD / 'bin'}:{os.environ['PATH']}"
    job.environment |= {"SLURM_CONF": cluster, "OMPI_MCA_btl": "self,tcp", "PATH": path}
    return job


def test_the_template(slurm):
    template = ROOT / "slurm/trace.sbatch"
    slurm.execute(
        ["sbatch", "--wait", "-o", "job.out", template, "tracegather-demo"], TRACEGATHER_STEP_RANGE="step"
    )
    (trace,) = slurm.folder.glob("trace-*")
    assert slurm.info(trace.name)["ranks"] == [0, 1, 2, 3] and slurm.info(trace.name)["complete"]
    assert "Rank 2 spends" in (slurm.folder / "job.out").read_text()


@pytest.mark.parametrize(
    "launch, mode, program",
    [("pmix", "auto", "script-mpi"), ("pmix", "agent", "script"), ("none", "auto", "script")],
)
def test_srun(slurm, launch, mode, program):
    command = script("init mark m barrier finalize", program)
    slurm.execute(
        [
            "srun",
            f"--mpi={launch}",
            "-N2",
            "-n3",
            TRACEGATHER,
            "run",
            "--mpi",
            mode,
            "--sources",
            "nvtx",
            *command,
        ]
    )
    assert slurm.counts() == {(rank, "m"): 1 for rank in range(3)}
    assert slurm.info()["complete"] and slurm.files() == ["trace.h5"]
