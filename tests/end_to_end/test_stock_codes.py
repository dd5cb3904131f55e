"""Debian's GROMACS and Quantum ESPRESSO give their untraced results, with every operation matched."""

import re

from test_other_programs import required

WATER = """
#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spc.itp"
[ system ]
water
[ molecules ]
SOL 1728
"""
DYNAMICS = """
integrator = md
dt = 0.002
nsteps = 60
coulombtype = PME
rcoulomb = 0.9
rvdw = 0.9
nstenergy = 20
gen-vel = yes
gen-seed = 2026
"""

PSEUDOPOTENTIAL = """&input title='Si', zed=14, rel=0, config='[Ne] 3s2 3p2', iswitch=3, dft='PZ' /
&inputp pseudotype=1, file_pseudopw='Si.UPF', lloc=1, tm=.true. /
2
3S 1 0 2.00 0.00 2.20 2.20
3P 2 1 2.00 0.00 2.20 2.20
"""
SILICON = """&control pseudo_dir='.', outdir='.' /
&system ibrav=2, celldm(1)=10.2, nat=2, ntyp=1, ecutwfc=16 /
&electrons /
ATOMIC_SPECIES
Si 28.086 Si.UPF
ATOMIC_POSITIONS alat
Si 0 0 0
Si 0.25 0.25 0.25
K_POINTS automatic
2 2 2 1 1 1
"""


def check_matching(job, at_least):
    info, verdict = job.info(), job.stragglers()
    assert (info["complete"], info["dropped"], verdict["unmatched"]) == (True, 0, 0)
    assert verdict["matched"] > at_least and "cannot be seen" not in verdict.get("reason", "")


def test_gromacs(job):
    job.environment |= {"OMP_NUM_THREADS": "1", "GMX_MAXBACKUP": "-1"}
    (job.folder / "topol.top").write_text(WATER)
    (job.folder / "grompp.mdp").write_text(DYNAMICS)
    job.execute(
        [
            required("gmx"),
            "genconf",
            "-f",
            "/usr/share/gromacs/top/spc216.gro",
            "-nbox",
            2,
            2,
            2,
            "-o",
            "conf.gro",
        ]
    )
    job.execute(["gmx", "grompp"])
    command = ["gmx_mpi", "mdrun", "-reprod", "-pin", "off"]
    job.execute(["mpirun", "-n", 2, *command, "-c", "untraced.gro"])
    job.run([*command, "-c", "traced.gro"], ranks=2)
    assert (job.folder / "traced.gro").read_text() == (job.folder / "untraced.gro").read_text()
    check_matching(job, 300)


def test_quantum_espresso(job):
    def energies(result):
        return re.findall(r"total energy += +(\S+) Ry", result.stdout)

    job.environment["OMP_NUM_THREADS"] = "1"
    job.execute(["mpirun", "-n", 1, required("ld1.x")], stdin=PSEUDOPOTENTIAL)
    (job.folder / "silicon.in").write_text(SILICON)
    command = ["pw.x", "-in", "silicon.in"]
    untraced = energies(job.execute(["mpirun", "-n", 2, *command]))
    assert energies(job.run(command, ranks=2)) == untraced and len(untraced) > 2
    check_matching(job, 1000)
