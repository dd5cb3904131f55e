"""A callback for the Trainer of Hugging Face's package `transformers`."""

import importlib
from typing import TYPE_CHECKING, Any

from ._callback import TrainerProfile

if TYPE_CHECKING:
    TrainerCallback = object
else:
    TrainerCallback = importlib.import_module("transformers").TrainerCallback

__all__ = ["ProfilerCallback"]


class ProfilerCallback(TrainerProfile, TrainerCallback):
    """Records chosen steps of `Trainer.train`, numbered as `global_step`."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **keywords: Any) -> None:
        # No hook tells of an exception, so the profile of an attempt that failed is still running.
        self._stop()
        self._start(state.global_step)

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **keywords: Any) -> None:
        self._enter("fetch_batch")

    def on_step_begin(self, args: Any, state: Any, control: Any, **keywords: Any) -> None:
        self._enter("train_batch")

    def on_step_end(self, args: Any, state: Any, control: Any, **keywords: Any) -> None:
        """The step ends here and not when the next begins, so that a step includes its fetching."""
        self._advance(state.global_step)
        self._enter_next_phase(args, state, control)

    def on_train_end(self, args: Any, state: Any, control: Any, **keywords: Any) -> None:
        self._stop()

    def _enter_next_phase(self, args: Any, state: Any, control: Any, **keywords: Any) -> None:
        """Between steps the trainer logs, evaluates, saves and fetches. No hook tells when these begin, but
        `control` says which are still due."""
        if self._phase == "train_batch":
            return  # A model may log during its step.
        # `epoch` is a whole number between two epochs.
        fetches = (state.epoch or 0) % 1 and not (control.should_epoch_stop or control.should_training_stop)
        if control.should_log:
            self._enter(None)
        elif control.should_evaluate:
            self._enter("validate")
        else:
            self._enter("fetch_batch" if fetches and not control.should_save else None)

    on_log = on_evaluate = on_save = on_epoch_end = _enter_next_phase
