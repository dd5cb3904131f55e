"""The Python package's parts that need a GPU. Needs PyTorch, and the package on the path.

Each check is a job of its own, since what matters is the order in which CUDA, PyTorch's profiler and ours
start. Exits with 0 if all pass.
"""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import tracegather as tg

KERNELS_A_STEP = 3


def train(profiler, steps):
    """CUDA has started before the profile does, as in most programs."""
    x = torch.ones(1 << 20, device="cuda")
    torch.cuda.synchronize()
    with profiler:
        for _ in range(steps):
            with torch.cuda.nvtx.range("from torch"), tg.annotate("work"):
                for _ in range(KERNELS_A_STEP):
                    x.sin_()
            profiler.step()
    return tg.open(profiler.output)


def expect(found, wanted, what):
    if found != wanted:
        sys.exit(f"{what}: {found} in place of {wanted}")


def spans(trace, kind, words):
    events = trace.events(kinds=kind)
    rows = zip(events["name"], events["step"].tolist(), events["start"], events["duration"], strict=True)
    return [(step, start, start + duration) for name, step, start, duration in rows if words in name]


def expect_all_kernels(trace, steps):
    found = [step for step, _, _ in spans(trace, "kernel", "sin")]
    expect(found, sorted(steps * KERNELS_A_STEP), "the steps of the kernels")
    expect(trace.info()["dropped"], 0, "dropped events")


def kernels_and_torchs_nvtx_ranges():
    trace = train(tg.profile(schedule=tg.schedule(wait=1, warmup=1, active=2)), 8)
    expect_all_kernels(trace, [2, 3, 6, 7])
    expect(
        [step for step, _, _ in spans(trace, "range", "from torch")], [2, 3, 6, 7], "torch.cuda.nvtx's steps"
    )


def operators_beside_cupti_and_on_its_clock():
    trace = train(
        tg.profile(schedule=tg.schedule(warmup=1, active=1), record_shapes=True, profile_memory=True), 6
    )
    expect_all_kernels(trace, [1, 3, 5])
    operators, launches = (
        spans(trace, "operator", "aten::sin_"),
        spans(trace, "cuda_runtime", "cudaLaunchKernel"),
    )
    pairs = zip(operators, launches, spans(trace, "kernel", "sin"), strict=True)
    in_order = [op[1] < launch[1] < launch[2] < op[2] and op[1] < kernel[1] for op, launch, kernel in pairs]
    expect(in_order, [True] * 3 * KERNELS_A_STEP, "whether each launch lies in its operator")


def discrete_windows_hold_their_kernels():
    trace = train(tg.profile(start_step=1, end_step=3, discrete=True), 4)
    expect_all_kernels(trace, [1, 2])
    expect(trace.events(kinds="kernel")["window"].tolist(), sorted([0, 1] * KERNELS_A_STEP), "their windows")


def memory_snapshots_on_schedule_and_out_of_memory():
    try:
        with tg.profile(
            schedule=tg.schedule(every=2), memory_snapshots="memory", snapshot_entries=7
        ) as profiler:
            for _ in range(2):
                for _ in range(10):
                    torch.ones(1000, device="cuda")
                profiler.step()
            torch.empty(1 << 45, dtype=torch.uint8, device="cuda")
    except torch.cuda.OutOfMemoryError:
        pass
    else:
        sys.exit("the out-of-memory error was not raised again")
    for stem, last_action in (("rank0-step1-window0", "free_completed"), ("rank0-step2-oom", "oom")):
        history = pickle.loads(Path(f"memory/{stem}.pickle").read_bytes())["device_traces"][0]
        expect(len(history), 7, f"the entries of {stem}")
        expect(
            last_action in [entry["action"] for entry in history], True, f"whether {stem} has {last_action}"
        )
        expect("Allocated memory" in Path(f"memory/{stem}.txt").read_text(), True, "whether it has a summary")


CHECKS = (
    kernels_and_torchs_nvtx_ranges,
    operators_beside_cupti_and_on_its_clock,
    discrete_windows_hold_their_kernels,
    memory_snapshots_on_schedule_and_out_of_memory,
)


def passes(check, wrapper):
    with tempfile.TemporaryDirectory() as folder:
        command = [*wrapper, sys.executable, Path(__file__).resolve(), check.__name__]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60, check=False)
    print("ok    " if done.returncode == 0 else "FAILED", *wrapper[:2], check.__name__.replace("_", " "))
    if done.returncode != 0:
        print(done.stdout + done.stderr)
    return done.returncode == 0


def main():
    if len(sys.argv) > 1:
        return {check.__name__: check for check in CHECKS}[sys.argv[1]]()
    results = [passes(check, []) for check in CHECKS]
    results.append(passes(operators_beside_cupti_and_on_its_clock, ["tracegather", "run", "--"]))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
