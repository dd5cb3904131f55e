from pathlib import Path

from spack.package import EnvironmentModifications, depends_on, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage


class Tracegather(CMakePackage):
    """Finds the rank that slows a distributed job, from one aligned trace of NVTX, MPI and GPU events."""

    # The checkout that this recipe is part of.
    git = Path(__file__).resolve().parents[5].as_uri()

    version("main", branch="main")

    variant("cuda", default=True, description="Trace GPU work through CUPTI")
    variant("otf2", default=True, description="Export OTF2, for Vampir and Scalasca")
    variant("sqlite", default=True, description="Import the exports of Nsight Systems")
    variant("python", default=True, description="Put the Python package on the path")

    depends_on("c", type="build")
    depends_on("cmake@3.18:", type="build")
    depends_on("openmpi@4.1:", type=("build", "link", "run"))
    depends_on("hdf5@1.10.3:")
    depends_on("zlib-api")
    depends_on("protobuf-c")
    depends_on("elfutils")
    depends_on("otf2@3", when="+otf2")
    depends_on("sqlite@3.25:", when="+sqlite")
    depends_on("cuda@12:", when="+cuda")
    depends_on("nvtx~python", when="~cuda", type="build")
    depends_on("python@3.10:", when="+python", type="run")
    depends_on("py-numpy", when="+python", type="run")

    def cmake_args(self) -> list[str]:
        if self.spec.satisfies("+cuda"):
            headers = self.define("CUDAToolkit_ROOT", self.spec["cuda"].prefix)
        else:
            headers = self.define("TRACEGATHER_CUDA_HEADERS", self.spec["nvtx"].prefix.include)
        mpi = self.define("MPI_C_COMPILER", self.spec["openmpi"].prefix.bin.mpicc)
        otf2 = self.define_from_variant("TRACEGATHER_OTF2", "otf2")
        sqlite = self.define_from_variant("TRACEGATHER_SQLITE", "sqlite")
        return [headers, mpi, otf2, sqlite, self.define("TRACEGATHER_STATIC_HDF5", False)]

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        if self.spec.satisfies("+python"):
            env.prepend_path("PYTHONPATH", self.prefix.lib.python)
