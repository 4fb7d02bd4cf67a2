"""An experiment file: a preset sweep, with the claims that it sets out to test."""

from dataclasses import dataclass, field
from typing import Any

from posbench.claims import Claim, PaperRanking
from posbench.errors import BadInput
from posbench.naming import spell
from posbench.sweep import overrides
from posbench.sweep.catalog import CHOICES, MAX_NESTING, Catalog, Values
from posbench.sweep.overrides import Axis
from posbench.validation import checked


@dataclass
class Experiment:
    axes: list[Axis] = field(default_factory=list)  # later ones replace earlier ones
    per_task: dict[str, list[Axis]] = field(default_factory=dict)
    grids: list[list[Axis]] = field(default_factory=list)  # each is laid over all of the above
    claims: list[Claim] = field(default_factory=list)
    paper_ranking: PaperRanking | None = None


def _mapping(where: str, value: Any) -> Values:
    if not isinstance(value, dict | None):
        raise BadInput(f"{where} should hold keys and values, not {spell(value)}.")
    return {str(key): item for key, item in (value or {}).items()}


def _settings(values: Values, catalog: Catalog, origin: str) -> list[Axis]:
    pairs = []
    for section, value in values.items():
        if isinstance(value, dict):
            pairs += [(f"{section}.{key}", item) for key, item in value.items()]
        elif value is not None or "." in section:  # not a section whose lines are commented out
            pairs.append((section, value))
    return [overrides.axis(key, [value], catalog, origin) for key, value in pairs]


def _sweeps(hydra: Any, catalog: Catalog, origin: str) -> list[Axis]:
    sweeper = _mapping("hydra.sweeper", _mapping("hydra", hydra).get("sweeper"))
    if hydra and "params" not in sweeper:
        raise BadInput("under hydra, only sweeper.params is read, and it is missing.")
    return _params(_mapping("hydra.sweeper.params", sweeper.get("params")), catalog, origin)


def _params(values: Values, catalog: Catalog, origin: str) -> list[Axis]:
    axes = []
    for key, value in values.items():
        if not isinstance(value, list):
            axes += overrides.read([f"{key}={spell(value)}"], catalog, origin)
            continue
        key = key.lstrip("+")
        is_one_list = key == "eval.lengths" and not any(isinstance(v, list) for v in value)
        axes.append(overrides.axis(key, [value] if is_one_list else value, catalog, origin))
    return axes


def _read(experiment: Experiment, name: str, catalog: Catalog, depth: int) -> None:
    values = catalog.file("experiment", name)
    entries = values.pop("defaults", None) or []
    if depth > MAX_NESTING or not isinstance(entries, list):
        raise BadInput("defaults should be a list, and experiments may not extend in a cycle.")
    for entry in entries:
        if isinstance(entry, dict):
            for key, choice in entry.items():
                group = str(key).removeprefix("override").strip(" /")
                if group not in CHOICES:
                    raise BadInput(f"defaults names '{key}'; choose from {', '.join(CHOICES)}.")
                experiment.axes.append(overrides.axis(group, [choice], catalog, name))
        elif entry != "_self_":
            _read(experiment, catalog.name("experiment", entry), catalog, depth + 1)

    claims = checked("claims", values.pop("claims", None) or [], list[dict])
    experiment.claims += [checked(f"claims[{i}]", each, Claim) for i, each in enumerate(claims)]
    if ranking := values.pop("paper_ranking", None):
        experiment.paper_ranking = checked("paper_ranking", ranking, PaperRanking)
    for task, settings in _mapping("per_task", values.pop("per_task", None)).items():
        axes = _settings(_mapping(f"per_task.{task}", settings), catalog, name)
        experiment.per_task.setdefault(catalog.name("task", task), []).extend(axes)
    if grids := checked("grids", values.pop("grids", None) or [], list[dict[str, Any]]):
        experiment.grids = [_params(each, catalog, name) for each in grids]
    sweeps = _sweeps(values.pop("hydra", None), catalog, name)
    experiment.axes += _settings(values, catalog, name) + sweeps


def load(name: str, catalog: Catalog) -> Experiment:
    experiment = Experiment()
    try:
        _read(experiment, name, catalog, 0)
    except BadInput as error:
        path = str(catalog.files["experiment"][name])
        raise BadInput(str(error) if path in str(error) else f"{path}: {error}") from None
    return experiment
