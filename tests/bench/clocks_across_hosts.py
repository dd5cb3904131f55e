"""Measures the true error of clock alignment between two hosts, over TCP and over links with delay.

After tests/run: build/venv/bin/python tests/bench/clocks_across_hosts.py
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "end_to_end"))

import clock_truth
from harness import Job, script, traced
from hosts import Hosts, are_possible

RUNS = 5


def probe(delays):
    """Returns the far rank's bound, and the least that each probe's error can be."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as disks:
        job = Job(Path(folder))
        hosts = Hosts(job, Path(disks))
        try:
            hosts.boot(2, {"node1": delays})
            job.execute(hosts.mpirun(traced(script("init repeat 20 [ truth sleep 100 barrier ] finalize"))))
        finally:
            hosts.shut_down()
        errors = [least for rank, least, _ in clock_truth.probes_of(job) if rank == 1]
        return job.info()["clocks"][1]["error_ns"], errors


def measure(delays):
    runs = [probe(delays) for _ in range(RUNS)]
    bounds = [bound / 1000 for bound, _ in runs]
    held = [error <= bound for bound, errors in runs for error in errors]
    worst = max(max(errors) for _, errors in runs) / 1000
    link = "{} and {}".format(*delays) if delays else "none"
    print(
        f"| {link} | {worst:,.0f} | {min(bounds):,.0f} to {max(bounds):,.0f} | {sum(held)} of {len(held)} |",
        flush=True,
    )
    return all(held)


if not are_possible():
    sys.exit("this system does not allow the namespaces that the hosts are made of")
print("| Delay there and back (ms) | Worst error (us) | Bounds (us) | Probes within their bound |")
print("|---|---|---|---|")
results = [measure(delays) for delays in (None, (2, 2), (6, 0), (0, 6))]
sys.exit(0 if all(results) else "a bound did not hold")
