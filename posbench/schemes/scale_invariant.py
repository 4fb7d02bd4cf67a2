"""Scale-invariant attention (Anson, Wang and Aitchison 2025, arXiv 2505.17083), on p-RoPE.

Each logit z becomes z·√(1 + 2u) − 2u, with u = ln(1 + |δ|/τ). Far keys so have lower logits on
average, but more widely spread ones, and a few of them can still stand out.
"""

from torch import Tensor

from posbench.errors import NotApplicable
from posbench.schemes.base import Positions, Scheme, Setup, in_blocks, stepwise
from posbench.schemes.rope import Base, Layout, ProportionalRope
from posbench.validation import Fraction, Positive


class ScaleInvariant(ProportionalRope):
    extensions = (*Scheme.extensions, "llama3")

    def __init__(
        self,
        setup: Setup,
        tau: Positive = 10,
        fraction: Fraction = 0.25,
        base: Base = 10_000,
        layout: Layout = "interleaved",
    ) -> None:
        super().__init__(setup, fraction, base, layout)
        self.tau = setup.scaled(tau)
        self.uses_ids = True

    def extend(self, extension: str, scale: float) -> None:
        if extension == "rerope":
            raise NotApplicable("it is an attention of its own, as scale_invariant is")
        super().extend(extension, scale)

    def _gain_and_offset(self, block: Positions) -> tuple[Tensor, Tensor]:
        """Of q·k, so with the 1/√D scale and the mask."""
        u = (block.delta.abs().float() / self.tau).log1p()
        return ((1 + 2 * u) / self.setup.head_size).sqrt(), block.mask - 2 * u

    def _attend(self, block: Positions, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        gain, offset = block.once((self, "logits"), lambda: self._gain_and_offset(block))
        return block.softmax(offset.addcmul(q @ k.mT, gain)) @ v

    @stepwise
    def attend(
        self, layer: int, q: Tensor, k: Tensor, v: Tensor, hidden: Tensor, positions: Positions
    ) -> Tensor:
        q, k = self.rotate(layer, q, k, positions)
        return in_blocks(self._attend, positions, q, k, v)

    def layer_summary(self, layer: int) -> str:
        return f"{super().layer_summary(layer)}, tau {self.tau:.3g}"
