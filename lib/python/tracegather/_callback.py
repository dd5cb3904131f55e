"""What the callbacks for the frameworks' trainers share: their arguments, steps and ranges."""

from typing import Any

from . import _options
from ._annotations import Annotation, annotate
from ._options import PathLike
from ._profiler import Profiler


class TrainerProfile:
    """A profile whose steps follow a trainer's `global_step`. A subclass drives it from the hooks."""

    def __init__(
        self,
        start_step: int = 0,
        end_step: int | None = None,
        warmup_steps: int = 0,
        active_steps: int | None = None,
        trace_dir: PathLike | None = None,
        **keywords: Any,
    ) -> None:
        """Records the steps from `start_step` up to but not including `end_step`, or one if they are equal.

        Of these, the first `warmup_steps` are not kept. With `active_steps`, cycles of that warm-up and so
        many recorded steps follow one another. `trace_dir` is NeMo's name for `output_dir`. Other keywords
        are those of `tracegather.profile`.
        """
        start_step, end_step = _options.step_interval(start_step, end_step)
        first_kept = start_step + _options.whole_number("warmup_steps", warmup_steps)
        if end_step is not None and first_kept >= end_step:
            raise ValueError(
                f"warmup_steps {warmup_steps} leaves none of steps {start_step} to {end_step - 1}"
            )
        if trace_dir is not None:
            if keywords.get("output_dir") is not None:
                raise ValueError("trace_dir and output_dir both name the trace's folder; give one")
            keywords["output_dir"] = trace_dir
        if _options.asks_to_monitor(keywords.get("settings")):
            if first_kept or end_step is not None or active_steps is not None:
                raise ValueError("a callback that monitors follows every step, so none can be chosen")
        elif active_steps is None:
            keywords["settings"] = {"warmup": warmup_steps, **(keywords.get("settings") or {})}
            keywords |= {"start_step": first_kept, "end_step": end_step}
        else:
            keywords["schedule"] = _options.Schedule(
                warmup=warmup_steps, active=active_steps, skip_first=start_step
            )
        self._keywords, self._end_step = keywords, end_step
        self.profiler = Profiler(**keywords)

    # These belong to one run of the trainer, so a copy starts without them.
    _phase: str | None = None
    _range: Annotation | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A launcher such as Lightning's ddp_spawn sends each rank a copy."""
        return {"_keywords": self._keywords, "_end_step": self._end_step}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, profiler=Profiler(**state["_keywords"]))

    def _start(self, global_step: int) -> None:
        if self._end_step is None or global_step < self._end_step:
            self.profiler.start(global_step)

    def _advance(self, global_step: int, span: int = 1) -> None:
        """Moves on to the batch that will take `span` steps from `global_step` on."""
        self._enter(None)
        steps_left = span if self._end_step is None else self._end_step - global_step
        self.profiler.leap(global_step, min(span, steps_left))
        if steps_left <= 0:
            self.profiler.stop()

    def _stop(self, error: BaseException | None = None) -> None:
        self._enter(None)
        self.profiler.stop(error)

    def _enter(self, phase: str | None) -> None:
        """Ends the current phase's range and begins this one's, unless they are the same phase."""
        if phase == self._phase:
            return
        ended, self._range, self._phase = self._range, None, phase
        if ended:
            ended.__exit__(None, None, None)
        if phase and self.profiler.is_running:
            self._range = annotate(phase)
            self._range.__enter__()
