"""The Python package under each way of starting a job. test_python_torch.py has the real torchrun."""

import shlex
import subprocess

import kineto_reader
import pytest
from harness import TRACEGATHER, script, traced, wait_until
from needs import not_applicable
from python_jobs import mpirun, program, reports, steps_of, warnings
from test_slurm import cluster, needs_slurm, slurm  # noqa: F401

SCHEDULED = "tg.profile(schedule=tg.schedule(wait=1, warmup=1, active=2), first_step=1000)"
MPI4PY = "from mpi4py import MPI"
FUNNELED = f"import mpi4py; mpi4py.rc.thread_level = 'funneled'; {MPI4PY}"


def on_all(ranks, steps):
    return {rank: steps for rank in range(ranks)}


@pytest.mark.parametrize(
    "run, first, later",
    [
        ("", "", ""),
        ("", MPI4PY, ""),
        ("", "", MPI4PY),
        ("run", "", ""),
        ("run", MPI4PY, ""),
        ("run --mpi agent", "", ""),
    ],
)
def test_mpirun_gathers_every_window(job, run, first, later):
    text = f"""
        {later}
        with {SCHEDULED} as profiler:
            loop(profiler, 4)
            wait_for("go")
            loop(profiler, 4)
        """
    wrapper = [TRACEGATHER, *run.split(), "--"] if run else []
    process = job.start([*mpirun(3), *wrapper, *program(job, text, first)])

    def first_window_is_complete():
        windows = (job.live_info() or {}).get("windows")
        return windows and windows[0]["complete"] and windows[0]["first_step"] == 1002

    wait_until(first_window_is_complete, "the first window")
    assert steps_of(job) == on_all(3, [1002, 1003])
    (job.folder / "go").touch()
    assert warnings(job.finish(process)) == []
    assert steps_of(job) == on_all(3, [1002, 1003, 1006, 1007]) and job.info()["complete"]
    assert job.windows() == [(1002, 1003), (1006, 1007)] and job.files() == ["go", "trace.h5"]


@pytest.mark.parametrize(
    "first, later, inside", [(MPI4PY, "", ""), (FUNNELED, "", ""), ("", MPI4PY, ""), ("", "", MPI4PY)]
)
def test_mpi4pys_calls_are_recorded_wherever_it_is_imported(job, first, later, inside):
    text = f"""
        {later}
        with tg.profile(start_step=1, end_step=7) as profiler:
            {inside}
            for _ in range(8):
                with tg.annotate("load"):
                    time.sleep(0.03 * (RANK == 1))
                MPI.COMM_WORLD.Barrier()
                profiler.step()
        """
    assert warnings(job.execute([*mpirun(2), *program(job, text, first)])) == []
    verdict = job.stragglers()
    assert (verdict["matched"], verdict["unmatched"]) == (6, 0) and job.info()["complete"]
    assert (verdict["findings"][0]["ranks"], verdict["findings"][0]["cause"]) == ([1], "load")


@pytest.mark.parametrize("first", ["", MPI4PY])
def test_clocks_are_aligned(job, first):
    if subprocess.run(["unshare", "--time", "true"], check=False).returncode != 0:
        pytest.skip(not_applicable("this system allows no time namespaces"))
    command = program(job, "with tg.profile() as profiler: loop(profiler, 1)", first)
    shifted = 'exec unshare --time --fork --monotonic=$((1000 * OMPI_COMM_WORLD_RANK)) "$@"'
    job.execute([*mpirun(2), "sh", "-c", shifted, "sh", *command])
    clock = job.info()["clocks"][1]
    assert abs(clock["offset_ns"] - 10**12) <= clock["error_ns"]


@pytest.mark.parametrize("first", ["", MPI4PY])
def test_a_profile_on_one_rank_alone_does_not_harm_the_job(job, first):
    text = "with tg.profile(enabled=RANK == 0) as profiler: loop(profiler, 2)"
    (warning,) = warnings(job.execute([*mpirun(2), *program(job, text, first)]))
    assert "start it on every rank" in warning and steps_of(job) == {0: [0, 1]}


def test_chosen_ranks_and_a_flush(job):
    text = """
        with tg.profile(ranks=[1, 2]) as profiler:
            loop(profiler, 2)
        assert profiler.flush()
        trace = tg.open("trace.h5")
        report([trace.info()["complete"], trace.events(kinds="range")["rank"].tolist()])
        """
    assert reports(job.execute([*mpirun(4), *program(job, text)])) == [[True, [1, 1, 2, 2]]] * 4
    assert job.info()["ranks"] == [1, 2]


@pytest.mark.parametrize(
    "run, first", [("", ""), ("", MPI4PY), ("run --mpi agent", "")], ids=["relay", "program", "proxy"]
)
def test_a_handler_exports_its_ranks_window(job, run, first):
    text = """
        def ready(profiler):
            plain = profiler.export_chrome_trace(f"rank{RANK}.json")
            # The files share a base only once the trace has its earliest event, which may be the peer's.
            if RANK:
                open(f"../arrived{RANK}", "w").close()
                wait_for(f"../arrived{3 - RANK}")
            report([RANK, profiler.export_chrome_trace(f"window{profiler.window}/rank{RANK}.json.gz"), plain])
        with tg.profile(schedule=tg.schedule(active=2), ranks=[1, 2], on_trace_ready=ready) as profiler:
            loop(profiler, 6)
        profiler.flush()
        """
    wrapper = [TRACEGATHER, *run.split(), "--"] if run else []
    result = job.execute([*mpirun(3), *wrapper, *program(job, text, first)])
    assert warnings(result) == []
    assert sorted(reports(result)) == [[rank, rank > 0, rank > 0] for rank in (0, 0, 1, 1, 2, 2)]
    for window, steps in enumerate([(1, 2), (4, 5)]):
        exported = kineto_reader.read(job.folder / f"window{window}").own()
        assert [(event.rank, event.name) for event in exported] == [
            (rank, name) for rank in (1, 2) for step in steps for name in (f"ProfilerStep#{step}", "work")
        ]
    assert job.files() == ["rank1.json", "rank2.json", "trace.h5", "window0", "window1"]
    plain = (job.folder / "rank1.json").read_bytes()
    assert plain.count(b'"work"') == 2 and plain.startswith(b"{") and b"ProfilerStep#5" in plain


def test_ranks_move_from_trace_to_trace_apart(job):
    text = """
        for name, steps in (("a", 1), ("b", 2), ("c", 3)):
            if (RANK, name) == (0, "b"):
                wait_for("ahead")
            profiler = tg.profile(name=name)
            for _ in range(steps):
                with profiler:
                    loop(profiler, 1)
        open("ahead", "w").close()
        """
    assert warnings(job.execute([*mpirun(2), *program(job, text)])) == []
    assert job.files() == ["a.h5", "ahead", "b.h5", "c.h5"]
    for name, steps in (("a.h5", [0]), ("b.h5", [0, 1]), ("c.h5", [0, 1, 2])):
        assert steps_of(job, trace=name) == on_all(2, steps) and job.info(name)["complete"]


def test_an_exception_on_one_rank_saves_every_ranks_window(job):
    text = """
        with tg.profile() as profiler:
            loop(profiler, 2)
            if RANK == 0:
                open("waiting", "w").close()
                wait_for("never")
            wait_for("waiting")
            raise KeyError
        """
    job.execute([*mpirun(2), *program(job, text)], status=1)
    wait_until(lambda: not job.agents(), "the agents")
    assert steps_of(job) == on_all(2, [0, 1]) and job.files() == ["trace.h5", "waiting"]


@pytest.mark.parametrize(
    "options, trace, steps",
    [("", "mine.h5", [1, 2]), ("-o given.h5", "given.h5", [1, 2]), ("--every 3", "mine.h5", [2, 5])],
)
def test_the_options_of_run_win(job, options, trace, steps):
    text = """
        tg.mark("before the profile")
        with tg.profile("mine.h5", start_step=1, end_step=3) as profiler:
            loop(profiler, 6)
        """
    assert (
        warnings(job.run(program(job, text), options, TRACEGATHER_ACTIVE=1 if "every" in options else ""))
        == []
    )
    assert job.files() == [trace] and steps_of(job, trace=trace) == {0: steps}
    assert job.info(trace)["events"] == 2 * len(steps)


def test_annotations_under_run_need_no_profile(job):
    job.run(program(job, "for _ in range(4):\n    tg.step()\n    tg.mark('m')"), "--steps 1:3")
    assert steps_of(job, "m") == {0: [1, 2]}


@pytest.mark.parametrize("first", ["", MPI4PY])
def test_ranks_with_no_mpi_launcher_leave_one_trace(job, first):
    command = program(job, f"with {SCHEDULED} as profiler: loop(profiler, 4)", first)
    for process in [job.start(command, RANK=rank, WORLD_SIZE=3) for rank in (2, 0, 1)]:
        assert warnings(job.finish(process)) == []
    assert steps_of(job) == on_all(3, [1002, 1003]) and job.files() == ["trace.h5"] and job.info()["complete"]


@pytest.mark.parametrize("nodes, options", [(None, ""), (2, ""), (2, "--mpi agent")])
def test_a_launcher_inside_run_starts_ranks_not_workers(job, nodes, options):
    size, rank = 2 * (nodes or 1), shlex.join(map(str, script("mark m fork [ mark m ]", "script")))
    launcher = f"""
        # Like torchrun's rendezvous, which no rank passes until every node is up.
        until [ -e ../up ]; do [ ! -e trace.h5 ] || touch ../up; sleep 0.01; done
        export TORCHELASTIC_RUN_ID=none WORLD_SIZE={size}
        for place in 0 1; do RANK=$(({size - 1} - 2 * ${{OMPI_COMM_WORLD_RANK:-0}} - place)) {rank} & done
        wait"""
    assert job.execute(traced(["sh", "-c", launcher], options, nodes)).stderr == ""
    assert job.counts() == {(rank, "m"): 2 for rank in range(size)}
    assert job.files() == ["trace.h5"] and job.info()["complete"]


@needs_slurm
@pytest.mark.parametrize("launch", ["pmix", "none"])
def test_srun(slurm, launch):  # noqa: F811
    command = program(slurm, f"with {SCHEDULED} as profiler: loop(profiler, 4)\nreport(profiler.flush())")
    result = slurm.execute(["srun", f"--mpi={launch}", "-N2", "-n3", *command])
    assert reports(result) == [True] * 3 and warnings(result) == []
    assert steps_of(slurm) == on_all(3, [1002, 1003]) and slurm.files() == ["trace.h5"]
