"""From a request to the grid: one config for each combination of its axes."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from posbench.config import precedence
from posbench.config.catalog import CHOICES
from posbench.config.composer import Composer, Experiment
from posbench.config.hydra_internals import Choices
from posbench.config.keys import Keys
from posbench.config.overrides import MAX_RUNS, Axis
from posbench.config.point import Point
from posbench.config.precedence import ConfigLayer, Grid
from posbench.config.request import Request
from posbench.config.settings import SweepSettings
from posbench.errors import BadInput

UNSWEPT = SweepSettings.accepted()


class Block(NamedTuple):
    """One choice of files in one grid."""

    first: Point  # before any axis is applied
    axes: list[Axis]  # those that apply to it
    grid: Grid


def _require_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise BadInput(f"The grid has {runs:,} runs or more; the limit is {MAX_RUNS:,} in a sweep.")


def _choosing(axes: dict[str, Axis]) -> list[Axis]:
    """Those that choose among files, with the scheme first."""
    return [axis for axis in (dict.fromkeys(CHOICES) | axes).values() if axis and axis.chooses]


def _choices(experiment: Experiment, layers: list[ConfigLayer], grid: Grid) -> Iterator[Choices]:
    """Each combination of files. A task's own `per_task` may choose another file."""
    choosing = _choosing(precedence.winning_axes(layers, grid))
    _require_size(math.prod(len(axis.values) for axis in choosing))
    appended = {axis.key for axis in choosing if axis.adds} - experiment.files.keys()
    for names in product(*(axis.values for axis in choosing)):
        picked = {axis.key: name for axis, name in zip(choosing, names, strict=True)}
        files = experiment.files | picked
        if grid not in precedence.grids_for(precedence.grids_of(layers), files):
            continue
        for axis in _choosing(precedence.winning_axes(layers, grid, str(files.get("task")))):
            if axis not in choosing:
                picked[axis.key] = axis.values[0]
        yield {f"+{key}" if key in appended else key: name for key, name in picked.items()}


def _set_by(axes: dict[str, Axis]) -> dict[str, int]:
    axes = {key: axis for key, axis in axes.items() if axis.layer}  # a recipe is a default
    layers = {key: axis.layer for key, axis in axes.items()}
    for key, axis in axes.items():
        for value in axis.values:
            if isinstance(value, dict):
                layers |= {f"{key}.{inner}": axis.layer for inner in value}
    return layers


def _block(
    composer: Composer, keys: Keys, layers: list[ConfigLayer], grid: Grid, choices: Choices
) -> Block:
    composed, files = composer.compose(choices)
    chosen_files = {
        group: composer.own_values(group, files[group])
        for group in ("model", "launcher")
        if files.get(group)
    }
    task = files.get("task")
    recipe = composer.recipe(task, composed["task"]) if task and "task" in composed else None
    axes = precedence.winning_axes(layers, grid, task, chosen_files, recipe)
    for key, axis in axes.items():
        if key.partition(".")[0] in UNSWEPT and len(axis.values) > 1:
            raise BadInput(f"{key} cannot be swept: give it one value.")
    values, defaults = keys.sections(composed, files, axes)
    first = Point(files, values, defaults, _set_by(axes))
    return Block(first, keys.applying(composed, defaults, axes), grid)


def _blocks(request: Request, keys: Keys) -> list[Block]:
    blocks = []
    for experiment in request.experiments:
        layers = [*experiment.layers, ConfigLayer(request.axes)]
        for grid in precedence.grids_of(layers):
            for choices in _choices(experiment, layers, grid):
                blocks.append(
                    _block(request.composer, keys, layers, grid, experiment.chosen | choices)
                )
    return blocks


def _points(blocks: list[Block]) -> list[Point]:
    _require_size(sum(math.prod(len(axis.values) for axis in axes) for _, axes, _ in blocks))
    points = []
    for first, axes, grid in blocks:
        own, in_grid = [first], {axis.key.lower() for axis in grid}
        for axis in axes:
            own = [each for point in own for each in point.along(axis, axis.key.lower() in in_grid)]
        points += own
    return points


def expand(request: Request, adds_freely: bool = False) -> list[Point]:
    """With `adds_freely`, a +key need not be one that anything reads."""
    keys = Keys(request, adds_freely)
    blocks = _blocks(request, keys)
    keys.require_all_used()
    return _points(blocks)


def expand_on_tasks(request: Request, tasks: list[str]) -> list[Point]:
    """The same sweep on other tasks. A key that none of them has is passed over."""
    names = [request.composer.catalog.name("task", task) for task in tasks]
    moved = replace(request, axes=[*request.axes, Axis("task", names, chooses=True)])
    return _points(_blocks(moved, Keys(moved, adds_freely=False)))
