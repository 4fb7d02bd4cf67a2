"""A trained model as `posbench.load_model` hands it out."""

from bisect import bisect_right

import numpy as np
import torch
from torch import Tensor

from posbench.errors import BadInput, unknown
from posbench.tasks.base import BLANK
from posbench.training.assemble import ModelOnTask
from posbench.training.batches import to_batch
from posbench.training.evaluation import greedy, in_range, question_size
from posbench.training.sequences import Sequences, lay_out


class TrainedModel:
    def __init__(self, built: ModelOnTask) -> None:
        self._built = built
        self.module, self.task = built.model.eval(), built.task

    def _length_of(self, tokens: int) -> int:
        """The last length that has a prompt this short."""

        def shortest(length: int) -> int:
            prompts = self.task.sample(np.random.default_rng(0), 256, length)[0]
            return int((np.asarray(prompts) != BLANK).sum(axis=1).min())

        lengths = [n for n in range(1, tokens + 1) if self.task.has_length(n)]
        fitting = lengths[: bisect_right(lengths, tokens, key=shortest)]
        return (fitting or self.task.train_lengths[:1])[-1]

    def _laid_out(self, prompt: str, length: int | None) -> tuple[Sequences, int]:
        """With room for its answer, and the example's length."""
        task, words = self.task, prompt.split()
        vocabulary = task.names[: len(task.vocabulary)]
        if strange := [word for word in words if word not in vocabulary]:
            raise unknown("token", strange[0], vocabulary)
        if not words:
            raise BadInput("The prompt is empty.")
        tokens = np.array([[vocabulary.index(word) for word in words]])
        length = length or self._length_of(len(words))
        answer = np.zeros((1, task.bounds(length)[1]) if task.reads_own_answer else tokens.shape)
        rng = np.random.default_rng(0)
        laid_out = lay_out(task, (tokens, answer.astype(np.int64)), length, self._built.ids, rng)
        if (sequence := in_range(self._built, laid_out)) is None:
            raise BadInput(f"Length {length} is past the position ids that this model has.")
        if sequence.ids.shape != sequence.tokens.shape:
            raise BadInput(f"This task's ids fit no prompt of {len(words)} tokens.")
        return sequence, length

    def complete(self, prompt: str, length: int | None = None) -> str:
        """The greedy answer. Both are token names with spaces between them.

        `length` is the example's, which bounds the answer. By default it follows from the prompt.
        """
        produced = greedy(self._built, *self._laid_out(prompt, length))
        return " ".join(self.task.names[n] for n in produced if n < len(self.task.vocabulary))

    @torch.no_grad()
    def logits(self, prompt: str, length: int | None = None) -> Tensor:
        """(T, V) a row for each token of `<s> prompt =`, and a column for each of `task.names`.

        A row predicts the token after its own, so the last is the answer's first token.
        """
        sequence, _ = self._laid_out(prompt, length)
        batch = to_batch(sequence.cut(question_size(self.task, sequence)), self.module.device)
        return self.module(batch.tokens, batch.positions)[0]
