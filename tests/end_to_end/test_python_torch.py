"""The Python package with the real PyTorch, on the CPU."""

import json
import textwrap
from collections import Counter

import pytest
from harness import ROOT, TRACEGATHER
from python_jobs import PACKAGE, mpirun, program, reports, steps_of, warnings
from torch_jobs import PYTHON, TORCHRUN, pytestmark, with_torch  # noqa: F401


def test_a_slow_data_loader_is_the_verdict(torch):
    assert warnings(torch.execute([*mpirun(4), PYTHON, ROOT / "tests/programs/train.py", 2])) == []
    assert torch.windows() == [(1004, 1007), (1010, 1013)] and torch.files() == ["trace.h5"]
    assert torch.info()["complete"] and set(steps_of(torch, "read_sample")) == {0, 1, 2, 3}
    verdict = torch.stragglers()
    assert (verdict["verdict"], verdict["matched"], verdict["unmatched"]) == ("straggler", 8, 0)
    assert (verdict["findings"][0]["ranks"], verdict["findings"][0]["cause"]) == ([2], "data_load")


@pytest.mark.parametrize("wrapper", [[], [TRACEGATHER, "run", "--"]], ids=["plain", "run"])
def test_torchrun_under_mpirun(torch, wrapper):
    _, path = program(torch, "with tg.profile(start_step=1, end_step=3) as profiler: loop(profiler, 4)")
    node = 'exec "$@" --nnodes=2 --nproc-per-node=2 --node-rank=$((1 - OMPI_COMM_WORLD_RANK)) ' + str(path)
    assert warnings(torch.execute([*mpirun(2), *wrapper, "sh", "-c", node, "sh", *TORCHRUN])) == []
    assert steps_of(torch) == {rank: [1, 2] for rank in range(4)}
    assert torch.files() == ["trace.h5"] and torch.info()["complete"]


GLOO = """
    import fork_ranks, warnings
    warnings.simplefilter("ignore")
    def rank_main(rank):
        for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"):
            del os.environ[name]
        dist.init_process_group("gloo", rank=rank, world_size=3)
        pair, x, double = dist.new_group([1, 2]), torch.ones(4), torch.ones(12)
        for _ in range(rank and 3):
            dist.all_reduce(x, group=pair)
        if rank < 2:
            (dist.recv if rank else dist.send)(x, 1 - rank)
        dist.barrier()
        import tracegather as tg
        with tg.profile(operators=IS_LATE):
            if rank:
                dist.broadcast(x.double(), 2, group=pair)
            dist.reduce_scatter(x, [x.clone() for _ in range(3)])
            with dist._coalescing_manager():
                dist.reduce_scatter_tensor(x, double)
                dist.reduce_scatter_tensor(x.clone(), double)
            dist.all_reduce(x.to_sparse())
    IS_LATE = True
    fork_ranks.run("late", 3, rank_main)
    IS_LATE = False
    import tracegather
    fork_ranks.run("early", 3, rank_main)
"""


def test_gloos_operations_in_ranks_that_no_launcher_knows(torch):
    """The ranks have made different calls before the profile, and in one job before the package's import."""
    path = torch.folder.parent / "program.py"
    path.write_text(
        "import os, torch, torch._inductor.config, torch.distributed as dist" + textwrap.dedent(GLOO)
    )
    assert warnings(torch.execute([PYTHON, path], PYTHONPATH=f"{PACKAGE}:{ROOT}/tests/programs")) == []
    assert torch.files() == ["early.h5", "late.h5"]
    for trace in torch.files():
        verdict = json.loads(torch.tool(f"stragglers {trace} --json").stdout)
        assert (verdict["matched"], verdict["unmatched"], torch.info(trace)["complete"]) == (7, 0, True)
        own = [e for e in torch.chrome(trace=trace).events if e.rank == 1 and e.name.startswith("gloo:")]
        assert Counter((e.args["operation"], e.args["bytes"], e.args.get("root")) for e in own) == {
            ("broadcast", 32, 2): 1,
            ("all_reduce", 16, None): 4,
            ("all_reduce", 48, None): 2,
        }


def test_frames_that_were_open_begin_after_our_overhead(torch):
    text = """
        def main():
            with tg.profile(with_stack=True) as profiler:
                loop(profiler, 2)
        main()
        """
    torch.execute(with_torch(torch, text))
    events = torch.chrome().events
    (overhead,) = [event for event in events if event.name == "tracegather starts torch.profiler"]
    frames = [event for event in events if event.category == "python_function"]
    assert [e.name.rpartition(" ")[2] for e in frames if e.start <= overhead.end] == ["<module>", "main"]
    assert min(event.start for event in frames) == overhead.end
    assert [event.name for event in frames if "torch/profiler" in event.name] == []


DETAIL = """
    model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.ReLU())
    def train():
        with tg.annotate("forward"), torch.profiler.record_function('say "hi" \\\\'):
            loss = model(torch.ones(2, 4)).sum()
        loss.backward()
    for option in "operators record_shapes with_stack with_modules profile_memory execution_trace".split():
        with tg.profile(name=option, schedule=tg.schedule(active=1), **{option: True}) as profiler:
            for _ in range(4):
                train()
                profiler.step()
    with tg.profile(name="discrete", discrete=True, activities=[torch.profiler.ProfilerActivity.CPU]):
        train()
    with torch.profiler.profile(), tg.profile(name="beside", operators=True):
        train()
"""


def test_pytorchs_detail(torch):
    (warning,) = warnings(torch.execute(with_torch(torch, DETAIL)))
    assert warning.endswith("the program is running torch.profiler itself")
    assert steps_of(torch, "forward", "beside.h5") == {0: [0]}

    def traced(option):
        return torch.chrome(trace=f"{option}.h5")

    plain = traced("operators")
    assert [(e.category, e.args["step"]) for e in plain.named("aten::addmm")] == [
        ("cpu_op", 1),
        ("cpu_op", 3),
    ]
    # One clock: PyTorch's range begins and ends just inside ours.
    theirs = [event for event in plain.events if event.name.startswith("say ")]
    for ours, inner in zip(plain.named("forward"), theirs, strict=True):
        assert ours.start < inner.start < inner.end < ours.end and inner.category == "user_annotation"
    assert ("fwdbwd", "aten::addmm", "AddmmBackward0") in [(n, a.name, b.name) for n, a, b in plain.arrows]
    assert "Input Dims" not in plain.named("aten::addmm")[0].args and not plain.named("[memory]")
    assert "python_function" not in {event.category for event in plain.events}

    assert traced("record_shapes").named("aten::addmm")[0].args["Input Dims"] == [[3], [2, 4], [4, 3], [], []]
    frames = [event.name for event in traced("with_stack").events if event.category == "python_function"]
    assert len([name for name in frames if name.endswith(": train")]) == 2
    assert [name for name in frames if "tracegather/" in name] == []
    modules = [event.name for event in traced("with_modules").events if event.category == "python_function"]
    assert modules == [f"nn.Module: {name}_0" for name in ("Sequential", "Linear", "ReLU")] * 2
    assert [event.args["Bytes"] for event in traced("profile_memory").named("[memory]")[:2]] == [32, 24]
    assert [len(traced("discrete").named(name)) for name in ("aten::addmm", "AddmmBackward0")] == [1, 0]

    linked = traced("execution_trace")
    for linear, relu in zip(linked.named("aten::linear"), linked.named("aten::relu"), strict=True):
        assert relu.args["et_depends_on"] == [linear.args["et_id"]]


def test_tensor_dependencies_reach_chakra(torch):
    text = """
        with tg.profile(execution_trace=True):
            a = torch.sin(torch.ones(9))
            b = torch.cos(torch.zeros(9))
            torch.tan(a)
        """
    torch.execute(with_torch(torch, text))
    graphs = torch.chakra()
    (sin,), (tan,) = graphs.named("aten::sin", 0), graphs.named("aten::tan", 0)
    assert sin in tan.parents


def test_compiled_code_stays_whole_and_kineto_stays_quiet(torch):
    """Kineto prints lines for each window unless the package has initialised it, as it must for CUPTI."""
    text = """
        @torch.compile(backend="eager", fullgraph=True)
        def function(x):
            with tg.annotate("inside"):
                return x.sin()
        function(torch.ones(1))
        with tg.profile(operators=True), tg.annotate("work"):
            function(torch.ones(1))
        """
    result = torch.execute(with_torch(torch, text))
    assert steps_of(torch) == steps_of(torch, "aten::sin") == {0: [0]}
    assert [line for line in result.stderr.splitlines() if not line.startswith("tracegather:")] == []


def test_torchs_nvtx_ranges_and_loader_workers(torch):
    text = """
        from torch.utils.data import DataLoader, Dataset
        class Samples(Dataset):
            def __len__(self): return 3
            def __getitem__(self, index):
                with tg.annotate("read"):
                    return torch.ones(1)
        if __name__ == "__main__":
            if torch.version.cuda:
                torch.cuda.nvtx.mark("too early")
            with tg.profile(execution_trace=True):
                for method in ("fork", "spawn"):
                    list(DataLoader(Samples(), num_workers=1, multiprocessing_context=method))
                with (torch.cuda.nvtx.range if torch.version.cuda else tg.annotate)("from torch"):
                    pass
            events = tg.open("trace.h5").events(kinds="range")
            own = {"read", "from torch", "too early"}
            found = zip(events["name"], events["process"].tolist())
            report([[name, process == os.getpid()] for name, process in found if name in own])
        """
    result = torch.execute(with_torch(torch, text))
    assert reports(result) == [[["read", False]] * 6 + [["from torch", True]]] and warnings(result) == []


def test_the_operators_of_a_killed_rank_count_as_dropped(job):
    text = """
        import torch
        with tg.profile(operators=True):
            torch.ones(3).sum()
            os.kill(os.getpid(), 9)
        """
    temporary = job.folder.parent / "temporary"
    temporary.mkdir()
    result = job.execute(program(job, text), status=-9, TMPDIR=temporary)
    assert "operators died with the rank" in result.stderr and job.info()["dropped"] == 1
    assert not list(temporary.glob("tracegather-*"))
