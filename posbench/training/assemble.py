"""From settings to a task, its position ids and a freshly initialised model."""

from dataclasses import dataclass

from posbench.config import ModelSettings, RunSettings
from posbench.model.decoder import Decoder
from posbench.schemes.base import Setup
from posbench.schemes.positions import Sequential
from posbench.tasks.base import Task
from posbench.training.streams import Stream, seeded


@dataclass(frozen=True)
class Parts:
    task: Task
    ids: Sequential
    model: Decoder


def scheme_setup(model: ModelSettings, task: Task, ids: Sequential) -> Setup:
    return Setup(
        width=model.width,
        layers=sum(model.attends),
        heads=model.heads,
        head_size=model.head_width,
        train_tokens=task.most_tokens(task.train_lengths),
        train_ids=ids.train_ids,
        eval_ids=ids.eval_ids,
    )


def assemble(settings: RunSettings) -> Parts:
    """Weights are drawn on the CPU, so a seed starts from the same ones on any device."""
    task = settings.task.build()
    if task.digest != settings.task.data:
        raise RuntimeError(f"The data of task={settings.task.name} changed during the sweep.")
    ids = settings.positions.build(task)
    with seeded(settings.seed, Stream.SCHEME):
        scheme = settings.scheme.build(scheme_setup(settings.model, task, ids))
    with seeded(settings.seed, Stream.BACKBONE):
        return Parts(task, ids, Decoder(settings.model, len(task.names), scheme))
