"""Programs in other languages, with other libraries, and on other MPIs."""

import os
import re
import shutil
import sys
from pathlib import Path

import h5py
import pytest
from harness import PROGRAMS, ROOT, messages, script
from mpis import OPEN_MPI_5, on

RING = ROOT / "tests/programs/ring.F90"


def required(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def calls(job, rank):
    keys = ("bytes", "peer", "root")
    events = [event for event in job.chrome().own() if event.rank == rank]
    return [(event.name, *(event.args[key] for key in keys if key in event.args)) for event in events]


def matches(job):
    verdict = job.stragglers()
    return verdict["matched"], verdict["unmatched"]


def check_ring(job, result):
    assert (result.stdout, result.stderr, job.info()["complete"], matches(job)) == ("6 3\n", "", True, (5, 0))
    assert [call for call in calls(job, 1) if call[0] != "MPI_Comm_split"] == [
        ("MPI_Irecv", 24, 0),
        ("MPI_Isend", 24, 2),
        ("MPI_Waitall", 48),
        ("MPI_Allreduce", 16),
        ("MPI_Bcast", 4, 2),
    ]


def compile_ring(job, *options):
    required("gfortran")
    job.execute(["mpif90", "-o", "../ring", RING, *options], OMPI_FC="gfortran")
    return job.folder.parent / "ring"


@on("open_mpi", "mpich")
@pytest.mark.parametrize("binding", ["MPIF", "USE_MPI", "USE_F08"])
def test_fortran(job, mpi, binding):
    check_ring(job, job.run([mpi.build("ring.F90", f"-D{binding}")], ranks=3))


def test_fortran_beside_another_pmpi_tool(job):
    tool = PROGRAMS / "doubles/libother_tool.so"
    command = ["sh", "-c", f'LD_PRELOAD="$LD_PRELOAD {tool}" exec {compile_ring(job, "-DMPIF")}']
    check_ring(job, job.run(command, ranks=3))


def test_fortran_that_python_loads_after_starting_mpi(job):
    library = compile_ring(job, "-DUSE_F08", "-DLIBRARY", "-shared", "-fPIC")
    program = (
        f"from mpi4py import MPI; import ctypes; f = ctypes.CDLL('{library}'); "
        "MPI.COMM_WORLD.py2f(); f.ring()"
    )
    check_ring(job, job.run([sys.executable, "-c", program], ranks=3))


MPI4PY = """
import array, threading
from mpi4py import MPI
world = MPI.COMM_WORLD
assert MPI.Query_thread() == MPI.THREAD_MULTIPLE
values = array.array("d", range(12))
world.Allreduce(MPI.IN_PLACE, values)
column = MPI.DOUBLE.Create_vector(3, 1, 4).Commit()
world.Bcast([values, 1, column], root=1)
inter = world.Split(world.rank).Create_intercomm(0, world, 1 - world.rank)
inter.Bcast(values, root=MPI.ROOT if world.rank == 0 else 0)

def exchange(tag):
    for turn in range(20):
        request = world.isend((tag, turn), 1 - world.rank, tag)
        assert world.recv(source=1 - world.rank, tag=tag) == (tag, turn)
        request.wait()

threads = [threading.Thread(target=exchange, args=(tag,)) for tag in range(3)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
if world.rank == 0:
    print(values[11])
"""


@on("open_mpi", "mpich_5")
def test_mpi4py_with_threads_derived_types_and_an_intercommunicator(job, mpi):
    """It takes the large-count forms where its weak references find them, and must find none in Open MPI."""
    result = job.run([sys.executable, "-c", MPI4PY], ranks=2)
    assert (result.stdout, result.stderr, matches(job)) == ("22.0\n", "", (3 + 2 * 3 * 20, 0))
    assert [call for call in calls(job, 1) if call[0] in ("MPI_Allreduce", "MPI_Bcast")] == [
        ("MPI_Allreduce", 96),
        ("MPI_Bcast", 24, 1),
        ("MPI_Bcast", 96, 0),
    ]


def test_an_mpi_program_forks_and_execs(job):
    child = f"fork [ work forked 0 ] fork [ push replaced exec {PROGRAMS / 'script'} work executed 0 ]"
    result = job.run(script(f"init push all barrier {child} barrier pop print ok finalize"), ranks=2)
    assert (result.stdout, result.stderr, job.info()["complete"], matches(job)) == (
        "ok\n" * 2,
        "",
        True,
        (2, 0),
    )
    events = {"all": 1, "MPI_Barrier": 2, "forked": 1, "replaced": 1, "executed": 1}
    assert job.counts() == {(rank, name): count for rank in (0, 1) for name, count in events.items()}
    assert {event.name for event in job.chrome().events if "unfinished" in event.args} == {"replaced"}


def test_a_program_that_execs_its_mpi_program(job):
    text = f"work before 0 exec {PROGRAMS / 'script-mpi'} init barrier finalize"
    assert job.run(script(text, "script"), ranks=2).stderr == ""
    assert job.counts() == {(rank, name): 1 for rank in (0, 1) for name in ("before", "MPI_Barrier")}


def test_a_program_with_its_own_hdf5(job):
    program = """
import h5py
from mpi4py import MPI
with h5py.File(f"../own{MPI.COMM_WORLD.rank}.h5", "w") as file:
    file.create_dataset("squares", data=[n * n for n in range(100)], compression="gzip")
MPI.COMM_WORLD.Barrier()
"""
    assert job.run([sys.executable, "-c", program], ranks=2).stderr == "" and matches(job) == (1, 0)
    with h5py.File(job.folder.parent / "own1.h5") as file:
        assert file["squares"][99] == 99 * 99


def test_hpcc_passes_its_own_checks(job):
    hpcc, example = required("hpcc"), Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
    if not example.exists():
        pytest.skip("hpcc's example input is not installed")
    settings = re.sub(r"(?m)^\d+(\s+Ns)$", r"120\1", example.read_text())
    (job.folder / "hpccinf.txt").write_text(re.sub(r"(?m)^\d+(\s+Ps)$", r"1\1", settings))
    assert job.run([hpcc], ranks=2).stderr == ""
    report = (job.folder / "hpccoutf.txt").read_text()
    assert "\nSuccess=1\n" in report and "FAILED" not in report and "MPIRandomAccess_Errors=0\n" in report
    info = job.info()
    assert (info["complete"], info["dropped"], matches(job)[1]) == (True, 0, 0)


@pytest.fixture
def open_mpi_5(job):
    """Programs and helpers that were built for 4.1 find 5 in its place."""
    if not (OPEN_MPI_5 / "bin/mpirun").exists():
        pytest.skip(f"there is no Open MPI 5 in {OPEN_MPI_5}; tools/setup --ci installs it")
    libraries = job.folder.parent / "libraries"
    libraries.mkdir()
    for library in (OPEN_MPI_5 / "lib").glob("libmpi*.so.*"):
        (libraries / library.name).symlink_to(library)
    job.environment["PATH"] = f"{OPEN_MPI_5 / 'bin'}{os.pathsep}{job.environment['PATH']}"
    job.environment["LD_LIBRARY_PATH"] = f"{libraries}{os.pathsep}{OPEN_MPI_5 / 'lib'}"
    assert "Open MPI) 5." in job.execute(["mpirun", "--version"]).stdout
    return job


def test_open_mpi_5_that_is_linked_but_never_started(open_mpi_5):
    """Its libraries crash if anything runs their constructors again at the exit."""
    assert open_mpi_5.run([PROGRAMS / "awkward"]).stdout == "usage: awkward WAY\n"


def test_open_mpi_5_with_fortran(open_mpi_5):
    check_ring(open_mpi_5, open_mpi_5.run([compile_ring(open_mpi_5, "-DMPIF")], ranks=3))


def test_open_mpi_5_carries_the_gather_of_a_program_without_mpi(open_mpi_5):
    result = open_mpi_5.run(script("mark m flush", "script"), "--mpi agent", ranks=2)
    assert (result.stdout, result.stderr) == ("flush 0\n" * 2, "")


def test_a_program_on_an_unknown_mpi_runs_unharmed_with_one_warning(job):
    library = PROGRAMS / "doubles/libunknown_mpi.so"
    # One write keeps the two ranks' lines whole.
    solved = f"ctypes.CDLL('{library}', ctypes.RTLD_GLOBAL).solve()"
    program = f"import ctypes, os; os.write(1, b'%d\\n' % {solved})"
    result = job.run([sys.executable, "-c", program], ranks=2, OMPI_MCA_orte_allowed_exit_without_sync=1)
    (message,) = messages(result)
    assert result.stdout == "91\n" * 2 and "has neither MPICH's ABI nor the standard one" in message
    info = job.info()
    assert (info["complete"], info["ranks"], info["events"]) == (True, [0, 1], 0)


def test_a_process_without_mpi_hears_that_it_is_not_initialized(job):
    program = (
        "from ctypes import *; flag = c_int(7); print(CDLL(None).MPI_Initialized(byref(flag)), flag.value)"
    )
    assert job.run([sys.executable, "-c", program]).stdout == "0 0\n"
