"""The base of the schemes that hold other schemes, their parts: `mix`, `combined` and the layouts.

A holder answers each question about a layer by asking the parts that act in it. A subclass says
which those are, in `parts_in`, and how they attend.
"""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from posbench.errors import BadInput, NotApplicable
from posbench.schemes.base import Positions, Scheme, Setup, stepwise

Builder = Callable[[Setup], Scheme]  # what each name in `scheme.inner` arrives as


def listed(inner: Sequence[Builder] | Builder) -> Sequence[Builder]:
    builders = inner if isinstance(inner, Sequence) else [inner]
    if not builders:
        raise BadInput("scheme.inner should name at least one scheme.")
    return builders


class Holder(Scheme):
    def __init__(self, setup: Setup, parts: list[Scheme]) -> None:
        super().__init__(setup)
        self.parts = parts
        self.inner = nn.ModuleList(parts)
        self.uses_ids = any(part.uses_ids for part in parts)
        self.is_recurrent = any(part.is_recurrent for part in parts)
        self.extensions = tuple(name for part in parts for name in part.extensions)
        self.rotated = max(part.rotated for part in parts)
        self.id_limit = min((part.id_limit for part in parts if part.id_limit), default=None)
        self.extended = parts  # those that an extension is for

    def parts_in(self, layer: int) -> list[tuple[Scheme, int]]:
        return [(part, layer) for part in self.parts]

    @stepwise
    def embed(self, x: Tensor, positions: Positions) -> Tensor:
        """Absolute encodings have no layer, so each part's is added at the input."""
        for part in self.parts:
            x = part.embed(x, positions)
        return x

    @stepwise
    def at_site(self, site: str, layer: int, x: Tensor, positions: Positions) -> Tensor:
        for part, own_layer in self.parts_in(layer):
            x = part.at_site(site, own_layer, x, positions)
        return x

    def acts_at_sites(self) -> bool:
        is_own = type(self).at_site is not Holder.at_site
        return is_own or any(part.acts_at_sites() for part in self.parts)

    def local_heads(self, layer: int) -> int:
        return max(part.local_heads(own_layer) for part, own_layer in self.parts_in(layer))

    def is_local(self, layer: int) -> bool:
        return any(part.is_local(own_layer) for part, own_layer in self.parts_in(layer))

    def extend(self, extension: str, scale: float) -> None:
        """It applies if any part takes it."""
        refusals = []
        for part in self.extended:
            try:
                part.extend(extension, scale)
            except NotApplicable as refusal:
                refusals.append(refusal)
        if len(refusals) == len(self.extended):
            raise refusals[0] if refusals else NotApplicable("none of its layers is extended")

    def layer_summary(self, layer: int) -> str:
        return " + ".join(part.layer_summary(own_layer) for part, own_layer in self.parts_in(layer))

    def table_values(self, context: int) -> int:
        return sum(part.table_values(context) for part in self.parts)
