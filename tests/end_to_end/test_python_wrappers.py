"""What replaces the frameworks' profiling wrappers: memory snapshots, callbacks and the manual's recipes.

The frameworks take many seconds to import, so one program runs most cases. Each part of it stands before the
tests that check it, and runs in a folder of its own.
"""

import json
import os
import pickle
import textwrap

import pytest
from harness import Job
from python_jobs import code_blocks, mpirun, reports, steps_of, warnings
from torch_jobs import pytestmark, set_up_for_torch, with_torch  # noqa: F401

PARTS = {}

HELPERS = """
    def refusal(call):
        try:
            call()
        except Exception as error:
            return f"{type(error).__name__}: {error}"
"""


class Parts:
    """What the parts have left. A part reports through `found`, and its messages follow a heading."""

    def __init__(self, job):
        text = textwrap.dedent(HELPERS) + "found, top = {}, os.getcwd()\n"
        for name, part in PARTS.items():
            text += f"os.mkdir(top + '/{name}'); os.chdir(top + '/{name}')\n"
            text += f"print('tracegather: part {name}', file=sys.stderr, flush=True)\n"
            text += textwrap.dedent(part) + "\n"
        text += "json.dump(found, open(top + '/found.json', 'w'))"
        result = job.execute(with_torch(job, text), CUDA_VISIBLE_DEVICES="", HF_HUB_OFFLINE=1)
        self.job, self.found = job, json.loads((job.folder / "found.json").read_text())
        self.warnings = {}
        for line in warnings(result):
            if line.startswith("tracegather: part "):
                current = self.warnings[line.split()[-1]] = []
            else:
                current.append(line)

    def files(self, folder):
        return sorted(os.listdir(self.job.folder / folder))

    def steps(self, trace, name="work"):
        return steps_of(self.job, name, f"{trace}.h5")[0]

    def windows(self, trace):
        return [(w["first_step"], w["last_step"]) for w in self.job.info(f"{trace}.h5")["windows"]]

    def events(self, trace, *names):
        """Returns the step and the name of each of the steps, and of the ranges with these names."""
        events = self.job.chrome(trace=f"{trace}.h5").events
        chosen = [event for event in events if event.name in names or event.category == "step"]
        return [(event.args["step"], "step" if event.category == "step" else event.name) for event in chosen]


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    job = set_up_for_torch(Job(tmp_path_factory.mktemp("parts")))
    try:
        yield Parts(job)
    finally:
        job.stop()


PHASES = "fetch_batch", "train_batch", "validate"


def batches(*steps):
    return [(step, name) for step in steps for name in ("step", "fetch_batch", "train_batch")]


# This part comes first, since it forks its ranks.
PARTS["hf"] = """
    import transformers
    from tracegather import huggingface

    def hf_trainer(callback, fails_at=None, **options):
        config = transformers.GPT2Config(
            n_layer=1, n_embd=4, n_head=1, n_positions=4, vocab_size=8, bos_token_id=0, eos_token_id=0)
        model = transformers.GPT2LMHeadModel(config)
        def work(*_):
            if model.training:
                tg.mark("work")
                trainer.log({"from_the_model": 1})
                assert trainer.state.global_step != fails_at
        model.register_forward_hook(work)
        data = [dict(input_ids=torch.arange(4), labels=torch.arange(4))] * 8
        options = dict(max_steps=8, save_strategy="no", per_device_train_batch_size=1) | options
        arguments = transformers.TrainingArguments(
            "checkpoints", use_cpu=True, report_to=[], disable_tqdm=True, **options)
        trainer = transformers.Trainer(
            model, arguments, train_dataset=data, eval_dataset=data[:1], callbacks=[callback])
        return trainer

    def hf_rank(rank):
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
        hf_trainer(huggingface.ProfilerCallback(1, 3, name="ranks"), ddp_backend="gloo", max_steps=4).train()
    torch.multiprocessing.start_processes(hf_rank, nprocs=2, start_method="fork")

    hf_trainer(huggingface.ProfilerCallback(1, 7, warmup_steps=1, name="accumulated"),
               gradient_accumulation_steps=2, eval_strategy="steps", eval_steps=3, logging_steps=3,
               save_strategy="steps", save_steps=5).train()
    hf_trainer(huggingface.ProfilerCallback(warmup_steps=1, active_steps=1, name="resumed"),
               gradient_accumulation_steps=2, max_steps=10).train("checkpoints/checkpoint-5")
    hf_trainer(huggingface.ProfilerCallback(3, 5, name="epochs"), per_device_train_batch_size=2,
               eval_strategy="epoch").train()
    callback = huggingface.ProfilerCallback(1, 3, name="retried")
    found["hf_failure"] = refusal(hf_trainer(callback, fails_at=2).train)
    hf_trainer(callback).train()
"""


def test_the_hugging_face_callback_on_two_ranks(parts):
    assert parts.warnings["hf"] == [] and parts.job.info("hf/ranks.h5")["complete"]
    assert steps_of(parts.job, trace="hf/ranks.h5") == {0: [1, 2], 1: [1, 2]}


def test_hugging_faces_steps_with_accumulation_and_resuming(parts):
    assert parts.steps("hf/accumulated") == [2, 2, 3, 3, 4, 4, 5, 5, 6, 6]
    assert parts.steps("hf/resumed") == [5, 5, 7, 7, 9, 9]


def test_hugging_faces_phases(parts):
    def validated(step):
        return [(step, "step"), (step, "validate"), *batches(step)[1:]]

    assert parts.events("hf/accumulated", *PHASES) == batches(2) + validated(3) + batches(4, 5) + validated(6)
    assert parts.events("hf/epochs", *PHASES) == batches(3) + validated(4)


def test_hugging_faces_trainer_may_fail_and_begin_again(parts):
    assert parts.found["hf_failure"] == "AssertionError: " and parts.windows("hf/retried") == [(1, 2), (1, 2)]
    assert parts.events("hf/retried", *PHASES) == batches(1, 2, 1, 2)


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

PARTS["lightning"] = f"""{TRAINER}
    import pickle
    fit([ProfilerCallback(2, 6, name="plain")], Model())
    fit([ProfilerCallback(2, 6, warmup_steps=1, name="warm")], Model())
    fit([ProfilerCallback(1, 9, warmup_steps=1, active_steps=2, name="cycles")], Model())
    fit([ProfilerCallback(2, 4, name="accumulated")], Model(), accumulate_grad_batches=2)
    fit([ProfilerCallback(8, name="twice"), ProfilerCallback(8, name="twice")], Model())
    fit([ProfilerCallback(2, 6, name="disabled", enabled=False)], Model())
    fit([pickle.loads(pickle.dumps(ProfilerCallback(5, 5, name="copied")))], Model())
    refusal(lambda: fit([ProfilerCallback(2, name="failed")], Model(fails_at=4)))
    found["bad_callbacks"] = [refusal(lambda: ProfilerCallback(*bad, output_dir="a"))
                              for bad in [(5, 4), (2, 4, 2), (0, 9, 0, 0), (0, 9, 0, 1, "b")]]
"""


def test_the_lightning_callback(parts):
    assert [text.split()[1] for text in parts.found["bad_callbacks"]] == [
        "end_step",
        "warmup_steps",
        "active:",
        "trace_dir",
    ]
    assert ["running already" in line for line in parts.warnings["lightning"]] == [True]
    assert {name: parts.steps(f"lightning/{name[:-3]}") for name in parts.files("lightning")} == {
        "plain.h5": [2, 3, 4, 5],
        "warm.h5": [3, 4, 5],
        "cycles.h5": [2, 3, 5, 6, 8],
        "accumulated.h5": [2, 2, 3, 3],
        "twice.h5": [8, 9],
        "copied.h5": [5],
        "failed.h5": [2, 3, 4],
    }
    assert parts.events("lightning/plain", *PHASES) == batches(2, 3, 4, 5)


PARTS["optimizers"] = """
    class Gan(Model):
        def __init__(self, takes_turns=False):
            super().__init__()
            self.automatic_optimization, self.takes_turns = False, takes_turns
        def training_step(self, batch, index):
            for optimizer in [self.optimizers()[index % 2]] if self.takes_turns else self.optimizers():
                optimizer.step()
        def configure_optimizers(self):
            return [torch.optim.SGD([parameter], lr=0.1) for parameter in self.parameters()]

    fit([ProfilerCallback(3, 4, name="odd")], Gan())
    fit([ProfilerCallback(1, 1, name="first")], Gan())
    fit([ProfilerCallback(2, 7, name="several")], Gan())
    fit([ProfilerCallback(0, 7, warmup_steps=1, active_steps=1, name="cycles")], Gan())
    fit([ProfilerCallback(active_steps=3, name="long_cycles")], Gan())
    fit([ProfilerCallback(3, 5, name="turns")], Gan(takes_turns=True))
"""


@pytest.mark.parametrize(
    "trace, steps, windows",
    [
        ("odd", [3], [(3, 3)]),
        ("first", [1], [(1, 1)]),
        ("several", [2, 4, 6], [(2, 6)]),
        ("cycles", [1, 3, 5], [(1, 1), (3, 3), (5, 5)]),
        ("long_cycles", [0, 2, 4, 6, 8], [(0, 2), (4, 4), (6, 8)]),
        ("turns", [3, 4], [(3, 4)]),
    ],
)
def test_a_batch_of_two_optimizers_is_recorded_if_any_of_its_steps_is_chosen(parts, trace, steps, windows):
    assert parts.events(f"optimizers/{trace}", *PHASES) == batches(*steps)
    assert parts.windows(f"optimizers/{trace}") == windows and parts.warnings["optimizers"] == []


def test_lightning_starts_its_own_ranks(torch):
    text = 'fit([ProfilerCallback(2, 5, operators=True)], Model(), devices=2, strategy="ddp")'
    assert warnings(torch.execute(with_torch(torch, textwrap.dedent(TRAINER) + text))) == []
    assert steps_of(torch) == {0: [2, 3, 4], 1: [2, 3, 4]}
    assert torch.files() == ["trace.h5"] and torch.stragglers()["unmatched"] == 0


PARTS["operators"] = """
    from unittest import mock
    for name in "first", "second":
        with tg.profile(name=name, schedule=tg.schedule(warmup=0), execution_trace="kept") as profiler:
            torch.ones(3).sin()
            profiler.step()
    config = torch.profiler._ExperimentalConfig(verbose=True)
    keywords = {"with_flops": True, "experimental_config": config, "record_shapes": True}
    profiler = tg.profile(name="keywords", profiler_kwargs=keywords)
    with mock.patch("torch.profiler.profile", wraps=torch.profiler.profile) as spy, profiler:
        torch.ones(3).sin()
    found["keywords"] = [spy.call_args.kwargs[key] is value for key, value in keywords.items()]
    found["bad_keywords"] = [
        refusal(lambda: tg.profile(profiler_kwargs={key: None})) for key in ("schedule", "with_flips")]
"""


def test_execution_traces_are_kept_and_never_replaced(parts):
    stems = ["rank0-step0-window0.1", "rank0-step0-window0"]
    assert parts.files("operators/kept") == [
        stem + end for stem in stems for end in (".json", ".kineto.json")
    ]
    for stem in stems:
        host = json.loads((parts.job.folder / f"operators/kept/{stem}.json").read_text())
        assert [node["name"] for node in host["nodes"]].count("aten::sin") == 1


def test_profiler_kwargs(parts):
    assert parts.found["keywords"] == [True] * 3 and parts.warnings["operators"] == []
    (sine,) = parts.job.chrome(trace="operators/keywords.h5").named("aten::sin")
    assert sine.args["Input Dims"] == [[3]]
    reserved, unknown = parts.found["bad_keywords"]
    assert reserved.startswith("ValueError: profiler_kwargs cannot set schedule")
    assert unknown.startswith("ValueError: profiler_kwargs has 'with_flips'")


PARTS["no_gpu"] = """
    with tg.profile(schedule=tg.schedule(), activities=["CPU", "MEM"]) as profiler:
        loop(profiler, 4)
    found["no_snapshot"] = profiler.memory_snapshot_path
"""


def test_memory_snapshots_without_a_gpu_are_one_warning(parts):
    (warning,) = parts.warnings["no_gpu"]
    assert "no memory snapshots" in warning and parts.steps("no_gpu/trace") == [1, 3]
    assert parts.found["no_snapshot"] is None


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


PARTS["snapshots"] = f"""{ALLOCATOR}
    from fsspec.implementations.memory import MemoryFileSystem
    class Guarded(MemoryFileSystem):
        "It needs an option, and like many file systems has no exclusive mode."
        protocol = "guarded"
        def __init__(self, token):
            super().__init__()
        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("guarded://"))
        def _open(self, path, mode, **keywords):
            if mode == "xb":
                raise NotImplementedError("File mode not supported")
            return super()._open(path, mode, **keywords)
    fsspec.register_implementation("guarded", Guarded)

    found["snapshots"] = {{}}
    for place, options in ("local", None), ("memory://job", None), ("guarded://vault", {{"token": 1}}):
        paths = []
        for turn, name in enumerate("abc"):
            memory._snapshot.return_value = turn
            with tg.profile(name=name, memory_snapshots=place, storage_options=options) as profiler:
                pass
            paths.append(str(profiler.memory_snapshot_path))
        saved = [pickle.load(fsspec.open(path, **options or {{}}).open()) for path in paths]
        found["snapshots"][place] = [paths, saved]
    found["bad_snapshots"] = [refusal(lambda: tg.profile(memory_snapshots=True, storage_options=options))
                              for options in ({{"token": 1}}, "token")]
"""


@pytest.mark.parametrize("place", ["local", "memory://job", "guarded://vault"])
def test_snapshots_never_replace_each_other(parts, place):
    paths = [f"{place}/rank0-step0-window0{number}.pickle" for number in ("", ".1", ".2")]
    assert parts.found["snapshots"][place] == [paths, [0, 1, 2]]


def test_each_snapshot_has_its_summary_and_bad_options_raise(parts):
    stems = [f"rank0-step0-window0{number}" for number in (".1", ".2", "")]
    assert parts.files("snapshots/local") == [stem + end for stem in stems for end in (".pickle", ".txt")]
    assert parts.found["bad_snapshots"] == [
        "ValueError: storage_options are for fsspec, so memory_snapshots must be a URL",
        "TypeError: storage_options must be a dict, not a str",
    ]


def recipes():
    """The manual's replacements of the wrappers, with what the frameworks would give to them."""
    titan, cosmos, nemo, cache_dit, verl, _ascend = code_blocks("python.md", "python")[-6:]
    loops = (titan + cosmos).replace("...  # profiler.step() after each iteration", "run(profiler)")
    return f"""
from types import SimpleNamespace as Options
global_step = iteration = 100
pipe, prompt = tg.annotate("work")(torch.sin), torch.ones(1)
def run(profiler):
    for _ in range(8):
        pipe(prompt)
        profiler.step()
for kind, profiles, snapshots in ("profile", True, False), ("memory", False, True), ("off", False, False):
    config = options = Options(
        save_traces_folder=f"titan_{{kind}}", job=Options(path_local=f"cosmos_{{kind}}"),
        enable_profiling=profiles, enable_memory_snapshot=snapshots, enable_nsys=False, profile_freq=4,
        profiler_warmup=1, profiler_active=2, profile_warmup=1, target_ranks=[0], record_shape=True,
        with_stack=False, save_s3=False)
{textwrap.indent(loops, "    ")}
args = Options(profile=True)
{cache_dit}
{verl}
for all_ranks in False, True:
    worker = Worker(Options(enable=True, all_ranks=all_ranks, ranks=[], discrete=True))
    worker.start_profile(role="e2e", profile_step=6 + all_ranks)
    worker.update_actor(None), worker.update_actor(None), worker.stop_profile()
{nemo.splitlines()[0]}
fit([{nemo.splitlines()[1]}], Model(), steps=14)
"""


PARTS["recipes"] = recipes()


@pytest.mark.parametrize("framework, steps", [("titan", [102, 103, 106, 107]), ("cosmos", [103, 107])])
def test_the_recipes_profile_and_take_snapshots_independently(parts, framework, steps):
    folder = f"recipes/{framework}"
    assert parts.files(f"{folder}_profile") == ["trace.h5"]
    assert parts.steps(f"{folder}_profile/trace", "aten::sin") == steps
    assert parts.files(f"{folder}_memory/trace-memory") == [
        stem + end
        for stem in ("rank0-step103-window0", "rank0-step107-window1")
        for end in (".pickle", ".txt")
    ]
    assert parts.events(f"{folder}_memory/trace", "aten::sin") == [(step, "step") for step in steps]
    assert f"{framework}_off" not in parts.files("recipes")


def test_the_recipes_for_cache_dit_verl_and_nemo(parts):
    assert parts.steps("recipes/flux", "aten::sin") == [0]
    assert parts.files("recipes/flux-memory") == ["rank0-step0-window0.pickle", "rank0-step0-window0.txt"]
    assert parts.steps("recipes/trace", "update_actor") == [7, 7]
    assert parts.windows("recipes/trace") == [(7, 7), (7, 7)]
    assert parts.steps("recipes/traces/trace") == [11, 12]
    assert parts.files("recipes/host") == [f"rank0-step12-window0{end}.json" for end in ("", ".kineto")]
    assert [line for line in parts.warnings["recipes"] if ".pickle took" not in line] == []
