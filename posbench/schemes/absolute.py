"""Absolute encodings: a vector per position, added to the token embedding.

Learned rows are Gehring et al. 2017 (arXiv 1705.03122), and sinusoids Vaswani et al. 2017 (arXiv
1706.03762).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posbench.errors import BadInput
from posbench.schemes.base import Positions, Scheme, Setup, stepwise
from posbench.validation import MAX_WEIGHTS, Count, Positive


class Learned(Scheme):
    """A trained row per position, at half the token embeddings' spread as in GPT-2."""

    def __init__(self, setup: Setup, size: Count | None = None) -> None:
        super().__init__(setup)
        self.id_limit = size or setup.eval_ids
        if self.id_limit * setup.width > MAX_WEIGHTS:
            raise BadInput(
                f"a table of {self.id_limit:,} rows exceeds the limit of {MAX_WEIGHTS:,} weights."
            )
        spread = 1 / setup.token_scale if setup.token_scale else setup.width**-0.5
        self.table = nn.Parameter(torch.randn(self.id_limit, setup.width) * spread / 2)

    @stepwise
    def embed(self, x: Tensor, positions: Positions) -> Tensor:
        return x + F.embedding(positions.ids, self.table)

    def table_values(self, context: int) -> int:
        return self.table.numel()


class Sinusoidal(Scheme):
    """P[m, 2k] = sin(m·base^(−2k/W)) and P[m, 2k+1] its cosine, added to tokens times √W."""

    def __init__(self, setup: Setup, base: Positive = 10_000) -> None:
        super().__init__(setup)
        self.base = setup.scaled(base)

    @stepwise
    def embed(self, x: Tensor, positions: Positions) -> Tensor:
        width = x.shape[-1]
        frequencies = self.base ** (-torch.arange(0, width, 2, device=x.device) / width)
        angles = positions.ids[..., None] * frequencies
        waves = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)
        return x * (self.setup.token_scale or width**0.5) + waves[..., :width]

    def table_values(self, context: int) -> int:
        return context * self.setup.width

    def layer_summary(self, layer: int) -> str:
        return f"{super().layer_summary(layer)}, base {self.base:,.0f}"
