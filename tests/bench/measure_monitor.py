"""How soon and how rightly --capture monitor alerts, and what it needs of space and of rank 0.

docs/performance.md has the method. The machine must be otherwise idle, or its load is a real slowdown.
"""

import importlib.util
import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch_jobs
from bench import Row, Skipped
from harness import ROOT, SAMPLES, TRACEGATHER, Job, script, traced, wait_until
from monitored_jobs import MONITOR, alerts, await_alert, finish, start
from planted import bound, share_cores
from watched_jobs import steady, watch

HEALTHY_STEPS = 10_000


def new_job(folder: Path, name: str) -> Job:
    (folder / name).mkdir()
    return Job(folder / name)


def last_step(job: Job) -> int:
    path = job.folder / "job.prom"
    found = path.exists() and re.search(r"^tracegather_step\{.*\} (\d+)", path.read_text(), re.MULTILINE)
    return int(found[1]) if found else 0


def delays(folder: Path) -> Iterator[Row]:
    for step_ms in (10, 50, 300):
        job, first = new_job(folder, f"late-{step_ms}"), max(30, 4000 // step_ms)
        healthy = f"step work compute {step_ms} allreduce"
        slow = f"step work compute {step_ms} on 2 [ sleep {step_ms // 10} ] allreduce"
        process = start(
            job, script(f"init repeat {first} [ {healthy} ] all-until go [ {slow} ] finalize"), ranks=4
        )
        alert = await_alert(job)
        finish(job, process)
        if alert["ranks"] != [2]:
            raise RuntimeError(f"the alert is wrong: {alert}")
        what = f"a 10% slowdown of one rank, {step_ms} ms steps"
        allowed = max(30, 5000 / (1.1 * step_ms))
        yield Row(
            f"Alert after {what}", alert["step"] - first, "steps", "30 steps or 5 s", allowed, at_most=1
        )
        yield Row(
            "Error of its first step", abs(alert["since_step"] - first), "steps", "the limit", 5, at_most=1
        )


def healthy_rows(what: str, job: Job, process: subprocess.Popen[str]) -> Iterator[Row]:
    wait_until(lambda: last_step(job) >= HEALTHY_STEPS, "the steps", 3600)
    finish(job, process)
    for alert in alerts(job):
        print(f"<!-- {alert['message']} -->")
    count = sum(alert["kind"] != "recovery" for alert in alerts(job))
    yield Row(f"Alerts in {HEALTHY_STEPS:,} steps of {what}", count, "alerts", "one", 1, at_most=0)
    size = job.trace.stat().st_size / 2 / last_step(job)
    yield Row("Its trace, for a rank and step", size, "bytes", "the limit", 200, at_most=1)


def healthy_ddp(folder: Path) -> Iterator[Row | Skipped]:
    if not importlib.util.find_spec("torch"):
        yield Skipped("Alerts of a healthy DDP job", "PyTorch is not installed")
        return
    job = torch_jobs.set_up_for_torch(new_job(folder, "ddp"))
    command = [*torch_jobs.TORCHRUN, "--nproc-per-node", 2, ROOT / "tests/programs/steady_ddp.py"]
    yield from healthy_rows("DDP", job, start(job, command, "--metrics job.prom"))


def healthy_mpi(folder: Path) -> Iterator[Row]:
    job = new_job(folder, "mpi")
    steps = "repeat 999 [ step work solve 10 allreduce ] step on 0 [ sleep 1500 ] allreduce"
    process = start(job, script(f"init all-until go [ {steps} ] finalize"), "--metrics job.prom", 2)
    yield from healthy_rows("an MPI job in which rank 0 writes for 1.5 s in every 1,000th", job, process)


def healthy_lammps(folder: Path) -> Iterator[Row | Skipped]:
    if not (lammps := shutil.which("lmp")):
        yield Skipped("Alerts of LAMMPS", "lmp is not installed")
        return
    job = new_job(folder, "lammps")
    text = re.sub(r"run +100", f"run {HEALTHY_STEPS}", (ROOT / "docs/slab.lmp").read_text())
    (job.folder / "in.lmp").write_text(text)
    command = [lammps, "-in", "in.lmp", "-var", "balanced", "yes", "-log", "none", "-screen", "none"]
    job.execute(bound(traced(command, MONITOR), share_cores(2)), OMP_NUM_THREADS=1)
    for alert in alerts(job):
        print(f"<!-- {alert['message']} -->")
    count = sum(alert["kind"] != "recovery" for alert in alerts(job))
    yield Row(f"Alerts in {HEALTHY_STEPS:,} steps of LAMMPS", count, "alerts", "one", 1, at_most=0)


def recorded_step_times(folder: Path) -> Iterator[Row | Skipped]:
    """The production jobs have a few dozen steps each, which are drawn at random for healthy ranks."""
    samples = sorted(path for path in (SAMPLES / "megatron").glob("*") if path.is_dir())
    if not samples:
        yield Skipped("Alerts with recorded step times", "the sample traces are absent")
    for sample in samples:
        imported = folder / f"{sample.name}.h5"
        subprocess.run([TRACEGATHER, "import", sample, "-o", imported], check=True, capture_output=True)
        export = [TRACEGATHER, "convert", imported, "--to", "chrome", "--ranks", "0", "-o", "-"]
        events = json.loads(subprocess.run(export, check=True, capture_output=True).stdout)["traceEvents"]
        lengths = [
            event["dur"] / 1000 for event in events if event.get("name", "").startswith("ProfilerStep#")
        ]
        drawn = np.random.default_rng(0).choice(lengths, (HEALTHY_STEPS, 1))
        signs, _ = watch(folder, drawn * steady(HEALTHY_STEPS, 1, ranks=8))
        count = sum(sign["alerts"] for sign in signs)
        what = f"{HEALTHY_STEPS:,} step times of the production job {sample.name}"
        yield Row(f"Alerts in {what}", count, "alerts", "one", 1, at_most=0)


def held_bytes(job: Job) -> tuple[int, int]:
    """Returns the memory of rank 0's agent, and the storage of all spool folders."""
    status = Path(f"/proc/{job.agents()[0]}/status").read_text()
    memory = int(re.search(r"RssAnon:\s+(\d+)", status)[1]) * 1024
    return memory, sum(path.stat().st_blocks * 512 for path in job.spool.rglob("*"))


def a_million_steps(folder: Path) -> Iterator[Row]:
    job = new_job(folder, "million")
    text = "init all-until go [ repeat 1000 [ step work solve 0 sleep 0 allreduce ] ] finalize"
    process = start(job, script(text), "--metrics job.prom", 2)
    held = []
    for step in (250_000, 1_000_000):
        wait_until(lambda step=step: last_step(job) >= step, "the steps", 1200)
        held.append(held_bytes(job))
    finish(job, process)
    for index, what in enumerate(("Memory of rank 0's agent", "The spool folders")):
        early, late = (sizes[index] / 1e6 for sizes in held)
        yield Row(f"{what} after a million steps", late, "MB", "after 250,000", early, at_most=1.2)


def many_ranks(folder: Path) -> Iterator[Row]:
    ranks, steps = 16_384, 140
    work = steady(steps, 950, ranks=61)
    signs, cpu_s = watch(folder, work, ranks=ranks)
    if signs:
        raise RuntimeError(f"the healthy job gave signs: {signs}")
    yield Row(
        f"Rank 0's CPU time for a step of {ranks:,} ranks", cpu_s / steps, "s", "the step", 1, at_most=0.25
    )
    size = (folder / "watched.h5").stat().st_size / ranks / steps
    yield Row("Their trace, for a rank and step", size, "bytes", "the limit", 200, at_most=1)


def measure(folder: Path) -> Iterator[Row | Skipped]:
    for part in (
        delays,
        healthy_mpi,
        healthy_ddp,
        healthy_lammps,
        recorded_step_times,
        a_million_steps,
        many_ranks,
    ):
        yield from part(folder)
