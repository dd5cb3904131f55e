"""Starts jobs under --capture monitor, and follows their alerts through --on-alert."""

import json
from collections import Counter, defaultdict, namedtuple

import h5py
from batch_tables import columns, committed
from harness import traced, wait_until

MONITOR = "--capture monitor --on-alert 'cat >> alerts.jsonl'"
KINDS = ["length", "work", "communication", "tracer", "operations"]

Summary = namedtuple("Summary", "step length values")


def alerts(job):
    path = job.folder / "alerts.jsonl"
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def await_alert(job, count=1, timeout=60):
    wait_until(lambda: len(alerts(job)) >= count, "an alert", timeout)
    return alerts(job)[count - 1]


def start(job, command, options="", ranks=None, **variables):
    return job.start(traced(command, f"{MONITOR} {options}", ranks, job.launcher), **variables)


def finish(job, process):
    """The programs run until the file `go` exists, so an alert before this came while the job ran."""
    assert process.poll() is None
    (job.folder / "go").touch()
    return job.finish(process)


def summaries(job):
    """Returns each rank's summaries as stock h5py reads them, with their values by kind and name."""
    found = defaultdict(list)
    with h5py.File(job.trace, swmr=True) as trace:
        for batch in committed(trace, "sampled_batches"):
            if not batch["summaries_count"]:
                continue
            rows = columns(trace, batch, "summaries")
            names = columns(trace, batch, "strings")["bytes"].tobytes().split(b"\0")
            own = found[int(batch["rank"])]
            for step, kind, name, value in zip(
                rows["step"].cumsum(), rows["kind"], rows["name"], rows["value"], strict=True
            ):
                if kind == 0:
                    own.append(Summary(int(step), int(value), Counter()))
                elif kind < len(KINDS):
                    own[-1].values[KINDS[kind], names[name].decode()] += int(value)
    return found
