"""Prints the table of costs in docs/python.md, as the best of five runs. Needs PyTorch and the package."""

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


def closing_cost(folder, option):
    model = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(50)))
    with tg.profile(name=option, output_dir=folder, **{option: True}) as profiler:
        for _ in range(10):
            model(torch.ones(2, 8)).sum().backward()
        began = time.thread_time_ns()
    return (time.thread_time_ns() - began) / tg.open(profiler.output).info()["windows"][-1]["events"]


def main(folder):
    costs = {"`step` of a disabled profile": nanoseconds_a_call(tg.profile(enabled=False).step)}
    with tg.profile(output_dir=folder, start_step=10**9) as profiler:
        costs["`step` outside a window"] = nanoseconds_a_call(profiler.step)
        costs["`with annotate` outside a window"] = nanoseconds_a_call(annotated)
    with tg.profile(output_dir=folder):
        costs["`with annotate` in a window"] = nanoseconds_a_call(annotated)
    for option in ("operators", "record_shapes"):
        costs[f"closing a window with `{option}`, for each event"] = min(
            closing_cost(folder, option) for _ in range(5)
        )
    print("| What | CPU time (us) |\n|---|---|")
    for what, nanoseconds in costs.items():
        print(f"| {what} | {nanoseconds / 1000:.2f} |")


if __name__ == "__main__":
    logging.getLogger("tracegather").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary)
