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
    targets: Array  # (count, T) the next token where it is scored, else UNSCORED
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
) -> Sequences | None:
    """The examples as sequences, or None if they are too long to be given ids."""
    prompts, answers = (np.asarray(part, dtype=np.int64) for part in examples)
    start, separator, end = range(len(task.vocabulary), len(task.names))
    if task.language_model:
        question, reply = join(start, prompts), answers
    else:
        question, reply = join(start, prompts, separator), join(answers, end)
    whole = join(question, reply)
    if (whole == BLANK).any():
        whole = np.take_along_axis(whole, (whole == BLANK).argsort(axis=1, kind="stable"), axis=1)
    asked = (question != BLANK).sum(axis=1)
    sizes = (whole != BLANK).sum(axis=1) - 1  # the last token is predicted but never read
    longest_reply = task.bounds(length)[1] - task.language_model
    spans = np.maximum(asked + longest_reply, sizes)
    if not ids.fits(width := int(spans.max())):
        return None

    whole = np.pad(whole, [(0, 0), (0, max(0, width + 1 - whole.shape[1]))])
    index = np.arange(width)
    inside = index < sizes[:, None]
    tokens = np.where(inside, whole[:, :width], end)
    targets = np.where(inside & (index >= asked[:, None] - 1), whole[:, 1 : width + 1], UNSCORED)
    return Sequences(
        tokens, targets, ids.assign(rng, tokens, spans, length, training), sizes, spans
    )


def held_out(
    task: Task, ids: Sequential, seed: int, count: int, length: int, test_set: str = "default"
) -> Sequences | None:
    """Test sequences. They depend on the seed and the length, never on the scheme."""
    rng = generator(seed, Stream.TEST_EXAMPLES, length)
    examples = task.sample_test(rng, count, length, test_set)
    return lay_out(task, examples, length, ids, generator(seed, Stream.TEST_IDS, length))
