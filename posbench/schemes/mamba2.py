"""Mamba-2, the recurrence of Bamba, Granite's hybrids and Nemotron-H, as `transformers` has it.

S_t = a_t·S_(t−1) + Δ_t·k_t·v_tᵀ, with Δ = softplus(linear x) and a = exp(−A·Δ). It is read as
S_tᵀ·q_t + skip·v_t, gated and normalised. q, k and v (its C, B and x) first pass a convolution over
4 tokens and SiLU. Here each head is a group of its own, and the state's size is the head size.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posbench.schemes.base import Positions, Setup, ShortConvolution
from posbench.schemes.deltanet import Recurrence, by_head, delta_rule, initial_decay


class Mamba2Layer(nn.Module):
    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.head_size = setup.head_size
        features = setup.heads * setup.head_size
        self.convolution = ShortConvolution(3 * features, 4)
        self.step = nn.Linear(setup.width, setup.heads, bias=False)
        self.log_rate, self.step_bias = initial_decay(setup)
        self.skip = nn.Parameter(torch.ones(setup.heads, 1, 1))
        self.output_gate = nn.Linear(setup.width, features, bias=False)
        self.norm = nn.RMSNorm(setup.head_size, eps=1e-5)

    def forward(self, qkv: Tensor, hidden: Tensor, positions: Positions) -> Tensor:
        mixed = F.silu(self.convolution(qkv, positions))
        q, k, v = by_head(mixed, self.head_size).chunk(3, dim=1)
        step = F.softplus(by_head(self.step(hidden), 1) + self.step_bias)
        log_a = -self.log_rate.exp() * step
        q = q * self.head_size**0.5  # Mamba-2 has no 1/√D
        read = delta_rule(q, k, step * v, None, log_a, positions) + self.skip * v
        return self.norm(read * by_head(F.silu(self.output_gate(hidden)), self.head_size))


class Mamba2(Recurrence):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, lambda: Mamba2Layer(setup))
