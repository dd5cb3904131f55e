import gzip
import random
import shutil
import socket
import sys
from collections import Counter

import h5py
import pytest
from harness import ROOT, script, traced, wait_until

COMMANDS = [
    "info {}",
    "stragglers {}",
    "convert {} --to chrome -o out.json",
    "convert {} --to chakra -o out",
    "convert {} --to otf2 -o out",
    "merge {}",
]


@pytest.fixture
def recorded(job):
    job.run(
        script("init repeat 4 [ push step work 'two words' 1 allreduce pop ] finalize"),
        "--step-range step --active 1",
        2,
    )
    return job


@pytest.fixture(params=[1, 2])
def to_damage(job, request):
    """Gives a stored trace of each format, so that a seed makes the same damage in every run."""
    packed = ROOT / f"tests/fixtures/formats/{request.param}/steps.h5.gz"
    job.trace.write_bytes(gzip.decompress(packed.read_bytes()))
    # HDF5 leaks a little when its metadata is damaged.
    allowed = job.folder.parent / "allowed-leaks"
    allowed.write_text("leak:^H5\n")
    job.environment["LSAN_OPTIONS"] = f"suppressions={allowed}:print_suppressions=0"
    return job


def assert_refused(job, name, reason):
    before = job.files()
    for command in COMMANDS:
        result = job.tool(command.format(name), status=1)
        (message,) = result.stderr.splitlines()
        assert result.stdout == "" and name in message and reason in message
    assert job.files() == before


def test_the_documented_example_reads_it_with_stock_h5py(recorded):
    example = ROOT / "docs/read_trace.py"
    assert example.read_text() in (ROOT / "docs/format.md").read_text()
    totals = Counter()
    for event in recorded.chrome().events:
        totals[event.rank, event.name] += event.end - event.start
    expected = [f"{rank} {name} {total}" for (rank, name), total in sorted(totals.items())]
    assert recorded.execute([sys.executable, example, "trace.h5"]).stdout.splitlines() == expected


def test_the_specification_names_every_field(recorded):
    specification = (ROOT / "docs/format.md").read_text()
    with h5py.File(recorded.trace) as trace:
        paths = []
        trace.visit(paths.append)
        names = {*trace.attrs, *(part for path in paths for part in path.split("/") if not part.isdigit())}
        for dataset in (trace[path] for path in paths if isinstance(trace[path], h5py.Dataset)):
            names.update(dataset.dtype.names or ())
        names -= {f"{table}_{suffix}" for table in trace for suffix in ("first", "count", "chunk")}
    assert [name for name in names if f"`{name}`" not in specification] == []


def test_it_describes_its_job(recorded):
    info = recorded.info()
    assert info["hosts"] == [{"rank": rank, "host": socket.gethostname()} for rank in (0, 1)]
    assert info["command"].endswith(
        "script-mpi init repeat 4 '[' push step work 'two words' 1 allreduce pop ']' finalize"
    )
    assert (info["format_version"], info["settings"]["active"], info["settings"]["step-range"]) == (
        2,
        "1",
        "step",
    )


def test_h5py_reads_a_live_trace(job):
    process = job.start(traced(script("mark m flush announce pid await done", "script")))
    job.announced("pid", 0)
    with h5py.File(job.trace, swmr=True) as trace:
        assert trace["batches"][: trace["commits"][-1]["batches"]]["events_count"].sum() >= 1
    (job.folder / "done").touch()
    job.finish(process)


def test_the_fixture_of_format_1_opens_whole(job):
    shutil.copy(ROOT / "tests/fixtures/format-1.h5", job.trace)
    categories = [event.category for event in job.chrome().events]
    assert job.windows() == [(1, 2), (4, 5)] and categories.count("gpu_user_annotation") == 32
    assert len(categories) == job.info()["events"] + 32
    assert len(job.chrome().named("add_one")) == 24 and job.stragglers()["findings"][0]["ranks"] == [1]


def test_an_existing_trace_is_never_overwritten(job):
    job.trace.write_text("precious")
    job.run(script("mark first", "script"), "--defer")
    job.run(script("mark second", "script"))
    assert (job.folder / "trace.h5.1").read_text() == "precious" and job.counts() == {(0, "second"): 1}
    job.tool("merge trace.h5.2")
    assert [event.name for event in job.chrome(trace="trace.h5.2").events] == ["first"]


def test_a_newer_format_is_refused(recorded):
    with h5py.File(recorded.trace, "r+") as trace:
        trace.attrs["format_version"] = 3
    assert_refused(recorded, "trace.h5", "format version 3, newer than")


@pytest.mark.parametrize("kept", [0.0001, 0.3, 0.999])
def test_a_cut_off_trace_is_refused(recorded, kept):
    whole = recorded.trace.read_bytes()
    recorded.trace.write_bytes(whole[: int(len(whole) * kept)])
    assert_refused(recorded, "trace.h5", "cut off")


def test_a_cut_off_copy_of_a_live_trace_is_refused(job):
    process = job.start(traced(script("mark m flush announce pid await done", "script")))
    job.announced("pid", 0)
    live = job.trace.read_bytes()
    (job.folder / "done").touch()
    job.finish(process)
    wait_until(lambda: not job.agents(), "the agent")
    for kept in (len(live) // 4, len(live) // 2, len(live) - 100):
        (job.folder / "cut.h5").write_bytes(live[:kept])
        assert_refused(job, "cut.h5", "cut off")


def test_other_files_are_refused(job):
    (job.folder / "empty").touch()
    (job.folder / "text").write_text('{"traceEvents": []}' * 9)
    with h5py.File(job.folder / "other.h5", "w") as other:
        other["x"] = [1]
    for name in ("empty", "text", "other.h5"):
        assert_refused(job, name, "not a tracegather trace")
    assert_refused(job, "absent", "No such file")


def test_wrong_values_in_a_trace_never_crash_a_reader(to_damage):
    generator, original = random.Random(2026), to_damage.trace.read_bytes()
    statuses = Counter()
    for _ in range(25):
        to_damage.trace.write_bytes(original)
        with h5py.File(to_damage.trace, "r+") as trace:
            paths = []
            trace.visit(paths.append)
            filled = [path for path in paths if isinstance(trace[path], h5py.Dataset) and len(trace[path])]
            dataset = trace[generator.choice(filled)]
            rows = dataset[:]
            numbers = [name for name in rows.dtype.names or () if rows.dtype[name].kind != "S"]
            values = rows[generator.choice(numbers)] if numbers else rows
            # Most rows of a deflated table may be padding.
            row = 0 if dataset.compression else generator.randrange(len(rows))
            values[row] ^= generator.choice([1, 2, 100, 127])
            dataset[:] = rows
        statuses.update(
            to_damage.tool(command.format("trace.h5"), status=None).returncode for command in COMMANDS[1:4]
        )
    assert set(statuses) <= {0, 1} and statuses[1] > 0


def test_wrong_bytes_in_a_trace_never_crash_a_reader(to_damage):
    generator, original = random.Random(7), to_damage.trace.read_bytes()
    used = [index for index, byte in enumerate(original) if byte]
    statuses = Counter()
    for turn in range(20):
        data = bytearray(original)
        for index in generator.choices(used, k=generator.choice([1, 3, 20])):
            data[index] = generator.randrange(256)
        to_damage.trace.write_bytes(data)
        result = to_damage.tool(COMMANDS[turn % len(COMMANDS)].format("trace.h5"), status=None)
        assert result.returncode == 0 or "trace.h5" in result.stderr
        statuses[result.returncode] += 1
    assert set(statuses) == {0, 1}
