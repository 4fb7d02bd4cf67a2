"""ALiBi and Hard-ALiBi: fixed, per-head preferences for recent tokens.

They are Press et al. 2021 (arXiv 2108.12409) and Jelassi et al. 2024 (arXiv 2402.01032).
"""

import torch
from torch import Tensor

from posbench.errors import NotApplicable
from posbench.schemes.base import Positions, Scheme, Setup, blockwise, stepwise
from posbench.validation import Count


def slopes(heads: int, device: torch.device | None = None) -> Tensor:
    """2^(−8h/H) for the power of two below, then every other slope of the power above."""
    below = 1 << (heads.bit_length() - 1)
    h = torch.arange(1, heads + 1, device=device).float()
    return 2 ** (-8 * torch.where(h <= below, h, h - below - 0.5) / below)


class Alibi(Scheme):
    """bias = −m_h·|δ|, so a negative id difference counts by its size."""

    def _slopes(self, device: torch.device) -> Tensor:
        return self.setup.scaled_slopes(slopes(self.setup.heads, device))

    @blockwise
    @stepwise
    def bias(self, layer: int, hidden: Tensor, positions: Positions) -> Tensor:
        return positions.once(
            self, lambda: -self._slopes(hidden.device)[:, None, None] * positions.delta.abs()
        )

    def layer_summary(self, layer: int) -> str:
        own = [slope for slope in self._slopes(torch.device("cpu")).tolist() if slope]
        return (
            f"{super().layer_summary(layer)}, slopes 1/{1 / max(own):.3g} to 1/{1 / min(own):.3g}"
        )


class HardAlibi(Scheme):
    """Head h of the first M sees only the latest h tokens, and the other heads are NoPE."""

    uses_ids = False

    def __init__(self, setup: Setup, windowed_heads: Count | None = None) -> None:
        super().__init__(setup)
        self.windowed_heads = windowed_heads or max(1, setup.heads // 2)
        if self.windowed_heads > setup.heads:
            raise NotApplicable(
                f"scheme.windowed_heads={windowed_heads} is more than model.heads={setup.heads}"
            )

    def _bias(self, distance: Tensor) -> Tensor:
        h = torch.arange(1, self.setup.heads + 1, device=distance.device)[:, None, None]
        return torch.where((h <= self.windowed_heads) & (distance >= h), -torch.inf, 0.0)

    @blockwise
    @stepwise
    def bias(self, layer: int, hidden: Tensor, positions: Positions) -> Tensor:
        return positions.once(self, lambda: self._bias(positions.distance))
