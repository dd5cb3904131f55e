"""What `import` keeps of a file, and which files it takes."""

import json
from collections import Counter

import pytest
from harness import TRACEGATHER
from importing import clocks, matching, named, original, run_import, save, save_ranks, stored
from mpis import on
from profiles import DATA, collective, host, kernel, launch, needs_samples


def in_step(step, start):
    return [host(f"ProfilerStep#{step}", start, 100), collective(step, start + 10, 50, [0, 1])]


@needs_samples
@pytest.mark.parametrize(
    "name", ["amd_mi250", "h100_bert", "old_cats_rank_last", "alexnet_cuda_sync", "ns_epoch_floats"]
)
def test_every_event_keeps_its_time_and_arguments(job, name):
    path = DATA / "kineto" / name / "trace.json.gz"
    assert "warning" not in run_import(job, path)
    document = original(path)

    def plain(args):
        kept = {
            key: value for key, value in args.items() if key not in ("device", "stream", "correlation", "cat")
        }
        return json.dumps(json.loads(json.dumps(kept, default=float)), sort_keys=True)

    base = document.get("baseTimeNanoseconds", 0)
    assert Counter((e.name, e.start, e.duration, plain(e.args)) for e in stored(job)) == Counter(
        (row["name"], base + row["ts"] * 1000, row.get("dur", 0) * 1000, plain(row.get("args", {})))
        for row in document["traceEvents"]
        if row["ph"] in "Xi"
    )


@needs_samples
def test_every_sample_has_its_rank_and_all_its_events(job):
    for name, expected in json.loads((DATA / "kineto/expected.json").read_text()).items():
        job.execute([TRACEGATHER, "import", DATA / "kineto" / name, "-o", "trace.h5"])
        info = json.loads(job.execute([TRACEGATHER, "info", "trace.h5", "--json"]).stdout)
        phases = expected["events_by_phase"]
        assert (info["ranks"], info["complete"], info["dropped"]) == ([expected["rank"] or 0], True, 0), name
        assert info["events"] == phases["X"] + phases.get("i", 0), name


@needs_samples
def test_arrows_join_the_slices_that_kineto_joined(job):
    path = DATA / "kineto/amd_mi250/trace.json.gz"
    run_import(job, path)
    document, ours, theirs = original(path), {}, {}
    for event in stored(job):
        for end, name, number in event.flows:
            assert name == "fwdbwd"
            ours.setdefault(number, {})[end] = (event.track[2], event.start - document["baseTimeNanoseconds"])
    for row in document["traceEvents"]:
        if row.get("cat") == "fwdbwd":
            theirs.setdefault(row["id"], {})["out" if row["ph"] == "s" else "in"] = (
                row["tid"],
                row["ts"] * 1000,
            )
    assert len(theirs) == 4
    assert sorted(sorted(ends.items()) for ends in ours.values()) == sorted(
        sorted(ends.items()) for ends in theirs.values()
    )


def test_times_are_exact_however_they_are_written(job):
    forms = [
        "1712195495519689.047",
        "1.712195495519689047e15",
        '"1712195495519689.047"',
        "1712195495519689047E-3",
    ]
    rows = ",".join(f'{{"ph": "X", "name": "n", "ts": {form}, "dur": "1.5e-2"}}' for form in forms)
    save(job, "in/a.json", f'{{"traceEvents": [{rows}], "baseTimeNanoseconds": "3"}}'.encode())
    run_import(job)
    assert [(event.start, event.duration) for event in stored(job)] == [(1712195495519689050, 15)] * 4


def test_gpu_work_has_its_launchs_step_and_process(job):
    events = [
        kernel("late", 5, 150, 10, device=3, grid=[1, 2, 3]),
        kernel("fwd", 0, 150, 10, device=3, category="gpu_user_annotation"),
        kernel("unlaunched", 9, 170, 5, device=3),
        launch(5, 90),
        launch(6, 95, name="cudaStreamSynchronize"),
        host("ProfilerStep#4", 0, 100, "cpu_op"),
        host("ProfilerStep#5", 100, 100),
        host("after", 200, 1, "odd"),
    ]
    save(job, "in/a.json", events, deviceProperties=[{"id": 0, "name": "idle"}, {"id": 3, "name": "used"}])
    run_import(job)
    by_name = {event.name: event for event in stored(job)}
    late = by_name["late"]
    assert (late.step, late.correlation, late.track, late.args) == (
        4,
        5,
        (4000, 3, 7, ""),
        {"grid": [1, 2, 3]},
    )
    assert [by_name[name].step for name in ("unlaunched", "after")] == [5, -1]
    assert (by_name["ProfilerStep#4"].kind, by_name["after"].args) == ("range", {"cat": "odd"})
    assert (by_name["cudaLaunchKernel"].flags, by_name["cudaStreamSynchronize"].flags) == (0, 8)
    assert job.info()["devices"] == [{"rank": 0, "device": 3, "name": "used", "uuid": None, "bus_id": None}]


def test_a_plain_chrome_trace(job):
    def row(phase, time, name="", thread="main", **more):
        return {"ph": phase, "ts": time, "name": name, "pid": 1, "tid": thread} | more

    rows = [
        row("E", 30, args={"result": 2, "input": 3}),
        row("B", 0, "outer", args={"input": 1}),
        row("B", 5, "inner"),
        row("E", 10),
        row("s", 7, "handoff", id="0x1"),
        row("f", 11, "handoff", 2, id="0x1"),
        row("X", 12, "worker", 2, dur=3),
        row("b", 2, "request", id=4),
        row("e", 40, "request", 2, id=4),
        row("C", 3, "queue", args={"ready": 4, "busy": 0.5}),
        row("B", 35, "open"),
        row("E", 20, thread=2),
        row("P", 21),
        row("M", 0, "thread_name", 2, args={"name": "helper"}),
        {},
    ]
    save(job, "in/a.json", json.dumps(rows).encode()[:-1] + b",\n")
    messages = run_import(job)
    events = stored(job)
    assert [(e.name, e.kind, e.start, e.duration, e.track[3], e.flags) for e in events] == [
        ("outer", "range", 0, 30000, "main", 0),
        ("request", "span", 2000, 38000, "main", 0),
        ("queue ready", "counter", 3000, 0, "main", 0),
        ("queue busy", "counter", 3000, 0, "main", 0),
        ("inner", "range", 5000, 5000, "main", 0),
        ("worker", "range", 12000, 3000, "helper", 0),
        ("open", "range", 35000, 5000, "main", 1),
    ]
    assert (events[0].args, events[3].args) == ({"input": 3, "result": 2}, {"busy": 0.5})
    assert [(name, start.name, end.name) for name, start, end in job.chrome().arrows] == [
        ("handoff", "inner", "worker")
    ]
    assert (job.info()["dropped"], job.info()["complete"]) == (2, True)
    assert "an end had no begin" in messages and "phase" in messages


def test_our_own_export_comes_back_the_same(job):
    job.run([TRACEGATHER.with_name("tracegather-demo")], "--step-range step --steps 2:6", ranks=4)
    before, report = job.chrome(), job.stragglers()
    run_import(job, "../trace.json.gz")
    after, again = job.chrome(), job.stragglers()

    def described(timeline):
        return Counter(
            (e.rank, e.name, e.category, e.start, e.end, str(sorted(e.args.items()))) for e in timeline.events
        )

    assert (after.origin, described(after), len(after.arrows)) == (
        before.origin,
        described(before),
        len(before.arrows),
    )
    assert (again["matched"], again["unmatched"]) == (report["matched"], 0) and report["matched"] >= 4
    assert set(clocks(job).values()) == {(0, 0)}


@on("mpich")
@pytest.mark.parametrize(
    "source, argument, ranks",
    [
        *(("mpi_calls.c", family, 4) for family in ("collectives", "messages", "communicators")),
        ("mpi_rma.c", "", 3),
        ("mpi_io.c", "../data", 2),
        ("mpi_4.c", "persistent", 2),
        ("mpi_4.c", "partitioned", 2),
        ("mpi_4.c", "session", 2),
        ("mpi_polls.c", "", 1),
    ],
)
def test_the_calls_of_our_export_are_paired_again(job, mpi, source, argument, ranks):
    def described():
        """Names each operation by the call that first had its request."""
        posts, found = {}, Counter()
        for index, event in enumerate(stored(job)):
            # An import has no frames, so it keeps a call site as an argument.
            args = {key: value for key, value in event.args.items() if key != "site"}
            found[index, event.name, event.flags, str(args)] += 1
            for o in event.operations:
                post = index if o["phase"] == 3 else posts.setdefault((event.rank, o["request"]), index)
                found[index, post, o["kind"], o["phase"], o["communicator"], str(o["members"])] += 1
        return found

    def shown(timeline):
        return [sorted(map(str, e.args.get("operations", [e.args]))) for e in timeline.events]

    job.run([mpi.build(source), argument], ranks=ranks)
    before = described(), matching(job), shown(job.chrome())
    run_import(job, "../trace.json.gz")
    assert (described(), matching(job), shown(job.chrome())) == before


@pytest.mark.parametrize(
    "pattern",
    [
        "iteration_{step}/rank{rank}_trace.json.gz",
        "lora_rank16-step{step}-rank{rank}.trace.json.gz",
        "worker{rank}.17000000{step}.pt.trace.json",
        "rank_{rank}/node7_41.17000000{step}.pt.trace.json.gz",
        "node{rank}_41.17000000{step}.pt.trace.json",
    ],
)
def test_layouts_give_ranks_and_windows(job, pattern):
    for rank in range(2):
        for step in (5, 10, 100):
            save(
                job,
                "in/" + pattern.format(rank=rank, step=step),
                [*in_step(step, 1000 * step), host(f"r{rank}", 1000 * step, 1)],
            )
    messages = run_import(job)
    assert job.windows() == [(5, 5), (10, 10), (100, 100)]
    assert [(e.rank, e.window) for e in named(stored(job), "r1")] == [(1, 0), (1, 1), (1, 2)]
    assert matching(job) == (3, 0)
    assert ("taken for rank 1" in messages) == pattern.startswith("node")


def test_the_content_gives_the_rank_and_a_subset_is_reported(job):
    for name, rank in (("rank0.json", 5), ("rank1.json", 3)):
        events = [collective(1, 100 + 9000 * (rank == 5), 20, range(8))] + [
            collective(i, 1000 * i * i + 9000 * (rank == 5), 20, range(8)) for i in range(2, 6)
        ]
        save(job, f"in/{name}", events, distributedInfo={"rank": rank, "world_size": 8})
    assert "only 2 of 8 ranks have a file: 3,5" in run_import(job)
    info = job.info()
    assert (info["world_size"], info["ranks"], info["complete"]) == (8, [3, 5], True)
    assert (clocks(job), matching(job)) == ({3: (0, 0), 5: (9_000_000, 22_001)}, (5, 0))


def test_the_same_steps_are_two_windows_only_in_one_process(job):
    save(job, "in/a-rank0.json", in_step(0, 0))
    save(job, "in/b-rank0.json", in_step(0, 5000))
    run_import(job)
    assert job.windows() == [(0, 0), (0, 0)]
    save(job, "in/b-rank0.json", [event | {"pid": 77} for event in in_step(0, 5000)])
    assert "in/a-rank0.json: it and in/b-rank0.json are both rank 0" in run_import(job, status=1)


def test_a_rank_may_lack_a_window(job):
    for rank, step in ((0, 1), (0, 2), (1, 2)):
        save(job, f"in/{step}-rank{rank}.json", in_step(step, 1000 * step))
    run_import(job)
    assert [(e.rank, e.window) for e in stored(job) if e.kind == "kernel"] == [(0, 0), (0, 1), (1, 1)]


def test_folders_are_searched_once_and_strays_are_skipped(job):
    save_ranks(job, [in_step(1, 0)] * 2)
    strays = {"list.json": b'[{"lr": 1}]', "broken.json": b"{oops", "all.zip": b"PK\3\4", "empty.json": b""}
    for name, content in (
        strays | {"._rank0.json": b"\0\5", ".ipynb_checkpoints/rank0.json": b"{", "log.txt": b""}
    ).items():
        save(job, f"in/{name}", content)
    (job.folder / "in/loop").symlink_to(".")
    messages = run_import(job, "in in/rank0.json")
    assert {line.split(": ")[1] for line in messages.splitlines() if "skipped" in line} == {
        f"in/{name}" for name in strays
    }
    assert "unpack it first" in messages and job.info()["events"] == 4


def test_a_pipe_is_read(job):
    job.execute(
        [TRACEGATHER, "import", "/dev/stdin", "-o", "new/folder/t.h5"], stdin=json.dumps(in_step(1, 0))
    )
    assert job.info("new/folder/t.h5")["events"] == 2


def test_bad_usage_and_missing_inputs(job):
    save(job, "in/a.json", in_step(1, 0))
    save(job, "none/a.json", [])
    assert "-o must name" in job.tool("import in", 2).stderr
    assert "no file or folder" in job.tool("import -o trace.h5", 2).stderr
    assert "absent: cannot be read: No such file" in run_import(job, "in absent", 1)
    assert "none/a.json: it holds no event" in run_import(job, "none", 1)
    assert "-o names this input" in job.tool("import in -o in/a.json", 1).stderr
    assert "Not a directory" in job.tool("import in -o in/a.json/trace.h5", 1).stderr
    run_import(job)
    assert "is now trace.h5.1" in job.tool("import in -o trace.h5").stderr
    assert "needs no import" in job.tool("import trace.h5 -o other.h5", 1).stderr


def test_memory_does_not_grow_with_the_file(job):
    with (job.folder / "big.json").open("w") as file:
        file.write('[{"ph":"X","name":"ProfilerStep#3","ts":1,"dur":2400000},')
        for thread, category, delay in ((1, "kernel", 9), (2, "cuda_runtime", 0)):
            head = f'{{"ph":"X","cat":"{category}","pid":1,"tid":{thread},"dur":1'
            for i in range(1, 600_000):
                file.write(f'{head},"name":"op {i}","ts":{2 * i + delay},"args":{{"correlation":{i}}}}},')
        file.write("{}]")
    job.execute(["prlimit", f"--data={48 << 20}", TRACEGATHER, "import", "big.json", "-o", "trace.h5"])
    assert (job.folder / "big.json").stat().st_size > 100 << 20
    assert (job.info()["events"], job.windows()) == (1_199_999, [(3, 3)])


@needs_samples
@pytest.mark.parametrize(
    "layout", [("rank{}.json.gz", "et/rank{}.et.json.gz"), ("device/rank-{}.json.gz", "host/rank-{}.json.gz")]
)
def test_an_execution_trace_gives_tensor_dependencies(job, layout):
    source = DATA / "gloo/dataloader_rank1_et"
    for rank in range(4):
        for name, target in zip(("rank{}.json.gz", "et/rank{}.et.json.gz"), layout, strict=True):
            link = job.folder / "in" / target.format(rank)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source / name.format(rank))
    assert "skipped" not in run_import(job)
    ours = {e.args["et_id"]: e for e in stored(job) if e.rank == 2 and "et_id" in e.args}
    nodes = {node["id"]: node for node in original(source / "et/rank2.et.json.gz")["nodes"]}

    def tensors(node, side):
        values = [v for value in node[side]["values"] if isinstance(value, list) for v in (value, *value)]
        return {
            v[0] for v in values if isinstance(v, list) and len(v) == 6 and isinstance(v[5], str) and v[5]
        }

    assert len(ours) == 480
    for number, event in ours.items():
        assert nodes[number]["name"] == event.name
        for earlier in event.args["et_depends_on"]:
            assert earlier < number and tensors(nodes[earlier], "outputs") & tensors(nodes[number], "inputs")
    relu = next(event for event in ours.values() if event.name == "aten::relu")
    assert [ours[number].name for number in relu.args["et_depends_on"]] == ["aten::linear"]


def test_another_runs_execution_trace_is_not_used(job):
    save(job, "in/device/rank-0.json", [host("aten::mm", 0, 1, "cpu_op", **{"Record function id": 1})])
    nodes = [{"id": 2, "name": "aten::add", "rf_id": 1}]
    save(job, "in/host/rank-0.json", json.dumps({"schema": "1.0.1", "nodes": nodes}).encode())
    assert "host/rank-0.json: skipped" in run_import(job)
    assert "et_id" not in stored(job)[0].args
    assert "needs the profiler's trace" in run_import(job, "in/host", 1)
