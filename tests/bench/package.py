"""Prints the table of costs in docs/python.md, as the best of five runs. Needs PyTorch and the package."""

import gc
import logging
import tempfile
import time

import torch
import tracegather as tg


def nanoseconds_a_call(function, calls=100_000):
    def run():
        began = time.thread_time_ns()
        for _ in range(calls):
            function()
        return (time.thread_time_ns() - began) / calls

    return min(run() for _ in range(5))


def annotated():
    with tg.annotate("forward"):
        pass


def train():
    model = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(50)))
    for _ in range(10):
        model(torch.ones(2, 8)).sum().backward()


def closing_costs(folder, option):
    """Returns what an event costs the training thread: with us, and with torch.profiler alone."""
    gc.collect()
    with tg.profile(name=option, output_dir=folder, **{option: True}) as profiler:
        train()
        began = time.thread_time_ns()
    ours = time.thread_time_ns() - began
    gc.collect()
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, record_shapes=option == "record_shapes") as alone:
        train()
        began = time.thread_time_ns()
    alone.export_chrome_trace(f"{folder}/alone.json")
    theirs = time.thread_time_ns() - began
    events = tg.open(profiler.output).info()["windows"][-1]["events"]
    return ours / events, theirs / events


def main(folder):
    costs = {"`step` of a disabled profile": nanoseconds_a_call(tg.profile(enabled=False).step)}
    with tg.profile(output_dir=folder, start_step=10**9) as profiler:
        costs["`step` outside a window"] = nanoseconds_a_call(profiler.step)
        costs["`with annotate` outside a window"] = nanoseconds_a_call(annotated)
    with tg.profile(output_dir=folder):
        costs["`with annotate` in a window"] = nanoseconds_a_call(annotated)
    for option in ("operators", "record_shapes"):
        ours, theirs = zip(*(closing_costs(folder, option) for _ in range(5)), strict=True)
        costs[f"closing a window with `{option}`, for each event"] = min(ours)
        costs[f"torch.profiler's own stop and export with `{option}`, for each event"] = min(theirs)
    print("| What | CPU time (us) |\n|---|---|")
    for what, nanoseconds in costs.items():
        print(f"| {what} | {nanoseconds / 1000:.2f} |")


if __name__ == "__main__":
    logging.getLogger("tracegather").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary)
