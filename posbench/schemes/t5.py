"""T5's relative bias: a trained scalar per head and distance bucket, shared by all layers.

The first half of the buckets hold one distance each, and the rest widen logarithmically up to
`max_distance`. The bias is the table times `gain`, which sets how fast it trains.
A negative id difference takes bucket 0. Raffel et al. 2020 (arXiv 1910.10683).
"""

import math
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from posbench.errors import BadInput
from posbench.schemes.base import Positions, Scheme, Setup, blockwise, look_up, stepwise
from posbench.validation import Length, Positive


class T5(Scheme):
    added_options: ClassVar = {"initial_std": 0.02}

    def __init__(
        self,
        setup: Setup,
        buckets: Annotated[Length, Field(ge=2)] = 32,
        max_distance: Length = 128,
        gain: Positive | None = 0.25,
        initial_std: Positive = 0.02,
    ) -> None:
        super().__init__(setup)
        if max_distance <= buckets // 2:
            raise BadInput(
                f"scheme.max_distance={max_distance} must exceed half of scheme.buckets={buckets}."
            )
        self.buckets, self.exact = buckets, setup.scaled_tokens(buckets // 2)
        self.max_distance = max(self.exact + 1, setup.scaled_tokens(max_distance))
        self.gain = gain or setup.head_size**0.5
        self.table = nn.Parameter(torch.randn(setup.heads, buckets) * initial_std)

    def bucket(self, delta: Tensor) -> Tensor:
        exact = self.exact
        share = (delta.clamp(min=exact).float() / exact).log() / math.log(self.max_distance / exact)
        wide = (exact + (share * (self.buckets - exact)).long()).clamp(max=self.buckets - 1)
        return torch.where(delta < exact, delta, wide)

    def _bias(self, delta: Tensor) -> Tensor:
        distances = torch.arange(self.max_distance + 1, device=delta.device)
        by_distance = self.table[:, self.bucket(distances)] * self.gain
        return look_up(by_distance, delta.clamp(0, self.max_distance))

    @blockwise
    @stepwise
    def bias(self, layer: int, hidden: Tensor, positions: Positions) -> Tensor:
        return positions.once(self, lambda: self._bias(positions.delta))

    def layer_summary(self, layer: int) -> str:
        return f"{super().layer_summary(layer)}, exact to {self.exact}, range {self.max_distance}"
