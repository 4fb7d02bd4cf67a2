"""What earlier calls leave for later ones.

Under a cache a scheme is given the new tokens only, and asks `Positions` for what it kept of the
earlier ones. It asks in the same order on every call, so the n-th request gets the n-th entry.

Rows may differ in length. What is kept ends on each row's latest real token, and a call's real
tokens come before its padding. So, put end to end, a row's real tokens have no gap.
"""

from typing import Any, TypeVar

import torch
from torch import Tensor


class State:
    """A tensor of a fixed size, such as a recurrence's."""

    value: Tensor | None = None


class Tokens(State):
    """(B, ..., K, D), something of each of the latest K tokens."""

    def __init__(self) -> None:
        self.most: int | None = None  # how many are kept between calls
        # `value` ends at `_end` in this, so that a new token is written without copying the rest.
        self._buffer: Tensor | None = None
        self._end = 0

    def hold(self, value: Tensor) -> None:
        self.value, self._buffer = value, None

    def extend(self, new: Tensor) -> Tensor:
        parts = [new] if self.value is None else [self.value, new]
        count, end = sum(part.shape[-2] for part in parts), self._end + new.shape[-2]
        if torch.is_grad_enabled() or torch.compiler.is_compiling():  # no writes in place
            self.value, self._buffer = torch.cat(parts, dim=-2), None
            return self.value
        buffer, mode = self._buffer, torch.is_inference_mode_enabled()
        if buffer is not None and end <= buffer.shape[-2] and buffer.is_inference() == mode:
            buffer[..., self._end : end, :] = new
        else:
            room = new.new_empty(*new.shape[:-2], count // 8 + 16, new.shape[-1])
            buffer, end = torch.cat([*parts, room], dim=-2), count
        self.value, self._buffer, self._end = buffer[..., end - count : end, :], buffer, end
        return self.value

    def end_call(self, padding: Tensor | None) -> None:
        """`padding` (B, 1) is how many of each row's last tokens were not real."""
        assert self.value is not None
        count = self.value.shape[-2]
        if padding is not None:
            rolled = (torch.arange(count, device=padding.device) - padding) % count
            index = rolled.view(len(padding), *[1] * (self.value.ndim - 3), count, 1)
            self.hold(self.value.take_along_dim(index, dim=-2))
        if self.most is not None and count > self.most:
            self.value = self.value[..., count - self.most :, :]
            if count > self.most + 1:  # the copy frees the rest of a long prompt
                self.hold(self.value.clone())


Entry = TypeVar("Entry", bound=State)


class Cache:
    """One for a layer and a batch. Each call appends to it, and `copy.deepcopy` branches it."""

    def __init__(self) -> None:
        self.entries: list[Any] = []
        self.requests = 0  # so far in this call
        self.padding: Tensor | None = None  # (B, 1) how many of a call's last tokens are not real
        self.is_padded = False  # whether any call had padding
        self.kernels: set[str] = set()  # those that softmax attention took
        # These are `posbench.Attention`'s.
        self.owner: Any = None  # a weak reference to the layer
        self.lengths: Tensor | None = None  # (B, 1) each row's real tokens so far
        self.is_mid_call = False
        self.replays = False  # whether it holds the inputs, for a scheme that needs whole rows

    def next_entry(self, kind: type[Entry]) -> Entry:
        if self.requests == len(self.entries):
            self.entries.append(kind())
        self.requests += 1
        return self.entries[self.requests - 1]

    def end_call(self) -> None:
        for entry in self.entries:
            if isinstance(entry, Tokens):
                entry.end_call(self.padding)
        self.is_padded |= self.padding is not None
        self.requests, self.padding = 0, None

    @property
    def grows(self) -> bool:
        """Whether it keeps something of every token."""
        return any(isinstance(entry, Tokens) and entry.most is None for entry in self.entries)

    @property
    def nbytes(self) -> int:
        held = (entry.value for entry in self.entries if entry.value is not None)
        return sum(value.untyped_storage().nbytes() for value in held)
