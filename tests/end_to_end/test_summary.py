import json
from collections import Counter

import pytest
from exports import summary
from harness import script
from profiles import (
    DATA,
    EPOCH,
    ODD_CASES,
    collective,
    host,
    kernel,
    launch,
    load,
    load_sample,
    needs_samples,
    write,
)

EXPECTED = json.loads((DATA / "kineto/expected.json").read_text()) if DATA.exists() else {}
REASONS = ("host_wait_ns", "kernel_wait_ns", "other_wait_ns")


def microseconds(row, *keys):
    return [row[key] / 1000 for key in keys]


@needs_samples
@pytest.mark.parametrize("folder", sorted({name.split("/")[0] for name in EXPECTED}))
def test_gpu_figures_are_exact(job, folder):
    load_sample(job, f"kineto/{folder}")
    found = {rank["rank"]: rank["gpu"] for rank in summary(job)["ranks"]}
    expected = {
        row["rank"] or 0: row.get("gpu_corrected", row["gpu"])
        for name, row in EXPECTED.items()
        if name.startswith(f"{folder}/")
    }
    assert found.keys() == expected.keys()
    for rank, figures in expected.items():
        assert figures == (found[rank] and {key: found[rank][key] for key in figures})
        assert not figures or sum(found[rank][key] for key in REASONS) == figures["idle_ns"]


@needs_samples
def test_a_streams_idle_reasons_are_those_of_holistic_trace_analysis(job):
    load_sample(job, "kineto/dlrm_8rank")
    (stream,) = (row for row in summary(job, "--ranks 0")["ranks"][0]["streams"] if row["stream"] == 7)
    assert microseconds(stream, *REASONS) == [11448, 123, 0]


@needs_samples
@pytest.mark.parametrize("case", ODD_CASES)
def test_odd_files(job, case):
    load_sample(job, f"odd/{case}")
    expected = {
        "cut_short.json": [1, 200, 200, 0],
        "crossing.json": [3, 400, 400, 0],
        "graph_launch.json": [3, 500, 300, 200],
    }.get(case, [2, 400, 300, 100])
    ranks, text = summary(job)["ranks"], job.tool("summary trace.h5").stdout
    if case.endswith(".json"):
        assert [
            ranks[0]["gpu"]["kernels"],
            *microseconds(ranks[0]["gpu"], "span_ns", "compute_ns", "idle_ns"),
        ] == expected
    else:
        loading = [
            next(row["total_ns"] for row in rank["top_ranges"] if row["name"] == "data_load")
            for rank in ranks
        ]
        assert loading[1] - loading[0] == 6 * 5_000_000
    assert "\x1b" not in text and not {"inf", "nan", "-nan", "inf%", "nan%", "-nan%"} & set(text.split())


def test_idle_reasons_overlap_and_launch_delay(job):
    events = [
        *(launch(number, 10 * number) for number in (1, 2, 3, 4)),
        kernel("a", 1, 100, 100),
        kernel("a", 2, 210, 100),  # 10 between kernels
        kernel("ncclKernel_x", 3, 250, 100, stream=9),  # 60 of it overlapped
        kernel("Memcpy HtoD", 4, 390, 10, category="gpu_memcpy"),  # 40 for another reason
        launch(5, 480),
        kernel("b", 5, 500, 20),  # 100 for the host
        kernel("b", 6, 525, 20, device=1),  # 5 for the host, though it starts before its launch
        launch(6, 530),
    ]
    load(job, events)
    (rank,) = summary(job)["ranks"]
    keys = ("span_ns", "idle_ns", "compute_ns", "comm_ns", "comm_overlapped_ns", "copy_ns", *REASONS)
    assert rank["gpu"]["kernels"] == 5 and microseconds(rank["gpu"], *keys) == [
        445,
        155,
        240,
        100,
        60,
        10,
        105,
        10,
        40,
    ]
    assert [(row["device"], *microseconds(row, "span_ns")) for row in rank["devices"]] == [(0, 420), (1, 20)]
    assert [(row["stream"], *microseconds(row, "idle_ns")) for row in rank["streams"]] == [
        (7, 190),
        (9, 0),
        (7, 0),
    ]
    assert microseconds(rank["launch_delay"], "total_ns", "min_ns", "max_ns") == [
        88 + 188 + 218 + 348 + 18,
        0,
        348,
    ]
    assert [(row["name"], row["count"], row["total_ns"]) for row in rank["top_kernels"]] == [
        ("a", 2, 200000),
        ("ncclKernel_x", 1, 100000),
        ("b", 2, 40000),
    ]
    line = "     0          5   445.0 us   155.0 us   34.8%   240.0 us       100.0 us       60.0%    10.0 us"
    assert line in job.tool("summary trace.h5").stdout.splitlines()


def test_time_between_windows_is_not_idle(job):
    for window in range(2):
        events = [kernel("k", 1, 9000 * window, 5), kernel("k", 2, 9000 * window + 10, 5)]
        write(job.folder / f"profiles/iteration_{window}", events)
    job.tool("import profiles -o trace.h5")
    assert microseconds(summary(job)["ranks"][0]["gpu"], "span_ns", "idle_ns") == [30, 10]


@pytest.mark.parametrize(
    "name, operation, gigabytes",
    [
        ("allreduce", "all_reduce", 60),
        ("_allgather_base", "all_gather", 120),
        ("_reduce_scatter_base", "reduce_scatter", 30),
        ("broadcast", "broadcast", 40),
    ],
)
def test_bus_bandwidth_leaves_out_the_waiting(job, name, operation, gigabytes):
    """4 MB in 100 us, once the last of 4 ranks has come."""
    load(
        job,
        *(
            [collective(1, 100 * rank, 400 - 100 * rank, range(4), name=name, elements=10**6)]
            for rank in range(4)
        ),
    )
    result = summary(job)
    for (row,), count in [(result["job"]["collectives"], 4), (result["ranks"][0]["collectives"], 1)]:
        assert [row[key] for key in ("operation", "bytes", "members", "count")] == [
            operation,
            4 * 10**6,
            4,
            count,
        ]
        assert (row["transfer_ns"], row["bus_bytes_per_s"]) == (count * 100000, gigabytes * 10**9)
    assert f"3.8 MiB          4    60.0% {gigabytes:9.3f}  {operation}" in job.tool("summary trace.h5").stdout


def test_steps_and_ranges_across_many_ranks(job):
    def events(rank):
        slow = 30 * (rank == 17)
        return [
            host("ProfilerStep#4", 0, 50),
            host("ProfilerStep#5", 50, 60 + slow),
            host("load", 55, 10 + slow),
        ]

    load(job, *map(events, range(20)))
    result = summary(job)
    assert result["ranks"][17]["steps"] == [
        {"step": 4, "duration_ns": 50000},
        {"step": 5, "duration_ns": 90000},
    ]
    step, (load_row,) = result["job"]["steps"][1], result["job"]["top_ranges"]
    assert (step["slowest_rank"], *microseconds(step, "min_ns", "mean_ns", "max_ns")) == (17, 60, 61.5, 90)
    assert (load_row["busiest_rank"], *microseconds(load_row, "busiest_total_ns", "total_ns")) == (
        17,
        40,
        230,
    )
    words = " ".join(job.tool("summary trace.h5").stdout.split())
    assert "and 4 more;" in words and "most 2 70.0 us 50.0 us 90.0 us" in words
    assert summary(job, "--ranks 17 --steps 5:6")["job"]["step_time"]["total_ns"] == 90000


def test_peak_memory_of_an_import(job):
    def allocation(time, kind, device, allocated, reserved):
        args = {
            "Device Type": kind,
            "Device Id": device,
            "Total Allocated": allocated,
            "Total Reserved": reserved,
        }
        row = {"ph": "i", "s": "t", "cat": "cpu_instant_event", "name": "[memory]", "pid": 4000, "tid": 11}
        return row | {"ts": EPOCH + time, "args": args}

    load(job, [allocation(1, 1, 3, 700, 1024), allocation(2, 0, -1, 5, 0), allocation(3, 1, 3, 200, 2048)])
    assert summary(job)["ranks"][0]["peak_memory"] == [
        {"device": None, "allocated_bytes": 5, "reserved_bytes": 0},
        {"device": 3, "allocated_bytes": 700, "reserved_bytes": 2048},
    ]


def test_peak_memory_of_a_recording(gpu):
    text = "cuda gpu double_allocate 1 3000 gpu double_allocate 2 500 gpu double_allocate 1 0 launch k 5 7"
    gpu.run(script(text + " call cuCtxSynchronize", "script"), "--sources cuda,memory")
    assert summary(gpu)["ranks"][0]["peak_memory"] == [
        {"device": 0, "allocated_bytes": 3500, "reserved_bytes": None}
    ]


@pytest.mark.parametrize("step, options", [("push it {} pop", "--step-range it"), ("step {}", "")])
def test_an_mpi_job_agrees_with_its_timeline(job, step, options):
    body = step.format("work solve 1 allreduce on 0 [ send 1 ] on 1 [ recv 0 ]")
    job.run(script(f"init repeat 5 [ {body} ] finalize"), f"{options} --steps 1:4", ranks=2)
    events = job.chrome().events
    for rank in summary(job)["ranks"]:
        own, totals = [event for event in events if event.rank == rank["rank"]], Counter()
        for event in own:
            totals[event.name] += (event.end - event.start) * (event.category in ("mpi", "user_annotation"))
        assert {row["name"]: row["total_ns"] for row in rank["top_ranges"] + rank["top_mpi_calls"]} == +totals
        steps = [event for event in own if event.name == "it" or event.category == "step"]
        assert rank["steps"] == [
            {"step": n, "duration_ns": e.end - e.start} for n, e in zip((1, 2, 3), steps, strict=True)
        ]
        assert [(row["bytes"], row["count"], row["total_ns"]) for row in rank["collectives"]] == [
            (4, 3, totals["MPI_Allreduce"])
        ]
        assert rank["gpu"] is None and rank["launch_delay"] is None


def test_long_names_are_cut_in_the_tables_alone(job):
    signature = "void at::native::(anonymous namespace)::elementwise_kernel<4, at::native::Add<float>>(int)"
    load(job, [kernel(signature, 1, 0, 9), kernel("x" + "\u00e9" * 40, 2, 10, 5)])
    lines = job.tool("summary trace.h5").stdout.splitlines()
    assert [line.split("  ")[-1] for line in lines[-3:-1]] == [
        "elementwise_kernel<4, Add<float>>(int)",
        "x" + "\u00e9" * 29 + "...",
    ]
    assert summary(job)["job"]["top_kernels"][0]["name"] == signature


def test_a_trace_of_marks_has_nothing_to_sum_up(job):
    job.run(script("mark m", "script"), "--sources nvtx")
    assert "nothing to sum up" in job.tool("summary trace.h5").stdout
