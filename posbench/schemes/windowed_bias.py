"""A trained scalar per layer, head and signed id difference; keys past `radius` ids are masked.

Meant for coupled ids, where it confines each token to its own and the neighbouring columns. It is
posbench's own: T5's bias (arXiv 1910.10683) with a bucket a distance, under a window.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posbench.schemes.base import Positions, Scheme, Setup, blockwise, look_up, stepwise
from posbench.validation import Length


class WindowedBias(Scheme):
    def __init__(self, setup: Setup, radius: Length = 2) -> None:
        super().__init__(setup)
        self.radius = radius = setup.scaled_tokens(radius)
        self.table = nn.Parameter(torch.randn(setup.layers, setup.heads, 2 * radius + 1) * 0.02)

    @blockwise
    @stepwise
    def bias(self, layer: int, hidden: Tensor, positions: Positions) -> Tensor:
        edge = self.radius + 1
        column = positions.once(self, lambda: positions.delta.clamp(-edge, edge) + edge)
        # The gain is T5's: without it a short run barely moves the table.
        table = self.table[layer] * self.setup.head_size**0.5
        return look_up(F.pad(table, (1, 1), value=-torch.inf), column)

    def masked_from(self, positions: Positions) -> int | None:
        has_own_bias = type(self).bias is WindowedBias.bias
        return self.radius + 1 if has_own_bias and positions.counts_up else None

    def layer_summary(self, layer: int) -> str:
        return f"{super().layer_summary(layer)}, radius {self.radius}"
