"""Queries are multiplied by s·ln n, for n visible keys and s trained per layer and head.

After Scalable-Softmax (Nakanishi 2025, arXiv 2501.19399). The schemes in `inner` then attend. A
bias that does not come from the query is left unscaled.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from posbench.errors import NotApplicable
from posbench.schemes.base import Positions, Setup, require_every_query, stepwise
from posbench.schemes.holder import Builder
from posbench.schemes.mix import Mix


class LogitScaling(Mix):
    def __init__(self, setup: Setup, inner: Sequence[Builder] | Builder) -> None:
        super().__init__(setup, inner)
        if self.is_recurrent:
            raise NotApplicable("logit_scaling needs logits, and a recurrence has none")
        # The factor starts at 1 halfway through the longest training sequence.
        start = 1 / math.log(max(2, setup.train_tokens / 2))
        self.s = nn.Parameter(torch.full((setup.layers, setup.heads, 1, 1), start))

    @stepwise
    def attend(
        self, layer: int, q: Tensor, k: Tensor, v: Tensor, hidden: Tensor, positions: Positions
    ) -> Tensor:
        require_every_query(q, k)
        factor = self.s[layer] * positions.reach[:, None, :, None].float().log1p()
        return super().attend(layer, q * factor, k, v, hidden, positions)

    def layer_summary(self, layer: int) -> str:
        return f"{super().layer_summary(layer)}, trained log-n scaling"
