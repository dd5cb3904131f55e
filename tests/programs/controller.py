"""A controller and its long-lived workers, which never talk to each other, as in verl.

    controller.py MODE SLOW_PHASE DELAY_MS CONTROLLER_MS [STEPS]

MODE is "stepping" for one profile, or "restarting" for one in each step, perhaps with "-discrete".
Worker 1 takes DELAY_MS longer in SLOW_PHASE. The controller works for CONTROLLER_MS after each phase, and
prints how many seconds the steps took, and how many of those it waited for phases.
"""

import multiprocessing
import os
import sys
import time

PHASES = {"generate": 0.020, "compute_log_prob": 0.008, "update_actor": 0.014}
WORKERS = 3


def serve(rank, pipe, is_discrete):
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(WORKERS), LOCAL_RANK=str(rank))
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(os.getppid()))
    import tracegather as tg

    profiler = tg.profile(discrete=is_discrete)
    for method, *arguments in iter(pipe.recv, None):
        if method in PHASES:
            with tg.annotate(method):
                time.sleep(*arguments)
        else:
            getattr(profiler, method)(*arguments)
        pipe.send(None)


def control(mode, slow_phase, delay_ms, controller_ms, steps=8):
    pipes, workers = [], []
    for rank in range(WORKERS):
        own, theirs = multiprocessing.Pipe()
        pipes.append(own)
        workers.append(multiprocessing.Process(target=serve, args=(rank, theirs, mode.endswith("discrete"))))
        workers[-1].start()

    def call(*requests):
        began = time.perf_counter()
        for rank, pipe in enumerate(pipes):
            pipe.send(requests[rank % len(requests)])
        for pipe in pipes:
            pipe.recv()
        return time.perf_counter() - began

    in_steps = in_phases = 0
    for step in range(int(steps)):
        call(("start", step) if step == 0 or mode.startswith("restarting") else ("step",))
        began = time.perf_counter()
        for phase, seconds in PHASES.items():
            delay = float(delay_ms) / 1000 if phase == slow_phase else 0
            in_phases += call((phase, seconds), (phase, seconds + delay), (phase, seconds))
            time.sleep(float(controller_ms) / 1000)
        in_steps += time.perf_counter() - began
        if mode.startswith("restarting") or step == int(steps) - 1:
            call(("stop",))
    for pipe, worker in zip(pipes, workers, strict=True):
        pipe.send(None)
        worker.join()
    print(in_steps, in_phases)


if __name__ == "__main__":
    control(*sys.argv[1:])
