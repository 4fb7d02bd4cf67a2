"""A scheme computes in float32, whatever the model around it does."""

from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.stateless import _reparametrize_module


def full_precision(x: Tensor) -> AbstractContextManager[Any]:
    has_autocast = torch.amp.is_autocast_available(x.device.type)
    return torch.autocast(x.device.type, enabled=False) if has_autocast else nullcontext()


def float32_weights(scheme: nn.Module) -> AbstractContextManager[Any]:
    """Within it, float32 copies stand in for any weights that were cast, and pass gradients on.

    This is how `torch.func.functional_call` works, which can call only `forward`.
    """
    copies = {
        name: tensor.float()
        for name, tensor in chain(scheme.named_parameters(), scheme.named_buffers())
        if tensor.is_floating_point() and tensor.dtype != torch.float32
    }
    return _reparametrize_module(scheme, copies, tie_weights=True) if copies else nullcontext()
