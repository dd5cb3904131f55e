"""The verdict on jobs whose ranks meet in other ways than messages and plain collectives."""

import pytest
from mpis import having, on

WAYS = ["fence", "epoch", "lock", "file", "persistent", "spin", "finalize"]


def check_rank_1_is_late(job, mpi, way):
    assert job.run([mpi.build("meetings.c"), way, 1], ranks=2).stderr == ""
    verdict = job.stragglers()
    finding = verdict["findings"][0]
    assert (verdict["verdict"], verdict["unmatched"]) == ("straggler", 0)
    assert (finding["ranks"], finding["cause"]) == ([1], "(unannotated code)")
    # It sleeps 40 ms longer in each of 12 steps, however long the rest takes on a busy machine.
    assert finding["gain_if_removed"] * verdict["replay"]["measured_ns"] == pytest.approx(12 * 40e6, rel=0.25)


@on("open_mpi", "mpich", "standard_abi")
@pytest.mark.parametrize("way", WAYS)
def test_the_late_rank_is_named(job, mpi, way):
    check_rank_1_is_late(job, mpi, way)


@having("partitioned")
def test_a_late_partition(job, mpi):
    check_rank_1_is_late(job, mpi, "partitions")


@on("open_mpi", "mpich")
def test_time_in_an_unseen_call_is_not_blamed_and_gives_no_all_clear(job, mpi):
    job.run([mpi.build("meetings.c"), "unseen", 1], ranks=2)
    verdict = job.stragglers()
    assert (verdict["verdict"], verdict["findings"]) == ("unknown", [])
    assert verdict["reason"].endswith("it cannot be seen for whom they wait, mostly in MPI_Wait")
