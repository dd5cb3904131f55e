"""Many ranks and large windows."""

import re
from pathlib import Path

import batch_tables
import h5py
import pytest
from harness import PROGRAMS, TRACEGATHER, messages, script, traced


@pytest.mark.parametrize("ranks, mode, program", [(64, "program", "script-mpi"), (19, "agent", "script")])
def test_many_ranks_gather_in_groups(job, ranks, mode, program):
    """Some ranks have more than a round can carry, one is left out, and the last group may be short."""
    heavy = " ".join(f"on {rank} [ repeat 3 [ noise 3500000 ] ]" for rank in (0, 7, 8, ranks - 1))
    text = f"init repeat 2 [ start mark m stop ] flush start {heavy} stop finalize"
    options = f"--mpi {mode} --capture api --sources nvtx --ranks 0-15,17-{ranks - 1}"
    result = job.run(script(text, program), options, ranks)
    assert (result.stdout, messages(result), job.files()) == ("flush 0\n" * ranks, [], ["trace.h5"])
    info, marks = job.info(), job.chrome("--windows 0,1").named("m")
    assert sorted(mark.rank for mark in marks) == sorted(2 * [rank for rank in range(ranks) if rank != 16])
    with h5py.File(job.trace) as trace:
        batches = trace["batches"][:]
    heavy_ranks = batches["rank"][batches["strings_count"] > 3500000]
    assert (info["complete"], info["dropped"], set(heavy_ranks)) == (True, 0, {0, 7, 8, ranks - 1})


def peaks_of_rank_0(job, megabytes):
    """In kilobytes, of its program and its agent. Rank 0 records nothing, so this is the gather's alone."""
    text = f"init start repeat {megabytes} [ noise 1000000 ] stop flush announce pid await go finalize"
    options = "--capture api --spool-limit 2G --sources nvtx --ranks 1-2 --timeout 120"
    process = job.start(traced(script(text), options, ranks=3))
    pids = [job.announced("pid", 0, timeout=240), job.agents()[0]]
    peaks = [int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) for pid in pids]
    (job.folder / "go").touch()
    job.finish(process)
    for name in ("go", "pid.0"):
        (job.folder / name).unlink()
    return peaks


def test_a_window_of_more_than_2_gib_takes_no_more_of_rank_0s_memory(job):
    small = peaks_of_rank_0(job, 20)
    large = peaks_of_rank_0(job, 1100)
    # How much of a round's 8 MiB the small window fills depends on timing.
    assert all(after < before + 12288 for before, after in zip(small, large, strict=True)), (small, large)
    info = job.info()
    assert (info["complete"], info["dropped"], len(info["windows"])) == (True, 0, 1)
    with h5py.File(job.trace) as trace:
        last = trace["batches"][:][trace["batches"]["strings_count"] > 1000000][-1]
        text = batch_tables.columns(trace, last, "strings")["bytes"]
        assert trace["strings/32768/bytes"].id.get_storage_size() > 2**31
    assert {len(name) for name in text.tobytes().split(b"\0") if len(name) > 100} == {1000000}
    job.trace.unlink()


def test_a_reader_reads_only_the_part_that_it_is_asked_for(job):
    """Every other batch is spoilt first."""
    job.execute([PROGRAMS / "large-job", 16, 15, "trace.h5"])
    selection = "--ranks 5 --windows 1"
    before, info = job.chrome(selection).events, job.info()
    with h5py.File(job.trace) as trace:
        spoilt = [
            chunk
            for batch in trace["batches"]
            if batch["events_count"] and (batch["rank"], batch["window"]) != (5, 1)
            for chunk in batch_tables.first_chunks(trace, batch, "events")
        ]
    with open(job.trace, "r+b") as file:
        for chunk in spoilt:
            file.seek(chunk.byte_offset)
            file.write(b"\xff" * chunk.size)
    assert job.info() == info and job.chrome(selection).events == before and len(before) >= 1220
    assert "damaged" in job.execute([TRACEGATHER, "summary", "trace.h5"], status=1).stderr
