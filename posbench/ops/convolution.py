"""A short causal convolution that never reaches into the sequence before, in a packed row."""

import torch
from torch import Tensor, nn

from posbench.ops.positions import Positions


class ShortConvolution(nn.Module):
    """y_t = the sum over s < size of w_s·x_(t−s), for each feature of x (B, T, width)."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(size, width).uniform_(-1, 1) * size**-0.5)

    def forward(self, x: Tensor, positions: Positions) -> Tensor:
        follows = positions.once("follows", lambda: (positions.order > 0)[..., None].to(x.dtype))
        first, *later = self.weight
        tokens = x.shape[1]
        x, follows = (positions.with_earlier(each, most=len(later)) for each in (x, follows))
        y = x * first
        for weight in later:
            x = x.roll(1, dims=1) * follows
            y = y.addcmul(x, weight)
        return y[:, -tokens:] if positions.cache else y
