"""The checks of tests/gpu/run, which has put tracegather and mpirun on PATH.

check.py BUILD_FOLDER OUTPUT_FOLDER
"""

import gzip
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import known_work

HERE = Path(__file__).resolve().parent
TRAIN = [sys.executable, HERE / "train.py"]
MEASURED = ["--step-range", "step", "--warmup", "2", "--steps", "10:60"]
DEADLINE = time.monotonic() + 280


def run(*command, limit=60, **variables):
    """Returns the command's output. It has a time limit, so that a hang costs only one check."""
    process = subprocess.Popen(
        [str(word) for word in command],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        output = process.communicate(timeout=max(min(limit, DEADLINE - time.monotonic()), 0))[0]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGTERM)  # mpirun passes the signal on to its ranks.
        raise
    assert process.returncode == 0, f"{command} ended with status {process.returncode}\n{output[-2500:]}"
    return output


def events_of(trace):
    info = json.loads(run("tracegather", "info", trace, "--json"))
    assert info["complete"] and info["dropped"] == 0 and info["devices"], info
    return json.loads(run("tracegather", "convert", trace, "--to", "chrome", "-o", "-"))["traceEvents"]


def doctor(build, output):
    return f"\n{run('tracegather', 'doctor').rstrip()}"


def cuda_program(build, output):
    run("nvcc", "-O2", "-arch=native", "-o", "known_work", HERE / "known_work.cu")
    run("tracegather", "run", "-o", output / "known_work.h5", *known_work.SCHEDULE, "--", "./known_work")
    known_work.check_windows(events_of(output / "known_work.h5"))
    run("tracegather", "convert", output / "known_work.h5", "--to", "chakra", "-o", "et")

    run("tracegather", "run", "-o", "whole.h5", "--sources", "nvtx,cuda,memory", "--", "./known_work")
    events = events_of("whole.h5")
    known_work.check_work(events, 12)
    peak = max(event["args"]["value"] for event in events if event["name"] == "GPU 0 memory")
    assert 64 << 20 <= peak < 96 << 20, peak

    run(
        "tracegather",
        "run",
        "-o",
        "detached.h5",
        *known_work.SCHEDULE,
        "--repeat",
        1,
        "--detach-cupti",
        "--",
        "./known_work",
    )
    known_work.check_work(events_of("detached.h5"), 2)
    return "counts, shapes, durations, copies, graph replays, steps and memory are right"


def raw_records(build, output):
    run(
        "./known_work",
        CUDA_INJECTION64_PATH=str(build / "tests/libsave-records.so"),
        SAVE_RECORDS_TO="records",
    )
    saved = output / "known_work.records.gz"
    saved.write_bytes(gzip.compress(Path("records").read_bytes()))
    return f"copy {saved} to tests/fixtures/, under the name of this GPU and CUDA"


def kernel_totals(events):
    kernels = [event for event in events if event.get("cat") == "kernel"]
    return Counter(kernel["name"] for kernel in kernels), sum(kernel["dur"] for kernel in kernels)


def pytorch_kernels(build, output):
    run(*TRAIN, "torch-profiler", 60, "torch.json")
    run("tracegather", "run", "-o", "torch.h5", *MEASURED, "--", *TRAIN, "plain", 60)
    their_counts, their_time = kernel_totals(json.loads(Path("torch.json").read_text())["traceEvents"])
    our_counts, our_time = kernel_totals(events_of("torch.h5"))
    assert our_counts == their_counts and our_counts, (our_counts - their_counts, their_counts - our_counts)
    assert abs(our_time / their_time - 1) <= 0.02, (our_time, their_time)
    return (
        f"{our_counts.total()} kernels in both; our total time is {our_time / their_time - 1:+.2%} of theirs"
    )


def works(*command):
    try:
        run(*command, limit=45)
    except (AssertionError, subprocess.TimeoutExpired):
        return False
    return True


def two_ranks(build, output):
    trace, mpirun = output / "two_ranks.h5", ["mpirun", "-n", 2]
    options = ["-o", trace, "--mpi", "agent", "--step-range", "step", "--steps", "5:15"]
    launch = [*mpirun, "tracegather", "run", *options, "--"]
    if not works(*launch, *TRAIN, "two-ranks", 15, "nccl"):
        assert not works(*mpirun, *TRAIN, "two-ranks", 15, "nccl"), (
            "the NCCL job fails only when it is traced"
        )
        run(*launch, *TRAIN, "two-ranks", 15, "gloo", limit=45)
        assert {event["pid"] for event in known_work.gpu_work(events_of(trace))} == {1, 2}
        return "both ranks' kernels were gathered. NCCL does not run here even untraced, and is UNTESTED"
    found = [e["args"] for e in known_work.gpu_work(events_of(trace)) if e["name"].startswith("nccl")]
    assert Counter((a["operation"], a["bytes"], a["members"], "inferred" in a) for a in found) == {
        ("all_reduce", 4096, "0-1", False): 20
    }, found
    verdict = json.loads(run("tracegather", "stragglers", trace, "--json"))
    assert (verdict["matched"], verdict["unmatched"]) == (10, 0), verdict
    assert (verdict["findings"][0]["ranks"], verdict["findings"][0]["cause"]) == ([1], "data_load"), verdict
    return "NCCL's all-reduces match, and the slow rank is found"


def python_package(build, output):
    outcomes = run(sys.executable, HERE / "check_package.py", limit=100, PYTHONPATH=str(build / "lib/python"))
    return f"\n{outcomes.rstrip()}"


def overhead(build, output):
    ours = ["tracegather", "run", "-o", "overhead.h5", "--step-range", "step", "--warmup", 2, "--steps"]
    commands = {
        "untraced": [*TRAIN, "plain", 210],
        "inside": [*ours, "10:210", "--", *TRAIN, "plain", 210],
        "outside": [*ours, "4:6", "--", *TRAIN, "plain", 210],
        "torch.profiler": [*TRAIN, "torch-profiler", 110],
    }
    # The commands alternate, and the quicker of two runs counts: other work can only slow a run.
    medians = {name: [] for name in commands}
    for _ in range(2):
        for name, command in commands.items():
            medians[name].append(statistics.median(json.loads(run(*command))))
    extra = {name: min(times) / min(medians["untraced"]) - 1 for name, times in medians.items()}
    figures = f"a step of {1000 * min(medians['untraced']):.2f} ms: " + ", ".join(
        f"{name} {extra[name]:+.1%}" for name in list(commands)[1:]
    )
    assert extra["inside"] <= extra["torch.profiler"] / 2 and extra["outside"] < 0.01, (
        f"a target was missed; {figures}"
    )
    return figures


CHECKS = [doctor, cuda_program, raw_records, pytorch_kernels, two_ranks, python_package, overhead]


def main(build, output):
    output.mkdir(parents=True, exist_ok=True)
    lines = []
    work = tempfile.mkdtemp(prefix="tracegather-gpu-")
    os.chdir(work)
    failures = 0
    for check in CHECKS:
        start = time.monotonic()
        try:
            outcome = f"passed: {check(build, output)}"
        except Exception:  # The other checks still run, since time on a GPU is scarce.
            outcome = f"FAILED\n{traceback.format_exc()[-3000:]}"
            failures += 1
        lines.append(f"{check.__name__} ({time.monotonic() - start:.0f} s) {outcome}")
        print(lines[-1], flush=True)
    (output / "results.txt").write_text("\n".join(lines) + "\n")
    shutil.rmtree(work)
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()))
