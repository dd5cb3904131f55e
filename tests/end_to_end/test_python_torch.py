"""The Python package with the real PyTorch and Lightning, on the CPU.

TG_TORCH_PYTHON names an interpreter that has them, if it is not this one.
"""

import importlib.util
import os
import pickle
import socket
import sys
import textwrap
from collections import Counter

import pytest
from harness import ROOT, TRACEGATHER
from python_jobs import PACKAGE, code_blocks, mpirun, program, reports, steps_of, warnings

PYTHON = os.environ.get("TG_TORCH_PYTHON", sys.executable)
TORCHRUN = [PYTHON, "-m", "torch.distributed.run"]

pytestmark = pytest.mark.skipif(
    "TG_TORCH_PYTHON" not in os.environ and not importlib.util.find_spec("lightning"),
    reason="needs PyTorch and Lightning: tools/setup --tests --torch fetches them (3 GB)",
)


@pytest.fixture
def torch(job):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    job.environment |= {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "PET_MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": str(PACKAGE),
    }
    return job


def with_torch(job, text, forks=False):
    """The collector would walk PyTorch's objects again and again, for a quarter of a short program's time."""
    imports = "import torch, torch.distributed as dist"
    if forks:
        # PyTorch's profiler imports this, which each rank would otherwise do for itself.
        imports += ", torch._inductor.config"
    return program(job, text, f"import gc; gc.disable(); {imports}; gc.freeze(); gc.enable()", PYTHON)


@pytest.mark.parametrize(
    "launcher", [[*mpirun(4), PYTHON], [*TORCHRUN, "--nproc-per-node=4"]], ids=["mpirun", "torchrun"]
)
def test_a_slow_data_loader_is_the_verdict(torch, launcher):
    assert warnings(torch.execute([*launcher, ROOT / "tests/programs/train.py", 2])) == []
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
    def rank_main(rank):
        dist.init_process_group("gloo", rank=rank, world_size=3)
        pair, x = dist.new_group([1, 2]), torch.ones(5)
        for _ in range(rank and 3):
            dist.all_reduce(x, group=pair)
        with tg.profile(operators=True) as profiler:
            if rank and TWO_GROUPS:
                dist.broadcast(x.double(), 2, group=pair)
            for work in [dist.all_reduce(torch.ones(size), async_op=True) for size in (1, 2, 3)]:
                work.wait()
            dist.reduce(x, 1)
            dist.all_gather([x.clone() for _ in range(3)], x.half().float())
            dist.barrier()
            if rank < 2:
                (dist.recv if rank else dist.send)(x, 1 - rank, tag=9)
        with tg.profile():
            dist.barrier()
    torch.multiprocessing.start_processes(rank_main, nprocs=3, start_method="fork")
"""


@pytest.mark.parametrize("two_groups, recorder_entries", [(True, 100), (False, 0)])
def test_gloos_operations_in_ranks_that_no_launcher_knows(torch, two_groups, recorder_entries):
    command = with_torch(torch, GLOO.replace("TWO_GROUPS", str(two_groups)), forks=True)
    (hint,) = warnings(torch.execute(command, TORCH_FR_BUFFER_SIZE=recorder_entries))
    assert hint.endswith("recorded only with operators=True")
    assert torch.files() == ["trace.h5"] and torch.info()["complete"]
    verdict = torch.stragglers()
    assert (verdict["matched"], verdict["unmatched"]) == (7 + two_groups, 0)
    own = [event for event in torch.chrome().events if event.rank == 1 and event.name.startswith("gloo:")]
    assert Counter((e.name, e.args["bytes"], e.args.get("root", e.args.get("peer"))) for e in own) == Counter(
        [
            *[("gloo:broadcast", 40, 2)] * two_groups,
            *(("gloo:all_reduce", size, None) for size in (4, 8, 12)),
            ("gloo:reduce", 20, 1),
            ("gloo:all_gather", 20, None),
            ("gloo:barrier", 0, None),
            ("gloo:recv", 20, 0),
        ]
    )


EVERY_COLLECTIVE = """
    import warnings
    warnings.simplefilter("ignore")
    def rank_main(rank):
        dist.init_process_group("gloo", rank=rank, world_size=2)
        other, one, two = dist.new_group([0, 1]), torch.ones(4), torch.ones(8)
        def pair():
            return [one.clone(), one.clone()]
        with tg.profile(operators=True):
            for group in (None, other):
                dist.all_gather_into_tensor(two, one, group=group)
                dist.reduce_scatter_tensor(one, two, group=group)
                dist.all_to_all_single(two.clone(), two, group=group)
                dist.reduce_scatter(one, pair(), group=group)
                with dist._coalescing_manager(group):
                    dist.reduce_scatter_tensor(one, two, group=group)
                    dist.reduce_scatter_tensor(one.clone(), two, group=group)
                dist.all_reduce(one.to_sparse(), group=group)
                (dist.recv if rank else dist.send)(one, 1 - rank, group=group)
    torch.multiprocessing.start_processes(rank_main, nprocs=2, start_method="fork")
"""


def test_every_collective_of_gloo_in_two_groups(torch):
    assert warnings(torch.execute(with_torch(torch, EVERY_COLLECTIVE, forks=True))) == []
    verdict = torch.stragglers()
    assert (verdict["matched"], verdict["unmatched"]) == (18, 0)
    own = [event for event in torch.chrome().events if event.rank == 1 and event.name.startswith("gloo:")]
    assert sorted(Counter(event.args["communicator"] for event in own).values()) == [9, 9]
    assert Counter((event.args["operation"], event.args["bytes"]) for event in own) == {
        ("all_gather", 16): 2,
        ("all_reduce", 32): 6,
        ("all_reduce", 16): 6,
        ("all_to_all", 32): 2,
        ("receive", 16): 2,
    }


SHARDED = """
    import time
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    def rank_main(rank):
        dist.init_process_group("gloo", rank=rank, world_size=2)
        model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8))
        for part in (*model, model):
            fully_shard(part, mesh=init_device_mesh("cpu", (2,)))
        def read(*_):
            with tg.annotate("read"):
                time.sleep(0.3 * rank)
        model[0].register_forward_hook(read)
        with tg.profile(operators=True, schedule=tg.schedule(warmup=1, active=5, repeat=1)) as profiler:
            for _ in range(6):
                model(torch.ones(2, 8)).sum().backward()
                profiler.step()
    torch.multiprocessing.start_processes(rank_main, nprocs=2, start_method="fork")
"""


def test_a_late_rank_under_fsdp2(torch):
    torch.execute(with_torch(torch, SHARDED, forks=True))
    verdict = torch.stragglers()
    assert (verdict["verdict"], verdict["unmatched"]) == ("straggler", 0)
    assert (verdict["findings"][0]["ranks"], verdict["findings"][0]["cause"]) == ([1], "read")


def test_gloos_operations_whose_group_is_unknown_are_still_counted(torch):
    (warning,) = set(
        warnings(torch.execute(with_torch(torch, EVERY_COLLECTIVE, forks=True), TORCH_FR_BUFFER_SIZE=0))
    )
    assert "TORCH_FR_BUFFER_SIZE" in warning
    own = [event for event in torch.chrome().events if event.rank == 1 and event.name.startswith("gloo:")]
    kinds = Counter(event.args["operation"] for event in own)
    assert kinds == {"all_gather": 2, "all_reduce": 12, "all_to_all": 2, "receive": 2}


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


# The allocator needs a GPU. These stand in for its three calls, and hold to their real signatures.
ALLOCATOR = """
    from unittest import mock
    import fsspec
    memory = torch.cuda.memory
    history = memory._record_memory_history = mock.create_autospec(memory._record_memory_history)
    memory._snapshot = mock.create_autospec(memory._snapshot, return_value={"segments": []})
    torch.cuda.memory_summary = mock.create_autospec(torch.cuda.memory_summary, return_value="summary")
"""


def test_memory_snapshots(torch):
    text = """
    with tg.profile(schedule=tg.schedule(every=3), memory_snapshots=True, ranks=1) as profiler:
        loop(profiler, 7)
    try:
        with tg.profile(memory_snapshots="memory://bucket/job", snapshot_entries=5, ranks=1) as profiler:
            loop(profiler, 2)
            raise torch.OutOfMemoryError("CUDA out of memory")
    except torch.OutOfMemoryError:
        report([RANK, [call.kwargs for call in history.mock_calls], fsspec.filesystem("memory").find("/")])
    """
    result = torch.execute([*mpirun(2), *with_torch(torch, ALLOCATOR + text)])
    off = {"enabled": None}
    assert sorted(reports(result)) == [
        [0, [], []],
        [
            1,
            [{"max_entries": 100000}, off, {"max_entries": 5}, off],
            [f"/bucket/job/rank1-step2-oom.{end}" for end in ("pickle", "txt")],
        ],
    ]
    folder = torch.folder / "trace-memory"
    stems = ["rank1-step2-window0", "rank1-step5-window1"]
    assert sorted(os.listdir(folder)) == [f"{stem}.{end}" for stem in stems for end in ("pickle", "txt")]
    assert pickle.loads((folder / f"{stems[0]}.pickle").read_bytes()) == {"segments": []}
    assert (folder / f"{stems[0]}.txt").read_text() == "summary"


def test_memory_snapshots_without_a_gpu_are_one_warning(torch):
    text = "with tg.profile(schedule=tg.schedule(), activities=['CPU', 'MEM']) as profiler: loop(profiler, 4)"
    (warning,) = warnings(torch.execute(with_torch(torch, text), CUDA_VISIBLE_DEVICES=""))
    assert "no memory snapshots" in warning and steps_of(torch) == {0: [1, 3]}


TRAINER = """
    import lightning
    from tracegather.lightning import ProfilerCallback

    class Model(lightning.LightningModule):
        def __init__(self, fails_at=None):
            super().__init__()
            self.layer, self.fails_at = torch.nn.Linear(2, 1), fails_at
        @tg.annotate("work")
        def training_step(self, batch, index):
            assert self.global_step != self.fails_at
            return self.layer(batch).sum()
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    def fit(callback, model, steps=10, **options):
        options["max_steps"] = steps
        quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
        trainer = lightning.Trainer(accelerator="cpu", callbacks=callback, **quiet, **options)
        trainer.fit(model, torch.utils.data.DataLoader(torch.ones(4, 2)))
"""


def test_the_lightning_callback(torch):
    text = """
    fit([ProfilerCallback(2, 6, name="plain")], Model())
    fit([ProfilerCallback(2, 6, warmup_steps=1, name="warm")], Model())
    fit([ProfilerCallback(1, 9, warmup_steps=1, active_steps=2, name="cycles")], Model())
    fit([ProfilerCallback(2, 4, name="accumulated")], Model(), accumulate_grad_batches=2)
    fit([ProfilerCallback(8, name="twice"), ProfilerCallback(8, name="twice")], Model())
    fit([ProfilerCallback(2, 6, name="disabled", enabled=False)], Model())
    try:
        fit([ProfilerCallback(2, name="failed")], Model(fails_at=4))
    except AssertionError:
        pass
    for bad in [(5, 5), (2, 4, 2), (0, 9, 0, 0)]:
        try:
            ProfilerCallback(*bad)
        except ValueError as error:
            report(str(error).split()[0])
    """
    result = torch.execute(with_torch(torch, TRAINER + text))
    assert reports(result) == ["end_step", "warmup_steps", "active:"]
    assert ["running already" in line for line in warnings(result)] == [True]
    assert {name: steps_of(torch, trace=name)[0] for name in torch.files()} == {
        "plain.h5": [2, 3, 4, 5],
        "warm.h5": [3, 4, 5],
        "cycles.h5": [2, 3, 5, 6, 8],
        "accumulated.h5": [2, 2, 3, 3],
        "twice.h5": [8, 9],
        "failed.h5": [2, 3, 4],
    }
    assert steps_of(torch, "fetch_batch", "plain.h5") == steps_of(torch, "train_batch", "plain.h5")


# What the frameworks would give to the manual's replacements of their wrappers.
FRAMEWORKS = """
    from types import SimpleNamespace as Options
    config = options = args = Options(
        save_traces_folder="titan", enable_profiling=True, enable_memory_snapshot=False, profile_freq=4,
        profiler_warmup=1, profiler_active=2, job=Options(path_local="cosmos"), profile_warmup=1,
        target_ranks=[0], record_shape=True, with_stack=False, save_s3=False, profile=True,
        enable=True, ranks=[], discrete=True)
    global_step = iteration = 100
    pipe, prompt = tg.annotate("work")(torch.sin), torch.ones(1)
"""


def test_the_manuals_replacements_of_wrappers(torch):
    examples = code_blocks("python.md", "python")
    titan, cosmos, nemo, cache_dit, verl = examples[-5:]
    steps = "...  # profiler.step() after each iteration"
    text = textwrap.dedent(TRAINER + FRAMEWORKS) + (titan + cosmos).replace(steps, "loop(profiler, 8)")
    text += (
        cache_dit
        + verl
        + textwrap.dedent("""
        worker = Worker(config)
        worker.start_profile(7), worker.update_actor(None), worker.update_actor(None), worker.stop_profile()
        """)
    )
    text += "os.environ['TRACEGATHER_OUTPUT'] = 'nemo.h5'\n" + nemo.splitlines()[0]
    text += f"\nfit([{nemo.splitlines()[1]}], Model(), steps=14)"
    result = torch.execute(with_torch(torch, text), CUDA_VISIBLE_DEVICES="")
    assert ["no memory snapshots" in warning for warning in warnings(result)] == [True, True]
    assert steps_of(torch, trace="titan/trace.h5") == {0: [102, 103, 106, 107]}
    assert steps_of(torch, trace="cosmos/trace.h5") == {0: [103, 107]}
    assert steps_of(torch, "aten::sin", "flux.h5") == {0: [0]}
    assert steps_of(torch, "update_actor") == {0: [7, 7]} and torch.windows() == [(7, 7), (7, 7)]
    assert steps_of(torch, trace="nemo.h5") == {0: [11, 12]}


def test_lightning_starts_its_own_ranks(torch):
    text = 'fit([ProfilerCallback(2, 5, operators=True)], Model(), devices=2, strategy="ddp")'
    assert warnings(torch.execute(with_torch(torch, textwrap.dedent(TRAINER) + text))) == []
    assert steps_of(torch) == {0: [2, 3, 4], 1: [2, 3, 4]}
    assert torch.files() == ["trace.h5"] and torch.stragglers()["unmatched"] == 0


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
