"""A scheme, task or id mapping as configured: the class that `_target_` names, and its options."""

import inspect
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

from pydantic_core import from_json, to_json

from posbench import plugins
from posbench.errors import BadInput, NotApplicable, unknown
from posbench.validation import checked


@dataclass(frozen=True)
class Component:
    group: str
    name: str
    target: str
    options: dict[str, Any]
    folders: tuple[Path, ...] = ()  # where a plug-in's Python file may be
    source: str | None = None  # digest of a plug-in's code
    data: str | None = None  # digest of a task's corpus

    @property
    def kind(self) -> Any:
        return plugins.load_class(self.target, self.folders)

    def build(self, *arguments: Any) -> Any:
        """An instance. Components among the options are passed as `build(setup)` callables."""
        if plugins.source_digest(self.target, self.folders) != self.source:
            raise BadInput(f"The code of {self.group}={self.name} changed during the sweep.")
        options = {key: _nested(value, lambda c: c.build) for key, value in self.options.items()}
        try:
            return self.kind(*arguments, **options)
        except NotApplicable:
            raise
        except Exception as error:  # a plug-in's constructor may raise anything
            reason = error if isinstance(error, ValueError) else plugins.describe(error)
            raise BadInput(f"{self.group}={self.name}: {reason}") from error

    def stored(self) -> dict[str, Any]:
        """What goes into a run's identity. A corpus counts by its content, not its location."""
        kind = self.kind
        added = getattr(kind, "added_options", {})
        options = {
            key: from_json(
                to_json(_nested(value, Component.stored), inf_nan_mode="strings", fallback=repr)
            )
            for key, value in self.options.items()
            if key not in getattr(kind, "location_options", ()) and added.get(key, ...) != value
        }
        marks = {"_source_": self.source, "_data_": self.data}
        return {
            "_name_": self.name,
            "_class_": kind.__name__,
            "_version_": kind.version,
            **{key: value for key, value in marks.items() if value},
            **options,
        }


def _nested(value: Any, change: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_nested(item, change) for item in value]
    return change(value) if isinstance(value, Component) else value


@cache
def _parameters(kind: Any) -> dict[str, tuple[Any, Any]]:
    """A constructor's options: name to (annotation, default)."""
    try:
        hints = get_type_hints(kind.__init__, include_extras=True)
    except NameError:  # annotations imported only under TYPE_CHECKING
        hints = {}
    named = [
        parameter
        for parameter in inspect.signature(kind).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    return {p.name: (hints.get(p.name, Any), p.default) for p in named[kind.given_arguments :]}


def defaults(kind: Any) -> dict[str, Any]:
    """The options that a class accepts, so that its YAML need not repeat them."""
    return {name: default for name, (_, default) in _parameters(kind).items()}


def checked_options(group: str, name: str, kind: Any, values: dict[str, Any]) -> dict[str, Any]:
    """`values` checked against the constructor's names and annotations."""
    parameters = _parameters(kind)
    options = {}
    for key, value in (defaults(kind) | values).items():
        if key not in parameters:
            known = [f"{group}.{option}" for option in parameters] or ["no options"]
            raise unknown(f"key for {group}={name}:", f"{group}.{key}", known)
        if value is inspect.Parameter.empty:
            raise BadInput(f"{group}={name} needs a value for {group}.{key}.")
        annotation = Any if key == "inner" else parameters[key][0]
        options[key] = checked(f"{group}.{key}", value, annotation)
    return options
