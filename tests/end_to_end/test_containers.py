"""Each rank in a container of its own, made of the namespaces that Apptainer and enroot use."""

import shlex

import pytest
from harness import BUILD, MODES, messages, script, traced
from hosts import replace_tmp
from python_jobs import mpirun, program, steps_of, warnings

pytestmark = pytest.mark.namespaces

OWN_PROCESS_IDS = ["--pid", "--fork", "--mount-proc"]
# Each shape has its namespaces, and the way in which its shell starts the command. The end of a PID
# namespace's first process kills all others in it.
SHAPES = {
    "mounts": ([], 'exec "$@"'),
    "first-process": (OWN_PROCESS_IDS, 'exec "$@"'),
    "below-an-init": (OWN_PROCESS_IDS, '"$@"; exit'),
}


@pytest.fixture
def contained(job):
    """Gives a function that puts a command in a container, whose /tmp and /dev/shm end with it."""
    empty = job.folder.parent / "empty"
    empty.mkdir()
    del job.environment["TRACEGATHER_SPOOL_DIR"]
    # The ranks must see mpirun's folder, and cannot share memory.
    job.environment |= {"TMPDIR": str(job.folder.parent), "OMPI_MCA_btl": "self,tcp"}

    def contained(command, shape="mounts", prepare=""):
        flags, start = SHAPES[shape]
        text = f"""
            mount -t tmpfs none /dev/shm
            mount -t tmpfs none {shlex.quote(str(empty))}
            {replace_tmp(job, shlex.quote(str(empty)))}
            unset TMPDIR
            {prepare}
            {start}
        """
        return ["unshare", "--mount", *flags, "sh", "-ec", text, "sh", *command]

    return contained


def assert_whole(job):
    assert (job.info()["complete"], job.info()["drops"], job.files()) == (True, [], ["trace.h5"])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("mode, name", [MODES[0], *MODES[2:]])
def test_run_inside(job, contained, shape, mode, name):
    command = traced(
        script("init mark first barrier finalize mark last", name), f"--mpi {mode} --sources nvtx"
    )
    result = job.execute([*mpirun(2), *contained(command, shape)])
    assert job.counts() == {(rank, mark): 1 for rank in range(2) for mark in ("first", "last")}
    assert [line for line in messages(result) if "--mpi agent" not in line] == []
    assert_whole(job)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_crash_inside_leaves_its_events_outside(job, contained, shape):
    # The noise keeps the agent busy, so that it cannot win the race by luck.
    command = traced(
        script("init noise 4000000 push open mark last raise 11"), "--mpi program --sources nvtx"
    )
    job.execute([*mpirun(1), *contained(command, shape)], status=128 + 11)
    # After a crash mpirun does not wait long for the agent, and merge cannot see the spool to wait for it.
    job.await_end()
    job.tool("merge trace.h5")
    assert (job.counts()[0, "open"], job.counts()[0, "last"]) == (1, 1)
    assert_whole(job)


PROFILE = "with tg.profile(schedule=tg.schedule(wait=1, warmup=1, active=2)) as profiler: loop(profiler, 8)"


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("launcher", ["mpirun", "none"])
def test_a_python_profile_inside(job, contained, shape, launcher):
    command = contained(program(job, PROFILE), shape)
    if launcher == "mpirun":
        ranks = [job.start([*mpirun(2), *command])]
    else:
        ranks = [job.start(command, RANK=rank, WORLD_SIZE=2) for rank in range(2)]
    assert [line for process in ranks for line in warnings(job.finish(process))] == []
    assert steps_of(job) == {0: [2, 3, 6, 7], 1: [2, 3, 6, 7]}
    assert_whole(job)


# Each is a way in which a container keeps `run` from its program. The spool folder is hidden in all.
OBSTACLES = {
    "no-library": f"mount -t tmpfs none {shlex.quote(str(BUILD / 'lib'))}",
    "clean-environment": "unset LD_PRELOAD $(env | grep -o '^TRACEGATHER_[A-Z_]*')",
    "no-spool": "",
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
@pytest.mark.parametrize("name", ["script-mpi", "script"])
def test_run_outside_spares_the_job_and_says_that_it_saw_nothing(job, contained, name, obstacle):
    command = contained(script("init mark m barrier print done finalize", name), prepare=OBSTACLES[obstacle])
    result = job.run(command, "--spool-dir /dev/shm", ranks=2)
    assert result.stdout == "done\n" * 2
    others = [line for line in result.stderr.splitlines() if line not in messages(result)]
    assert [line for line in others if "cannot be preloaded" not in line] == []
    assert job.counts() == {}
    assert result.stderr.count("so this rank recorded nothing") == 1
