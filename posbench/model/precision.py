"""A scheme computes in float32, whatever the model around it does."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

Value = TypeVar("Value")


def full_precision(x: Tensor) -> AbstractContextManager[Any]:
    has_autocast = torch.amp.is_autocast_available(x.device.type)
    return torch.autocast(x.device.type, enabled=False) if has_autocast else nullcontext()


class _Caller(nn.Module):
    """`functional_call` calls `forward`, and a scheme has none."""

    def __init__(self, scheme: nn.Module) -> None:
        super().__init__()
        self.scheme = scheme

    def forward(self, compute: Callable[[], Value]) -> Value:
        return compute()


def in_float32(scheme: nn.Module, x: Tensor, compute: Callable[[], Value]) -> Value:
    """Outside autocast on x's device, and with float32 copies of any weights that were cast."""
    held = chain(scheme.named_parameters("scheme"), scheme.named_buffers("scheme"))
    copies = {
        name: tensor.float()
        for name, tensor in held
        if tensor.is_floating_point() and tensor.dtype != torch.float32
    }
    with full_precision(x):
        if not copies:
            return compute()
        return torch.func.functional_call(_Caller(scheme), copies, (compute,))
