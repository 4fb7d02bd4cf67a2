"""Cutting a scheme down to one layer's weights.

A scheme is built for all the layers, and indexes its weights as it likes. So each layer is called
once, to see which weights it reads.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from posbench.schemes.base import Scheme, try_out

Rows = dict[Tensor, set[int | None]]  # for each weight: n for `weight[n]`, None for any other use


class _Reads(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.rows: Rows = defaultdict(set)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        takes_row = func is Tensor.__getitem__ and isinstance(args[1], int)
        for value in tree_leaves((args, kwargs)):
            if isinstance(value, nn.Parameter):
                self.rows[value].add(args[1] if takes_row else None)
        return func(*args, **(kwargs or {}))


def _read_by(scheme: Scheme, layers: list[int]) -> Rows:
    with _Reads() as reads:
        for layer in layers:
            try_out(scheme, layer)
    return dict(reads.rows)


def _one_row(weight: Tensor, row: int) -> nn.ParameterList:
    """It answers to the same index. FSDP takes no scalar, so a row has at least one axis."""
    rows: list[Tensor | None] = [None] * len(weight)
    rows[row] = nn.Parameter(torch.atleast_1d(weight.data[row]).clone(), weight.requires_grad)
    return nn.ParameterList(rows)


def _cut(module: nn.Module, own: Rows, others: Rows) -> None:
    for name, child in list(module.named_children()):
        if list(child.parameters()):
            _cut(child, own, others)
            if not list(child.parameters()):
                setattr(module, name, None)
    for name, weight in list(module.named_parameters(recurse=False)):
        if weight not in others:
            continue
        if weight not in own:
            setattr(module, name, None)
        elif len(own[weight]) == 1 and None not in own[weight] | others[weight]:
            (row,) = own[weight]
            delattr(module, name)
            setattr(module, name, _one_row(weight, row or 0))


def _load_own_share(
    cut: dict[str, str | None], _: Scheme, given: dict[str, Tensor], prefix: str, *__: Any
) -> None:
    """So the weights of a whole scheme, such as a trained decoder's, load too."""
    for name, row in cut.items():
        whole = given.pop(prefix + name, None)
        if whole is not None and row is not None:
            given[f"{prefix}{name}.{row}"] = torch.atleast_1d(whole[int(row)])


def keep_own_weights(scheme: Scheme, layer: int) -> None:
    """Drops the weights, and the rows of weights, that only other layers read."""
    before = set(scheme.state_dict())
    if scheme.setup.layers == 1 or not before:
        return
    others = [each for each in range(scheme.setup.layers) if each != layer]
    _cut(scheme, _read_by(scheme, [layer]), _read_by(scheme, others))
    after = set(scheme.state_dict())
    rows = dict(name.rsplit(".", 1) for name in after - before)
    cut = {name: rows.get(name) for name in before - after}
    scheme.register_load_state_dict_pre_hook(partial(_load_own_share, cut))
