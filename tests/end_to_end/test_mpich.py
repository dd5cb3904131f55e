"""The product's main paths under MPICH's launcher, Hydra."""

import os
import signal

import pytest
from harness import messages, script, traced, wait_until
from hosts import HEAD
from mpis import on
from test_hosts import check_clocks

under_hydra = on("mpich", "mpich_5", "standard_abi")
STEP = "push step work solve 5 on 1 [ work load 30 ] allreduce pop"


def program(mpi, text):
    return [mpi.build("script.c", "-DWITH_MPI"), *script(text)[1:]]


@under_hydra
def test_windows_are_gathered_while_the_job_runs(job, mpi):
    text = f"init repeat 8 [ {STEP} ] flush announce flushed await go finalize"
    process = job.start(traced(program(mpi, text), "--step-range step --every 2", 2, job.launcher))
    job.announced("flushed", 0)
    assert job.windows() == [(step, step) for step in (1, 3, 5, 7)]
    # The relay would have a folder beside the trace.
    assert not [name for name in job.files() if "parts" in name]
    (job.folder / "go").touch()
    assert messages(job.finish(process)) == []
    verdict = job.stragglers()
    finding = verdict["findings"][0]
    assert (finding["ranks"], finding["cause"], verdict["matched"], job.info()["complete"]) == (
        [1],
        "load",
        4,
        True,
    )


@under_hydra
def test_two_jobs_at_once_keep_apart(job, mpi):
    """Hydra names its jobs in no variable, and the ranks of one must not count those of another."""
    command = program(mpi, "init barrier await go finalize")
    jobs = [job.start(traced(command, f"-o {ranks}.h5", ranks, job.launcher)) for ranks in (2, 3)]
    ids = set()
    wait_until(
        lambda: ids.update(own.get(b"TG_HYDRA_JOB") for _, own in job.processes().values()) or len(ids) == 3,
        "two ids",
    )
    (job.folder / "go").touch()
    assert [messages(job.finish(process)) for process in jobs] == [[], []]
    assert [(job.info(f"{ranks}.h5")["ranks"], job.info(f"{ranks}.h5")["complete"]) for ranks in (2, 3)] == [
        ([0, 1], True),
        ([0, 1, 2], True),
    ]


@under_hydra
def test_a_rank_that_is_not_traced_hangs_nobody(job, mpi):
    command = program(mpi, "init barrier print ok finalize")
    result = job.execute([*traced(command, "", 1, job.launcher), ":", "-n", 1, *command])
    assert result.stdout.count("ok") == 2 and "other ranks were not started by" in messages(result)[0]
    assert len(job.chrome().named("MPI_Finalize")) == 1


@under_hydra
def test_a_killed_job_keeps_its_events(job, mpi):
    command = program(mpi, "init repeat 5 [ allreduce ] announce ready await never finalize")
    process = job.start(traced(command, "", 2, job.launcher))
    job.announced("ready", 0)
    os.kill(job.announced("ready", 1), signal.SIGKILL)
    assert job.finish(process, status=None).returncode != 0
    job.await_end()
    job.tool("merge trace.h5")
    assert [job.counts()[rank, "MPI_Allreduce"] for rank in (0, 1)] == [5, 5]


@on("mpich")
def test_finalize_returns_over_tcp(job, mpi):
    """MPICH 4.0 hangs there if the last gather runs into another rank's disconnecting."""
    command = program(mpi, "init repeat 3 [ sleep 20 barrier ] finalize")
    job.run(command, ranks=2, UCX_TLS="self,tcp", UCX_NET_DEVICES="lo", MPIR_CVAR_NOLOCAL=1)
    assert job.info()["complete"]


@under_hydra
def test_a_program_without_mpi(job, mpi):
    assert job.run(script("work solve 1", "script"), ranks=2).stderr == ""
    assert job.counts() == {(0, "solve"): 1, (1, "solve"): 1} and job.files() == ["trace.h5"]


@pytest.mark.namespaces
@under_hydra
def test_the_gather_and_the_clocks_across_hosts(job, mpi, hosts):
    ranks = program(mpi, "init repeat 10 [ truth sleep 20 barrier ] finalize")
    command = traced(["sh", "-c", 'echo "${TG_HYDRA_JOB:?}" >../id.$PMI_RANK; exec "$@"', "sh", *ranks])
    hosts.boot(2)
    shell = job.environment["OMPI_MCA_plm_rsh_agent"]
    launcher = [mpi.launcher[0], "-launcher", "rsh", "-launcher-exec", shell, "-hosts", ",".join(hosts.nodes)]
    result = job.execute(
        hosts.on(HEAD, [*launcher, "-n", 2, *command]),
        UCX_TLS="self,tcp",
        UCX_NET_DEVICES="eth0",
        FI_TCP_IFACE="eth0",
    )
    assert result.stderr == "" and job.info()["complete"]
    assert len({(job.folder.parent / f"id.{rank}").read_text() for rank in (0, 1)}) == 1
    check_clocks(job, 10)
