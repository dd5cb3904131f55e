"""The product's main job, on the demo and on a real simulation."""

import re
import shutil
import sys

import pytest
from harness import BUILD, script, traced

SCHEDULE = "--step-range step --wait 1 --warmup 2 --active 3"

MELT = """
units lj
lattice fcc 0.8442
region box block 0 6 0 6 0 6
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 1.5 2026 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0
fix 1 all nve
thermo 20
thermo_modify format float %.15g
run 200
"""


def test_the_demo_names_its_planted_rank_and_range(job):
    result = job.run([BUILD / "bin/tracegather-demo"], SCHEDULE, ranks=4)
    assert result.stderr == "" and job.files() == ["trace.h5"]
    steps = [step for step in range(24) if step % 6 >= 3]

    verdict = job.stragglers()
    assert (verdict["verdict"], verdict["matched"], verdict["unmatched"]) == ("straggler", 5 * len(steps), 0)
    finding = verdict["findings"][0]
    assert (finding["ranks"], finding["cause"], finding["pattern"]) == ([2], "data_load", "persistent")
    assert set(finding["steps"]) <= set(steps)
    assert min(verdict["ranks"], key=lambda rank: rank["wait_ns"])["rank"] == 2
    assert re.match(r"Rank 2 spends [\d.]+ ms more in data_load in ", job.tool("stragglers trace.h5").stdout)

    timeline = job.chrome()
    assert len(timeline.events) == job.info()["events"]
    assert [event.args["step"] for event in timeline.named("step", rank=1)] == steps
    assert len([name for name, _, _ in timeline.arrows if name == "message"]) == 4 * len(steps)

    # Waiting is in no node, and yet the replay takes as long as the straggler's work.
    graphs = job.chakra()
    work = [sum(node.duration for node in nodes if node.type == 4) for nodes in graphs.ranks]
    assert work.index(max(work)) == 2 and graphs.makespan() >= work[2] >= 37000 * len(steps)
    assert len(graphs.named("MPI_Allreduce", 0)) == len(steps)


def test_a_delay_that_passes_through_other_ranks_is_traced_to_its_source(job):
    chain = "on 0 [ work read 30 send 1 ] on 1 [ recv 0 send 2 ] on 2 [ recv 1 ]"
    job.run(script(f"init barrier repeat 8 [ work solve 5 {chain} barrier ] finalize"), ranks=3)
    finding = job.stragglers()["findings"][0]
    assert (finding["ranks"], finding["cause"], finding["steps"]) == ([0], "read", [])


@pytest.mark.parametrize(
    "step, cause",
    [
        ("push step allreduce on 1 [ work save 30 ] pop", "save"),
        ("on 1 [ sleep 30 ] push step allreduce pop", "(code before the window)"),
    ],
)
def test_windows_of_one_step_show_a_delay_that_follows_the_collective(job, step, cause):
    job.run(script(f"init repeat 15 [ {step} ] finalize"), "--step-range step --every 3", ranks=2)
    finding = job.stragglers()["findings"][0]
    assert (finding["ranks"], finding["cause"]) == ([1], cause)


def test_there_is_no_verdict_without_communication(job):
    job.run(script("work solve 1", "script"), ranks=2)
    verdict = job.stragglers()
    assert (verdict["verdict"], verdict["reason"]) == ("unknown", "no collective or message was recorded")


@pytest.mark.skipif(not shutil.which("lmp"), reason="LAMMPS is not installed")
def test_lammps_is_unharmed_and_fully_matched(job):
    def physics(result):
        return re.search(r"^ *Step .*?(?=^Loop time)", result.stdout, re.DOTALL | re.MULTILINE).group()

    (job.folder / "in.melt").write_text(MELT)
    command = ["lmp", "-in", "in.melt", "-log", "none"]
    untraced = physics(job.execute(["mpirun", "-n", 2, *command]))
    assert physics(job.run(command, ranks=2)) == untraced and len(untraced.splitlines()) == 12

    timeline, verdict = job.chrome(), job.stragglers()
    endpoints = [
        endpoint for event in timeline.events for endpoint in event.args.get("operations", [event.args])
    ]
    sends = len(timeline.named("MPI_Send")) + len(timeline.named("MPI_Sendrecv"))
    others = ("send", "receive", "comm_create", "comm_free", "finalize", None)
    collectives = len([endpoint for endpoint in endpoints if endpoint.get("operation") not in others]) // 2
    assert sends > 1000 and (verdict["matched"], verdict["unmatched"]) == (sends + collectives, 0)
    assert len(timeline.arrows) == sends
    assert sum(node.type == 5 for nodes in job.chakra().ranks for node in nodes) == sends


@pytest.mark.skipif(not shutil.which("lmp"), reason="LAMMPS is not installed")
def test_lammps_with_all_atoms_on_one_rank(job):
    """The atoms' region is a third of the box, and they do not leave its half in so short a run."""
    lopsided = MELT.replace(
        "region box block 0 6 0 6 0 6", "processors 2 1 1\nregion box block 0 60 0 12 0 12"
    )
    lopsided = lopsided.replace(
        "create_atoms 1 box", "region part block 5 25 0 12 0 12\ncreate_atoms 1 region part"
    )
    (job.folder / "in.melt").write_text(lopsided)
    job.run(["lmp", "-in", "in.melt", "-log", "none"], ranks=2)
    finding = job.stragglers()["findings"][0]
    assert (finding["ranks"], finding["waiters"]) == ([0], [1])
    assert finding["gain_if_balanced"] == pytest.approx(finding["gain_if_removed"] / 2, abs=0.05)


@pytest.mark.parametrize("mode", ["auto", "program", "agent"])
def test_mpi4py_hosts_the_gather(job, mode):
    program = "from mpi4py import MPI\nfor i in range(3): MPI.COMM_WORLD.Barrier()"
    job.execute(traced([sys.executable, "-c", program], f"--mpi {mode}", ranks=2))
    assert job.info()["complete"] and job.stragglers()["matched"] == 3
