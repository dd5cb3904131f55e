"""The templates and srun, on a real Slurm of two virtual nodes that the test starts on loopback."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT, TRACEGATHER, Job, script, traced, wait_until
from mpis import on
from needs import not_applicable
from python_jobs import program, steps_of
from torch_jobs import PYTHON

# As on a real cluster, mpirun finds its own host among them, and starts that node's ranks without srun.
NODES = (socket.gethostname().split(".")[0], "zz-other")
DAEMONS = ("munged", "slurmctld", "slurmd", "sbatch")
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=5
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
GresTypes=gpu
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=10
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
MailProg=/bin/true
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/%n
TmpFS={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
NodeName={host} NodeHostname={host} NodeAddr=127.0.0.1 Port=17001 CPUs=8 Gres=gpu:2
NodeName={other} NodeHostname={host} NodeAddr=127.0.0.1 Port=17002 CPUs=8 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def why_slurm_cannot_run():
    with open("/proc/self/uid_map") as users:
        if os.geteuid() != 0 or users.read().split()[2] == "1":
            return not_applicable("only root can start Slurm")
    if "TG_ISOLATED" not in os.environ:
        return not_applicable("Slurm needs the network namespace of tests/isolated")
    return "" if all(map(shutil.which, DAEMONS)) else "Slurm or munge is not installed"


pytestmark = needs_slurm = pytest.mark.skipif(bool(why_slurm_cannot_run()), reason=why_slurm_cannot_run())


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    for node in NODES:
        (folder / node).mkdir()
    (folder / "slurm.conf").write_text(CONFIGURATION.format(host=NODES[0], other=NODES[1], folder=folder))
    # Slurm takes any device for a GPU.
    (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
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
                ["slurmd", "-D", "-N", NODES[0]],
                ["slurmd", "-D", "-N", NODES[1]],
            ):
                daemons.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
                wait_until((folder / "munge.socket").exists, "munge")
            wait_until(lambda: idle_nodes() == "2", "both nodes")
            yield environment["SLURM_CONF"]
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait(30)


def on_cluster(job, cluster):
    path = f"{BUILD / 'bin'}:{os.environ['PATH']}"
    job.environment |= {"SLURM_CONF": cluster, "OMPI_MCA_btl": "self,tcp", "PATH": path}
    # On this cluster Slurm's tree fence can let ranks out early, and Open MPI then crashes, traced or not.
    job.environment["SLURM_PMIX_FENCE"] = "ring"
    job.environment.pop("OMPI_MCA_plm", None)
    return job


@pytest.fixture
def slurm(job, cluster):
    yield on_cluster(job, cluster)
    job.execute(["scancel", "--user=root"])


def submit(job, template, arguments, options=(), **variables):
    command = [
        "sbatch",
        "--parsable",
        "--open-mode=append",
        "-o",
        "job.out",
        *options,
        ROOT / "slurm" / template,
    ]
    return job.execute([*command, *arguments], **variables).stdout.strip()


def field(job, number, name):
    return job.execute(["squeue", "-h", "-t", "all", "-j", number, "-O", name]).stdout.strip()


def await_state(job, number):
    ended = ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT")
    return wait_until(lambda: (state := field(job, number, "State")) in ended and state, f"job {number}", 300)


def output(job):
    return (job.folder / "job.out").read_text()


def submit_traced(job, template, command, options=()):
    return submit(job, template, command, options, TRACEGATHER_OUTPUT="trace.h5", TRACEGATHER_SOURCES="nvtx")


def start_hung(job, template, options=()):
    number = submit_traced(job, template, script("init push open mark m announce pid await never"), options)
    for rank in range(4):
        job.announced("pid", rank)
    return number


def assert_whole(job, trace="trace.h5"):
    events = sorted((event.rank, event.name, event.args) for event in job.chrome(trace=trace).own())
    assert events == [
        (rank, *rest) for rank in range(4) for rest in (("m", {}), ("open", {"unfinished": True}))
    ]
    assert job.info(trace)["complete"]


def report_after(job, number, options=()):
    report = submit(job, "report.sbatch", ["trace.h5"], [f"--dependency=afterany:{number}", *options])
    assert await_state(job, report) == "COMPLETED", output(job)
    assert {"trace.h5.html", "trace.h5.pftrace"} < set(job.files())


@pytest.mark.parametrize("template", ["trace.sbatch", "srun.sbatch"])
def test_a_job_that_succeeds(slurm, template):
    number = submit(slurm, template, ["tracegather-demo"], TRACEGATHER_STEP_RANGE="step")
    assert await_state(slurm, number) == "COMPLETED", output(slurm)
    trace = f"trace-{number}.h5"
    assert slurm.info(trace)["ranks"] == [0, 1, 2, 3] and slurm.info(trace)["complete"]
    assert "Rank 2 spends" in output(slurm) and slurm.files() == ["job.out", trace]


@pytest.mark.alone
def test_a_monitored_job_logs_its_alert_while_it_runs(slurm):
    text = "init all-until go [ push step work compute 10 on 2 [ work load 30 ] allreduce pop ] finalize"
    number = submit(slurm, "monitor.sbatch", script(text), TRACEGATHER_STEP_RANGE="step")
    log, metrics, trace = f"alerts-{number}.jsonl", f"tracegather-{number}.prom", f"trace-{number}.h5"
    wait_until(lambda: log in slurm.files() and (slurm.folder / log).read_text(), "the alert")
    (slurm.folder / "go").touch()
    assert await_state(slurm, number) == "COMPLETED", output(slurm)
    alerts = [json.loads(line) for line in (slurm.folder / log).read_text().splitlines()]
    assert [(finding["ranks"], finding["cause"]) for finding in alerts[0]["findings"]] == [([2], "load")]
    assert slurm.info(trace)["alerts"] == alerts and slurm.info(trace)["complete"]
    assert alerts[0]["message"] in output(slurm) and "Rank 2 spends" in output(slurm)
    assert slurm.files() == [log, "go", "job.out", trace, metrics]


def test_a_job_that_fails_merges_its_own_trace(slurm):
    text = "init push open mark m barrier on 3 [ exit 7 ] await never"
    number = submit_traced(slurm, "srun.sbatch", script(text))
    assert await_state(slurm, number) == "FAILED"
    assert_whole(slurm)


@pytest.mark.skipif(not Path(PYTHON).with_name("torchrun").exists(), reason="needs PyTorch")
def test_torchrun_on_each_node(slurm):
    path = f"{Path(PYTHON).parent}:{slurm.environment['PATH']}"
    variables = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "PATH": path}
    number = submit(slurm, "torchrun.sbatch", [ROOT / "tests/programs/frameworks.py", "ddp:1"], **variables)
    assert await_state(slurm, number) == "COMPLETED", output(slurm)
    assert re.search(r"Rank 1 spends .* in data_load in every step", output(slurm))
    assert slurm.files() == ["job.out", f"trace-{number}.h5"]


@pytest.mark.parametrize("template", ["trace.sbatch", "srun.sbatch"])
def test_scancel(slurm, template):
    number = start_hung(slurm, template)
    slurm.execute(["scancel", number])
    report_after(slurm, number)
    assert await_state(slurm, number) == "CANCELLED"
    assert_whole(slurm)


def test_the_report_job_collects_from_the_nodes_of_a_job_that_was_killed_outright(slurm):
    number = start_hung(slurm, "srun.sbatch")
    slurm.kill_outright()
    assert len(list(slurm.spool.iterdir())) == 4
    report_after(slurm, number, ["--nodelist=" + ",".join(NODES)])
    assert_whole(slurm)


def test_a_requeued_job_keeps_the_trace_of_each_attempt(slurm):
    number = start_hung(slurm, "srun.sbatch", ["--requeue"])
    for rank in range(4):
        (slurm.folder / f"pid.{rank}").unlink()
    slurm.execute(["scontrol", "requeue", number])
    for rank in range(4):
        slurm.announced("pid", rank)
    slurm.execute(["scancel", number])
    report_after(slurm, number)
    assert_whole(slurm)
    assert_whole(slurm, "trace.h5.1")
    assert "trace.h5.1.html" in slurm.files()


def test_the_time_limit_and_the_window_before_it(slurm, cluster, tmp_path):
    """Side by side, since Slurm looks at time limits only every 30 s."""
    (tmp_path / "warned").mkdir()
    warned = on_cluster(Job(tmp_path / "warned"), cluster)
    steps = "init announce pid repeat 3000 [ push step sleep 50 barrier pop ] finalize"
    variables = {"TRACEGATHER_OUTPUT": "trace.h5", "TRACEGATHER_STEP_RANGE": "step"}
    warned_number = submit(warned, "before-time-limit.sbatch", script(steps), **variables)
    number = start_hung(slurm, "trace.sbatch")
    warned.announced("pid", 3)
    slurm.execute(["scontrol", "update", f"JobId={warned_number}", "TimeLimit=4"])
    slurm.execute(["scontrol", "update", f"JobId={number}", "EndTime=now"])

    assert await_state(slurm, number) == "TIMEOUT"
    report_after(slurm, number)
    assert_whole(slurm)
    wait_until(lambda: [window for window in warned.info()["windows"] if window["complete"]], "the window")
    assert field(warned, warned_number, "State") == "RUNNING"
    assert [warned.counts()[rank, "step"] for rank in range(4)] == [5] * 4
    warned.execute(["scancel", warned_number])
    warned.await_end()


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


@on("mpich")
def test_srun_with_mpich(slurm, mpi):
    ranks = [mpi.build("script.c", "-DWITH_MPI"), "init", "allreduce", "finalize"]
    result = slurm.execute(["srun", "--mpi=pmi2", "-N2", "-n4", *traced(ranks)], UCX_TLS="self,sm")
    assert (result.stderr, slurm.info()["complete"], slurm.stragglers()["matched"]) == ("", True, 1)


def test_an_interactive_shell_is_no_rank_but_can_launch_some(slurm):
    run = f"{TRACEGATHER} run -o {{}} -- {shlex.join(map(str, script('mark m', 'script')))}"
    lines = f"{run.format('alone.h5')}; srun --overlap --mpi=pmix -n2 {run.format('two.h5')}; exit"
    primary, secondary = os.openpty()
    command = ["srun", "--mpi=pmix", "-n4", "--pty", "bash", "--norc"]
    (slurm.folder / "typed").write_text(lines)
    os.write(primary, b". ./typed\n")
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), secondary)
    subprocess.run(command, cwd=slurm.folder, env=slurm.environment, timeout=60, check=True, **streams)
    os.close(primary)
    os.close(secondary)
    for trace, size in (("alone.h5", 1), ("two.h5", 2)):
        assert (slurm.info(trace)["world_size"], slurm.info(trace)["complete"]) == (size, True)


def put_on_path(job, name, text):
    folder = job.folder.parent / "bin"
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{text}\n")
    (folder / name).chmod(0o755)
    job.environment["PATH"] = f"{folder}:{job.environment['PATH']}"


def note_merges(job):
    """Has each step that merges write its node's number to the file `merges`."""
    note = '[ "$1" = merge ] && [ -n "$SLURM_STEP_ID" ] && echo $SLURM_NODEID >>merges'
    put_on_path(job, "tracegather", f'{note}\nexec {TRACEGATHER} "$@"')


def numbers_in(job, name):
    return sorted(map(int, (job.folder / name).read_text().split()))


def resized(job, template, size):
    """Returns a copy of the template in which a site has put its own size."""
    text = re.sub(r"#SBATCH --cpus-per-task=.*\n", "", (ROOT / "slurm" / template).read_text())
    copy = job.folder.parent / template
    copy.write_text(re.sub(r"(?<=#SBATCH )--ntasks-per-node=.*", size, text))
    return copy


# Each size of a job comes with the CPUs that it has on a node.
SIZES = {
    "--ntasks-per-node=2 --exclusive": 8,
    "--ntasks-per-node=2 --gpus-per-node=2 --cpus-per-gpu=3": 6,
    "--ntasks-per-gpu=1 --gpus-per-node=2 --cpus-per-gpu=2": 4,
}


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("template", ["srun.sbatch", "before-time-limit.sbatch", "torchrun.sbatch"])
def test_the_step_has_all_of_the_jobs_cpus(slurm, template, size):
    """The program fails once all tasks have reported, so that the template starts its second step too."""
    await_all = "until [ $(wc -l <cpus) = $SLURM_STEP_NUM_TASKS ]; do sleep 0.05; done"
    put_on_path(slurm, "torchrun", f"echo $SLURM_CPUS_ON_NODE >>cpus; {await_all}; exit 3")
    note_merges(slurm)
    number = submit_traced(slurm, resized(slurm, template, size), ["torchrun"])
    assert await_state(slurm, number) == "FAILED"
    tasks = 2 if template == "torchrun.sbatch" else 4
    assert numbers_in(slurm, "cpus") == [SIZES[size]] * tasks
    assert numbers_in(slurm, "merges") == [0, 1], output(slurm)


def test_mpiruns_template_merges_on_each_node_of_a_job_with_a_task_for_each_gpu(slurm):
    note_merges(slurm)
    template = resized(slurm, "trace.sbatch", "--ntasks-per-gpu=1 --gpus-per-node=2")
    number = submit_traced(
        slurm, template, script("init push open mark m barrier on 3 [ exit 7 ] await never")
    )
    assert await_state(slurm, number) == "FAILED"
    assert numbers_in(slurm, "merges") == [0, 1], output(slurm)


def test_cpus_per_task_reaches_the_step(slurm):
    command = ["sh", "-c", "echo $SLURM_CPUS_ON_NODE >>cpus"]
    number = submit_traced(slurm, "srun.sbatch", command, ["--exclusive", "--cpus-per-task=3"])
    assert await_state(slurm, number) == "COMPLETED", output(slurm)
    assert numbers_in(slurm, "cpus") == [6] * 4


@pytest.mark.parametrize("defer", [0, 1], ids=["gathered", "deferred"])
@pytest.mark.parametrize("ending", ["COMPLETED", "FAILED", "CANCELLED"])
def test_nothing_is_lost_when_the_agents_die_with_their_tasks(slurm, ending, defer):
    """As under proctrack/cgroup, at a site that empties the nodes' /tmp after each job."""
    step_end = Path(__file__).with_name("step_end.py")
    # The batch script's own merge must not see the other node's spools.
    for node in NODES:
        (slurm.spool / node).mkdir()
    own_spool = f"export TRACEGATHER_SPOOL_DIR={slurm.spool}/$SLURMD_NODENAME"
    put_on_path(slurm, "tracegather", f'{own_spool}; exec {sys.executable} {step_end} {TRACEGATHER} "$@"')
    slurm.environment["TRACEGATHER_DEFER"] = str(defer)
    # The noise keeps the agent busy, so that it cannot win the race by luck.
    last = {"COMPLETED": "finalize", "FAILED": "on 3 [ exit 7 ]", "CANCELLED": "announce pid"}[ending]
    rest = "mark last" if ending == "COMPLETED" else "await never"
    command = script(f"init mark first noise 4000000 mark second barrier {last} {rest}")
    number = submit_traced(slurm, "srun.sbatch", command)
    if ending == "CANCELLED":
        for rank in range(4):
            slurm.announced("pid", rank)
        slurm.execute(["scancel", number])
    assert await_state(slurm, number) == ending, output(slurm)
    slurm.await_end()
    for spool in slurm.spool.iterdir():
        shutil.rmtree(spool)
    slurm.tool("merge trace.h5")
    names = ["first", "second", "last"][: 3 if ending == "COMPLETED" else 2]
    found = {key: count for key, count in slurm.counts().items() if len(key[1]) < 100}
    assert found == {(rank, name): 1 for rank in range(4) for name in names}
    assert slurm.info()["complete"] and slurm.info()["drops"] == []


def run_batch(job, size, text):
    number = job.execute(["sbatch", "--parsable", "-o", "job.out", *size, "--wrap", text]).stdout.strip()
    assert await_state(job, number) == "COMPLETED", output(job)


@pytest.mark.parametrize("way", ["run", "profile"])
def test_one_srun_for_each_node(slurm, way):
    if way == "run":
        command = traced(script("repeat 2 [ step work work 0 ]", "script"), "--steps 0:2")
    else:
        command = program(slurm, "with tg.profile() as profiler: loop(profiler, 2)")
    step = f"RANK=$node WORLD_SIZE=2 srun --mpi=none -N1 -n1 -r $node {shlex.join(map(str, command))}"
    run_batch(slurm, ["-N2"], f"for node in 0 1; do {step} & done; wait")
    assert steps_of(slurm) == {0: [0, 1], 1: [0, 1]}
    assert slurm.info()["complete"] and slurm.files() == ["job.out", "trace.h5"]


@pytest.mark.parametrize("launch, name", [("pmix", "script-mpi"), ("pmix", "script"), ("none", "script")])
def test_a_rank_that_the_batch_script_exported_is_not_the_tasks(slurm, launch, name):
    command = shlex.join(map(str, traced(script("init mark m barrier finalize", name), "--sources nvtx")))
    stale = "export RANK=$SLURM_PROCID WORLD_SIZE=$SLURM_NTASKS"
    run_batch(slurm, ["-N2", "-n4"], f"{stale}; srun --mpi={launch} {command}")
    assert slurm.counts() == {(rank, "m"): 1 for rank in range(4)}
    assert slurm.info()["complete"] and slurm.files() == ["job.out", "trace.h5"]
