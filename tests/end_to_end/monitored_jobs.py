"""Starts jobs under --capture monitor, and follows their alerts through --on-alert."""

import json

from harness import traced, wait_until

MONITOR = "--capture monitor --on-alert 'cat >> alerts.jsonl'"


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
