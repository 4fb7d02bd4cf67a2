"""The one order of precedence.

Later wins: posbench's defaults, a task's own recipe, the user's primary config, the experiment that
is extended, the experiment itself, the command line. Hydra composes the defaults, and each of the
rest is a layer. Within a layer: its values, then `per_task`, then `grids`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from posbench.config.overrides import Axis
from posbench.config.yaml_files import Values

Grid = list[Axis]


@dataclass
class ConfigLayer:
    """What one file, or the command line, sets."""

    values: list[Axis] = field(default_factory=list)
    per_task: dict[str, list[Axis]] = field(default_factory=dict)
    grids: list[Grid] = field(default_factory=list)
    is_primary: bool = False


def grids_of(layers: Sequence[ConfigLayer]) -> list[Grid]:
    """Those of the last layer that has any. The sweep is their union."""
    return next((layer.grids for layer in reversed(layers) if layer.grids), [[]])


def _names(grid: Grid, group: str) -> list[str]:
    return [name for axis in grid if axis.key == group for name in axis.values]


def grids_for(grids: Sequence[Grid], files: Mapping[str, str]) -> Sequence[Grid]:
    """A scheme that is chosen later runs in the grids that name it, or in all if none does.

    Among those grids, the same holds for a task.
    """
    for group in ("scheme", "task"):
        chosen = files.get(group, "")
        if any(chosen in _names(grid, group) for grid in grids):
            grids = [grid for grid in grids if chosen in (_names(grid, group) or [chosen])]
    return grids


def winning_axes(
    layers: Sequence[ConfigLayer],
    grid: Grid,
    task: str | None = None,
    chosen_files: Mapping[str, Values] | None = None,
    recipe: ConfigLayer | None = None,
) -> dict[str, Axis]:
    """For each key, in lower case, the axis that sets it last.

    Choosing a model or launcher sets the keys in its file, which `chosen_files` holds by group.
    As in Hydra, the primary config's values still lie over that file.
    """
    winners: dict[str, Axis] = {}
    layers = [recipe or ConfigLayer(), *layers]
    for number, layer in enumerate(layers):
        own_grid = grid if any(grid is each for each in layer.grids) else []
        for axis in (*layer.values, *layer.per_task.get(task or "", []), *own_grid):
            winners[axis.key.lower()] = replace(axis, layer=number)
            for name, value in (chosen_files or {}).get(axis.key, {}).items():
                earlier = winners.get(key := f"{axis.key}.{name}")
                if earlier and earlier.layer < number and not layers[earlier.layer].is_primary:
                    winners[key] = replace(earlier, values=[value])
    return winners
