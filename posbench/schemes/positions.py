"""Which ids a scheme is given. The choice is separate from the scheme, so any two combine."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from posbench.errors import BadInput, NotApplicable
from posbench.tasks.base import Array, Task
from posbench.validation import Count


class Sequential:
    """0, 1, 2, ..."""

    version: ClassVar[int] = 1
    given_arguments: ClassVar[int] = 1
    assisted: ClassVar[bool] = False  # whether the ids tell the model about the task's structure
    reads_tokens: ClassVar[bool] = False  # whether they must be renewed as an answer is decoded

    def __init__(self, task: Task) -> None:
        self.task = task
        self.train_ids = task.most_tokens(task.train_lengths)
        self.eval_ids = task.most_tokens(task.default_lengths)

    def fits(self, span: int) -> bool:
        """Whether a sequence of `span` tokens can be given ids."""
        return True

    def assign(
        self, rng: Generator, tokens: Array, spans: Array, length: int, training: bool
    ) -> Array:
        """Ids for tokens (count, T) of one length. An id never depends on a later token."""
        return np.broadcast_to(np.arange(tokens.shape[1]), tokens.shape)


class Randomized(Sequential):
    """Distinct sorted ids drawn from a long range (Ruoss et al. 2023, arXiv 2305.16843)."""

    def __init__(self, task: Task, range: Count | None = None) -> None:
        super().__init__(task)
        if range is not None and range < self.train_ids:
            raise BadInput(f"positions.range={range} is below the {self.train_ids} trained tokens.")
        self.train_ids = self.eval_ids = range or 4 * self.eval_ids

    def fits(self, span: int) -> bool:
        return span <= self.train_ids

    def assign(
        self, rng: Generator, tokens: Array, spans: Array, length: int, training: bool
    ) -> Array:
        ids = np.zeros_like(tokens)
        for row, span in zip(ids, spans, strict=True):
            row[:span] = np.sort(rng.choice(self.train_ids, span, replace=False, shuffle=False))
        return ids


class Offset(Sequential):
    """o, o + 1, ..., with o random in training so as to cover `range` ids, and 0 in evaluation.

    As in Huang et al. 2024 (arXiv 2410.02140).
    """

    def __init__(self, task: Task, range: Count | None = None) -> None:
        super().__init__(task)
        trained = max(map(self.highest, task.train_lengths)) + 1
        if range is not None and range < trained:
            raise BadInput(f"positions.range={range} is below the {trained} ids of training.")
        evaluated = max(map(self.highest, task.default_lengths)) + 1
        self.train_ids = range or evaluated
        self.eval_ids = max(self.train_ids, evaluated)

    def highest(self, length: int) -> int:
        return self.task.most_tokens([length]) - 1

    def offsets(self, rng: Generator, count: int, length: int, training: bool) -> Array:
        choices = self.train_ids - self.highest(length) if training else 1
        return rng.integers(choices, size=(count, 1))

    def assign(
        self, rng: Generator, tokens: Array, spans: Array, length: int, training: bool
    ) -> Array:
        return np.arange(tokens.shape[1]) + self.offsets(rng, len(tokens), length, training)


class Coupled(Offset):
    """Tokens that belong together share an id (Cho et al. 2024)."""

    assisted = True

    def _ids(self, length: int) -> Array:
        ids = self.task.coupled_ids(length)
        if ids is None:
            raise NotApplicable("positions=coupled needs a task that defines coupled ids")
        prompt, answer = ids
        return np.concatenate([[0], prompt, [0], answer])  # the start token and the separator

    def highest(self, length: int) -> int:
        return int(self._ids(length).max())

    def assign(
        self, rng: Generator, tokens: Array, spans: Array, length: int, training: bool
    ) -> Array:
        return self._ids(length) + self.offsets(rng, len(tokens), length, training)


class Abacus(Offset):
    """A digit's place within its own number, and 0 for other tokens (McLeish et al. 2024)."""

    assisted, reads_tokens = True, True

    def highest(self, length: int) -> int:
        digits = self.task.most_digits(length)
        if digits is None:
            raise NotApplicable("positions=abacus needs a task with numbers spelled in digits")
        return digits

    def assign(
        self, rng: Generator, tokens: Array, spans: Array, length: int, training: bool
    ) -> Array:
        is_digit = np.isin(tokens, [i for i, name in enumerate(self.task.names) if name.isdigit()])
        index = np.arange(tokens.shape[1])
        place = index - np.maximum.accumulate(np.where(is_digit, 0, index), axis=1)
        # Only a wrong answer, in greedy decoding, can run longer than the task allows.
        place = place.clip(max=self.highest(length))
        return is_digit * (place + self.offsets(rng, len(tokens), length, training))
