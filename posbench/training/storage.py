"""Weights and checkpoints on disk, as safetensors."""

from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from posbench import records
from posbench.model.decoder import Decoder
from posbench.training.loop import Trainer


def _write(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    # Weights are views of one buffer, and safetensors refuses shared storage.
    copies = {name: tensor.detach().cpu().clone().contiguous() for name, tensor in tensors.items()}
    records.write_bytes(path, save(copies, metadata))


def save_weights(folder: Path, model: Decoder) -> None:
    _write(folder / records.WEIGHTS, model.state_dict())


def load_weights(folder: Path, model: Decoder) -> None:
    model.load_state_dict(load_file(folder / records.WEIGHTS))


def _metadata(path: Path) -> dict[str, str] | None:
    """None for a file that is missing or cut short."""
    try:
        with safe_open(path, "pt") as file:
            return file.metadata() or {}
    except (OSError, SafetensorError):
        return None


def has_weights(folder: Path) -> bool:
    return _metadata(folder / records.WEIGHTS) is not None


def save_checkpoint(folder: Path, trainer: Trainer, row: int, seconds: float) -> None:
    progress = {"step": str(trainer.step), "seconds": str(seconds)}
    _write(folder / records.CHECKPOINT, trainer.state(row), progress)


def checkpoint_progress(folder: Path) -> tuple[int, float]:
    """The steps taken and the seconds they cost; zeros without a usable checkpoint."""
    progress = _metadata(folder / records.CHECKPOINT) or {}
    return int(progress.get("step", 0)), float(progress.get("seconds", 0))


def load_checkpoint(folder: Path, trainer: Trainer, row: int) -> None:
    saved = load_file(folder / records.CHECKPOINT)
    for name, tensor in trainer.state(row).items():
        tensor.copy_(saved[name])
