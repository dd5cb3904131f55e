"""As much of tests/gpu as can run without a GPU, and replays of the records that it has saved."""

import gzip
import importlib
import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from harness import BUILD, PROGRAMS, ROOT, script
from needs import not_applicable

KIT = ROOT / "tests/gpu"
known_work = runpy.run_path(KIT / "known_work.py")

# known_work.cu, for the doubles.
KNOWN_WORK = script(
    "cuda call double_begin_capture repeat 3 [ launch _Z8in_graphv 1 9 ] call double_end_capture "
    f"repeat 12 [ push step gpu double_upload {1 << 20} 0 memset "
    "4096 launch _Z6shapedILi250EEvPf 5 7 copy 256 "
    "call double_launch_graph thread [ launch _Z11from_threadv 1 7 ] "
    "push tail launch _Z4spinl 5000 7 pop pop ] call cuCtxSynchronize",
    "script",
)


def events(job):
    return json.loads(job.tool("convert trace.h5 --to chrome -o -").stdout)["traceEvents"]


def test_the_checks_pass_on_the_doubles_and_miss_no_lost_kernel(gpu):
    gpu.run(KNOWN_WORK, " ".join(known_work["SCHEDULE"]))
    found = events(gpu)
    known_work["check_windows"](found)
    found.remove(known_work["gpu_work"](found)[-1])
    with pytest.raises(AssertionError):
        known_work["check_windows"](found)


@pytest.mark.parametrize("saved", [None, *sorted((ROOT / "tests/fixtures").glob("*.records.gz"))])
def test_saved_records_replay(gpu, saved):
    """Without a file from a GPU, the doubles' own records."""
    if saved:
        (gpu.folder / "records").write_bytes(gzip.decompress(saved.read_bytes()))
    else:
        gpu.execute(
            KNOWN_WORK,
            CUDA_INJECTION64_PATH=PROGRAMS / "libsave-records.so",
            SAVE_RECORDS_TO="records",
            CUPTI_DOUBLE_VERSION=12010,
        )
    gpu.run(
        script("cuda call double_replay", "script"), "--sources cuda,memory", CUPTI_DOUBLE_REPLAY="records"
    )
    known_work["check_work"](events(gpu), 12)


@pytest.mark.parametrize("works_untraced", [True, False])
def test_nccl_is_excused_only_if_it_fails_untraced_too(monkeypatch, works_untraced):
    def run(*command, **limits):
        assert "nccl" not in command or (works_untraced and "tracegather" not in command)

    monkeypatch.syspath_prepend(KIT)
    check = importlib.import_module("check")
    monkeypatch.setattr(check, "run", run)
    monkeypatch.setattr(check, "events_of", lambda trace: [{"cat": "kernel", "pid": pid} for pid in (1, 2)])
    if works_untraced:
        with pytest.raises(AssertionError, match="only when it is traced"):
            check.two_ranks(BUILD, BUILD)
    else:
        assert "UNTESTED" in check.two_ranks(BUILD, BUILD)


@pytest.mark.cuda_toolkit
def test_the_cuda_program_compiles(job):
    job.execute(["nvcc", "-Werror", "all-warnings", "-c", KIT / "known_work.cu"])
    assert b"_Z6shapedILi250EEvPf" in (job.folder / "known_work.o").read_bytes()


def test_without_a_gpu_it_says_so(job):
    if (
        job.execute([sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1')"], None).returncode
        == 0
    ):
        pytest.skip(not_applicable("this machine has a driver"))
    assert (
        job.execute([KIT / "run"]).stdout == "Skipped: there is no working GPU here.\n" and job.files() == []
    )


def test_the_bundle_needs_only_glibc(job):
    if not shutil.which("patchelf"):
        pytest.skip("patchelf is not installed")
    if not shutil.which("orterun") or "Open RTE" not in job.execute(["orterun", "--version"]).stdout.replace(
        "OpenRTE", "Open RTE"
    ):
        pytest.skip(not_applicable("the bundle needs Open MPI 4"))
    job.execute([KIT / "bundle", "bundle.tar.gz"], TG_BUILD=BUILD)
    assert (job.folder / "bundle.tar.gz").stat().st_size < 50e6
    job.execute(["tar", "-xzf", "bundle.tar.gz"])
    shutil.move(job.folder / "tracegather-gpu", job.folder / "moved")
    launch = "source moved/environment; exec mpirun -n 2 tracegather run"
    assert job.execute(["bash", "-c", f"{launch} --mpi agent -- {PROGRAMS}/script mark here"]).stderr == ""
    assert job.counts() == {(0, "here"): 1, (1, "here"): 1}
    job.execute(
        ["bash", "-c", f"{launch} -o demo.h5 -- tracegather-demo 2"],
        LD_DEBUG="libs",
        LD_DEBUG_OUTPUT="loaded",
    )
    assert job.info("demo.h5")["complete"]
    profile = (
        "import tracegather as tg\nwith tg.profile('python.h5'): "
        "tg.mark('m')\nassert tg.open('python.h5').events()"
    )
    job.execute(
        ["bash", "-c", 'source moved/environment; exec mpirun -n 2 "$@"', "-", sys.executable, "-c", profile]
    )
    assert [event.rank for event in job.chrome(trace="python.h5").named("m")] == [0, 1]

    loaded = {
        Path(path)
        for log in job.folder.glob("loaded.*")
        for path in re.findall("calling init: (.*)", log.read_text())
    }
    outside = {path.name.split(".")[0] for path in loaded if job.folder / "moved" not in path.parents}
    assert {"libmpi", "mca_pml_ob1"} <= {path.name.split(".")[0] for path in loaded}
    assert {name for name in outside if not name.startswith(("ld-linux", "libnss_", "libtinfo"))} <= {
        "libc",
        "libm",
        "libresolv",
        "libdl",
        "libpthread",
        "librt",
    }
