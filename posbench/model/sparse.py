"""Attention weights that can be exactly 0, in place of softmax's.

sparsemax: p = max(0, z − τ) (Martins and Astudillo 2016, arXiv 1602.02068).
1.5-entmax: p = max(0, z/2 − τ)² (Peters et al. 2019, arXiv 1905.05702).
In both, τ makes p sum to 1.

The adaptive form first scales a query by 1 + softplus(w·x)·(ln n)^(2·tanh(u·x)), where n is its
index + 2 (Vasylenko et al. 2025, arXiv 2506.16640).
"""

from typing import Any

import entmax
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posbench.ops.positions import Positions

# A CPU sorts so many logits first, and does again the rows that need more. A GPU would wait.
LIKELY_SUPPORT = 16


class _Sparse(torch.autograd.Function):
    """The package's functions, which `torch.vmap` refuses, in a form that it takes."""

    @staticmethod
    def forward(logits: Tensor, is_entmax: bool) -> Tensor:
        solve = entmax.entmax15 if is_entmax else entmax.sparsemax
        # The package crashes on a diverged run's NaN, which must reach the loss instead.
        weights = solve(logits.nan_to_num(), dim=-1, k=LIKELY_SUPPORT if logits.is_cpu else None)
        return weights.add_(0 * logits.amax(-1, keepdim=True))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, bool], output: Tensor) -> None:
        ctx.is_entmax = inputs[1]
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        (weights,) = ctx.saved_tensors
        slope = weights.sqrt() if ctx.is_entmax else weights.sign()
        through = gradients[0] * slope
        return through - slope * (through.sum(-1, True) / slope.sum(-1, True)), None

    @staticmethod
    def vmap(info: Any, in_dims: Any, *arguments: Any) -> tuple[Tensor, int]:
        return _Sparse.apply(arguments[0].movedim(in_dims[0], 0), arguments[1]), 0


def sparsemax(logits: Tensor) -> Tensor:
    return _Sparse.apply(logits, False)


def entmax15(logits: Tensor) -> Tensor:
    return _Sparse.apply(logits, True)


SPARSE = {"sparsemax": sparsemax, "entmax": entmax15, "adaptive_entmax": entmax15}


class LengthScale(nn.Module):
    def __init__(self, width: int, heads: int, local_heads: int) -> None:
        super().__init__()
        self.local_heads = local_heads
        self.gates = nn.Linear(width, 2 * heads, bias=False)

    def forward(self, hidden: Tensor, positions: Positions) -> Tensor:
        """(B, H, T, 1) each query's factor."""
        size, power = self.gates(hidden).transpose(1, 2).chunk(2, dim=1)
        growth = F.softplus(size) * (positions.reach[:, None] + 2).log() ** (2 * power.tanh())
        return 1 + F.pad(growth[:, self.local_heads :, :, None], (0, 0, 0, 0, self.local_heads, 0))
