"""What replaces the frameworks' profiling wrappers: memory snapshots, callbacks and the manual's recipes."""

import os
import pickle
import textwrap

from python_jobs import code_blocks, mpirun, reports, steps_of, warnings
from torch_jobs import pytestmark, with_torch  # noqa: F401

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
