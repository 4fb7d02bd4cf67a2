"""xLSTM's matrix-memory cell (mLSTM) in its parallel form: gates carry the order, not softmax.

C_t = f_t·C_(t−1) + i_t·v_t·k_tᵀ and n_t = f_t·n_(t−1) + i_t·k_t, with f a sigmoid and i an
exponential; the output is C_t·q_t / max(|n_t·q_t|, 1), normalised per head and gated.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posbench.ops.blocks import in_blocks
from posbench.ops.positions import Positions


def _read(block: Positions, q: Tensor, k: Tensor, v: Tensor, write: Tensor, kept: Tensor) -> Tensor:
    log_gate = kept[:, :, block.lead :] + (write - kept).mT + block.mask
    peak = log_gate.detach().amax(-1, keepdim=True)  # cancels below; it keeps exp() finite
    weights = (q * q.shape[-1] ** -0.5) @ k.mT * (log_gate - peak).exp()
    total = torch.maximum(weights.sum(-1, keepdim=True).abs(), (-peak).exp())
    return weights @ v / (total + 1e-6)


def mlstm(q: Tensor, k: Tensor, v: Tensor, write: Tensor, forget: Tensor, at: Positions) -> Tensor:
    """q, k, v (B, H, T, D), and the gates' logits (B, H, T)."""
    kept = F.logsigmoid(forget).cumsum(-1)
    if at.cache:  # the sum goes on from the call before
        so_far = at.state()
        kept = kept if so_far.value is None else kept + so_far.value
        so_far.value = kept[..., -1:]
    return in_blocks(_read, at, q, k, v, write[..., None], kept[..., None])


class Recurrence(nn.Module):
    def __init__(self, width: int, heads: int, head_size: int) -> None:
        super().__init__()
        self.gates = nn.Linear(width, 2 * heads)
        self.output_gate = nn.Linear(width, heads * head_size)
        # Heads start with memories from a few tokens to a few hundred.
        with torch.no_grad():
            self.gates.bias.copy_(torch.cat([torch.zeros(heads), torch.linspace(1, 6, heads)]))

    def forward(
        self, q: Tensor, k: Tensor, v: Tensor, hidden: Tensor, positions: Positions
    ) -> Tensor:
        write, forget = self.gates(hidden).transpose(1, 2).chunk(2, dim=1)
        read = F.layer_norm(mlstm(q, k, v, write, forget, positions), v.shape[-1:])
        gate = self.output_gate(hidden).unflatten(-1, (q.shape[1], -1)).transpose(1, 2)
        return read * gate.sigmoid()
