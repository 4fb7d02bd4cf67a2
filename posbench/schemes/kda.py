"""Kimi Delta Attention, the recurrence of Kimi Linear (Kimi Team 2025, arXiv 2510.26692).

It is gated DeltaNet with a decay for each feature of a key: S_t = (I − β_t·k_t·k_tᵀ)·diag(a_t)·
S_(t−1) + β_t·k_t·v_tᵀ. The decay and the output's gate, a sigmoid, come from low-rank projections.
"""

from torch import Tensor, nn
from torch.nn import functional as F

from posbench.schemes.base import Positions, Setup, ShortConvolution
from posbench.schemes.deltanet import Recurrence, by_head, delta_rule, initial_decay

CHUNK = 8  # short, since each pair of a chunk has a decay for every feature


def _low_rank(setup: Setup) -> nn.Module:
    return nn.Sequential(
        nn.Linear(setup.width, setup.head_size, bias=False),
        nn.Linear(setup.head_size, setup.heads * setup.head_size, bias=False),
    )


class KdaLayer(nn.Module):
    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.head_size = setup.head_size
        self.convolution = ShortConvolution(3 * setup.heads * setup.head_size, 4)
        self.write = nn.Linear(setup.width, setup.heads, bias=False)
        self.forget = _low_rank(setup)
        self.log_rate, self.step_bias = initial_decay(setup, steps=setup.head_size)
        self.norm = nn.RMSNorm(setup.head_size, eps=1e-5)
        self.output_gate = _low_rank(setup)

    def forward(self, qkv: Tensor, hidden: Tensor, positions: Positions) -> Tensor:
        mixed = F.silu(self.convolution(qkv, positions))
        q, k, v = by_head(mixed, self.head_size).chunk(3, dim=1)
        beta = by_head(self.write(hidden), 1).sigmoid()
        forget = by_head(self.forget(hidden), self.head_size)
        log_a = -self.log_rate.exp() * F.softplus(forget + self.step_bias)
        q, k = F.normalize(q, dim=-1), F.normalize(k, dim=-1)
        read = delta_rule(q, k, v, beta, log_a, positions, CHUNK)
        return self.norm(read) * by_head(self.output_gate(hidden), self.head_size).sigmoid()


class Kda(Recurrence):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, lambda: KdaLayer(setup))
