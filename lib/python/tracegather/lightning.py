"""A callback for Lightning's Trainer, from the package `lightning` or `pytorch_lightning`."""

import importlib
import importlib.util
import sys
from typing import TYPE_CHECKING, Any

from . import _options
from ._annotations import Annotation, annotate
from ._profiler import Profiler

if TYPE_CHECKING:
    Callback = object
else:
    # A Trainer refuses the other package's callbacks, so the one that the program has imported decides.
    _is_standalone = "lightning" not in sys.modules and (
        "pytorch_lightning" in sys.modules or not importlib.util.find_spec("lightning")
    )
    Callback = importlib.import_module(
        "pytorch_lightning" if _is_standalone else "lightning.pytorch"
    ).Callback

__all__ = ["ProfilerCallback"]


class ProfilerCallback(Callback):
    """Records the steps from `start_step` up to but not including `end_step`, numbered as `global_step`.

    Of these, the first `warmup_steps` are not kept. With `active_steps`, cycles of that warm-up and so many
    recorded steps follow one another. Other keywords are those of `tracegather.profile`.
    """

    def __init__(
        self,
        start_step: int = 0,
        end_step: int | None = None,
        warmup_steps: int = 0,
        active_steps: int | None = None,
        **keywords: Any,
    ) -> None:
        _options.window_settings(None, start_step, end_step)
        first_kept = start_step + _options.whole_number("warmup_steps", warmup_steps)
        if end_step is not None and first_kept >= end_step:
            raise ValueError(
                f"warmup_steps {warmup_steps} leaves none of steps {start_step} to {end_step - 1}"
            )
        if active_steps is None:
            keywords["settings"] = {"warmup": warmup_steps, **keywords.get("settings", {})}
            keywords |= {"start_step": first_kept, "end_step": end_step}
        else:
            keywords["schedule"] = _options.Schedule(
                warmup=warmup_steps, active=active_steps, skip_first=start_step
            )
        self._keywords, self._end_step = keywords, end_step
        self.profiler = Profiler(**keywords)
        self._phase: Annotation | None = None

    def __getstate__(self) -> dict[str, Any]:
        """The strategy ddp_spawn sends each rank a copy."""
        return {"_keywords": self._keywords, "_end_step": self._end_step, "_phase": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, profiler=Profiler(**state["_keywords"]))

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        # The ranks are known by now, and the data loaders' workers are not started yet.
        if stage == "fit":
            self.profiler.prepare()

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if self._end_step is None or trainer.global_step < self._end_step:
            self.profiler.start(trainer.global_step)

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._enter("fetch_batch")

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        self._enter("train_batch")

    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        """The step ends here and not when the next batch starts, so that a step includes its fetching."""
        self._leave()
        if not self.profiler.is_running:
            return
        # Gradient accumulation leaves `global_step` as it is, and several optimizers make it leap.
        for _ in range(trainer.global_step - self.profiler.step_num):
            self.profiler.step()
        if self._end_step is not None and trainer.global_step >= self._end_step:
            self.profiler.stop()
        elif not trainer.is_last_batch and trainer.global_step != trainer.max_steps:
            self._enter("fetch_batch")

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        self._enter("validate")

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        self._leave()

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._leave()

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._leave()
        self.profiler.stop()

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._leave()
        self.profiler.stop(exception)

    def _enter(self, phase: str) -> None:
        self._leave()
        if self.profiler.is_running:
            self._phase = annotate(phase)
            self._phase.__enter__()

    def _leave(self) -> None:
        phase, self._phase = self._phase, None
        if phase:
            phase.__exit__(None, None, None)
