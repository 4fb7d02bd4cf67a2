"""One causal attention layer with any scheme, for a model of the user's own."""

from collections.abc import Callable
from typing import Annotated, Any, Self

import torch
from pydantic import Field
from torch import Tensor, nn

from posbench.arguments import Place
from posbench.config.catalog import Catalog
from posbench.config.composer import Composer
from posbench.errors import BadInput, NotApplicable
from posbench.model.decoder import full_precision, linear, side_by_side
from posbench.schemes.base import Positions, Scheme, Setup
from posbench.validation import Count, Settings


class _Sizes(Settings):
    width: Count
    heads: Count
    train_tokens: Count
    layers: Count
    layer: Annotated[int, Field(ge=0)]


def _acts_outside_attention(scheme: Scheme) -> bool:
    x, positions = torch.zeros(1, 1, scheme.setup.width), Positions.of(torch.tensor([[0]]))
    return scheme.acts_at_sites() or scheme.embed(x, positions) is not x


def _build(name: str, options: dict[str, Any], setup: Setup, config_dir: Place | None) -> Scheme:
    composer = Composer(Catalog(config_dir))
    name = composer.catalog.name("scheme", name)
    component = composer.component("scheme", name, composer.own_values("scheme", name) | options)
    try:
        scheme = component.build(setup)
    except NotApplicable as refusal:
        reason = str(refusal).replace("model.layers", "layers")
        advice = ", and give each Attention its own layer, from 0" if reason != str(refusal) else ""
        raise BadInput(f"scheme={name}: {reason}{advice}.") from None
    if _acts_outside_attention(scheme):
        raise BadInput(
            f"scheme={name} acts outside attention, on the embeddings or around the MLP, so it "
            "cannot be one attention layer."
        )
    return scheme


class Attention(nn.Module):
    """Causal self-attention from (B, T, W) to (B, T, W), with no norm and no residual.

    It has no key-value cache: each call reads whole rows, whose positions count from 0.
    `options` are the keys of the scheme's YAML file. Some schemes size themselves by
    `train_tokens`, the longest training sequence, and some differ from `layer` to layer.
    """

    def __init__(
        self,
        scheme: str,
        width: int,
        heads: int,
        *,
        train_tokens: int = 1024,
        layer: int = 0,
        layers: int = 1,
        config_dir: Place | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        sizes = {"width": width, "heads": heads, "train_tokens": train_tokens, "layers": layers}
        _Sizes.parse(sizes | {"layer": layer})
        if width % heads:
            raise BadInput(f"heads={heads} does not divide width={width}.")
        if layer >= layers:
            raise BadInput(f"layer={layer} counts from 0, so it must be below layers={layers}.")
        setup = Setup(
            width=width,
            layers=layers,
            heads=heads,
            head_size=width // heads,
            train_tokens=train_tokens,
            train_ids=train_tokens,
            eval_ids=2 * train_tokens,
        )
        self.layer = layer
        self.qkv, self.out = linear(width, 3 * width), linear(width, width)
        self.scheme = _build(scheme, options, setup, config_dir)

    def extra_repr(self) -> str:
        return f"{self.scheme.layer_summary(self.layer)}; causal, with no key-value cache"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """`.half()` and the like leave the scheme in float32, which it computes in."""

        def moved(tensor: Tensor) -> Tensor:
            changed = fn(tensor)
            return changed if changed.dtype == tensor.dtype else tensor.to(changed.device)

        for module in self.children() if recurse else ():
            module._apply(moved if module is self.scheme else fn)
        return super()._apply(fn, recurse=False)

    def forward(self, x: Tensor, *unsupported: Any, **named: Any) -> Tensor:
        if unsupported or named:
            raise BadInput(
                "posbench.Attention has no key-value cache and takes no mask. Pass whole rows, "
                "padded on the right."
            )
        setup = self.scheme.setup
        if x.ndim != 3 or x.shape[2] != setup.width:
            raise BadInput(
                f"x has the shape {tuple(x.shape)}, and should be (B, T, {setup.width})."
            )
        rows, tokens, _ = x.shape
        ids = torch.arange(tokens, device=x.device).expand(rows, tokens)
        qkv = self.qkv(x)
        q, k, v = qkv.float().unflatten(-1, (3, setup.heads, -1)).permute(2, 0, 3, 1, 4)
        with full_precision(x):
            positions = Positions.of(ids, id_bound=tokens)
            mixed = self.scheme.attend(self.layer, q, k, v, x.float(), positions)
        return self.out(side_by_side(mixed, v).to(qkv.dtype))
