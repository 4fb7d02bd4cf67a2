"""The YAML files that can be named: posbench's own, and those in a user's config folder.

Each file is read once and merged as plain dicts. Composing every job with Hydra would cost more
than a dry run of a thousand may take, and Hydra passes over `.yml` files and headers after a BOM.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

import posbench
from posbench import plugins
from posbench.components import Component, checked_options, defaults
from posbench.errors import BadInput, choose

BASES = {
    "scheme": "posbench.schemes.base.Scheme",
    "positions": "posbench.schemes.positions.Sequential",
    "task": "posbench.tasks.base.Task",
}
CHOICES = (*BASES, "model", "launcher")
GROUPS = (*CHOICES, "experiment")
MAX_NESTING = 8

Values = dict[str, Any]


def read_yaml(path: Path) -> Values:
    try:
        values = OmegaConf.to_container(OmegaConf.create(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadInput(f"{path}{line} is not valid YAML: {error.problem}.") from None
    except (OSError, yaml.YAMLError, OmegaConfBaseException, AssertionError) as error:
        reason = str(error).partition("\n")[0] or "it should hold keys and values"
        raise BadInput(f"{path} cannot be read: {reason}.") from None
    if not isinstance(values, dict):
        raise BadInput(f"{path} should hold keys and values, not a list.")
    return {str(key): value for key, value in values.items()}


def resolved(values: Values) -> Values:
    """With `${...}` interpolations filled in."""
    try:
        return OmegaConf.to_container(OmegaConf.create(values), resolve=True)  # type: ignore[return-value]
    except OmegaConfBaseException as error:
        raise BadInput(f"{error.full_key}: {str(error).splitlines()[0]}.") from None


def _yaml_files(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith("."):
            if path.stem in files:
                raise BadInput(f"Both {files[path.stem]} and {path.name} define '{path.stem}'.")
            files[path.stem] = path
    return files


class Catalog:
    def __init__(self, config_dir: Path | None = None) -> None:
        package = Path(posbench.__file__).parent
        root = package / "_data" if (package / "_data" / "conf").is_dir() else package.parent
        self.files = {
            group: _yaml_files(root / "tasks" if group == "task" else root / "conf" / group)
            for group in GROUPS
        }
        self.base = read_yaml(root / "conf" / "config.yaml")
        self.default_names = {k: v for entry in self.base.pop("defaults") for k, v in entry.items()}
        self.base |= resolved({"wandb": self.base["wandb"]})
        self._foundations = {g: self.files[g][self.default_names[g]] for g in ("model", "launcher")}
        self._read: dict[Path, Values] = {}
        self.config_dir = config_dir.expanduser().resolve() if config_dir else None
        if self.config_dir:
            self._add(self.config_dir)

    def _add(self, config_dir: Path) -> None:
        if not config_dir.is_dir():
            raise BadInput(f"--config-dir {config_dir} is not a folder.")
        spellings = {group: group for group in GROUPS} | {f"{group}s": group for group in GROUPS}
        folders = [p for p in config_dir.iterdir() if p.is_dir() and p.name.lower() in spellings]
        if not folders:
            raise BadInput(
                f"--config-dir {config_dir} holds none of the folders {', '.join(GROUPS)}. "
                "A scheme belongs in scheme/NAME.yaml inside it."
            )
        for folder in sorted(folders):
            self.files[spellings[folder.name.lower()]] |= _yaml_files(folder)

    def name(self, group: str, typed: object) -> str:
        return choose(group, typed, self.files[group])

    def is_users(self, group: str, name: str) -> bool:
        return bool(self.config_dir and self.config_dir in self.files[group][name].parents[:2])

    def _contents(self, path: Path) -> Values:
        if path not in self._read:
            self._read[path] = read_yaml(path)
        return dict(self._read[path])

    def description(self, group: str, name: str) -> str:
        return str(self._contents(self.files[group][name]).get("description") or "")

    def file(self, group: str, name: str, depth: int = 0) -> Values:
        """A file's own values, over those of the siblings that its `defaults` list names."""
        path = self.files[group][name]
        values = self._contents(path)
        inherited: Values = {}
        values.pop("description", None)
        if group == "experiment":
            return values
        parents = values.pop("defaults", None) or []
        if depth > MAX_NESTING or not isinstance(parents, list):
            raise BadInput(f"{path}: defaults should list other {group} files, without a cycle.")
        for parent in parents:
            if parent != "_self_":
                inherited |= self.file(group, self.name(group, parent), depth + 1)
        return inherited | values

    def option(self, group: str, name: str) -> Values:
        """Every key that this choice accepts, at its default."""
        values = self.file(group, name)
        if group in BASES:
            kind = self.bare(group, name).kind
            del values["_target_"]
            return defaults(kind) | values
        values = self._contents(self._foundations[group]) | values
        del values["description"]
        if values["kind"] == "slurm" and name != "slurm":
            return self.file(group, "slurm") | values
        return values

    def bare(self, group: str, name: str) -> Component:
        """The class that a file names, with no options yet."""
        path, target = self.files[group][name], self.file(group, name).get("_target_")
        if not isinstance(target, str):
            raise BadInput(f"{path} needs a line such as `_target_: {name}.{group.title()}`.")
        folders = path.parents[:2] if self.is_users(group, name) else ()
        component = Component(group, name, target, {}, tuple(folders))
        base = plugins.load_class(BASES[group], ())
        if not issubclass(component.kind, base):
            raise BadInput(f"{path}: {target} should subclass {base.__name__}.")
        return replace(component, source=plugins.source_digest(target, component.folders))

    def component(self, group: str, name: str, values: Values, depth: int = 0) -> Component:
        """A checked choice. A scheme's `inner` names other schemes, which are resolved too."""
        component = self.bare(group, name)
        options = checked_options(group, name, component.kind, values)
        if group == "scheme" and "inner" in options:
            if depth > MAX_NESTING:
                raise BadInput(f"scheme.inner of scheme={name} leads back to itself.")
            options["inner"] = self._inner(options["inner"], depth + 1)
        return replace(component, options=options)

    def _inner(self, entry: Any, depth: int) -> Any:
        if isinstance(entry, list):
            return [self._inner(item, depth) for item in entry]
        values = dict(entry) if isinstance(entry, dict) else {"name": entry}
        name = self.name("scheme", values.pop("name", None))
        return self.component("scheme", name, self.option("scheme", name) | values, depth)
