"""Sequences as tensors, packed several to a row so that no work goes into padding."""

from bisect import bisect_left, insort
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from posbench.config.settings import RunSettings
from posbench.model.decoder import Decoder
from posbench.model.shortcuts import scored_logits
from posbench.ops.positions import Layout, Positions
from posbench.schemes.positions import Sequential
from posbench.tasks.base import Array, Task
from posbench.training.assemble import ModelOnTask
from posbench.training.sequences import UNSCORED, Sequences, lay_out
from posbench.training.streams import Stream, generator

# Examples are generated for this many steps at once. Changing it changes every run's batches.
CHUNK_STEPS = 16
# About the row width at which a small model's attention costs as much as its other work.
BREAK_EVEN_TOKENS = 96


@dataclass(frozen=True)
class Batch:
    tokens: Tensor  # (B, T)
    positions: Positions
    scored: Tensor  # (N,) flat indices of the tokens that have a target
    targets: Tensor  # (N,)


def _best_fit(sizes: Array, width: int) -> tuple[Array, int]:
    """Each sequence's flat start, longest first into the tightest gap, and the rows used."""
    starts = np.empty_like(sizes)
    gaps: list[tuple[int, int]] = []  # (room, flat start), sorted
    rows = 0
    for size, index in sorted(zip(sizes.tolist(), range(len(sizes)), strict=True), reverse=True):
        if (place := bisect_left(gaps, (size, 0))) < len(gaps):
            room, start = gaps.pop(place)
        else:
            room, start = width, rows * width
            rows += 1
        starts[index] = start
        insort(gaps, (room - size, start + size))
    return starts, rows


def _pack(sizes: Array) -> tuple[Array, int, int]:
    """Starts, rows and width. Rows a little wider than the longest often fill far better."""
    longest = int(sizes.max())
    layouts = [(*_best_fit(sizes, width), width) for width in (longest, longest + int(sizes.min()))]
    return min(layouts, key=lambda layout: layout[1] * layout[2] * (layout[2] + BREAK_EVEN_TOKENS))


def to_batch(sequences: Sequences, device: torch.device, packed: bool = False) -> Batch:
    """A batch serves one forward pass, since its positions remember what that pass computed."""
    sizes = sequences.sizes
    rows, width = len(sizes), int(sizes.max())
    starts = np.arange(rows) * width
    if packed:
        starts, rows, width = _pack(sizes)
    source, order = np.nonzero(np.arange(width) < sizes[:, None])
    # Padding is token 0 at id 0, and each such token is a sequence of its own.
    flat = np.zeros((5, rows * width), dtype=np.int64)
    flat[3], flat[4] = 1, UNSCORED
    flat[:, starts[source] + order] = [
        sequences.tokens[source, order],
        sequences.ids[source, order],
        order,
        sequences.spans[source],
        sequences.targets[source, order],
    ]
    scored = np.flatnonzero(flat[4] != UNSCORED)
    grids, labels = (
        torch.from_numpy(array).to(device, non_blocking=True)
        for array in (flat[:4], np.stack([scored, flat[4, scored]]))
    )
    tokens, ids, orders, span = grids.view(4, rows, width)
    bound = int(flat[1].max()) + 1
    layout = Layout(starts, sizes, sequences.spans, np.array_equal(flat[1], flat[2]))
    positions = Positions(ids=ids, order=orders, span=span, packed=packed, id_bound=bound).laid_out(
        layout
    )
    return Batch(tokens, positions, *labels)


def token_losses(model: Decoder, sequences: Sequences, packed: bool = False) -> Tensor:
    batch = to_batch(sequences, model.device, packed)
    logits = scored_logits(model, batch.tokens, batch.positions, batch.scored)
    return F.cross_entropy(logits, batch.targets, reduction="none")


@dataclass
class TrainingData:
    """Each step's sequences, a function of the seed and the step alone, so resuming is exact.

    Every batch holds nearly the same even mix of the lengths that are open at its step.
    """

    task: Task
    ids: Sequential
    seed: int
    batch_size: int
    longest_only: bool = False
    ramp: float = 1  # the steps over which the lengths open, shortest first
    first_chunk: int = 0  # past all that a parent has trained on
    steps: int | None = None  # of a run that starts afresh; any other is past a task's first rows
    _chunk: tuple[int, Sequences, Array] | None = None

    @classmethod
    def of(cls, built: ModelOnTask, run: RunSettings) -> Self:
        train = run.train
        return cls(
            built.task,
            built.ids,
            run.seed if train.data_seed is None else train.data_seed,
            train.batch_size,
            longest_only=train.length_sampling == "longest",
            ramp=train.steps / 2 if train.length_sampling == "curriculum" else 1,
            first_chunk=run.parent.steps if run.parent else 0,
            steps=None if run.parent else train.steps,
        )

    def at(self, step: int) -> Sequences:
        number, offset = divmod(step, CHUNK_STEPS)
        if self._chunk is None or self._chunk[0] != number:
            self._chunk = (number, *self._generate(number))
        _, sequences, rows = self._chunk
        return sequences[rows[offset]]

    def _generate(self, number: int) -> tuple[Sequences, Array]:
        rng = generator(self.seed, Stream.TRAIN_EXAMPLES, self.first_chunk + number)
        ids_rng = generator(self.seed, Stream.TRAIN_IDS, self.first_chunk + number)
        lengths = self.task.train_lengths[-1 if self.longest_only else 0 :]
        taken = number * CHUNK_STEPS + np.arange(1, CHUNK_STEPS + 1)[:, None]
        open_ = np.ceil(len(lengths) * np.minimum(1, taken / self.ramp)).astype(np.int64)
        shift = rng.integers(len(lengths), size=(CHUNK_STEPS, 1)) % open_
        drawn = (np.arange(self.batch_size) * open_ + shift) // self.batch_size
        progress = number * CHUNK_STEPS / self.steps if self.steps else 1
        groups = []
        for index, count in zip(*np.unique(drawn, return_counts=True), strict=True):
            examples = self.task.sample_training(rng, int(count), lengths[index], progress)
            group = lay_out(self.task, examples, lengths[index], self.ids, ids_rng, training=True)
            if group is None:
                raise ValueError("A training example has more tokens than positions.range.")
            groups.append(group)
        rows = drawn.ravel().argsort(kind="stable").argsort().reshape(drawn.shape)
        return concatenate(groups), rows


def concatenate(groups: list[Sequences]) -> Sequences:
    width = max(group.tokens.shape[1] for group in groups)

    def stacked(field: str, fill: int) -> Array:
        whole = np.full((sum(map(len, groups)), width), fill)
        row = 0
        for group in groups:
            part = getattr(group, field)
            whole[row : row + len(part), : part.shape[1]] = part
            row += len(part)
        return whole

    return Sequences(
        stacked("tokens", 0),
        stacked("targets", UNSCORED),
        stacked("ids", 0),
        np.concatenate([group.sizes for group in groups]),
        np.concatenate([group.spans for group in groups]),
    )
