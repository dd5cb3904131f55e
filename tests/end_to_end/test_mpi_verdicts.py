"""The verdict on jobs whose ranks meet in other ways than messages and plain collectives."""

import os
import tempfile

import pytest
from harness import wait_until
from mpis import having, on

WAYS = ["fence", "epoch", "lock", "file", "persistent", "spin", "finalize"]


def check_rank_1_is_late(job, mpi, way):
    assert job.run([mpi.build("meetings.c"), way, 1], ranks=2).stderr == ""
    verdict = job.stragglers()
    finding = verdict["findings"][0]
    assert (verdict["verdict"], verdict["unmatched"]) == ("straggler", 0)
    assert (finding["ranks"], finding["mechanism"], finding["cause"]) == ([1], "blocked", "work")
    # It sleeps 80 ms longer in each of 12 steps, however long the rest takes on a busy machine.
    assert finding["gain_if_removed"] * verdict["replay"]["measured_ns"] == pytest.approx(12 * 80e6, rel=0.25)


@on("open_mpi", "mpich", "standard_abi")
@pytest.mark.parametrize("way", WAYS)
def test_the_late_rank_is_named(job, mpi, way):
    check_rank_1_is_late(job, mpi, way)


@on("open_mpi")
def test_a_rank_that_sleeps_between_its_tests_waits(job, mpi):
    check_rank_1_is_late(job, mpi, "naps")


@having("partitioned")
def test_a_late_partition(job, mpi):
    check_rank_1_is_late(job, mpi, "partitions")


@on("open_mpi_5", "mpich_5")
def test_two_sessions_in_a_row(job, mpi):
    job.run([mpi.build("meetings.c"), "sessions", 1], ranks=2)
    verdict = job.stragglers()
    late = [finding for finding in verdict["findings"] if finding["ranks"] == [1]]
    saved = sum(finding["gain_if_removed"] for finding in late) * verdict["replay"]["measured_ns"]
    assert saved == pytest.approx(12 * 80e6, rel=0.25)


@on("mpich")
def test_a_passive_target_that_stays_out_of_mpi(job, mpi):
    """This MPI completes an access only while its target is in a call."""
    check_rank_1_is_late(job, mpi, "fetched-flag")


@on("open_mpi")
@pytest.mark.parametrize(
    "way, calls",
    [
        ("unseen", ("MPI_Wait",)),
        ("flag", ("MPI_Win_sync",)),
        # These calls are so short that they add up to a notable time only on a core of their own.
        pytest.param("fetched-flag", ("MPI_Fetch_and_op", "MPI_Win_flush"), marks=pytest.mark.alone),
    ],
)
def test_time_in_an_unseen_call_is_not_blamed_and_gives_no_all_clear(job, mpi, way, calls):
    # A rank that spins on a flag spools half a million calls in each step, which a busy disk would hold up.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        job.run([mpi.build("meetings.c"), way, 1, 3], f"--spool-dir {memory}", ranks=2)
        wait_until(lambda: not os.listdir(memory), "the spool folders' removal")
    verdict = job.stragglers()
    assert (verdict["verdict"], verdict["findings"]) == ("unknown", [])
    doubt, call = verdict["reason"].split(", mostly in ")
    assert doubt.endswith("it cannot be seen for whom they wait") and call in calls
