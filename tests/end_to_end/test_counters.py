"""The system's counters in real jobs, the notices that follow, and the agent's right to read stacks."""

import os
import re
import shutil
from collections import namedtuple

import h5py
import pytest
from batch_tables import columns, committed
from harness import script, traced
from python_jobs import program

Reading = namedtuple("Reading", "rank name value process unit detail")

CORE = min(os.sched_getaffinity(0))
PINNED = ["taskset", "-c", CORE]


def readings(job, wanted):
    found = []
    with h5py.File(job.trace, swmr=True) as trace:
        for batch in committed(trace, "sampled_batches"):
            if not batch["readings_count"]:
                continue
            texts = columns(trace, batch, "strings")["bytes"].tobytes().decode(errors="replace").split("\0")
            table = columns(trace, batch, "readings")
            for name, *numbers, detail in zip(
                *(table[key].tolist() for key in Reading._fields[1:]), strict=True
            ):
                found.append(Reading(int(batch["rank"]), texts[name], *numbers, texts[detail]))
    return [reading for reading in found if reading.name == wanted]


def test_a_crowded_rank_names_its_neighbour(job):
    hog = job.start(
        [*PINNED, shutil.copy("/bin/sh", job.folder / "a) very <long> name"), "-c", "while :; do :; done"]
    )

    def rows_of_hog():
        return {(row.unit, row.detail) for row in readings(job, "neighbour") if row.process == hog.pid}

    job.run_until(rows_of_hog, [*PINNED, *script("push work until go [ spin 10 ] pop", "script")])
    assert rows_of_hog() == {(CORE, "a) very <long> name")}
    assert {(row.value, row.detail) for row in readings(job, "cores")} == {(1, str(CORE))}
    assert job.stragglers()["notices"] == []


def test_ranks_on_one_core_with_too_many_threads(job):
    text = "mark m on 1 [ threads 4 [ until go [ spin 10 ] ] ] until go [ spin 10 ]"
    command = [*PINNED, *script(text, "script")]
    job.run_until(lambda: len(job.stragglers()["notices"]) == 2, command, "--mpi agent", ranks=2)
    shared, threads = job.stragglers()["notices"]
    assert (shared["kind"], shared["ranks"], shared["worst"]["core_list"]) == (
        "shared_cores",
        [0, 1],
        str(CORE),
    )
    assert (threads["kind"], threads["ranks"]) == ("too_many_threads", [1])
    job.tool("report trace.h5 -o page.html")
    for output in (job.tool("stragglers trace.h5").stdout, (job.folder / "page.html").read_text()):
        assert re.search(rf"Notice: Ranks 0-1 on \S+ share core {CORE}\b", output)
        assert "Notice: Rank 1 runs 4 busy threads on 1 core" in output


@pytest.mark.parametrize("driver", ["new", "old"])
def test_only_the_gpu_in_use_is_read(gpu, driver):
    text = "cuda gpu double_set_device 1 0 launch work 10 7 flush await nvml.read"
    gpu.run(script(text, "script"), NVML_DOUBLE=driver)
    assert {(row.unit, row.value) for row in readings(gpu, "gpu_clock")} == {(1, 1100)}
    assert {(row.unit, row.value) for row in readings(gpu, "gpu_max_clock")} == {(1, 1980)}
    assert {(row.unit, row.detail) for row in readings(gpu, "gpu_throttled")} == {(1, "power_cap")}


def test_a_stuck_nvml_stops_nothing(gpu):
    text = "cuda launch work 10 7 flush await nvml.started threads 7 [ await go ]"

    def counted_the_threads():
        return any(row.value >= 8 for row in readings(gpu, "threads"))

    assert gpu.run_until(counted_the_threads, script(text, "script"), NVML_DOUBLE="stuck").stderr == ""
    assert readings(gpu, "gpu_clock") == []


def test_a_job_without_gpu_work_leaves_nvml_alone(gpu):
    command = script("cuda work idle 600 await go", "script")
    gpu.run_until(lambda: readings(gpu, "load"), command, NVML_DOUBLE="new")
    assert gpu.files() == ["go", "trace.h5"]


def ptracers(job, command):
    """Returns what each process has named, in order, with "agent" for the rank's agent. No Yama is needed."""
    job.execute(["strace", "-f", "-qq", "-o", "../calls", "-e", "trace=prctl,setsid", *command])
    calls = (job.folder.parent / "calls").read_text()
    helpers = set(re.findall(r"^(\d+) +setsid", calls, re.MULTILINE))
    named = {}
    for process, name in re.findall(r"^(\d+) +prctl\(PR_SET_PTRACER, (\w+)", calls, re.MULTILINE):
        named.setdefault(process, []).append("agent" if name in helpers else name)
    return list(named.values())


FORKS = "mark parent fork [ mark child ]"


@pytest.mark.parametrize(
    "command, expected",
    [
        (traced(script(FORKS, "script")), [["agent"], ["agent"]]),
        (traced(script(FORKS, "script"), "--mpi program"), [["agent"], ["agent"]]),
        (traced(script(FORKS, "script"), "--sources nvtx"), []),
        (script("step", "script-linked"), [["agent"]]),
    ],
    ids=["parent", "exec", "no stacks", "library"],
)
def test_each_process_names_the_agent(job, command, expected):
    assert ptracers(job, command) == expected


def test_a_profile_and_its_earlier_worker_name_the_agent(job):
    text = """
        if os.fork() == 0:
            wait_for("go")
            with tg.annotate("load"):
                pass
            os._exit(0)
        with tg.profile(output="trace.h5"):
            open("go", "w").close()
            os.wait()
    """
    assert ptracers(job, program(job, text)) == [["agent"], ["agent"]]


def test_a_profile_after_mpi_has_started_names_nobody(job):
    command = program(job, 'with tg.profile(output="trace.h5"): pass', first="from mpi4py import MPI")
    assert not any("agent" in names for names in ptracers(job, command))
    assert job.trace.exists()
