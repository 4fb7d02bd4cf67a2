"""ReRoPE (Su 2023, github.com/bojone/rerope): a trained rotary scheme turns by min(δ, w).

For L trained tokens, w = L / scale, and a query that sees n keys is scaled by max(1, ln n / ln L).
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from posbench.ops.attention import cached_bias
from posbench.schemes.base import Positions, Scheme, in_blocks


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
    sharper = (positions.reach[:, None, :, None].float().log1p() / math.log(trained)).clamp(min=1)
    q = q * sharper * q.shape[-1] ** -0.5
    near_q, near_k = rotary.rotate(layer, q, k, positions)
    at_cap = positions.once(
        ("at", cap), lambda: replace(positions, ids=torch.full_like(positions.ids, cap), _memo={})
    )
    far_q, _ = rotary.rotate(layer, q, k, at_cap)

    def attend(block: Positions, both: Tensor, near_k: Tensor, k: Tensor, v: Tensor) -> Tensor:
        near_q, far_q = both.chunk(2, dim=-1)
        logits = torch.where(block.delta < cap, near_q @ near_k.mT, far_q @ k.mT)
        bias = cached_bias(rotary.bias, layer, hidden, block) if block.cache else whole_bias
        mask = block.mask if bias is None else block.mask + bias
        return block.softmax(logits + mask) @ v

    # Only a plug-in has a bias, and it is for whole rows.
    whole_bias = None if positions.cache else rotary.bias(layer, hidden, positions)
    inputs = (positions, torch.cat([near_q, far_q], dim=-1), near_k, k, v)
    return in_blocks(attend, *inputs) if whole_bias is None else attend(*inputs)
