"""Launches that are not what the manual asks for: the job goes on, and the user hears what is missing."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PROGRAMS, TRACEGATHER, messages, script, traced
from needs import not_applicable
from python_jobs import mpirun, program, steps_of, warnings

WORK = "init mark m barrier print ok finalize"


def nothing_is_left(job):
    leftovers = [name for name in job.files() if name.startswith(".") or ".parts-" in name]
    return leftovers == []


@pytest.mark.parametrize("options, name", [("", "script-mpi"), ("", "script"), ("--mpi agent", "script")])
def test_the_prefix_on_rank_0_alone(job, options, name):
    command = script(WORK, name)
    result = job.execute([*traced(command, options, ranks=1), ":", "-n", 2, *command])
    (message,) = messages(result)
    assert result.stdout == "ok\n" * 3 and "not started by 'tracegather run'" in message
    assert job.counts()[0, "m"] == 1 and not job.info()["complete"] and nothing_is_left(job)


def test_the_prefix_on_all_but_rank_0(job):
    command = script(WORK)
    result = job.execute([*mpirun(1), *command, ":", "-n", 2, *traced(command, "--sources nvtx")])
    absent, orphaned = messages(result)
    assert result.stdout == "ok\n" * 3 and "not started by" in absent and "tracegather merge" in orphaned
    job.tool("merge trace.h5")
    assert job.counts() == {(1, "m"): 1, (2, "m"): 1} and job.files() == ["trace.h5"]


def test_several_programs_that_are_all_traced_are_gathered(job):
    command = traced(script(WORK), "--sources nvtx")
    assert job.execute([*mpirun(1), *command, ":", "-n", 2, *command]).stderr == ""
    assert job.counts() == {(rank, "m"): 1 for rank in range(3)} and job.files() == ["trace.h5"]


def test_an_mpi_program_that_the_preload_misses_gets_no_second_mpi_init(job):
    wrapper = ["sh", "-c", 'LD_PRELOAD=libm.so.6 exec "$@"', "sh"]
    result = job.run([*wrapper, *script("init barrier print ok finalize")], ranks=2)
    (message,) = result.stderr.splitlines()
    assert result.stdout == "ok\n" * 2 and "drops LD_PRELOAD" in message and job.files() == ["trace.h5"]


def test_a_preload_that_one_rank_loses_does_not_hang_the_others(job):
    wrapper = ["sh", "-c", '[ $OMPI_COMM_WORLD_RANK = 0 ] || unset LD_PRELOAD; exec "$@"', "sh"]
    result = job.run([*wrapper, *script("init barrier print ok finalize")], ranks=2)
    (message,) = result.stderr.splitlines()
    assert result.stdout == "ok\n" * 2 and "LD_PRELOAD" in message
    assert job.counts() == {(0, "MPI_Barrier"): 1} and job.files() == ["trace.h5"]


@pytest.mark.parametrize("order", [1, -1], ids=["before", "after"])
def test_a_script_keeps_its_mpi_init_for_another_program(job, order):
    commands = [traced(script("mark m", "script")), script("init barrier print ok finalize")]
    lines = [shlex.join(map(str, command)) for command in commands[::order]]
    result = job.execute([*mpirun(2), "sh", "-ec", "; ".join([*lines, "true"])])
    assert (result.stdout, result.stderr) == ("ok\n" * 2, "")
    assert job.counts() == {(0, "m"): 1, (1, "m"): 1} and job.files() == ["trace.h5"]


def test_ranks_with_a_dev_shm_each_still_find_each_other(job):
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode != 0:
        pytest.skip(not_applicable("this system allows no mount namespaces"))
    private = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /dev/shm; exec "$@"', "sh"]
    text = "with tg.profile() as profiler: loop(profiler, 2)\nreport(profiler.flush())"
    command = program(job, text, "from mpi4py import MPI")
    result = job.execute([*mpirun(2), *private, *command], OMPI_MCA_btl="self,tcp")
    assert (result.stdout, warnings(result), job.files()) == ("true\n" * 2, [], ["trace.h5"])
    assert steps_of(job) == {0: [0, 1], 1: [0, 1]}


def test_ranks_that_name_their_own_outputs_each_get_a_trace(job):
    def rank(number):
        command = traced(script("mark m", "script"), f"-o own{number}.h5")
        return job.start(command, SLURM_PROCID=number, SLURM_STEP_NUM_TASKS=2)

    first, second = [messages(job.finish(process)) for process in (rank(0), rank(1))]
    assert first == [] and [f"run: tracegather merge {job.folder}/own1.h5" in line for line in second] == [
        True
    ]
    job.tool("merge own1.h5")
    for number in (0, 1):
        assert [(event.rank, event.name) for event in job.chrome(trace=f"own{number}.h5").own()] == [
            (number, "m")
        ]
    assert job.files() == ["own0.h5", "own1.h5"]


def test_under_mpirun_rank_0s_output_takes_every_ranks_events(job):
    run = f"exec {TRACEGATHER} run -o run$OMPI_COMM_WORLD_RANK/trace.h5 --sources nvtx -- "
    assert job.execute([*mpirun(2), "sh", "-c", run + shlex.join(map(str, script(WORK)))]).stderr == ""
    assert sorted(event.rank for event in job.chrome(trace="run0/trace.h5").own()) == [0, 1]


@pytest.mark.parametrize(
    "of_rank",
    [
        lambda rank: {"RANK": rank, "WORLD_SIZE": 2, "SLURM_STEP_ID": rank, "SLURM_STEP_NUM_TASKS": 1},
        lambda rank: {"RANK": rank, "WORLD_SIZE": 2, "SLURM_JOB_ID": 70 + rank, "TORCHELASTIC_RUN_ID": "a"},
        lambda rank: {"RANK": 0, "WORLD_SIZE": 2, "SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": 2},
    ],
    ids=["a step each", "a job each", "the batch script's RANK"],
)
def test_ranks_agree_on_their_job(job, of_rank):
    for process in [job.start(traced(script("mark m", "script")), **of_rank(rank)) for rank in (0, 1)]:
        assert job.finish(process).stderr == ""
    assert job.counts() == {(0, "m"): 1, (1, "m"): 1} and job.files() == ["trace.h5"]


def test_two_processes_that_both_think_they_are_rank_0_keep_their_events(job):
    for process in [job.start(traced(script("mark m", "script")), RANK=0, WORLD_SIZE=2) for _ in range(2)]:
        job.finish(process)
    assert [job.info(name)["events"] for name in job.files()] == [1, 1]


def test_run_outlasts_the_agents_of_the_ranks_that_its_program_started(job):
    """Slurm kills all that is left when `run` ends, which is at once after torchrun has lost its ranks."""
    rank = shlex.join(map(str, script("repeat 4 [ noise 4000000 ] mark last raise 9", "script")))
    launcher = f"export WORLD_SIZE=2; RANK=0 {rank} & RANK=1 {rank}; wait; exit 1"
    step_end = [sys.executable, Path(__file__).with_name("step_end.py")]
    job.execute([*step_end, *traced(["sh", "-c", launcher])], status=1)
    assert not any(job.spool.iterdir())
    job.tool("merge trace.h5")
    assert (job.info()["events"], job.info()["complete"]) == (10, True)


SPAWN = """
import sys
from mpi4py import MPI
child = ["-c", "from mpi4py import MPI; MPI.Comm.Get_parent().Disconnect()"]
MPI.COMM_WORLD.Spawn(sys.executable, child, 2, root=1).Disconnect()
MPI.COMM_WORLD.Spawn_multiple([sys.executable] * 2, [child] * 2, [1, 2], root=1).Disconnect()
"""


def test_spawned_processes_are_counted_and_told(job):
    result = job.run([sys.executable, "-c", SPAWN], ranks=2, OMPI_MCA_btl="self,tcp")
    assert (
        messages(result)[0] == "tracegather: rank 1: the processes that MPI_Comm_spawn starts are not traced"
    )
    info = job.info()
    assert info["dropped"] == 5 and {drop["rank"] for drop in info["drops"]} == {1}


def test_the_jobs_hdf5_settings_do_not_reach_the_trace(job):
    settings = {"HDF5_DRIVER": "family", "HDF5_VOL_CONNECTOR": "absent"}
    result = job.run(["sh", "-c", f"echo $HDF5_DRIVER; {PROGRAMS / 'script'} mark m"], **settings)
    assert (result.stdout, result.stderr, job.counts()) == ("family\n", "", {(0, "m"): 1})


def test_a_flush_gives_up_on_a_rank_that_never_calls_it(job):
    result = job.run(
        script("init mark m on 0 [ flush ] barrier finalize"), "--timeout 1 --sources nvtx", ranks=2
    )
    assert (result.stdout, result.stderr) == ("flush 1\n", "")
    assert job.counts() == {(0, "m"): 1, (1, "m"): 1} and job.info()["complete"]


def test_a_frozen_proxy_does_not_keep_its_rank(job):
    command = script("mark m flush announce pid await go", "script")
    process = job.start(traced(command, "--mpi agent --timeout 1", ranks=2))
    job.announced("pid", 1)
    os.kill(job.agents("proxy")[1], signal.SIGSTOP)
    (job.folder / "go").touch()
    job.finish(process, status=None)
    job.await_end()
    job.tool("merge trace.h5")
    assert job.counts() == {(0, "m"): 1, (1, "m"): 1}
