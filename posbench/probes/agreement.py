"""Whether a device computes what the CPU does, judged by one training step on each."""

from typing import NamedTuple

import torch
from torch import Tensor

from posbench.config.settings import RunSettings
from posbench.training.loop import Trainer


class Gaps(NamedTuple):
    """Each is the size of a difference, as a share of the CPU's value."""

    loss: float
    gradient: float
    update: float

    def agree(self) -> bool:
        return all(gap <= limit for gap, limit in zip(self, LIMITS, strict=True))

    def __str__(self) -> str:
        return ", ".join(f"{name} by {gap:.1e}" for name, gap in self._asdict().items())


# Far above rounding. The update's is widest, since both optimizers magnify tiny gradients.
LIMITS = Gaps(1e-3, 1e-2, 1e-1)


class DeviceDiffers(Exception):
    pass


def one_step(run: RunSettings, device: torch.device) -> list[Tensor]:
    """In float32 and without dropout, which differ between devices by design."""
    size = min(8, run.train.batch_size)
    plain = {"precision": "float32", "warmup": 0, "lr": 1e-3, "batch_size": size, "steps": 1}
    trainer = Trainer(run.model_copy(update={"train": run.train.model_copy(update=plain)}), device)
    before = trainer.optimizer.weights.clone()
    trainer.model.eval()
    trainer.advance()
    found = trainer.losses, trainer.optimizer.momentum, trainer.optimizer.weights - before
    return [each.cpu() for each in found]


def gaps(run: RunSettings, device: torch.device) -> Gaps:
    """Where the CPU's own step is not finite, the run diverges and the device is not to blame."""
    pairs = zip(one_step(run, torch.device("cpu")), one_step(run, device), strict=True)
    return Gaps(
        *(
            float((a - b).norm() / (a.norm() + 1e-12)) if a.isfinite().all() else 0.0
            for a, b in pairs
        )
    )


_agreed: set[object] = set()


def require(run: RunSettings, device: torch.device) -> None:
    """Once in a process for each scheme and model."""
    if device.type == "cpu" or (key := (run.scheme, run.model, device)) in _agreed:
        return
    if not (found := gaps(run, device)).agree():
        raise DeviceDiffers(
            f"one step on {device} differs from the CPU's: {found}. Use device=cpu, and report "
            "the table that `posbench check device=cuda` prints"
        )
    _agreed.add(key)
