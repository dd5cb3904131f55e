"""A callback for Lightning's Trainer, from the package `lightning` or `pytorch_lightning`."""

import importlib
import importlib.util
import sys
from typing import TYPE_CHECKING, Any

from ._callback import TrainerProfile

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


class ProfilerCallback(TrainerProfile, Callback):
    """Records chosen steps of `Trainer.fit`, numbered as `global_step`."""

    _last_global_step = 0
    _longest_leap = 0  # the most that one batch has added to `global_step`

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        # The ranks are known by now, and the data loaders' workers are not started yet.
        if stage == "fit":
            self.profiler.prepare()

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._last_global_step, self._longest_leap = trainer.global_step, 0
        self._start(trainer.global_step)
        self._follow(trainer)

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._enter("fetch_batch")

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        self._enter("train_batch")

    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        """The step ends here and not when the next batch starts, so that a step includes its fetching."""
        self._follow(trainer)
        if not trainer.is_last_batch and not 0 <= trainer.max_steps <= trainer.global_step:
            self._enter("fetch_batch")

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        self._enter("validate")

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        self._enter(None)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._enter(None)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._stop()

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._stop(exception)

    def _follow(self, trainer: Any) -> None:
        """Gradient accumulation leaves `global_step` as it is, and several optimizers make it leap.

        The next batch's leap is known only after the batch, so it is taken to be the longest so far.
        """
        self._longest_leap = max(self._longest_leap, trainer.global_step - self._last_global_step)
        self._last_global_step = trainer.global_step
        self._advance(trainer.global_step, self._longest_leap or len(trainer.optimizers) or 1)
