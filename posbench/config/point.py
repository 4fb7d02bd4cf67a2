"""The config of one run: what Hydra composed, with the overrides of values applied to it."""

from dataclasses import dataclass, field, replace
from types import NoneType
from typing import Any, get_args

from omegaconf import OmegaConf

from posbench.config import yaml_files
from posbench.config.hydra_internals import Choices
from posbench.config.overrides import Axis, Deletion
from posbench.config.settings import SECTIONS, section_type
from posbench.config.yaml_files import Values
from posbench.errors import BadInput


@dataclass(frozen=True)
class Point:
    files: Choices
    values: Values
    defaults: dict[str, Values]  # of the components' classes, which an interpolation may refer to
    set_by: dict[str, int]  # for each key that a layer of precedence set, that layer's number
    varied: Values = field(default_factory=dict)  # its values from a sweep or from `grids`

    @property
    def stated(self) -> set[str]:
        """The keys that the command line, the experiment or the primary config set."""
        return set(self.set_by)

    def section(self, name: str) -> Any:
        """With its interpolations filled in."""
        if name not in self.values:
            raise BadInput(f"{name} needs a value, so it cannot be deleted or left out.")
        return yaml_files.resolved(self.values, name, self.defaults)

    def with_values(self, values: Values) -> "Point":
        """As if these dotted settings had been typed last."""
        config = self.values
        for key, value in values.items():
            config = changed(config, Axis(key, [value], adds=True), value)
        return replace(self, values=config)

    def along(self, axis: Axis, is_in_grid: bool) -> list["Point"]:
        """A copy for each of the axis's values."""
        points, varies = [], is_in_grid or len(axis.values) > 1
        for value in axis.values:
            varied = self.varied | {axis.key: value} if varies else self.varied
            points.append(replace(self, values=changed(self.values, axis, value), varied=varied))
        return points

    def typed(self, name: str) -> Any:
        values = self.section(name)
        if name not in SECTIONS:
            return values
        if not isinstance(values, dict):
            raise BadInput(f"{name}={values}: should be keys and values, such as {name}.KEY=VALUE.")
        kind = section_type(name, values)
        required = {k: f.annotation for k, f in kind.model_fields.items() if f.is_required()}
        nullable = [key for key, annotation in required.items() if NoneType in get_args(annotation)]
        values = dict.fromkeys(nullable) | values  # a deleted key is null
        return kind.parse({key: values[key] for key in values if key != "description"}, name)


def changed(node: Any, axis: Axis, value: Any, depth: int = 0) -> Any:
    """A copy with one override applied as Hydra does. OmegaConf would cost a millisecond a run."""
    step, *rest = axis.key.split(".")[depth:]
    if isinstance(node, list) and step in map(str, range(-len(node), len(node))):
        place: Any = int(step)
        old, node = node[place], list(node)
    elif isinstance(node, dict) and (axis.adds or step in node):
        place, old, node = step, node.get(step), {**node, step: None}
    else:
        advice = f" To add it, write +{axis.key}." if isinstance(node, dict) else ""
        raise BadInput(f"{axis.key}: there is no '{step}' in {str(node)[:60]}.{advice}")
    if rest:
        node[place] = changed({} if old is None and axis.adds else old, axis, value, depth + 1)
    elif isinstance(value, Deletion):
        if value.expected not in (None, old):
            raise BadInput(f"~{axis.key}={value.expected}: its value is {old}.")
        del node[place]
    elif isinstance(old, dict) and isinstance(value, dict):
        with yaml_files.naming(axis.key):
            node[place] = OmegaConf.to_container(OmegaConf.merge(old, value))
    else:
        node[place] = value
    return node
