"""Gated DeltaNet (Yang et al. 2024, arXiv 2412.06464): a recurrence in place of attention.

S_t = a_t·(I − β_t·k_t·k_tᵀ)·S_(t−1) + β_t·k_t·v_tᵀ, read as S_tᵀ·q_t / √D, normalised and gated.
q, k and v first pass a convolution over 4 tokens and SiLU, and q and k are scaled to unit length.
a = exp(−A·softplus(linear x)) and β = σ(linear x). Doubling β allows negative eigenvalues (arXiv
2411.12537). It reads no ids.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posbench.ops.attention import unit_solve
from posbench.ops.blocks import even_parts, for_each_head
from posbench.schemes.base import (
    Positions,
    Scheme,
    Setup,
    ShortConvolution,
    require_every_query,
    stepwise,
)

CHUNK = 32  # tokens that are solved for at once; the state carries on from one chunk to the next


def _overlaps(x: Tensor, k: Tensor, decay: Tensor) -> Tensor:
    """x_i·k_j for each pair of a chunk, after the decay between them, (B, H, C, C, 1 or D)."""
    if decay.shape[-1] == 1:
        return x @ k.mT * decay[..., 0]
    return (x[:, :, :, None] * k[:, :, None] * decay).sum(-1)


def delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    beta: Tensor | None,
    log_a: Tensor,
    positions: Positions,
    chunk: int = CHUNK,
) -> Tensor:
    """q, k, v (B, H, T, D) and β (B, H, T, 1). Without β, k·vᵀ is added and nothing is erased.

    ln a is (B, H, T, 1), or (B, H, T, D) for a decay of each feature of the keys.
    """
    q, parts, between_calls = q * q.shape[-1] ** -0.5, [], positions.state()
    k, log_a, state = positions.unpadded(k), positions.unpadded(log_a), between_calls.value
    for own in even_parts(q.shape[2], chunk):
        q_, k_, written = (x[:, :, own] for x in (q, k, v))
        kept, at = log_a[:, :, own].cumsum(2), positions.block(own, own.start)
        decay = (kept[:, :, :, None] - kept[:, :, None] + at.mask[..., None]).exp()
        # Only a sequence that began before this chunk has a state to go on from.
        carried = kept.exp() * (at.order > at.distance[:, 0])[:, None, :, None]
        if beta is not None:
            b_ = beta[:, :, own]
            missing = written if state is None else written - carried * k_ @ state
            written = unit_solve(_overlaps(b_ * k_, k_, decay), b_ * missing)
        read = _overlaps(q_, k_, decay) @ written
        parts.append(read if state is None else read + carried * q_ @ state)
        if own.stop < q.shape[2] or positions.cache:
            added = (k_ * decay[:, :, -1]).mT @ written
            state = added if state is None else added + carried[:, :, -1:].mT * state
    between_calls.value = state
    return torch.cat(parts, dim=2)


def by_head(x: Tensor, head_size: int) -> Tensor:
    """(B, T, H·D) as (B, H, T, D)."""
    return x.unflatten(-1, (-1, head_size)).transpose(1, 2)


def initial_decay(setup: Setup, steps: int = 1) -> tuple[nn.Parameter, nn.Parameter]:
    """ln A for each head, and the bias under softplus for each of a head's `steps` decays."""
    log_rate = torch.empty(setup.heads, 1, 1).uniform_(1, 16).log()
    log_step = torch.empty(setup.heads, 1, steps).uniform_(math.log(1e-3), math.log(0.1))
    step = (log_step * setup.scale_power).exp()
    bias = step.expm1().log()  # softplus gives the step back
    return nn.Parameter(log_rate * setup.scale_power), nn.Parameter(bias)


class Recurrence(Scheme):
    """Each layer is a module that takes q, k and v side by side, (B, T, 3·H·D)."""

    uses_ids, is_recurrent = False, True

    def __init__(self, setup: Setup, new_layer: Callable[[], nn.Module]) -> None:
        super().__init__(setup)
        self.layers = nn.ModuleList(new_layer() for _ in range(setup.layers))

    @stepwise
    def attend(
        self, layer: int, q: Tensor, k: Tensor, v: Tensor, hidden: Tensor, positions: Positions
    ) -> Tensor:
        require_every_query(q, k)
        k, v = for_each_head(k, q.shape[1]), for_each_head(v, q.shape[1])
        qkv = torch.cat([x.transpose(1, 2) for x in (q, k, v)], dim=2).flatten(2)
        return self.layers[layer](qkv, hidden, positions)

    def layer_summary(self, layer: int) -> str:
        longest = self.setup.scaled(1000)  # one over the least A and the least step
        return f"{super().layer_summary(layer)}, initial reach of up to {longest:.0f}"


class DeltaLayer(nn.Module):
    def __init__(self, setup: Setup, most_beta: int) -> None:
        super().__init__()
        self.head_size, self.most_beta = setup.head_size, most_beta
        features = setup.heads * setup.head_size
        self.convolution = ShortConvolution(3 * features, 4)
        self.gates = nn.Linear(setup.width, 2 * setup.heads, bias=False)
        self.log_rate, self.step_bias = initial_decay(setup)
        self.norm = nn.RMSNorm(setup.head_size, eps=1e-5)
        self.output_gate = nn.Linear(setup.width, features, bias=False)

    def forward(self, qkv: Tensor, hidden: Tensor, positions: Positions) -> Tensor:
        mixed = F.silu(self.convolution(qkv, positions))
        q, k, v = by_head(mixed, self.head_size).chunk(3, dim=1)
        write, forget = by_head(self.gates(hidden), 1).chunk(2, dim=1)
        log_a = -self.log_rate.exp() * F.softplus(forget + self.step_bias)
        q, k = F.normalize(q, dim=-1), F.normalize(k, dim=-1)
        read = delta_rule(q, k, v, self.most_beta * write.sigmoid(), log_a, positions)
        return self.norm(read) * by_head(F.silu(self.output_gate(hidden)), self.head_size)


class DeltaNet(Recurrence):
    def __init__(self, setup: Setup, negative_eigenvalues: bool = False) -> None:
        super().__init__(setup, lambda: DeltaLayer(setup, 2 if negative_eigenvalues else 1))
