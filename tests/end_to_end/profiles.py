"""Inputs for the exports and the summary: the sample data, and small torch.profiler traces made here."""

import json

import pytest
from harness import SAMPLES

DATA = SAMPLES
needs_samples = pytest.mark.samples
EPOCH = 1_700_000_000_000_000

# These are all the odd files except the one that `import` refuses.
ODD_CASES = sorted(path.name for path in DATA.glob("odd/*") if path.name != "same_rank_twice")


def host(name, start, length, category="user_annotation", thread=11, **args):
    """Times are whole microseconds."""
    row = {"ph": "X", "cat": category, "name": name, "pid": 4000, "tid": thread}
    return row | {"ts": EPOCH + start, "dur": length, "args": args}


def launch(number, start, length=2, name="cudaLaunchKernel", thread=11):
    return host(name, start, length, "cuda_runtime", thread, correlation=number)


def kernel(name, number, start, length, stream=7, device=0, category="kernel", **args):
    args |= {"correlation": number, "stream": stream, "device": device}
    return host(name, start, length, category, stream, **args) | {"pid": device}


def collective(number, start, length, members, stream=20, name="allreduce", elements=1000, **args):
    args |= {
        "Collective name": name,
        "In msg nelems": elements,
        "Out msg nelems": elements,
        "dtype": "Float",
        "Group size": len(members),
        "Process Group Name": "-".join(map(str, members)),
        "Process Group Ranks": str(list(members)),
    }
    return kernel(f"ncclDevKernel_{name}", number, start, length, stream, **args)


def write(folder, *ranks):
    folder.mkdir(parents=True)
    for rank, events in enumerate(ranks):
        document = {"distributedInfo": {"rank": rank, "world_size": len(ranks)}, "traceEvents": events}
        (folder / f"rank{rank}.json").write_text(json.dumps(document))


def load(job, *ranks):
    """Imports a list of events for each rank as the job's trace."""
    write(job.folder / "profiles", *ranks)
    job.tool("import profiles -o trace.h5")


def load_sample(job, name):
    job.tool(f"import {DATA / name} -o trace.h5")
