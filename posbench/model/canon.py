"""Canon layers (Allen-Zhu 2025, arXiv 2512.17351): x + a causal convolution of x, 4 tokens wide.

Each feature has its own weights, with no bias or activation. The paper's places A to D are a
block's four sites.
"""

from torch import Tensor, nn

from posbench.ops.convolution import ShortConvolution
from posbench.ops.positions import Positions


class Canon(nn.Module):
    def __init__(self, site_widths: tuple[tuple[str, int], ...]) -> None:
        super().__init__()
        self.at = nn.ModuleDict({site: ShortConvolution(width, 4) for site, width in site_widths})

    def forward(self, site: str, x: Tensor, positions: Positions) -> Tensor:
        return x + self.at[site](x, positions)
