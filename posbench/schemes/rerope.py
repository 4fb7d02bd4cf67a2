"""ReRoPE (Su 2023, github.com/bojone/rerope): a trained rotary scheme turns by min(δ, w).

For L trained tokens, w = L / scale, and a query that sees n keys is scaled by max(1, ln n / ln L).
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from posbench.schemes.base import Positions, Scheme


def rectified_attention(
    rotary: Scheme,
    scale: float,
    layer: int,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    hidden: Tensor,
    positions: Positions,
) -> Tensor:
    trained = rotary.setup.train_tokens
    cap = max(1, int(trained / scale))
    sharper = (positions.reach[:, None, :, None].log1p() / math.log(trained)).clamp(min=1)
    q = q * sharper * q.shape[-1] ** -0.5
    near_q, near_k = rotary.rotate(layer, q, k, positions)
    at_cap = replace(positions, ids=torch.full_like(positions.ids, cap), _memo={})
    far_q, _ = rotary.rotate(layer, q, k, at_cap)
    logits = torch.where(positions.delta < cap, near_q @ near_k.mT, far_q @ k.mT)
    return positions.softmax(logits + positions.masked(rotary.bias(layer, hidden, positions))) @ v
