"""Several schemes in every layer.

The first does the attention. The others turn its queries and keys beforehand, and add their biases
to its logits.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from torch import Tensor

from posbench.errors import NotApplicable
from posbench.ops.attention import cached_bias
from posbench.ops.blocks import is_blockwise
from posbench.schemes.base import (
    Positions,
    Scheme,
    Setup,
    ends_in_softmax,
    require_every_query,
    stepwise,
)
from posbench.schemes.holder import Builder, Holder, listed
from posbench.schemes.rope import PartialRope

PLAIN_ATTENTION = (Scheme.attend, PartialRope.attend)  # these only call `rotate` and `bias`


def _bias(
    scheme: Scheme, layer: int, hidden: Tensor, positions: Positions, queries: slice
) -> Tensor | None:
    """For these queries and every key up to them."""
    if positions.cache:
        keys = queries.stop  # fewer than all, where the first scheme has a window
        block = replace(positions, window=positions.window or keys + 1).after_earlier()
        bias = cached_bias(scheme.bias, layer, hidden, block)
        return None if bias is None else bias[..., -keys:]
    if is_blockwise(scheme.bias):
        return scheme.bias(layer, hidden[:, : queries.stop], positions.block(queries))
    bias = scheme.bias(layer, hidden, positions)
    if bias is None:
        return None
    tokens = hidden.shape[1]
    every_pair = bias.expand(*bias.shape[:-2], tokens, tokens)
    return every_pair[..., queries, : queries.stop]


class Combined(Holder):
    def __init__(self, setup: Setup, inner: Sequence[Builder] | Builder) -> None:
        super().__init__(setup, [build(setup) for build in listed(inner)])
        if self.is_recurrent:
            raise NotApplicable("a recurrence has no logits to add to")
        first, *others = self.parts
        for part in others:
            if type(part).attend not in PLAIN_ATTENTION:
                raise NotApplicable(
                    f"{type(part).__name__} has its own attention, so it must come first in "
                    "scheme.inner, and only one can"
                )
        self.biased = [part for part in others if type(part).bias is not Scheme.bias]
        if self.biased and not all(ends_in_softmax(first, n) for n in range(setup.layers)):
            raise NotApplicable(f"{type(first).__name__} has no softmax for a bias to enter")
        if any(part.rotated for part in others):
            self.extensions = tuple(name for name in self.extensions if name != "rerope")

    def extend(self, extension: str, scale: float) -> None:
        if extension == "rerope" and extension not in self.extensions:
            raise NotApplicable("it needs the only rotary scheme to come first in scheme.inner")
        super().extend(extension, scale)

    def _softmax(self, layer: int, hidden: Tensor, positions: Positions, logits: Tensor) -> Tensor:
        """With the others' biases. Of the logits' K keys, the last Q are the queries."""
        queries, keys = logits.shape[-2:]
        by_head = logits.reshape(len(hidden), self.setup.heads, queries, keys)
        for part in self.biased:
            bias = _bias(part, layer, hidden, positions, slice(keys - queries, keys))
            if bias is not None:
                by_head = by_head + bias
        return positions.softmax(by_head.reshape(logits.shape))

    @stepwise
    def attend(
        self, layer: int, q: Tensor, k: Tensor, v: Tensor, hidden: Tensor, positions: Positions
    ) -> Tensor:
        require_every_query(q, k)
        first, *others = self.parts
        for part in others:
            q, k = part.rotate(layer, q, k, positions)
        for part in self.biased if positions.cache else ():
            positions = positions.within(part.masked_from(positions))
        if self.biased:
            positions = positions.with_softmax(partial(self._softmax, layer, hidden, positions))
        return first.attend(layer, q, k, v, hidden, positions)
