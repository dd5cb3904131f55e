"""Measures the true error of clock alignment, with every rank on a clock of its own that drifts by 100 ppm.

After tests/run: tests/isolated build/venv/bin/python tests/bench/clocks.py
"""

import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "end_to_end"))

import clock_truth
from harness import Job

TARGET_NS = 5000
# A probe's true time is known only to lie between two readings. Those further apart than this say too little.
WIDEST_PROBE_NS = 3000


def measure(ranks, mode, program):
    with tempfile.TemporaryDirectory() as folder:
        job = Job(Path(folder))
        probes = [
            probe for probe in clock_truth.run(job, ranks, mode, program, drift=True, probes=20) if probe[0]
        ]
        bounds = {clock["rank"]: clock["error_ns"] for clock in job.info()["clocks"]}
    errors = [most for _, least, most in probes if most - least <= WIDEST_PROBE_NS]
    respected = all(least <= bounds[rank] for rank, least, _ in probes)
    print(
        f"| {ranks} | `{mode}` | {len(errors)} of {len(probes)} | {statistics.median(errors) / 1000:.1f} "
        f"| {max(errors) / 1000:.1f} | {max(bounds.values()) / 1000:.1f} | {'yes' if respected else 'NO'} |",
        flush=True,
    )
    return respected and max(errors) <= TARGET_NS


if reason := clock_truth.why_impossible():
    sys.exit(reason)
print("| Ranks | `--mpi` | Probes used | Median error (us) | Worst error (us) ", end="")
print("| Widest bound (us) | Bound held |")
print("|---|---|---|---|---|---|---|")
hosts = [("program", "script-mpi"), ("agent", "script"), ("auto", "script")]
results = [measure(ranks, mode, program) for ranks in (2, 8, 32) for mode, program in hosts]
sys.exit(0 if all(results) else f"the target of {TARGET_NS} ns was missed")
