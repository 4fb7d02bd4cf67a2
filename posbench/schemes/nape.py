"""NAPE (Vasylenko et al. 2025, arXiv 2506.16640): ALiBi on some heads, and NoPE on the rest.

bias = −|δ|/h on head h of the first M, which are half of them by default.
"""

import torch
from torch import Tensor

from posbench.errors import NotApplicable
from posbench.schemes.alibi import Alibi
from posbench.schemes.base import Setup
from posbench.validation import Count


class Nape(Alibi):
    def __init__(self, setup: Setup, alibi_heads: Count | None = None) -> None:
        super().__init__(setup)
        self.alibi_heads = alibi_heads or max(1, setup.heads // 2)
        if self.alibi_heads >= setup.heads:
            raise NotApplicable(
                f"nape needs both kinds of head: model.heads={setup.heads} should be more than "
                f"scheme.alibi_heads={self.alibi_heads}"
            )

    def _slopes(self, device: torch.device) -> Tensor:
        h = torch.arange(1, self.setup.heads + 1, device=device).float()
        return (h <= self.alibi_heads) * self.setup.scaled_slopes(1 / h)

    def local_heads(self, layer: int) -> int:
        return self.alibi_heads
