"""The MPIs that the tests run on. The fixture `mpi` makes `job` use each in turn."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from harness import BUILD, PROGRAMS, ROOT, build_setting

OPEN_MPI_5 = BUILD / "openmpi5"
PYPI = BUILD / "mpich5"
HYDRA = ["-launcher", "fork", "-hosts", "127.0.0.1"]
# These keep MPICH's transports in shared memory and on loopback.
MPICH_SETTINGS = {"UCX_TLS": "self,sm", "UCX_LOG_LEVEL": "error", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}


@dataclass
class Mpi:
    name: str
    launcher: list
    compiler: str | Path
    fortran: str | Path | None = None
    has: set = field(default_factory=set)  # of "partitioned", "session" and "large"
    variables: dict = field(default_factory=dict)
    abi: str = "OPEN_MPI"

    def serve(self, job):
        if not shutil.which(self.compiler):
            pytest.skip(f"there is no {self.compiler}; tools/setup --ci installs it")
        self.job = job
        job.launcher = self.launcher
        job.environment |= self.variables
        return self

    def build(self, source, *options):
        """Compiles a program of tests/programs, unless an earlier test has."""
        path = ROOT / "tests/programs" / source
        program = PROGRAMS / self.name / (path.stem + "".join(options))
        if not program.exists() or program.stat().st_mtime < path.stat().st_mtime:
            program.parent.mkdir(exist_ok=True)
            unready = program.with_name(f"{program.name}.{os.getpid()}")
            if path.suffix == ".c":
                flags = ["-O1", "-D_GNU_SOURCE", "-pthread", "-idirafter", build_setting("NVTX_INCLUDE_DIR")]
                self.job.execute([self.compiler, *flags, *options, "-o", unready, path])
            else:
                self.job.execute([self.fortran, "-fallow-argument-mismatch", *options, "-o", unready, path])
            unready.rename(program)
        return program


MPI_4 = {"partitioned", "session", "large"}
COMPILERS = {"OMPI_CC": "gcc", "OMPI_FC": "gfortran", "MPICH_CC": "gcc"}
MPIS = [
    Mpi("open_mpi", ["mpirun"], "mpicc", "mpif90", set(), COMPILERS | {"OMPI_MCA_osc": "sm,pt2pt"}),
    Mpi(
        "open_mpi_5",
        [OPEN_MPI_5 / "bin/mpirun"],
        OPEN_MPI_5 / "bin/mpicc",
        OPEN_MPI_5 / "bin/mpif90",
        MPI_4 - {"large"},
        COMPILERS | {"OMPI_MCA_osc": "sm,rdma"},
    ),
    Mpi("mpich", ["mpiexec.mpich", *HYDRA], "mpicc.mpich", "mpif90.mpich", MPI_4, MPICH_SETTINGS, "MPICH"),
    Mpi(
        "mpich_5",
        [PYPI / "bin/mpiexec", *HYDRA],
        PYPI / "bin/mpicc",
        None,
        MPI_4,
        MPICH_SETTINGS | {"LD_LIBRARY_PATH": str(PYPI / "lib"), "MPI4PY_MPIABI": "mpich"},
        "MPICH",
    ),
    Mpi(
        "standard_abi",
        [PYPI / "bin/mpiexec", *HYDRA],
        PYPI / "bin/mpicc_abi",
        None,
        MPI_4,
        MPICH_SETTINGS,
        "STANDARD_ABI",
    ),
]


def on(*names):
    """Limits a test to these MPIs."""
    return pytest.mark.parametrize("mpi", names, indirect=True)


def having(feature):
    return on(*(mpi.name for mpi in MPIS if feature in mpi.has))
