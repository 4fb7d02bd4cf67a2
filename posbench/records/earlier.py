"""The settings that were added after the first release, each at its earlier behaviour.

At this value a setting is left out of a record, so that earlier runs keep their identity. These
values never change. Today's defaults are in conf/.
"""

from typing import Any

EARLIER_VALUES: dict[str, Any] = {
    "model.attention": "softmax",
    "model.backbone": "plain",
    "model.canon": False,
    "model.reference_context": None,
    "task.min_length": 1,
    "train.beta2": 0.98,
    "train.data_seed": None,
    "train.extension": "none",
    "train.length_sampling": "uniform",
    "train.scale": None,
    "tune.by": None,
    "tune.seeds": 2,
    "tune.steps": 1,
    "tune.tasks": None,
}


def without_earlier_values(section: str, values: dict[str, Any]) -> dict[str, Any]:
    """A section as a record holds it."""
    return {k: v for k, v in values.items() if EARLIER_VALUES.get(f"{section}.{k}", ...) != v}


def with_earlier_values(section: str, stored: dict[str, Any]) -> dict[str, Any]:
    """A stored section with all its settings."""
    prefix = f"{section}."
    earlier = {k.removeprefix(prefix): v for k, v in EARLIER_VALUES.items() if k.startswith(prefix)}
    return earlier | stored
