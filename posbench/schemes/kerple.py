"""Kerple, logarithmic: bias = −p·ln(1 + a·|δ|), with p, a > 0 trained per layer and head.

Chi et al. 2022 (arXiv 2205.09921).
"""

import torch
from torch import Tensor, nn

from posbench.schemes.base import Positions, Scheme, Setup, blockwise, stepwise


class Kerple(Scheme):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        shape = (setup.layers, setup.heads, 1, 1)
        # Stored as logarithms, which keeps both positive.
        self.log_p = nn.Parameter(torch.empty(shape).uniform_(0.02, 2).log())
        self.log_a = nn.Parameter(torch.empty(shape).uniform_(0.01, 1).log() * setup.scale_power)

    @blockwise
    @stepwise
    def bias(self, layer: int, hidden: Tensor, positions: Positions) -> Tensor:
        size = positions.once(self, lambda: positions.delta.abs().float())
        return -self.log_p[layer].exp() * (self.log_a[layer].exp() * size).log1p()
