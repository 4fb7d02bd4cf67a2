"""What a trained model attends to: maps, distances, and its divergence from another model."""

import math
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn import functional as F

from posbench.records import AttentionView
from posbench.training.assemble import ModelOnTask
from posbench.training.batches import to_batch
from posbench.training.evaluation import in_range
from posbench.training.loop import rounded
from posbench.training.sequences import UNSCORED, Sequences, held_out

EXAMPLES = 16
MOST_LENGTHS, EACH_LENGTH = 16, 4  # of the examples that are spread over lengths
EXAMPLE_SEED = 0  # every run is shown the same examples
MAP_SIDE = 48  # a larger map is pooled down to this


@torch.inference_mode()
def attention_weights(built: ModelOnTask, sequence: Sequences) -> Tensor:
    """(layers, H, T, T) for one sequence, under any scheme.

    Attention is linear in the values, so attending to an identity matrix returns the weights.
    """
    model, layers = built.model.eval(), []
    attend = model.scheme.attend

    def watched(layer: int, q: Tensor, k: Tensor, v: Tensor, *context: Any) -> Tensor:
        identity = torch.eye(v.shape[2], device=v.device).expand(*v.shape[:2], -1, -1)
        layers.append(attend(layer, q, k, identity, *context)[0])
        return attend(layer, q, k, v, *context)

    batch = to_batch(sequence, model.device)
    with patch.object(model.scheme, "attend", watched):
        model(batch.tokens, batch.positions)
    return torch.stack(layers).cpu()


def _examples(built: ModelOnTask, length: int, count: int = EXAMPLES) -> Sequences | None:
    return in_range(built, held_out(built.task, built.ids, EXAMPLE_SEED, count, length))


def jensen_shannon(p: Tensor, q: Tensor) -> Tensor:
    """In nats, over the last axis."""
    entropy = torch.special.entr
    return (entropy((p + q) / 2) - (entropy(p) + entropy(q)) / 2).sum(-1).clamp(min=0)


def _distributions(weights: Tensor) -> Tensor:
    """Rows that sum to 1: weight that a query leaves unspent, as in stick-breaking, stays on it."""
    weights = weights.clamp(min=0)
    weights = weights + torch.diag_embed((1 - weights.sum(-1)).clamp(min=0))
    return weights / weights.sum(-1, keepdim=True)


def _head_divergences(
    built: ModelOnTask, reference: ModelOnTask, length: int, count: int
) -> Tensor | None:
    """(examples, layers, pairs of heads), as means over queries; None if out of range."""
    own, other = (_examples(each, length, count) for each in (built, reference))
    if not (own and other):
        return None
    found = []
    for row in range(len(own)):
        p = _distributions(attention_weights(built, own[[row]]))
        q = _distributions(attention_weights(reference, other[[row]]))
        found.append(torch.cat([jensen_shannon(h[:, None], q).mean(-1) for h in p.unbind(1)], 1))
    return torch.stack(found)


def divergence(built: ModelOnTask, reference: ModelOnTask) -> list[float]:
    """Per layer, for the pair of heads that is closest on average, at the training length."""
    pairs = _head_divergences(built, reference, built.task.train_length, EXAMPLES)
    assert pairs is not None, "the training length is always in range"
    return list(map(rounded, pairs.mean(0).amin(1).tolist()))


def example_divergence(built: ModelOnTask, reference: ModelOnTask) -> list[float]:
    """Per layer, for each example's closest pair, over seen and unseen lengths.

    Empty if some length is out of range, since a mean over the rest would not compare.
    """
    lengths, closest = built.task.default_lengths, []
    for length in lengths[:: -math.ceil(len(lengths) / MOST_LENGTHS)]:
        if (pairs := _head_divergences(built, reference, length, EACH_LENGTH)) is None:
            return []
        closest.append(pairs.amin(2))
    return list(map(rounded, torch.cat(closest).mean(0).tolist()))


def _picture(weights: Tensor) -> list[list[int]]:
    """The lower triangle of the layer's lowest-entropy head, in percent."""
    head = weights[torch.special.entr(weights).sum((1, 2)).argmin()]
    if len(head) > MAP_SIDE:
        head = F.adaptive_max_pool2d(head[None], MAP_SIDE)[0]
    percent = (100 * head).round().int().tolist()
    return [row[: index + 1] for index, row in enumerate(percent)]


def views(built: ModelOnTask) -> list[AttentionView]:
    """At the training length and at the longest default length, where that is in range."""
    found = []
    for length in sorted({built.task.train_length, built.task.default_lengths[-1]}):
        if not (sequences := _examples(built, length)):
            continue
        mass = torch.zeros(int(sequences.sizes.max()))
        for row in range(len(sequences)):
            weights = _distributions(attention_weights(built, sequences[[row]]))
            index = torch.arange(weights.shape[-1])
            answering = torch.from_numpy(sequences.targets[row, : len(index)] != UNSCORED)
            distance = (index[answering, None] - index).clamp(min=0)
            mass.index_add_(0, distance.flatten(), weights.sum((0, 1))[answering].flatten())
        maps = [_picture(layer) for layer in weights]
        distances = [round(share, 5) for share in (mass / mass.sum()).tolist()]
        tokens = [built.task.names[token] for token in sequences.tokens[row, : len(index)]]
        found.append(
            AttentionView(
                length=length,
                maps=maps,
                distances=distances,
                tokens=tokens,
                answer_start=int(answering.int().argmax()),
            )
        )
    return found
