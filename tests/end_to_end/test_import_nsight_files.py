"""Exports of Nsight Systems as files: read-only, damaged, or not exported yet."""

import gzip
import os
import random
import shlex
import sqlite3

import exports
import pytest
from importing import matching, run_import, save
from nsight_exports import CALLS, RECORDED, change, load, node, train
from verdicts_told import judge


def test_the_file_is_only_read(job):
    export, processes = node(2)
    train(processes)
    path = job.folder / "in/a ?#%41 b.sqlite"
    export.write(path)
    change(path, "PRAGMA journal_mode = WAL")
    before = path.read_bytes()
    run_import(job)
    assert (os.listdir(path.parent), path.read_bytes(), matching(job)) == ([path.name], before, (12, 0))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "malformed"),
        (lambda data: data[:-8192] + bytes(8192), "malformed"),
        (lambda data: b"", "it is empty"),
        (lambda data: b"x" + data, "file is not a database"),
        (lambda data: data.replace(b"streamId", b"streamNo"), "KERNEL has no column streamId"),
    ],
)
def test_a_damaged_export_is_named_and_leaves_no_output(job, damage, cause):
    files = [node(1, RANK=rank) for rank in range(2)]
    train([processes[0] for _, processes in files], steps=200)
    load(job, *(export for export, _ in files))
    path = job.folder / "in/report1.sqlite"
    path.write_bytes(damage(path.read_bytes()))
    messages = run_import(job, status=1)
    assert (
        "in/report1.sqlite: cannot be read as an export of Nsight Systems" in messages and cause in messages
    )


def test_a_view_in_place_of_a_table_is_never_run(job):
    export, (process,) = node(1)
    process.kernel("gemm", 0, 10, 10)
    export.write(job.folder / "in/a.sqlite")
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"
    columns = "i start, i end, i globalTid, 59 eventType"
    change(job.folder / "in/a.sqlite", f"CREATE VIEW NVTX_EVENTS AS {endless} SELECT {columns} FROM n")
    assert "2 events of 1 rank" in run_import(job)


@pytest.mark.parametrize("seed", range(24))
def test_any_values_give_a_whole_trace_or_an_error(job, seed):
    generator, path = random.Random(seed), job.folder / "in/any.sqlite"
    if seed % 2:
        save(job, "in/any.sqlite", gzip.decompress((RECORDED / f"{CALLS[1]}.sqlite.gz").read_bytes()))
    else:
        export, processes = node(3, payloads="blobs")
        train(processes)
        export.write(path)
    values = [None, -1, 0, 1, 3, 2**31, 2**61, -(2**61), 2**63 - 1, -(2**63), 1e300, "text", b"\xff" * 40]
    database = sqlite3.connect(path)
    tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    for table in generator.choices(tables, k=40):
        column = generator.choice(database.execute(f"PRAGMA table_info({table})").fetchall())[1]
        statement = f'UPDATE OR IGNORE {table} SET "{column}" = ? WHERE rowid % 5 = {generator.randrange(5)}'
        if column != "id":
            database.execute(statement, [generator.choice(values)])
    database.commit()
    database.close()
    if job.tool("import in -o trace.h5", status=None).returncode == 0:
        judge(job)
        exports.summary(job)
    else:
        assert "any.sqlite" in run_import(job, status=1)


def test_a_report_gets_the_command_that_converts_it(job):
    name = "in/it's $(a) run.nsys-rep"
    save(job, name, b"NVIDIA Tegra Profiler Report 1.\n")
    save(job, "in/done.nsys-rep", b"NVIDIA Tegra Profiler Report 1.\n")
    export, processes = node(2)
    train(processes)
    export.write(job.folder / "in/done.sqlite")
    (line,) = [line for line in run_import(job).splitlines() if "skipped" in line]
    assert shlex.split(line.partition("convert it with: ")[2]) == [
        *("nsys", "export", "--type", "sqlite", "--include-json", "true"),
        *("-o", name.replace("nsys-rep", "sqlite"), name),
    ]
