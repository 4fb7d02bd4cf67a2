"""From settings to a task, its position ids and a freshly initialised model."""

from dataclasses import dataclass

from posbench.config.preflight import scheme_setup
from posbench.config.settings import RunSettings
from posbench.model.decoder import Decoder
from posbench.schemes.positions import Sequential
from posbench.tasks.base import Task, with_released_flags
from posbench.training.streams import Stream, seeded


@dataclass(frozen=True)
class ModelOnTask:
    task: Task
    ids: Sequential
    model: Decoder


def assemble(settings: RunSettings) -> ModelOnTask:
    """Weights are drawn on the CPU, so a seed starts from the same ones on any device."""
    task = with_released_flags(settings.task.build())
    if task.digest != settings.task.data:
        raise RuntimeError(f"The data of task={settings.task.name} changed during the sweep.")
    ids = settings.positions.build(task)
    with seeded(settings.seed, Stream.SCHEME):
        scheme = settings.scheme.build(scheme_setup(settings.model, task, ids))
    with seeded(settings.seed, Stream.BACKBONE):
        return ModelOnTask(task, ids, Decoder(settings.model, len(task.names), scheme))
