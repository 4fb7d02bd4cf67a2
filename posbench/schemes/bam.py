"""BAM: bias = −exp(a)·(|δ| + 1e-5)^b, with a and b trained for each layer and head.

It is the generalised Gaussian prior of Bianchessi et al. 2025 (arXiv 2505.22842). Both start at 0,
where it is NoPE. At b = 1 it is ALiBi, and a negative b favours far keys.
"""

import torch
from torch import Tensor, nn

from posbench.schemes.base import Positions, Scheme, Setup, blockwise, stepwise

EPSILON = 1e-5  # keeps a negative power of δ = 0 finite


class Bam(Scheme):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        shape = (setup.layers, setup.heads, 1, 1)
        self.a = nn.Parameter(torch.zeros(shape))
        self.b = nn.Parameter(torch.zeros(shape))

    @blockwise
    @stepwise
    def bias(self, layer: int, hidden: Tensor, positions: Positions) -> Tensor:
        log_size = positions.once(self, lambda: (positions.delta.abs().float() + EPSILON).log())
        return -(self.a[layer] + self.b[layer] * log_size).exp()
