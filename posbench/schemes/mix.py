"""Schemes that hold other schemes: one for each layer, with windows or under logit scaling."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from posbench.errors import BadInput, NotApplicable
from posbench.schemes.base import Positions, Scheme, Setup, require_every_query
from posbench.validation import Length

Builder = Callable[[Setup], Scheme]


def listed(inner: Sequence[Builder] | Builder) -> Sequence[Builder]:
    builders = inner if isinstance(inner, Sequence) else [inner]
    if not builders:
        raise BadInput("scheme.inner should name at least one scheme.")
    return builders


class Holder(Scheme):
    """Absolute encodings have no layer, so each part's is added at the input."""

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
        """The layer's schemes, each with the layer as that scheme counts it."""
        return [(part, layer) for part in self.parts]

    def embed(self, x: Tensor, positions: Positions) -> Tensor:
        for part in self.parts:
            x = part.embed(x, positions)
        return x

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


class Mix(Holder):
    """Layer n uses inner[n % len(inner)] under windows[n % len(windows)], where None is global.

    Each entry of `inner` is a scheme of its own, which counts its own layers from 0.
    """

    def __init__(
        self,
        setup: Setup,
        inner: Sequence[Builder] | Builder,
        windows: Annotated[tuple[Length | None, ...], Field(min_length=1)] = (None,),
    ) -> None:
        builders = listed(inner)
        pattern = max(len(builders), len(windows))
        if pattern > max(1, setup.layers):
            raise NotApplicable(
                f"its pattern has {pattern} layers and the model has {setup.layers} with "
                f"attention. Raise model.layers to {pattern} or more"
            )
        parts = [
            build(replace(setup, layers=len(range(first, setup.layers, len(builders)))))
            for first, build in enumerate(builders)
        ]
        super().__init__(setup, parts)
        self.windows = [window and setup.scaled_tokens(window) for window in windows]
        for layer in range(setup.layers):
            if parts[layer % len(parts)].is_recurrent and self._window(layer):
                raise NotApplicable("a recurrence takes no window; make its scheme.windows null")

    def parts_in(self, layer: int) -> list[tuple[Scheme, int]]:
        own_layer, index = divmod(layer, len(self.parts))
        return [(self.parts[index], own_layer)]

    def _window(self, layer: int) -> int | None:
        return self.windows[layer % len(self.windows)]

    def attend(
        self, layer: int, q: Tensor, k: Tensor, v: Tensor, hidden: Tensor, positions: Positions
    ) -> Tensor:
        [(part, own_layer)] = self.parts_in(layer)
        return part.attend(own_layer, q, k, v, hidden, positions.within(self._window(layer)))

    def is_local(self, layer: int) -> bool:
        return self._window(layer) is not None or super().is_local(layer)

    def layer_summary(self, layer: int) -> str:
        window = self._window(layer)
        return super().layer_summary(layer) + (f", window of {window}" if window else "")


class LogitScaling(Mix):
    """Queries are multiplied by s·ln n, for n visible keys and s trained per layer and head.

    After Scalable-Softmax (Nakanishi 2025, arXiv 2501.19399). A bias that does not come from the
    query is left unscaled.
    """

    def __init__(self, setup: Setup, inner: Sequence[Builder] | Builder) -> None:
        super().__init__(setup, inner)
        if self.is_recurrent:
            raise NotApplicable("logit_scaling needs logits, and a recurrence has none")
        # The factor starts at 1 halfway through the longest training sequence.
        start = 1 / math.log(max(2, setup.train_tokens / 2))
        self.s = nn.Parameter(torch.full((setup.layers, setup.heads, 1, 1), start))

    def attend(
        self, layer: int, q: Tensor, k: Tensor, v: Tensor, hidden: Tensor, positions: Positions
    ) -> Tensor:
        require_every_query(q, k)
        factor = self.s[layer] * positions.reach[:, None, :, None].log1p()
        return super().attend(layer, q * factor, k, v, hidden, positions)

    def layer_summary(self, layer: int) -> str:
        return f"{super().layer_summary(layer)}, trained log-n scaling"
