"""CoPE (Golovneva et al. 2024, arXiv 2405.18719): gates count the positions, so it reads no ids.

p = the sum over t = j..i of σ(logit), capped; bias = q·e[p], interpolated between integers.
"""

from functools import partial

import torch
from torch import Tensor, nn

from posbench.schemes.base import Positions, Scheme, Setup, in_blocks, stepwise, sum_to_query
from posbench.validation import Length


class Cope(Scheme):
    uses_ids = False

    def __init__(self, setup: Setup, max_position: Length = 15) -> None:
        super().__init__(setup)
        self.max_position = setup.scaled_tokens(max_position)
        self.table = nn.Parameter(torch.zeros(setup.layers, setup.head_size, self.max_position + 1))

    @stepwise
    def attend(
        self, layer: int, q: Tensor, k: Tensor, v: Tensor, hidden: Tensor, positions: Positions
    ) -> Tensor:
        return in_blocks(partial(self._attend, layer), positions, q, k, v)

    def _attend(self, layer: int, positions: Positions, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        logits = (q * q.shape[-1] ** -0.5) @ k.mT + positions.mask
        counted = sum_to_query(logits.sigmoid()).clamp(max=self.max_position)
        # A diverged run's NaN must reach the loss, not the index.
        below = counted.detach().nan_to_num().long().clamp(max=self.max_position - 1)
        table = self.table[layer]
        value, slope = ((q @ part).gather(-1, below) for part in (table[:, :-1], table.diff()))
        bias = value.addcmul(slope, counted - below)
        return positions.softmax(logits + bias) @ v

    def layer_summary(self, layer: int) -> str:
        return f"{super().layer_summary(layer)}, counting to {self.max_position}"
