"""Softmax attention, and the steps that several schemes share."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from posbench.ops.positions import Positions, plain_softmax

SHORT_ROW, ONEDNN_ROW = 64, 256
CPU_MATMUL: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]


def softmax_attention(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, positions: Positions
) -> Tensor:
    rows, heads, tokens, size = q.shape
    # The fused kernel multiplies many small blocks, and oneDNN is slow to start on each.
    slow_start = q.is_cpu and tokens <= ONEDNN_ROW and CPU_MATMUL.fp32_precision == "bf16"
    unfused = slow_start or positions.softmax is not plain_softmax
    if bias is None and not positions.packed and positions.window is None and not unfused:
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)
    mask = positions.masked(bias)
    # On a CPU the fused kernel loses on short rows, and has no gradient for a bias.
    if unfused or (q.is_cpu and (tokens <= SHORT_ROW or mask.requires_grad)):
        mask = mask.expand(rows, heads, tokens, tokens).flatten(0, 1)
        logits = torch.baddbmm(mask, q.flatten(0, 1), k.flatten(0, 1).mT, alpha=size**-0.5)
        return torch.bmm(positions.softmax(logits), v.flatten(0, 1)).unflatten(0, (rows, heads))
    return F.scaled_dot_product_attention(q, k, v, attn_mask=mask)


def chunks(tokens: int, most: int) -> list[slice]:
    """A row in the fewest even parts of up to `most` tokens."""
    size = -(-tokens // -(-tokens // most))
    return [slice(start, start + size) for start in range(0, tokens, size)]


def unit_solve(lower: Tensor, x: Tensor) -> Tensor:
    """(I + L)⁻¹ x, for the part L of `lower` that is below its diagonal."""
    return torch.linalg.solve_triangular(lower, x, upper=False, unitriangular=True)


def sum_to_query(x: Tensor, positions: Positions) -> Tensor:
    """For x (B, H, T, T) that is 0 after the query: at each key, its sum from that key on."""
    if x.shape[-1] <= SHORT_ROW:  # one product beats two flips, but grows with T³
        return x @ positions.once("suffixes", lambda: (positions.distance >= 0).to(x.dtype))
    return x.flip(-1).cumsum(-1).flip(-1)


def look_up(table: Tensor, index: Tensor) -> Tensor:
    """table[head, index] as (B, H, T, T), from a table (H, N) and an index (B, 1, T, T)."""
    rows, _, tokens, _ = index.shape
    flat = index.reshape(1, -1).expand(len(table), -1)
    return table.gather(1, flat).view(-1, rows, tokens, tokens).transpose(0, 1)
