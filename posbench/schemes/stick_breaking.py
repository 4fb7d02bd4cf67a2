"""Stick-breaking attention (Tan et al. 2024, arXiv 2410.17980): no softmax and no ids.

An earlier key j gets σ(z_ij) times the product over j < t < i of (1 − σ(z_it)). A query does not
attend to itself, and the weights may sum to less than 1.
"""

from torch import Tensor
from torch.nn import functional as F

from posbench.schemes.base import Positions, Scheme, in_blocks, stepwise, sum_to_query


class StickBreaking(Scheme):
    uses_ids = False

    @stepwise
    def attend(
        self, layer: int, q: Tensor, k: Tensor, v: Tensor, hidden: Tensor, positions: Positions
    ) -> Tensor:
        return in_blocks(self._attend, positions, q, k, v)

    def _attend(self, positions: Positions, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        earlier = positions.once(
            self, lambda: (positions.visible & (positions.distance > 0)).float()
        )
        z = (q * q.shape[-1] ** -0.5) @ k.mT
        # ln σ(z) = z − softplus(z) and ln(1 − σ(z)) = −softplus(z), so one sum from j on does both.
        spent = sum_to_query(F.softplus(z) * earlier)
        return ((z - spent).clamp(max=0).exp() * earlier) @ v
