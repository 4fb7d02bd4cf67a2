"""The training loop, for one run or for several seeds stacked into one model."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from posbench.config.settings import RunSettings
from posbench.model.decoder import Decoder
from posbench.records import Curve
from posbench.training.assemble import ModelOnTask, starting_point
from posbench.training.batches import TrainingData, to_batch
from posbench.training.optimizer import Optimizer
from posbench.training.sequences import Sequences
from posbench.training.streams import Stream, seeded, torch_seed

CURVE_POINTS = 100
DIVERGED_LOSS = 100.0  # nats a token; guessing among a million tokens would cost 14


def token_losses(model: Decoder, sequences: Sequences, packed: bool = False) -> Tensor:
    batch = to_batch(sequences, model.device, packed)
    logits = model(batch.tokens, batch.positions, batch.scored)
    return F.cross_entropy(logits, batch.targets, reduction="none")


def probe_sequences(built: ModelOnTask) -> Sequences:
    return TrainingData(built.task, built.ids, seed=0, batch_size=16).at(0)


def perturbed(model: Decoder) -> Decoder:
    """A copy with noise on every weight, so that no effect hides behind one that starts at 0."""
    model = copy.deepcopy(model).eval()
    with torch.no_grad(), seeded(0, Stream.PROBE):
        for weight in model.parameters():
            weight.add_(0.1 * torch.randn(weight.shape).to(weight.device))
    return model


@torch.no_grad()
def packs_soundly(built: ModelOnTask) -> bool:
    """Whether sharing rows changes no loss.

    A scheme that takes a row for one sequence fails this, and is trained one sequence a row.
    """
    model, sequences = perturbed(built.model), probe_sequences(built)
    together, apart = (
        token_losses(model, sequences, packed).sort().values for packed in (True, False)
    )
    return torch.allclose(together, apart, atol=1e-4, rtol=1e-4)


def _gains_from_packing(built: ModelOnTask) -> bool:
    sequences = probe_sequences(built)
    return len(to_batch(sequences, built.model.device, packed=True).tokens) < len(sequences)


class Trainer:
    """Trains one run. Its state has a row for each run, which `StackedTrainer` fills."""

    def __init__(self, runs: Sequence[RunSettings], device: torch.device) -> None:
        self.settings, self.device = runs[0].train, device
        self.built = [starting_point(run) for run in runs]
        self.packed = _gains_from_packing(self.built[0]) and packs_soundly(self.built[0])
        self.data = list(map(TrainingData.of, self.built, runs))
        self.models = [built.model.to(device).train() for built in self.built]
        self.optimizer = Optimizer(self.models, self.settings)
        self.trained = [self.models[0].get_parameter(name) for name in self.optimizer.names]
        self.losses = torch.zeros(len(runs), self.settings.steps, device=device)
        self.interval = math.ceil(self.settings.steps / CURVE_POINTS)
        self.dropout_seed = torch_seed(runs[0].seed, Stream.DROPOUT)
        self.step = 0

    def autocast(self) -> torch.autocast:
        reduced = self.settings.precision == "bfloat16"
        return torch.autocast(self.device.type, torch.bfloat16, reduced, cache_enabled=False)

    def advance(self) -> None:
        """Take one step. Nothing in it waits for the device."""
        # Seeded by the step, so that a checkpoint needs no generator state.
        torch.default_generator.manual_seed(self.dropout_seed + self.step)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(self.dropout_seed + self.step)
        with self.autocast():
            loss = token_losses(self.models[0], self.data[0].at(self.step), self.packed).mean()
        gradients = torch.autograd.grad(loss, self.trained, materialize_grads=True)
        scalars = self.optimizer.scalars(self.step).to(self.device, non_blocking=True)
        self.optimizer.step(torch.cat([g.flatten() for g in gradients])[None], scalars)
        self.losses[0, self.step] = loss.detach()
        self.step += 1

    def _sound_steps(self, row: int) -> int:
        """How many steps came before the first diverged loss."""
        unsound = (~(self.losses[row, : self.step] < DIVERGED_LOSS)).nonzero()
        return int(unsound[0]) if len(unsound) else self.step

    def diverged(self, row: int) -> bool:
        finite = self.optimizer.weights[row].isfinite().all()
        return self._sound_steps(row) < self.step or not finite

    def curve(self, row: int) -> Curve:
        losses = self.losses[row, : self._sound_steps(row)].cpu().numpy()
        starts = range(0, len(losses), self.interval)
        pieces = [losses[start : start + self.interval] for start in starts]
        return Curve(
            step=[start + len(piece) for start, piece in zip(starts, pieces, strict=True)],
            loss=[rounded(piece.mean()) for piece in pieces],
            peak=[rounded(piece.max()) for piece in pieces],
        )

    def state(self, row: int) -> dict[str, Tensor]:
        """Views of all that one run's continuation depends on."""
        optimizer = self.optimizer
        return {
            "weights": optimizer.weights[row],
            "momentum": optimizer.momentum[row],
            "variance": optimizer.variance[row],
            "losses": self.losses[row],
            **{f"buffer.{name}": buffer for name, buffer in self.models[row].named_buffers()},
        }


def rounded(value: float) -> float:
    """Six significant digits: float32 holds no more, and records stay small."""
    return float(f"{value:.6g}")
