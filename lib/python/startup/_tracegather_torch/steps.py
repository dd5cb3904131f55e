"""Finds where one training step ends and the next begins, from what the program asks of its optimizers.

A round is a series of updates in which no optimizer comes twice. Each round is one step, which ends once the
optimizers that usually take part have done so. An optimizer is known by its id.
"""

from __future__ import annotations

from collections.abc import Callable


class Steps:
    def __init__(self, begin_step: Callable[[], object]) -> None:
        self._begin_step = begin_step
        self._has_optimizer = self.has_begun = False
        self._uses_backward = self._uses_loader = False

        self._round: set[int] = set()
        self._last_round: set[int] | None = None
        self._usual: set[int] = set()
        self._round_has_ended = False
        self._successors: set[int] = set()  # These were made during training, and have not yet updated.
        self._ran_backward = False  # This counts from the last update.

        # These describe gradients that no update has used yet.
        self._has_gradients = self._has_loaded_since = False
        self._cleared: set[int] = set()

    def add_optimizer(self, optimizer: int) -> None:
        self._has_optimizer = True
        if self._round_has_ended:
            self._successors = {optimizer}

    def work(self) -> None:
        """The first step begins with the first work for which there is an optimizer."""
        if self._has_optimizer and not self.has_begun:
            self.has_begun = True
            self._begin_step()

    def load(self) -> None:
        self.work()
        self._uses_loader = self._has_loaded_since = True
        self._count_skipped_update()

    def backward(self, leaves_gradients: bool) -> None:
        self.work()
        self._uses_backward = self._ran_backward = True
        if leaves_gradients:
            self._has_gradients, self._has_loaded_since = True, False
            self._cleared.clear()

    def clear_gradients(self, optimizer: int | None) -> None:
        """None stands for a module, which may hold the parameters of any optimizer."""
        if self._has_gradients:
            self._cleared |= self._round if optimizer is None else {optimizer}
            self._count_skipped_update()

    def update(self, optimizer: int) -> None:
        """Follows an optimizer's update, also one that a loss scaler has skipped."""
        self._has_optimizer = True
        self.work()
        comes_again = optimizer in self._round or optimizer in self._successors
        # A sharded optimizer may update its parameters in several calls.
        if comes_again and (self._ran_backward or not self._uses_backward):
            self._begin_round(optimizer)
        self._round.add(optimizer)
        self._successors.discard(optimizer)
        self._ran_backward = self._has_gradients = False
        if self._usual <= self._round:
            self._end_round()

    def _end_round(self) -> None:
        if not self._round_has_ended:
            self._round_has_ended = True
            self._begin_step()

    def _begin_round(self, optimizer: int) -> None:
        self._end_round()
        usual = self._round if self._last_round is None else self._round & self._last_round
        self._usual = usual if optimizer in usual else {optimizer}
        self._last_round, self._round, self._round_has_ended = self._round, set(), False

    def _count_skipped_update(self) -> None:
        """Gradients that are thrown away within one batch are no step, as in adversarial training."""
        optimizers = self._usual or self._round
        is_next_batch = self._has_loaded_since or not self._uses_loader
        if self._has_gradients and self._round_has_ended and optimizers <= self._cleared and is_next_batch:
            for optimizer in list(optimizers):
                self.update(optimizer)
