"""PaTH (Yang et al. 2025, arXiv 2505.16381): the tokens between a key and its query turn the key.

logit = k_jᵀ H_(j+1) ⋯ H_i q_i / √D, with H_t = I − β_t·w_t·w_tᵀ and β = 2σ(linear x). It reads no
ids. w is a low-rank projection of x, then a convolution over 3 tokens and SiLU, at unit length.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from posbench.ops.attention import unit_solve
from posbench.ops.blocks import even_parts, for_each_head, in_blocks
from posbench.schemes.base import (
    Positions,
    Scheme,
    Setup,
    ShortConvolution,
    require_every_query,
    stepwise,
)
from posbench.validation import Count

CHUNK = 32  # tokens. Within one the products are solved for at once, at a cost of its size cubed


def _chunk(
    q: Tensor, k: Tensor, w: Tensor, weighted: Tensor, earlier: Tensor | None, goes_on: bool
) -> tuple[Tensor, Tensor]:
    """A chunk's logits and, if more tokens follow, all the keys turned as far as its end.

    `weighted` is β·w, and `earlier` has the keys before the chunk, turned as far as its start.
    """
    overlap, along = weighted @ w.mT, (q @ w.mT).tril()
    taken = unit_solve(overlap, (weighted @ k.mT).tril(-1))  # what each H takes from each key
    logits = q @ k.mT - along @ taken
    if earlier is not None:
        lost = unit_solve(overlap, weighted)
        logits = torch.cat([(q - along @ lost) @ earlier.mT, logits], dim=-1)
        is_one_token = q.shape[2] == 1  # then the other order takes D times less work
        earlier = earlier - (earlier @ lost.mT * w if is_one_token else earlier @ (lost.mT @ w))
    if not goes_on:
        return logits, k
    turned = k - taken.mT @ w
    return logits, turned if earlier is None else torch.cat([earlier, turned], dim=2)


def path_attention(
    q: Tensor, k: Tensor, v: Tensor, w: Tensor, beta: Tensor, positions: Positions
) -> Tensor:
    """q, k, v, w (B, H, T, D) and β (B, H, T, 1)."""
    q, weighted, earlier = q * q.shape[-1] ** -0.5, positions.unpadded(beta) * w, None
    if positions.cache:  # the new tokens are one chunk
        keys = positions.kept_tokens()
        logits, turned = _chunk(q, for_each_head(k, q.shape[1]), w, weighted, keys.value, True)
        keys.hold(turned)
        return in_blocks(lambda at, _, v: at.softmax(logits + at.mask) @ v, positions, q, v)
    read = v.new_empty(v.shape)  # pieces kept between ever larger logits would fragment the heap
    for own in even_parts(q.shape[2], CHUNK):
        q_, k_, w_, b_ = (x[:, :, own] for x in (q, k, w, weighted))
        logits, earlier = _chunk(q_, k_, w_, b_, earlier, goes_on=own.stop < q.shape[2])
        read[:, :, own] = (
            positions.softmax(logits + positions.block(own).mask) @ v[:, :, : own.stop]
        )
    return read


class Reflections(nn.Module):
    def __init__(self, setup: Setup, rank: int) -> None:
        super().__init__()
        self.heads, features = setup.heads, setup.heads * setup.head_size
        self.down = nn.Linear(setup.width, rank, bias=False)
        self.up = nn.Linear(rank, features, bias=False)
        self.convolution = ShortConvolution(features, 3)
        self.strength = nn.Linear(setup.width, setup.heads)

    def forward(self, hidden: Tensor, positions: Positions) -> tuple[Tensor, ...]:
        w = F.silu(self.convolution(self.up(self.down(hidden)), positions))
        w = F.normalize(w.unflatten(-1, (self.heads, -1)), dim=-1)
        beta = 2 * self.strength(hidden).sigmoid()[..., None]
        return w.transpose(1, 2), beta.transpose(1, 2)


class Path(Scheme):
    uses_ids = False

    def __init__(self, setup: Setup, rank: Annotated[Count, Field(le=4096)] = 32) -> None:
        super().__init__(setup)
        self.reflections = nn.ModuleList(Reflections(setup, rank) for _ in range(setup.layers))

    @stepwise
    def attend(
        self, layer: int, q: Tensor, k: Tensor, v: Tensor, hidden: Tensor, positions: Positions
    ) -> Tensor:
        require_every_query(q, k)
        w, beta = self.reflections[layer](hidden, positions)
        return path_attention(q, k, v, w, beta, positions)
