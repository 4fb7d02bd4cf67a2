"""From overrides and presets to the grid: one plain dict of values for each combination."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from posbench.config import MAX_RUNS
from posbench.errors import BadInput, unknown
from posbench.sweep import experiment, overrides
from posbench.sweep.catalog import BASES, CHOICES, GROUPS, Catalog, Values, resolved
from posbench.sweep.experiment import Experiment
from posbench.sweep.overrides import Axis

# One sweep has one of each of these.
UNSWEPT = ("device", "launcher", "wandb", "show")


@dataclass(frozen=True)
class Request:
    catalog: Catalog
    texts: list[str]
    axes: list[Axis]  # the command line's, but for `experiment`
    experiments: dict[str, Experiment]

    @property
    def name(self) -> str:
        return "+".join(self.experiments) or "custom"


@dataclass(frozen=True)
class Point:
    names: dict[str, str]  # the file chosen from each group
    values: Values


def read(texts: Sequence[str], catalog: Catalog) -> Request:
    """Catches every mistake that can be seen without importing torch."""
    axes = overrides.read(texts, catalog)
    names = next((axis.values for axis in reversed(axes) if axis.key == "experiment"), [])
    experiments = {name: experiment.load(name, catalog) for name in names}
    return Request(catalog, list(texts), [a for a in axes if a.key != "experiment"], experiments)


def _dotted(values: Values) -> list[str]:
    return [
        key
        for section, value in values.items()
        for key in ([f"{section}.{k}" for k in value] if isinstance(value, dict) else [section])
    ]


def _latest(axes: Sequence[Axis]) -> dict[str, Axis]:
    latest = {axis.key.lower(): axis for axis in axes}
    for key, axis in latest.items():
        if key.partition(".")[0] in UNSWEPT and len(axis.values) > 1:
            raise BadInput(f"{key} cannot be swept: give it one value.")
    return latest


def _check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise BadInput(f"The grid has {runs:,} runs or more; the limit is {MAX_RUNS:,} in a sweep.")


class _Expansion:
    """A key applies wherever it exists, and must exist somewhere."""

    def __init__(self, request: Request) -> None:
        self.request, self.catalog = request, request.catalog
        self.chosen = {axis.key for axis in request.axes if axis.key in CHOICES}
        self.options: dict[tuple[str, str], Values] = {}
        self.known: set[str] = set(GROUPS)
        self.wanted: dict[str, Axis] = {}

    def _defaults(self, names: dict[str, str]) -> Values:
        for choice in names.items():
            if choice not in self.options:
                self.options[choice] = self.catalog.option(*choice)
        return self.catalog.base | {choice[0]: self.options[choice] for choice in names.items()}

    def _is_beaten(self, axis: Axis, names: dict[str, str]) -> bool:
        """A model or launcher named on the command line beats a preset's value for its own keys."""
        group, _, key = axis.key.partition(".")
        is_named = group in self.chosen and group not in BASES
        return is_named and key in self.catalog.file(group, names[group])

    def blocks(
        self, preset: Experiment, grid: list[Axis]
    ) -> Iterator[tuple[dict[str, str], Values, dict[str, Axis]]]:
        """For each choice of files: their values, and the axes that apply to them."""
        latest = _latest(preset.axes + grid + self.request.axes)
        choices = [
            latest[group].values if group in latest else [self.catalog.default_names[group]]
            for group in CHOICES
        ]
        _check_size(math.prod(map(len, choices)))
        open_choices = set(CHOICES) - self.chosen - {axis.key for axis in grid}
        for chosen in product(*choices):
            names = dict(zip(CHOICES, chosen, strict=True))
            own = preset.per_task.get(names["task"], [])
            names |= {a.key: a.values[0] for a in own if a.key in open_choices}
            values = self._defaults(names)
            keys = {key.lower(): key for key in _dotted(values)}
            self.known.update(keys.values())
            kept = [axis for axis in preset.axes + own + grid if not self._is_beaten(axis, names)]
            axes = _latest(kept + self.request.axes)
            self.wanted |= {key: axis for key, axis in axes.items() if key not in CHOICES}
            yield names, values, {keys[key]: axis for key, axis in axes.items() if key in keys}

    def check_keys(self) -> None:
        known = {key.lower() for key in self.known}
        for key, axis in self.wanted.items():
            group = key.partition(".")[0]
            if key in known or (axis.origin and group in self.chosen):
                continue  # a preset's key for a scheme or task that the command line replaced
            where = f" in experiment={axis.origin}" if axis.origin else ""
            if owners := self._owners(group, key.partition(".")[2]):
                if axis.origin and axis.origin not in self.request.experiments:
                    continue  # likewise, where an experiment replaced those of one it extends
                raise BadInput(
                    f"{axis.key}{where} belongs to no {group} in this sweep. It is a key of "
                    f"{group}={','.join(owners)}."
                )
            near = [k for k in self.known if k.startswith(f"{group}.")] or self.known
            raise unknown(f"key{where}", axis.key, near)

    def _owners(self, group: str, key: str) -> list[str]:
        names = sorted(self.catalog.files[group]) if group in CHOICES else []
        built_in = [name for name in names if not self.catalog.is_users(group, name)]
        return [name for name in built_in if key in self.catalog.option(group, name)]


def expand(request: Request) -> list[Point]:
    expansion = _Expansion(request)
    presets = list(request.experiments.values()) or [Experiment()]
    blocks = [
        block
        for preset in presets
        for grid in preset.grids or [[]]
        for block in expansion.blocks(preset, grid)
    ]
    expansion.check_keys()
    _check_size(sum(math.prod(len(a.values) for a in axes.values()) for _, _, axes in blocks))

    points = []
    for names, defaults, axes in blocks:
        for combination in product(*(axis.values for axis in axes.values())):
            values = {k: dict(v) if isinstance(v, dict) else v for k, v in defaults.items()}
            for dotted, value in zip(axes, combination, strict=True):
                section, _, key = dotted.partition(".")
                if key:
                    values[section][key] = value
                else:
                    values[section] = value
            points.append(Point(names, _interpolated(values)))
    return points


def _interpolated(values: Values) -> Values:
    return resolved(values) if "${" in repr(values) else values
