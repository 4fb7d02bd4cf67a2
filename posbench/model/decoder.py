"""A pre-norm causal decoder. Shapes: B rows, T tokens, H heads, D head size, W width."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from posbench.config.settings import ModelSettings
from posbench.model.recurrent import Recurrence
from posbench.schemes.base import Positions, Scheme

Attend = Callable[..., Tensor]  # as Scheme.attend


def _linear(inputs: int, outputs: int, gain: float = 1) -> nn.Linear:
    linear = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(linear.weight, std=gain * inputs**-0.5)
    return linear


def _full_precision(x: Tensor) -> torch.autocast:
    return torch.autocast(x.device.type, enabled=False)


class Block(nn.Module):
    def __init__(self, settings: ModelSettings, layer: int | None) -> None:
        """`layer` is this block's number among the attention layers, or None for a recurrence."""
        super().__init__()
        self.settings, self.layer = settings, layer
        width, size = settings.width, settings.head_width
        self.head_counts = [settings.heads, settings.key_heads, settings.key_heads]
        residual_gain = (2 * settings.layers) ** -0.5
        self.mix_norm = nn.LayerNorm(width)
        self.qkv = _linear(width, sum(self.head_counts) * size)
        self.out = _linear(settings.heads * size, width, residual_gain)
        self.mlp_norm = nn.LayerNorm(width)
        self.up = _linear(width, settings.mlp_ratio * width)
        self.down = _linear(settings.mlp_ratio * width, width, residual_gain)
        self.q_norm = nn.RMSNorm(size, eps=1e-6) if settings.qk_norm else None
        self.k_norm = nn.RMSNorm(size, eps=1e-6) if settings.qk_norm else None
        self.recurrence = Recurrence(width, settings.heads, size) if layer is None else None

    def _mix(self, hidden: Tensor, attend: Attend, positions: Positions) -> Tensor:
        heads = self.qkv(hidden).float().unflatten(-1, (-1, self.settings.head_width))
        q, k, v = (part.transpose(1, 2) for part in heads.split(self.head_counts, dim=2))
        with _full_precision(hidden):
            if self.q_norm and self.k_norm:
                q, k = self.q_norm(q), self.k_norm(k)
            if (group := self.settings.heads // self.settings.key_heads) > 1:
                k, v = k.repeat_interleave(group, dim=1), v.repeat_interleave(group, dim=1)
            if self.recurrence:
                mixed = self.recurrence(q, k, v, hidden, positions)
            else:
                assert self.layer is not None
                mixed = attend(self.layer, q, k, v, hidden, positions)
        return mixed.transpose(1, 2).flatten(2)

    def _drop(self, x: Tensor) -> Tensor:
        return F.dropout(x, self.settings.dropout) if self.training and self.settings.dropout else x

    def forward(
        self, x: Tensor, attend: Attend, positions: Positions, keep: Tensor | None = None
    ) -> Tensor:
        mixed = self._mix(self.mix_norm(x), attend, positions)
        if keep is not None:
            x, mixed = (part.flatten(0, 1).index_select(0, keep) for part in (x, mixed))
        attended = x + self._drop(self.out(mixed))
        inner = self.up(self.mlp_norm(x if self.settings.parallel else attended))
        inner = inner.relu_() if self.settings.activation == "relu" else F.gelu(inner)
        return attended + self._drop(self.down(inner))


class Decoder(nn.Module):
    def __init__(self, settings: ModelSettings, vocabulary: int, scheme: Scheme) -> None:
        super().__init__()
        self.scheme = scheme
        self.embedding = nn.Embedding(vocabulary, settings.width)
        # Times √W, as the sinusoids ask, tokens have about the sinusoids' own spread.
        nn.init.normal_(self.embedding.weight, std=settings.width**-0.5)
        attends = settings.attends
        self.blocks = nn.ModuleList(
            Block(settings, sum(attends[:index]) if attends[index] else None)
            for index in range(settings.layers)
        )
        self.norm = nn.LayerNorm(settings.width)
        self.head = None if settings.tie_embeddings else _linear(settings.width, vocabulary)

    @property
    def device(self) -> torch.device:
        return self.embedding.weight.device

    def forward(
        self,
        tokens: Tensor,
        positions: Positions,
        keep: Tensor | None = None,
        attend: Attend | None = None,
    ) -> Tensor:
        """Logits (B, T, V), or (N, V) for the N tokens whose flat indices are in `keep`.

        Nothing reads the last layer's other outputs, so with `keep` they are not computed.
        `attend` takes the place of the scheme's, to watch it.
        """
        with _full_precision(tokens):
            x = self.scheme.embed(self.embedding(tokens), positions)
        attend, (*earlier, last) = attend or self.scheme.attend, self.blocks
        for block in earlier:
            x = block(x, attend, positions)
        x = last(x, attend, positions, keep)
        return F.linear(self.norm(x), (self.head or self.embedding).weight).float()
