"""Scoring a trained model at each length.

Each answer is unique, so greedy decoding is right exactly when every teacher-forced prediction is
right, and one forward pass scores it.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from posbench.config import EvalSettings
from posbench.model.decoder import Decoder
from posbench.records import Mistake, Score
from posbench.training.assemble import Parts
from posbench.training.batches import to_batch
from posbench.training.loop import rounded
from posbench.training.sequences import UNSCORED, Sequences, held_out

# A batch is bounded in tokens, which on a CPU keeps it in cache, and in attention logits.
BATCH_TOKENS = {"cpu": 2**12, "cuda": 2**16}
BATCH_LOGITS = 2**24
MISTAKE_TOKENS = 160  # longer mistakes are too slow to decode and too long to read


def _batches(model: Decoder, sequences: Sequences) -> Iterator[Sequences]:
    width = int(sequences.sizes.max())
    by_tokens = BATCH_TOKENS[model.device.type] // width
    rows = max(1, min(by_tokens, BATCH_LOGITS // (model.scheme.setup.heads * width**2)))
    for start in range(0, len(sequences), rows):
        yield sequences[start : start + rows]


@torch.inference_mode()
def teacher_forced(
    model: Decoder, sequences: Sequences, tick: Callable[[], None] = lambda: None
) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
    """(count, T) whether each prediction is wrong, and its loss. Both are 0 where unscored."""
    wrong, losses = [], []
    for part in _batches(model, sequences):
        batch = to_batch(part, model.device)
        logits = model(batch.tokens, batch.positions, batch.scored)
        wrong.append(logits.argmax(-1) != batch.targets)
        losses.append(F.cross_entropy(logits, batch.targets, reduction="none"))
        tick()
    grids = np.zeros((2, *sequences.targets.shape))
    grids[:, sequences.targets != UNSCORED] = [torch.cat(x).cpu().numpy() for x in (wrong, losses)]
    return grids[0].astype(bool), grids[1]


@torch.inference_mode()
def greedy(parts: Parts, sequence: Sequences, length: int) -> list[int]:
    """One sequence's answer, decoded a token at a time until it ends or fills its span."""
    end = len(parts.task.names) - 1
    asked = int((sequence.targets[0] != UNSCORED).argmax()) + 1
    tokens = np.full_like(sequence.tokens, end)
    tokens[0, :asked] = sequence.tokens[0, :asked]
    ids, answer = sequence.ids, []
    for size in range(asked, int(sequence.spans[0]) + 1):
        if parts.ids.reads_tokens:
            ids = parts.ids.assign(np.random.default_rng(0), tokens, sequence.spans, length, False)
        prefix = replace(sequence, tokens=tokens, ids=ids, sizes=np.array([size]))
        batch = to_batch(prefix, parts.model.device)
        answer.append(int(parts.model(batch.tokens, batch.positions)[0, -1].argmax()))
        if answer[-1] == end:
            break
        tokens[0, size : size + 1] = answer[-1]
    return answer


def _highest_id(sequences: Sequences) -> int:
    read = np.arange(sequences.ids.shape[1]) < sequences.sizes[:, None]
    return int(sequences.ids[read].max())


def in_range(
    parts: Parts, seed: int, count: int, length: int, test_set: str = "default"
) -> Sequences | None:
    """Test sequences, or None if their ids would pass the end of a table or of the id range."""
    sequences = held_out(parts.task, parts.ids, seed, count, length, test_set)
    limit = parts.model.scheme.id_limit
    if sequences is None or (limit is not None and _highest_id(sequences) >= limit):
        return None
    return sequences


def _score(
    parts: Parts, sequences: Sequences, length: int, loss: float, **accuracies: float
) -> Score:
    if not np.isfinite(loss):
        return Score(length=length, status="diverged")
    has_table = parts.model.scheme.id_limit is not None
    return Score.model_validate(
        {
            "length": length,
            "status": "ok",
            "examples": len(sequences),
            "loss": rounded(loss),
            "untrained_rows": has_table and _highest_id(sequences) >= parts.ids.train_ids,
            **accuracies,
        }
    )


def _mistake(parts: Parts, sequence: Sequences, length: int) -> Mistake:
    names, targets = parts.task.names, sequence.targets[0]
    asked = int((targets != UNSCORED).argmax())
    return Mistake(
        length=length,
        prompt=[names[token] for token in sequence.tokens[0, 1:asked]],
        expected=[names[token] for token in targets[targets != UNSCORED]],
        produced=[names[token] for token in greedy(parts, sequence, length)],
    )


def _answers(
    parts: Parts, seed: int, settings: EvalSettings, tick: Callable[[], None]
) -> tuple[list[Score], list[Mistake]]:
    scores = []
    failing: dict[bool, tuple[Sequences, int]] = {}  # the first wrong answer, seen and unseen
    for length in settings.lengths or ():
        sequences = in_range(parts, seed, settings.examples, length, settings.test_set)
        if sequences is None:
            scores.append(Score(length=length, status="out_of_range"))
            continue
        wrong, losses = teacher_forced(parts.model, sequences, tick)
        scored, missed = int((sequences.targets != UNSCORED).sum()), wrong.any(axis=1)
        accuracies = {
            "exact_match": float((~missed).mean()),
            "token_accuracy": rounded(1 - wrong.sum() / scored),
        }
        scores.append(_score(parts, sequences, length, losses.sum() / scored, **accuracies))
        if missed.any() and sequences.spans.max() <= MISTAKE_TOKENS:
            failing.setdefault(
                length > parts.task.train_length, (sequences[[int(missed.argmax())]], length)
            )
    return scores, [_mistake(parts, *found) for found in failing.values()]


def _loss_by_position(
    parts: Parts, seed: int, settings: EvalSettings, tick: Callable[[], None]
) -> list[Score]:
    """One pass over the longest context that is in range gives the loss at every shorter one."""

    def windows(length: int) -> Sequences | None:
        return in_range(parts, seed, settings.examples, length, settings.test_set)

    lengths = settings.lengths or ()
    fitting = bisect_left(lengths, True, key=lambda length: windows(length) is None)
    scores = []
    if fitting and (sequences := windows(lengths[fitting - 1])):
        losses = teacher_forced(parts.model, sequences, tick)[1].mean(axis=0)
        scores = [_score(parts, sequences.cut(n + 1), n, losses[n]) for n in lengths[:fitting]]
    return scores + [Score(length=n, status="out_of_range") for n in lengths[fitting:]]


def evaluate(
    parts: Parts, seed: int, settings: EvalSettings, tick: Callable[[], None] = lambda: None
) -> tuple[list[Score], list[Mistake]]:
    """`tick` is called after every batch. The model keeps any extension that `settings` names."""
    parts.model.eval()
    if settings.extension != "none":
        parts.model.scheme.extend(settings.extension, settings.scale or 1)
    if parts.task.language_model:
        return _loss_by_position(parts, seed, settings, tick), []
    return _answers(parts, seed, settings, tick)
