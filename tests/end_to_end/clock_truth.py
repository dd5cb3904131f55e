"""Runs ranks on clocks of their own, and compares their aligned times with the truth."""

import shlex
import shutil
import subprocess

from harness import ROOT, script, traced
from hosts import SHIFT_SECONDS
from needs import not_applicable

UNSHARE = ["unshare", "--time"]
DRIFTING = shlex.quote(str(ROOT / "tests/programs/drifting"))

# Rank 0 keeps the machine's clock. The others run 100 ppm fast or slow, alternately.
OWN_CLOCK = """
clock=$((OMPI_COMM_WORLD_RANK / {sharing}))
[ $clock = 0 ] && exec "$@"
[ $((clock % 2)) = 1 ] && rate=1.0001 || rate=0.9999
exec unshare --time --fork --monotonic=$((clock * {shift})) {drift} "$@"
"""


def why_impossible():
    if not shutil.which("faketime"):
        return "faketime is not installed"
    if subprocess.run([*UNSHARE, "true"], capture_output=True, check=False).returncode != 0:
        return not_applicable("this system allows no time namespaces")
    return None


def run(job, ranks, mode, program, drift, sharing=1, probes=10):
    """Gives, for each probe, its rank, and the lower and upper bounds that it puts on the error."""
    wrapper = OWN_CLOCK.format(sharing=sharing, shift=SHIFT_SECONDS, drift=f"{DRIFTING} $rate" * drift)
    command = script(f"init repeat {probes} [ truth sleep 100 barrier ] truth finalize", program)
    job.execute(["mpirun", "-n", ranks, "sh", "-c", wrapper, "sh", *traced(command, f"--mpi {mode}")])
    return probes_of(job, sharing)


def probes_of(job, sharing=1):
    timeline = job.chrome()
    truths = [event for event in timeline.events if event.name.startswith("truth")]
    for probe, truth in zip(timeline.named("probe"), truths, strict=True):
        shift = probe.rank // sharing * SHIFT_SECONDS * 10**9
        before, after = (int(word) - shift for word in truth.name.split()[1:])
        aligned = timeline.origin + probe.start
        yield probe.rank, max(before - aligned, aligned - after, 0), max(aligned - before, after - aligned)
