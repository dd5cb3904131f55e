"""Earlier revisions keep opening, later ones open as far as they are known, and small windows stay small."""

import gzip
import hashlib
import json
import sys
import time
from collections import Counter

import batch_tables
import h5py
import numpy as np
import pytest
from harness import PROGRAMS, ROOT, messages, script, traced
from python_jobs import program, reports

FIXTURES = ROOT / "tests/fixtures/formats"
STORED = sorted(str(path.relative_to(FIXTURES)).removesuffix(".h5.gz") for path in FIXTURES.glob("*/*.h5.gz"))
NEWEST = max(int(name.split("/")[0]) for name in STORED)
UNKNOWN = 200  # No enum has come near this number.


def restore(job, name):
    """Gives the fixture the name under which it was recorded, since an export may quote that."""
    path = job.folder / f"{name.split('/')[1]}.h5"
    path.write_bytes(gzip.decompress((FIXTURES / f"{name}.h5.gz").read_bytes()))
    return path


def digests_of_exports(job, trace):
    folder = job.folder / "exports"
    folder.mkdir(exist_ok=True)
    for export in ("chrome", "perfetto", "kineto", "chakra"):
        job.tool(f"convert {trace.name} --to {export} -o exports/{export}")
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def recorded_digests(name):
    return dict(reversed(line.split()) for line in (FIXTURES / f"{name}.sha256").read_text().splitlines())


def schema_of(path):
    found = {}

    def add(name, item):
        if isinstance(item, h5py.Dataset):
            found[name] = item.dtype, item.chunks

    with h5py.File(path) as trace:
        trace.visititems(add)
        return found, sorted(trace.attrs)


@pytest.mark.parametrize("name", STORED)
def test_a_stored_trace_gives_what_it_gave_the_build_that_wrote_it(job, name):
    trace = restore(job, name)
    then, now = json.loads((FIXTURES / f"{name}.info.json").read_text()), job.info(trace.name)
    then["devices"] = [{"uuid": None, "bus_id": None} | device for device in then["devices"]]
    assert {key: now[key] for key in then} == then
    assert digests_of_exports(job, trace) == recorded_digests(name)


@pytest.mark.parametrize("name", [name for name in STORED if name.endswith("steps")])
def test_a_stored_trace_keeps_its_steps_and_its_straggler(job, name):
    restore(job, name).rename(job.trace)
    finding = job.stragglers()["findings"][0]
    assert (finding["ranks"], finding["cause"]) == ([1], "data_load")


@pytest.mark.parametrize("revision", range(6, NEWEST + 1))
def test_a_stored_monitored_trace_keeps_its_summaries_and_its_alert(job, revision):
    restore(job, f"{revision}/monitored").rename(job.trace)
    text = """
    trace = tg.open("trace.h5")
    steps = trace.step_summaries(ranks=1)
    report(steps["step"].tolist())
    report((steps["work"] + steps["communication"] + steps["tracer"] == steps["duration"]).all().item())
    report([[alert["kind"], alert["findings"][0]["ranks"]] for alert in trace.alerts()])
    """
    assert reports(job.execute(program(job, text))) == [list(range(250)), True, [["slowdown", [1]]]]


@pytest.mark.parametrize("name", [name for name in STORED if not name.endswith("imported")])
def test_the_documented_example_reads_a_stored_trace(job, name):
    trace = restore(job, name)
    totals = Counter()
    for event in job.chrome(trace=trace.name).events:
        totals[event.rank, event.name] += event.end - event.start
    expected = [f"{rank} {name} {total}" for (rank, name), total in sorted(totals.items())]
    assert job.execute([sys.executable, ROOT / "docs/read_trace.py", trace]).stdout.splitlines() == expected


def test_the_schema_is_that_of_its_revisions_fixture(job):
    """This fails if the schema changes without a new revision, or if a new revision has no fixture."""
    job.run(script("mark m", "script"))
    with h5py.File(job.trace) as trace:
        revision = trace.attrs["revision"]
    assert schema_of(job.trace) == schema_of(restore(job, f"{revision}/steps"))


def add_column(trace, name):
    old = trace[name]
    rows = np.ones(old.shape, [("later", "<i8"), *((field, old.dtype[field]) for field in old.dtype.names)])
    for field in old.dtype.names:
        rows[field] = old[:][field]
    options = {"chunks": old.chunks, "shuffle": old.shuffle, "compression": old.compression}
    del trace[name]
    trace.create_dataset(name, data=rows, maxshape=(None,), **options)


def make_later(trace):
    """Adds what a later revision might: an attribute, a table of each sort, and a column to every table."""
    names = []
    trace.visit(names.append)
    for name in names:
        if isinstance(trace[name], h5py.Dataset) and trace[name].dtype.names:
            add_column(trace, name)
    trace["events/8192/later"] = trace["samples/8192/later"] = trace["metrics"] = [1, 2, 3]
    trace.attrs["later"] = 1
    trace.attrs["revision"] = 1000


@pytest.mark.parametrize("name", [f"{NEWEST}/steps", f"{NEWEST}/lammps"])
def test_tables_and_columns_of_a_later_revision_are_passed_over(job, name):
    path = restore(job, name)
    with h5py.File(path, "r+") as trace:
        make_later(trace)
    assert digests_of_exports(job, path) == recorded_digests(name)
    assert job.info(path.name)["skipped"] == 0


def test_a_table_with_no_rows_may_be_absent(job):
    path = restore(job, "2/lammps")
    with h5py.File(path, "r+") as trace:
        del trace["devices"], trace["drops"], trace["args"]
    assert digests_of_exports(job, path) == recorded_digests("2/lammps")
    with h5py.File(path, "r+") as trace:
        del trace["windows"]
    assert "is damaged" in job.tool(f"info {path.name}", status=1).stderr


def give_unknown_values(job, table, column, is_chosen):
    """Makes the trace a later one, in which the chosen rows have an unknown value. Returns their number."""
    changed = 0
    with h5py.File(job.trace, "r+") as trace:
        for batch in [batch for batch in trace["batches"] if batch[f"{table}_count"]]:
            names = batch_tables.columns(trace, batch, "strings")["bytes"].tobytes().decode().split("\0")
            columns = batch_tables.columns(trace, batch, table)
            chosen = is_chosen(columns, np.array(names)) | (columns[column] == UNKNOWN)
            batch_tables.replace(trace, batch, table, column, np.where(chosen, UNKNOWN, columns[column]))
            changed += int(chosen.sum())
        trace.attrs["revision"] = 1000
    return changed


def assert_skipped(job, count):
    assert job.info()["skipped"] == count
    for command in ("info trace.h5", "summary trace.h5", "convert trace.h5 --to chakra -o out"):
        assert f"trace.h5: {count} of the events, operations and arguments" in job.tool(command).stderr


def test_events_of_an_unknown_kind_are_skipped_and_counted(job):
    job.run(script("init repeat 6 [ push step work new 1 barrier allreduce pop ] finalize"), ranks=2)
    before, gone = job.chrome().events, ["new", "MPI_Barrier"]
    count = give_unknown_values(job, "events", "kind", lambda rows, names: np.isin(names[rows["name"]], gone))
    assert count == 24
    assert_skipped(job, count)
    assert [(event.rank, event.name, event.start, event.args) for event in job.chrome().events] == [
        (event.rank, event.name, event.start, event.args) for event in before if event.name not in gone
    ]


def test_operations_of_an_unknown_kind_are_skipped_and_allow_no_all_clear(job):
    job.run(script("init repeat 6 [ push step sleep 20 barrier allreduce allreduce pop ] finalize"), ranks=2)
    assert give_unknown_values(job, "operations", "kind", lambda rows, _: rows["kind"] == 3) == 12
    assert_skipped(job, 12)
    operations = Counter((event.name, event.args.get("operation")) for event in job.chrome().events)
    assert (operations["MPI_Barrier", None], operations["MPI_Allreduce", "all_reduce"]) == (12, 24)
    verdict = job.stragglers()
    assert verdict["verdict"] != "none" and "12 of the events, operations and arguments" in json.dumps(
        verdict
    )


def test_the_verdict_names_what_was_skipped_and_not_its_effect(job):
    job.run(script("init repeat 6 [ push step barrier pop ] finalize"), ranks=2)
    give_unknown_values(job, "communicators", "library", lambda rows, _: rows["library"] == 0)
    verdict = job.stragglers()
    assert verdict["verdict"] == "unknown" and "had to be skipped" in verdict["reason"]


def test_merge_leaves_a_trace_closed_whose_tables_another_tool_has_changed(job):
    job.run(script("mark m", "script"), "--defer")
    with h5py.File(job.trace, "r+") as trace:
        add_column(trace, "events/8")
    files = job.files()
    assert "another tool has changed the tables" in messages(job.tool("merge trace.h5", status=1))[0]
    assert job.files() == files
    h5py.File(job.trace).close()


def test_the_documented_example_passes_over_a_commit_that_a_kill_left_empty(job):
    command = [sys.executable, ROOT / "docs/read_trace.py", restore(job, "2/steps")]
    before = job.execute(command).stdout
    with h5py.File(command[-1], "r+") as trace:
        trace["commits"].resize((len(trace["commits"]) + 1,))
    assert job.execute(command).stdout == before != ""


def test_merge_leaves_a_later_revision_to_a_later_tracegather(job):
    job.run(script("mark m", "script"), "--defer")
    with h5py.File(job.trace, "r+") as trace:
        make_later(trace)
    files = job.files()
    assert "was begun by a newer tracegather" in messages(job.tool("merge trace.h5", status=1))[0]
    assert job.files() == files


@pytest.mark.parametrize("ending", ["stop", "stop flush"])
def test_a_window_of_five_events_costs_at_most_500_bytes_a_rank(job, ending):
    """The whole file counts, with its 50 kB of empty tables, except the rows that come by the second."""
    window = f"start push step work a 0 work b 0 work c 0 allreduce pop {ending}"
    began = time.monotonic()
    job.execute(traced(script(f"init repeat 600 [ {window} ] finalize"), "--capture api", ranks=2))
    info = job.info()
    assert len(info["windows"]) == 600 and info["events"] >= 5 * 600 * 2
    with h5py.File(job.trace) as trace:
        tables = [*trace["samples"].values(), *trace["thread_times"].values(), *trace["readings"].values()]
        sampled = sum(table.id.get_storage_size() for table in [*tables, trace["sampled_batches"]])
        # Short windows share a batch of samples, of which a rank makes one a second and two at its end.
        assert len(trace["sampled_batches"]) <= 2 * (time.monotonic() - began + 2)
    assert job.trace.stat().st_size - sampled <= 500 * 600 * 2


def test_rows_that_each_window_of_a_rank_repeats_are_stored_once(job):
    """With this many names, a cache with one place for each would lose some to others."""
    windows = " ".join(f"start mark name{i} stop" for i in range(400))
    job.run(script(f"repeat 2 [ {windows} ]", "script"), "--capture api --sources nvtx")
    with h5py.File(job.trace) as trace:
        places = [
            (
                batch["strings_chunk"],
                batch["strings_first"],
                batch_tables.columns(trace, batch, "strings")["bytes"].tobytes(),
            )
            for batch in trace["batches"][:]
            if batch["events_count"]
        ]
    assert len(places) == 800 and len(set(places)) == len({strings for _, _, strings in places})


def test_the_stored_rows_follow_the_events(job):
    job.execute([PROGRAMS / "large-job", 8, 20, "trace.h5"])
    with h5py.File(job.trace) as trace:
        batches = trace["batches"][:]
        used = {table: int(batches[f"{table}_count"].sum()) for table in ("events", "operations", "strings")}
        rows = {
            table: sum(len(item) for item in trace[table].values() if isinstance(item, h5py.Dataset))
            for table in used
        }
    assert used == {"events": 32 * 1220, "operations": 32 * 110, "strings": 32 * 275}
    assert rows == {"events": 32 * 1280, "operations": 32 * 128, "strings": 512}
