"""Attention on long rows, a block of queries at a time.

A block holds a few consecutive queries of each of several sequences, and the keys up to them. So no
work goes into other sequences or later keys, and memory is linear in the length. Where the ids
count up, one row of a bias serves every sequence.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from posbench.ops.positions import Positions


class Sizes(NamedTuple):
    whole: int  # rows of up to so many tokens are one block
    queries: int  # of each sequence in a block
    pairs: int  # in a block, for each head


# A CPU's block stays in its cache. A GPU wants large ones, and takes them only to save memory.
CPU_SIZES, GPU_SIZES = Sizes(96, 32, 2**18), Sizes(2048, 1024, 2**24)
EACH_SEQUENCE = Sizes(0, 2**31, 0)

Hook = TypeVar("Hook", bound=Callable[..., Any])


def blockwise(bias: Hook) -> Hook:
    """Marks a `bias` that can be given a block. An override does not inherit the mark."""
    bias.is_blockwise = True  # type: ignore[attr-defined]
    return bias


def stepwise(hook: Hook) -> Hook:
    """Marks a hook that, under a cache, can be given the new tokens only.

    It reaches earlier ones through `in_blocks`, `ShortConvolution`, `positions.with_earlier` and
    `positions.state`, in the same order on every call. Its keys and values may have fewer heads
    than its queries. A marked `bias` still gets a block's positions, and only `hidden` is shorter.
    An override does not inherit the mark.
    """
    hook.is_stepwise = True  # type: ignore[attr-defined]
    return hook


def is_blockwise(bias: Callable[..., Any]) -> bool:
    return getattr(bias, "is_blockwise", False)


def is_stepwise(hook: Callable[..., Any]) -> bool:
    return getattr(hook, "is_stepwise", False)


def for_each_head(x: Tensor, heads: int) -> Tensor:
    """Keys or values (B, G, T, D), repeated for the heads that share them."""
    return x.repeat_interleave(heads // x.shape[1], dim=1) if x.shape[1] < heads else x


def require_every_query(q: Tensor, k: Tensor, lead: int = 0) -> None:
    """Only the first `lead` tokens may lack a query."""
    queries, keys = q.shape[2], k.shape[2]
    if queries != keys - lead:
        raise ValueError(
            f"attend got {queries} queries for {keys} keys, and needs {keys - lead}. "
            "Give it the whole sequence, or use posbench.Attention with a posbench.Cache."
        )


class _Cut(NamedTuple):
    sequences: slice
    keys: slice
    queries: slice


class _Pieces(torch.autograd.Function):
    """Slices of x (N, ..., T, D). Autograd's own would fill a whole x with zeros for each."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, *places: Any) -> tuple[Tensor, ...]:
        return tuple(x[place.rows, ..., place.tokens, :] for place in places)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
        ctx.shape, ctx.places = inputs[0].shape, inputs[1:]
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        total = None
        for place, gradient in zip(ctx.places, gradients, strict=True):
            if gradient is not None:
                total = gradient.new_zeros(ctx.shape) if total is None else total
                total[place.rows, ..., place.tokens, :].add_(gradient)
        return total, *[None] * len(ctx.places)


class _Place:
    """No tuple, which vmap would take apart."""

    def __init__(self, rows: slice, tokens: slice) -> None:
        self.rows, self.tokens = rows, tokens


class _Blocks:
    """How the rows of one forward pass are cut up, and put together again."""

    def __init__(self, positions: Positions, most: Sizes) -> None:
        (rows, width), device, layout = positions.ids.shape, positions.ids.device, positions.layout
        starts, sizes = np.arange(rows) * width, np.full(rows, width)
        self.spans = layout.spans if layout else np.arange(rows)  # only compared
        self.counts_up = bool(layout and layout.counts_up)
        self.source = None  # for packed rows, each sequence's tokens in a row of its own
        if layout and positions.packed:
            longest_first = np.argsort(-layout.sizes, kind="stable")
            starts, sizes, self.spans = (
                x[longest_first] for x in (layout.starts, layout.sizes, layout.spans)
            )
            index = starts[:, None] + np.minimum(np.arange(sizes[0]), sizes[:, None] - 1)
            self.source = torch.from_numpy(index).to(device)
        self.ids, self.span = (
            self.spread(x[..., None])[..., 0] for x in (positions.ids, positions.span)
        )
        self.order = None if layout else positions.order  # with a layout, it is 0, 1, 2, ...
        self.blank = replace(positions, packed=positions.packed and not layout, _memo={})

        self.cuts: list[_Cut] = []
        target, done = np.zeros(rows * width, dtype=np.int64), 0
        # The last come first, so that each block fits the memory that the one before has freed.
        for start in reversed(range(0, sizes[0], most.queries)):
            stop, count = min(start + most.queries, sizes[0]), int((sizes > start).sum())
            first_key = max(0, start + 1 - (positions.window or stop))
            together = max(1, most.pairs // ((stop - start) * (stop - first_key)))
            for part in even_parts(count, together):
                own = np.arange(start, end := min(stop, sizes[part.start]))
                self.cuts.append(_Cut(part, slice(first_key, end), slice(start, end)))
                is_real = own < sizes[part, None]
                target[(starts[part, None] + own)[is_real]] = done + np.flatnonzero(is_real)
                done += is_real.size
        self.target = torch.from_numpy(target).to(device)

    def spread(self, x: Tensor) -> Tensor:
        """(B, ..., T, D) with one sequence a row, the longest first."""
        if self.source is not None:
            tokens = x.movedim(-2, 1).flatten(0, 1).index_select(0, self.source.flatten())
            x = tokens.unflatten(0, self.source.shape).movedim(1, -2)
        return x.contiguous()

    def positions(self) -> Iterator[Positions]:
        block, before = self.blank, None
        for rows, keys, queries in self.cuts:
            alike = (queries, self.spans[rows].tobytes())
            if not self.counts_up or alike != before:
                order = torch.arange(keys.start, keys.stop, device=self.ids.device)[None]
                block = replace(
                    self.blank,
                    ids=order if self.counts_up else self.ids[rows, keys],
                    order=order if self.order is None else self.order[rows, keys],
                    span=self.span[rows, keys],
                    lead=queries.start - keys.start,
                    _memo={},
                )
            before = alike
            yield block


def even_parts(count: int, most: int) -> list[slice]:
    """0 to `count`, in the fewest even parts of up to `most`."""
    size = -(-count // -(-count // most))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _in_plain_slices(
    attend: Callable[..., Tensor], positions: Positions, q: Tensor, *per_key: Tensor
) -> Tensor:
    """For `torch.compile`, which cannot trace a plan, and unrolls the loop. So they are large."""
    parts = []
    for own in even_parts(q.shape[2], GPU_SIZES.queries):
        first_key = max(0, own.start + 1 - (positions.window or own.stop))
        keys = [x[..., first_key : own.stop, :] for x in per_key]
        parts.append(attend(positions.block(own, first_key), q[:, :, own], *keys))
    return torch.cat(parts, dim=2)


def in_blocks(
    attend: Callable[..., Tensor],
    positions: Positions,
    q: Tensor,
    *per_key: Tensor,
    most: Sizes | None = None,
    grouped: bool = False,
) -> Tensor:
    """`attend(block, q, *per_key)` for each block, joined as (B, H, T, D).

    It gets the block's Q queries, its K keys' part of each (B, ..., T, D) in `per_key`, and returns
    (N, H, Q, D). The block's pairs are (Q, K), and its queries are its last Q tokens.

    Under a cache the new tokens are one block, and `per_key` is what the cache keeps. Shared keys
    and values are repeated for each head, unless `attend` takes them `grouped`.
    """
    if per_key:
        require_every_query(q, per_key[0], positions.lead)
    if positions.cache:
        kept = [positions.with_earlier(x) for x in per_key]
        if not grouped:
            kept = [for_each_head(x, q.shape[1]) if x.ndim == 4 else x for x in kept]
        return attend(positions.after_earlier(), q, *kept)
    most = most or (CPU_SIZES if q.is_cpu else GPU_SIZES)
    if positions.ids.shape[1] <= most.whole or positions.lead or positions.stays_whole:
        return attend(positions, q, *per_key)
    if torch.compiler.is_compiling():
        return _in_plain_slices(attend, positions, q, *per_key)
    if most not in positions._derived:
        positions._derived[most] = _Blocks(positions, most)
    plan = positions._derived[most]
    blocks: Iterable[Positions] = plan.positions()
    if torch.is_grad_enabled():  # memory is quadratic anyway, so the layers may share their biases
        blocks = positions.once(plan, lambda: list(plan.positions()))
    queries = [_Place(cut.sequences, cut.queries) for cut in plan.cuts]
    keys = [_Place(cut.sequences, cut.keys) for cut in plan.cuts]
    pieces = [_Pieces.apply(plan.spread(x), *keys) for x in per_key]
    inputs = zip(blocks, _Pieces.apply(plan.spread(q), *queries), *pieces, strict=True)
    tokens = torch.cat([attend(*each).transpose(1, 2).flatten(0, 1) for each in inputs])
    return tokens.index_select(0, plan.target).unflatten(0, positions.ids.shape).transpose(1, 2)
