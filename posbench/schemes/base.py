"""The scheme interface. Its defaults are NoPE; a scheme overrides only what it changes.

Shapes: B rows, T tokens a row, H heads, D head size, W width. Every hook gets float32 tensors and
runs outside autocast, because bfloat16 cannot tell position 256 from 257.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posbench.errors import NotApplicable

Value = TypeVar("Value")
SHORT_ROW, ONEDNN_ROW = 64, 256
CPU_MATMUL: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What a scheme may size itself by."""

    width: int
    layers: int  # attention layers; the hooks' `layer` counts these from 0
    heads: int
    head_size: int
    train_tokens: int  # the longest training sequence
    train_ids: int  # every id in training is below this
    eval_ids: int  # every id in the default evaluation is below this


@dataclass(frozen=True, kw_only=True)
class Positions:
    """Where each token of one forward pass stands.

    A row may hold several sequences end to end. Masks come from token order, never from ids.
    """

    ids: Tensor  # (B, T) position ids; they may repeat or fall
    order: Tensor  # (B, T) how many tokens of its own sequence precede each token
    span: Tensor  # (B, T) its sequence's token count, fixed from the prompt alone
    packed: bool = False  # whether any row holds more than one sequence
    id_bound: int | None = None  # every id is below this, if known without asking the device
    window: int | None = None  # how many tokens a query sees, itself included
    _memo: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def once(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute something on first use and share it among the layers of this pass."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def within(self, window: int | None) -> "Positions":
        """The same positions under a sliding window."""
        if window is None or window >= (self.window or self.ids.shape[1]):
            return self
        return self.once(("window", window), lambda: replace(self, window=window, _memo={}))

    @cached_property
    def distance(self) -> Tensor:
        """(T, T) how many tokens the key stands before the query."""
        index = torch.arange(self.ids.shape[1], device=self.ids.device)
        return index[:, None] - index

    @cached_property
    def reach(self) -> Tensor:
        """(B, T) how many earlier tokens each query sees."""
        return self.order if self.window is None else self.order.clamp(max=self.window - 1)

    @cached_property
    def visible(self) -> Tensor:
        """(B, 1, T, T) whether the query may attend to the key."""
        return (self.distance >= 0) & (self.distance <= self.reach[:, None, :, None])

    @cached_property
    def mask(self) -> Tensor:
        """(B, 1, T, T) 0 where visible and −inf elsewhere."""
        return torch.where(self.visible, 0.0, -torch.inf)

    def masked(self, bias: Tensor | None) -> Tensor:
        """The mask plus a bias, added once for a bias that consecutive layers share."""
        if bias is None:
            return self.mask
        if self._memo.get("bias") is not bias:
            self._memo.update({"bias": bias, "masked": self.mask + bias})
        return self._memo["masked"]

    @cached_property
    def delta(self) -> Tensor:
        """(B, 1, T, T) the query's id minus the key's; 0 where the key is not visible."""
        return (self.ids[:, None, :, None] - self.ids[:, None, None, :]) * self.visible


class Scheme(nn.Module):
    """A way of telling a decoder about position. It keeps no state between calls.

    The constructor takes a `Setup`, then the keys of the scheme's YAML file.
    """

    version: ClassVar[int] = 1  # raise it when a fix changes results
    added_options: ClassVar[dict[str, Any]] = {}  # later options, at their no-change values
    given_arguments: ClassVar[int] = 1

    uses_ids: bool = True  # False skips the scheme under `positions=` other than sequential
    id_limit: int | None = None  # ids from here on are out of range, and are never passed in
    rotated: int = 0  # features of a head that are rotated

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup = setup

    def embed(self, x: Tensor, positions: Positions) -> Tensor:
        """Change the token embeddings (B, T, W) before the first layer."""
        return x

    def rotate(
        self, layer: int, q: Tensor, k: Tensor, positions: Positions
    ) -> tuple[Tensor, Tensor]:
        """Change the queries and keys (B, H, T, D)."""
        return q, k

    def bias(self, layer: int, hidden: Tensor, positions: Positions) -> Tensor | None:
        """What to add to the scaled logits; it must broadcast to (B, H, T, T).

        `hidden` (B, T, W) is the layer's normalised input.
        """
        return None

    def attend(
        self, layer: int, q: Tensor, k: Tensor, v: Tensor, hidden: Tensor, positions: Positions
    ) -> Tensor:
        """The whole attention step, (B, H, T, D). An override must respect `positions.visible`."""
        q, k = self.rotate(layer, q, k, positions)
        return softmax_attention(q, k, v, self.bias(layer, hidden, positions), positions)

    def extend(self, extension: str, scale: float) -> None:
        """Adapt a trained scheme to inputs `scale` times as long."""
        raise NotApplicable(f"eval.extension={extension} applies to rotary schemes only")

    def table_values(self, context: int) -> int:
        """How many numbers a cache of this scheme's tables holds at `context` positions."""
        return 0


def softmax_attention(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, positions: Positions
) -> Tensor:
    rows, heads, tokens, size = q.shape
    # The fused kernel multiplies many small blocks, and oneDNN is slow to start on each.
    slow_start = q.is_cpu and tokens <= ONEDNN_ROW and CPU_MATMUL.fp32_precision == "bf16"
    if bias is None and not positions.packed and positions.window is None and not slow_start:
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)
    mask = positions.masked(bias)
    # On a CPU the fused kernel loses on short rows, and has no gradient for a bias.
    if slow_start or (q.is_cpu and (tokens <= SHORT_ROW or mask.requires_grad)):
        mask = mask.expand(rows, heads, tokens, tokens).flatten(0, 1)
        logits = torch.baddbmm(mask, q.flatten(0, 1), k.flatten(0, 1).mT, alpha=size**-0.5)
        return torch.bmm(logits.softmax(-1), v.flatten(0, 1)).unflatten(0, (rows, heads))
    return F.scaled_dot_product_attention(q, k, v, attn_mask=mask)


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
