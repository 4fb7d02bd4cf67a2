"""A task's examples as the model reads them: tokens, targets and ids, one sequence a row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from posbench.schemes.positions import Sequential
from posbench.tasks.base import BLANK, Array, Examples, Task, join
from posbench.training.streams import Stream, generator

UNSCORED = -100  # cross_entropy's ignore_index


@dataclass(frozen=True)
class Sequences:
    tokens: Array  # (count, T), padded on the right
    targets: Array  # (count, T) what to predict on reading each token, or UNSCORED
    ids: Array  # (count, T)
    sizes: Array  # (count,) tokens before the padding
    spans: Array  # (count,) the size that the prompt and the longest answer it allows would have

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, rows: Any) -> "Sequences":
        return Sequences(*(field[rows] for field in vars(self).values()))

    def cut(self, width: int) -> "Sequences":
        """The first `width` tokens of each sequence, with ids and spans as they were."""
        tokens, targets, ids = (field[:, :width] for field in (self.tokens, self.targets, self.ids))
        return Sequences(tokens, targets, ids, self.sizes.clip(max=width), self.spans)


def lay_out(
    task: Task,
    examples: Examples,
    length: int,
    ids: Sequential,
    rng: Generator,
    training: bool = False,
    limit: int | None = None,
) -> Sequences | None:
    """The examples' first `limit` tokens, or None if they are too many to be given ids."""
    first, second = (np.asarray(part, dtype=np.int64) for part in examples)
    tokens, targets, spans = task.per_token((first, second), length)
    sizes = (tokens[:, :limit] != BLANK).sum(axis=1)
    spans = spans.clip(sizes, limit)
    if not ids.fits(width := int(spans.max())):
        return None

    def padded(rows: Array, fill: int) -> Array:
        rows = join(rows, np.full((len(rows), width), BLANK))[:, :width]
        return np.where(rows == BLANK, fill, rows)

    tokens, targets = padded(tokens, len(task.names) - 1), padded(targets, UNSCORED)
    assigned = ids.assign(rng, tokens, spans, length, training)
    return Sequences(tokens, targets, assigned, sizes, spans)


def held_out(
    task: Task,
    ids: Sequential,
    seed: int,
    count: int,
    length: int,
    test_set: str = "default",
    limit: int | None = None,
) -> Sequences | None:
    """Test sequences. They depend on the seed and the length, never on the scheme."""
    rng, ids_rng = (generator(seed, s, length) for s in (Stream.TEST_EXAMPLES, Stream.TEST_IDS))
    examples = task.sample_test(rng, count, length, test_set)
    return lay_out(task, examples, length, ids, ids_rng, limit=limit)
