"""Imports and exports give the same whatever threads and processes share them."""

import os
import shutil

import batch_tables
import h5py
import pytest
from harness import PROGRAMS, READER, TRACEGATHER, messages, script
from profiles import DATA, needs_samples

# MPI leaks, so the sanitized build runs only the threads.
TEAMS = {
    "alone": ([READER], ["--threads", 1]),
    "threads": ([READER], ["--threads", 5]),
    "processes": (["mpirun", "-n", 3, TRACEGATHER], ["--threads", 2]),
}


def on_each_team(job, *words, read, status=0):
    """Checks that all teams write and say the same, and returns that."""
    results = []
    for start, options in TEAMS.values():
        result = job.execute([*start, *words, "-o", "out/result", *options], status)
        results.append((read(job.folder / "out"), messages(result)))
        shutil.rmtree(job.folder / "out", ignore_errors=True)
    assert results[0] == results[1] == results[2]
    return results[0]


def files(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def content(folder):
    """Equal rows of two batches may be stored once or twice, so only each batch's own rows count."""
    assert [path.name for path in folder.iterdir()] == ["result"]
    with h5py.File(folder / "result") as trace:
        batches = trace["batches"][:]
        found = {name: batches[name].tolist() for name in batches.dtype.names if not name.endswith("_first")}
        for name, item in trace.items():
            if f"{name}_count" in found:
                filled = batches[batches[f"{name}_count"] > 0]
                tables = [batch_tables.columns(trace, batch, name) for batch in filled]
                found[name] = [{key: rows.tobytes() for key, rows in table.items()} for table in tables]
            elif isinstance(item, h5py.Dataset) and name not in ("batches", "commits"):
                found[name] = item[:].tolist()
        return found, {name: value for name, value in trace.attrs.items() if name != "job"}


@pytest.fixture
def generated(job):
    job.execute([PROGRAMS / "large-job", 7, 6, "trace.h5"])
    return job


@needs_samples
@pytest.mark.parametrize(("sample", "ranks"), [("kineto/dlrm_8rank", 8), ("gloo/dataloader_rank1_et", 4)])
def test_samples_import_alike(job, sample, ranks):
    (tables, _), said = on_each_team(job, "import", DATA / sample, read=content)
    assert len(tables["ranks"]) == ranks and f"events of {ranks} ranks" in said[-1]


@pytest.mark.parametrize(("form", "count"), [("kineto", 7), ("chakra", 8)])
def test_folders_are_the_same_bytes(generated, form, count):
    written, _ = on_each_team(generated, "convert", "trace.h5", "--to", form, read=files)
    assert len(written) == 1 + count


def test_an_archive_is_the_same_bytes(generated):
    def without_anchor(folder):
        """The library gives each anchor file a random id."""
        return files(folder) | {"result/traces.otf2": None}

    written, _ = on_each_team(generated, "convert", "trace.h5", "--to", "otf2", read=without_anchor)
    assert {f"result/traces/{rank}.evt" for rank in range(7)} < written.keys()


def test_approximations_are_counted_over_all_ranks(job):
    job.run(script("init repeat 3 [ push step barrier pop ] finalize"), ranks=4)
    written, said = on_each_team(job, "convert", "trace.h5", "--to", "chakra", read=files)
    assert len(written) == 6 and "stand-in type" in said[0] and said[0].endswith(": 12")


def test_one_file_is_written_once(generated):
    written, _ = on_each_team(generated, "convert", "trace.h5", "--to", "perfetto", read=files)
    assert list(written) == ["result"]


def test_warnings_come_in_order_up_to_the_first_failure(generated):
    generated.tool("convert trace.h5 --to kineto -o in")
    for rank, text in {
        1: '[{"ph":"X",,}]',
        2: '[{"ph":"?"}]',
        4: '[{"ph":"X"}, 5]',
        5: '[{"ph":"X"}, 6]',
    }.items():
        (generated.folder / f"in/rank{rank}.json.gz").write_text(text)
    written, said = on_each_team(generated, "import", "in", read=files, status=1)
    assert written == {}
    assert [line.split(": ")[1] for line in said] == [f"in/rank{rank}.json.gz" for rank in (1, 1, 2, 4)]


def test_damage_on_one_rank_leaves_nothing(generated):
    with h5py.File(generated.trace) as trace:
        batch = next(batch for batch in trace["batches"] if batch["rank"] == 4)
        offset = batch_tables.first_chunks(trace, batch, "events")[0].byte_offset
    with generated.trace.open("r+b") as file:
        file.seek(offset + 20)
        file.write(b"damage")
    written, said = on_each_team(generated, "convert", "trace.h5", "--to", "kineto", read=files, status=1)
    assert written == {}
    assert len(said) == 1 and "damaged in window 0 of rank 4" in said[0]


def test_processes_with_other_arguments_work_alone(generated):
    each = [["-n", 1, TRACEGATHER, "convert", "trace.h5", "--to", "kineto", "-o", name] for name in "ab"]
    generated.execute(["mpirun", *each[0], ":", *each[1]])
    assert files(generated.folder / "a") == files(generated.folder / "b")
    assert len(os.listdir(generated.folder / "a")) == 7


def test_the_script_of_one_rank_works_alone(generated):
    line = f'[ "$OMPI_COMM_WORLD_RANK" = 0 ] || {TRACEGATHER} convert trace.h5 --to kineto -o out; true'
    generated.execute(["mpirun", "-n", 2, "sh", "-c", line])
    assert len(os.listdir(generated.folder / "out")) == 7


def test_a_pipe_is_read_by_the_process_that_has_it(generated):
    generated.tool("convert trace.h5 --to kineto -o in --ranks 0")
    event = '{"distributedInfo":{"rank":1},"traceEvents":[{"ph":"X","name":"a","ts":5,"dur":1}]}'
    command = ["mpirun", "-n", 2, TRACEGATHER, "import", "in", "/dev/stdin", "-o", "new.h5"]
    assert "events of 2 ranks" in generated.execute(command, stdin=event).stderr


@pytest.mark.parametrize("threads", ["0", "257", "two"])
def test_a_bad_number_of_threads(job, threads):
    assert "not a number from 1 to 256" in job.tool(f"import in -o out --threads {threads}", 2).stderr
