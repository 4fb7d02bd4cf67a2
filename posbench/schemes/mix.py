"""A pattern of schemes and windows that repeats down the layers.

With inner=[rope, nope] and windows=[8, null], four layers are:

    layer   scheme   window   the scheme counts it as its layer
    0       rope     8        0
    1       nope     none     0
    2       rope     8        1
    3       nope     none     1

Each list repeats by itself, so the two may differ in length. Each entry of `inner` is a scheme of
its own, with weights for its own layers only. One that adds to the embeddings does so once, before
the first layer, wherever it stands in the list.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field
from torch import Tensor

from posbench.errors import NotApplicable
from posbench.schemes.base import Positions, Scheme, Setup, TooFewLayers, stepwise
from posbench.schemes.holder import Builder, Holder, listed
from posbench.validation import Length


class Mix(Holder):
    def __init__(
        self,
        setup: Setup,
        inner: Sequence[Builder] | Builder,
        windows: Annotated[tuple[Length | None, ...], Field(min_length=1)] = (None,),
    ) -> None:
        builders = listed(inner)
        least = max(len(builders), len(windows))  # layers, for every entry to be used
        # A model with no attention layer can still use one scheme, on its embeddings.
        if least > max(1, setup.layers):
            raise TooFewLayers(
                f"it needs {least} layers and the model has {setup.layers} with "
                f"attention. Raise model.layers to {least} or more",
                least=least,
            )
        parts = []
        for first, build in enumerate(builders):
            own_layers = range(first, setup.layers, len(builders))
            parts.append(build(replace(setup, layers=len(own_layers))))
        super().__init__(setup, parts)
        self.windows = [setup.scaled_tokens(window) if window else None for window in windows]
        for layer in range(setup.layers):
            [(part, _)] = self.parts_in(layer)
            if part.is_recurrent and self._window(layer):
                raise NotApplicable("a recurrence takes no window; make its scheme.windows null")

    def parts_in(self, layer: int) -> list[tuple[Scheme, int]]:
        """Always one here. It is a list since other holders have several in a layer."""
        own_layer, index = divmod(layer, len(self.parts))
        return [(self.parts[index], own_layer)]

    def _window(self, layer: int) -> int | None:
        return self.windows[layer % len(self.windows)]

    @stepwise  # under a cache, it needs only the new tokens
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
