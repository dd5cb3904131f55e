"""Every MPI call is recorded with the place in the program that made it."""

import re
from itertools import groupby

import h5py
import numpy as np
import pytest
from batch_tables import columns
from harness import ROOT
from mpis import on

PROGRAMS = ROOT / "tests/programs"


def strings_of(trace, batch):
    return columns(trace, batch, "strings")["bytes"].tobytes().decode().split("\0")


def recorded_sites(job):
    """Returns rank 1's MPI calls with their sites' function, file, line and offset, each repeat once."""
    places, frames, calls = {}, {}, []
    with h5py.File(job.trace) as trace:
        for batch in trace["sampled_batches"]:
            if batch["rank"] == 1 and batch["places_count"]:
                strings, rows = strings_of(trace, batch), columns(trace, batch, "places")
                for i, number in enumerate(np.cumsum(rows["id"])):
                    named = strings[rows["function"][i]], strings[rows["file"][i]]
                    places[number] = (*named, int(rows["line"][i]), int(rows["offset"][i]))
            if batch["rank"] == 1 and batch["frames_count"]:
                rows = columns(trace, batch, "frames")
                frames |= zip(np.cumsum(rows["id"]), rows["place"], strict=True)
        for batch in trace["batches"]:
            if batch["rank"] == 1 and batch["events_count"]:
                strings, rows = strings_of(trace, batch), columns(trace, batch, "events")
                names = [strings[name] for name in rows["name"]]
                calls += zip(np.cumsum(rows["start"]), names, rows["site"], strict=True)
    assert not any(site for _, name, site in calls if not name.startswith("MPI_"))
    in_order = [(name, site) for _, name, site in sorted(calls) if name.startswith("MPI_")]
    return [(name, *places[frames[site]]) for (name, site), _ in groupby(in_order)]


def written_sites(source, inner, outer):
    """Returns the calls of the source's two functions, as they are written."""
    found = ([], [])
    function = 0
    for number, line in enumerate((PROGRAMS / source).read_text().splitlines(), 1):
        function += line.startswith(("int main", "program"))
        if call := re.match(r"\s*(?:call )?(MPI_\w+)\(", line):
            found[function].append((call[1], (inner, outer)[function], str(PROGRAMS / source), number))
    return found


def sites_of_c():
    exchange, main = written_sites("sites.c", "exchange", "main")
    return main[:2] + 3 * [main[2], *exchange, main[3]] + main[4:]


@on("open_mpi", "mpich")
def test_c(job, mpi):
    job.run([mpi.build("sites.c", "-g")], "--sources mpi", ranks=2)
    assert [site[:4] for site in recorded_sites(job)] == sites_of_c()


@on("open_mpi")
def test_stripped_sites_can_be_resolved_later(job, mpi):
    program = mpi.build("sites.c", "-g")
    job.execute(["strip", "-o", "../stripped", program])
    job.run(["../stripped"], "--sources mpi", ranks=2)
    sites = recorded_sites(job)
    assert {site[1:4] for site in sites} == {("", "", 0)}
    resolved = job.execute(["addr2line", "-e", program, *(hex(site[4]) for site in sites)]).stdout
    assert re.findall(r"sites\.c:(\d+)", resolved) == [str(site[3]) for site in sites_of_c()]


@on("open_mpi", "mpich")
@pytest.mark.parametrize("binding", ["MPIF", "USE_MPI", "USE_F08"])
def test_fortran_sites_are_the_programs_and_not_the_bindings(job, mpi, binding):
    job.run([mpi.build("sites.F90", "-g", f"-D{binding}")], "--sources mpi", ranks=2)
    exchange, main = written_sites("sites.F90", "halo::exchange", "sites")
    expected = [main[0], *3 * [main[1], *exchange, main[2]], main[3]]
    assert [site[:4] for site in recorded_sites(job)] == expected
