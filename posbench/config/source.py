"""The catalog's files as a config source of Hydra's.

Hydra's own file source skips `.yml` files and a header after a byte-order mark, and has no
limits. This one also gives experiments the header and the keywords that they may leave out.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf

from posbench.config import experiments, overrides, yaml_files
from posbench.config.catalog import CHOICES, GROUPS, Catalog
from posbench.config.experiments import Statements
from posbench.config.overrides import Axis
from posbench.config.precedence import ConfigLayer
from posbench.config.yaml_files import Values
from posbench.errors import BadInput
from posbench.records.about import BUILT_IN

DEFAULT_VALUES = "_default_values_"


def _is_override(entry: Any) -> bool:
    return isinstance(entry, dict) and "override" in next(iter(entry)).split()[:-1]


class Source(ConfigSource):
    def __init__(self, catalog: Catalog) -> None:
        super().__init__("posbench", "posbench://")
        self.catalog = catalog
        # Of each experiment and primary config that has been read:
        self.layers: dict[str, ConfigLayer] = {}
        self.statements: dict[str, Statements] = {}
        self.latest = catalog.primary  # the file to name in an error of Hydra's
        # Whether each group's values are known to follow from that group's file alone.
        self.groups_are_independent = True
        # Hydra's own config is left empty: nothing reads it, and it would be most of the cost.
        self._read: dict[str, tuple[Any, str | None]] = {"hydra/config": ({}, None)}
        if catalog.is_users(catalog.primary):
            self._read[catalog.primary] = self._primary(), None

    def _entries(self, config: str, entries: Any) -> Iterator[Any]:
        group = config.rpartition("/")[0]
        if not isinstance(entries, list):
            raise BadInput("defaults should be a list.")
        for entry in entries:
            if not isinstance(entry, dict):
                is_sibling = entry != "_self_" and not set(str(entry)) & set("/@$")
                yield self.catalog.name(group, entry) if is_sibling else str(entry)
                continue
            for key, name in entry.items():
                target = str(key).rpartition(" ")[2].lstrip("/")
                if target.startswith("hydra/"):
                    overrides.require_not_hydras(target, name)
                elif target in CHOICES and group.startswith("experiment") and "$" not in str(name):
                    yield {f"override /{target}": self.catalog.name(target, name)}
                else:
                    yield {str(key): name}

    def _defaults_list(self, config: str, typed: Any) -> list[Any]:
        entries = list(self._entries(config, typed or []))
        if "_self_" not in entries:  # or Hydra may warn of it
            entries.append("_self_")
        return sorted(entries, key=_is_override)  # Hydra wants overrides last

    def _without_sweep(self, config: str, values: Values, entries: list[Any]) -> Values:
        """What is left of an experiment for Hydra to merge."""
        values, layer, self.statements[config] = experiments.split(values, self.catalog, config)
        groups = [next(iter(each)).split()[-1] for each in entries if isinstance(each, dict)]
        layer.values[:0] = [Axis(group.lstrip("/"), [], config) for group in groups]
        self.layers[config] = layer
        return values

    def _prepared(self, config: str) -> tuple[Values, str | None]:
        group, path = config.rpartition("/")[0], self.catalog.path(config)
        values, package = yaml_files.read(path)
        if not values and group in ("", "experiment", "model", "launcher"):
            raise BadInput(f"{path} is empty.")
        if group.startswith("experiment"):
            package = "_global_"
        elif group in CHOICES and group not in values:
            package = None
        is_users = self.catalog.is_users(config)
        is_primary = is_users and not group and package in (None, "_global_")
        try:
            entries = self._defaults_list(config, values.pop("defaults", None))
            if is_primary or group.startswith("experiment"):
                values = self._without_sweep(config, values, entries)
            elif "hydra" in values:
                raise BadInput("hydra is read only in an experiment or a primary config.")
        except BadInput as error:
            raise BadInput(f"{path}: {error}") from None
        sets_others = group in CHOICES and (package or any(isinstance(e, dict) for e in entries))
        if is_users and (sets_others or set(str(entries)) & set("$@")):
            self.groups_are_independent = False
        return values | {"defaults": entries}, package

    def read(self, config: str) -> tuple[Values, str | None]:
        if config not in self._read:
            self.latest = config
            self._read[config] = self._prepared(config)
        return self._read[config]

    def files_read(self) -> Sequence[str]:
        """Such as `scheme/rope`."""
        return sorted(self._read.keys() - {"hydra/config", DEFAULT_VALUES})

    def _groups_in(self, config: str, above: tuple[str, ...] = ()) -> Iterator[str]:
        for entry in self.read(config)[0]["defaults"]:
            if isinstance(entry, dict):
                yield from (key.removeprefix("optional ").lstrip("/") for key in entry)
            elif entry in self.catalog.files("") and entry not in above:
                yield from self._groups_in(entry, (*above, config))

    def _primary(self) -> Values:
        """A user's primary config lies over posbench's, and gets the groups that it lacks."""
        own = self.read(self.catalog.primary)[0]
        built_in = yaml_files.read(BUILT_IN / "config.yaml")[0]
        includes = [entry for entry in built_in["defaults"] if isinstance(entry, str)]
        self._read[DEFAULT_VALUES] = built_in | {"defaults": includes}, None
        lacking = set(GROUPS) - set(self._groups_in(self.catalog.primary))
        added = [e for e in built_in["defaults"] if isinstance(e, dict) and e.keys() <= lacking]
        experiment = [added.pop()] if "experiment" in lacking else []
        entries = [DEFAULT_VALUES, *added, *own["defaults"], *experiment]
        return own | {"defaults": sorted(entries, key=_is_override)}

    @staticmethod
    def scheme() -> str:
        return "posbench"

    def load_config(self, config_path: str) -> ConfigResult:
        values, package = self.read(config_path.removesuffix(".yaml"))
        with yaml_files.naming(f"{config_path}.yaml"):
            config = OmegaConf.create(values)
        return ConfigResult(self.provider, self.full_path(), config, {"package": package})

    def is_config(self, config_path: str) -> bool:
        group, _, name = config_path.removesuffix(".yaml").rpartition("/")
        return config_path in self._read or name in self.catalog.files(group)

    def is_group(self, config_path: str) -> bool:
        return bool(self.catalog.files(config_path))

    def available(self) -> bool:
        return True

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # Hydra copies its sources for every composition

    def list(self, config_path: str, results_filter: Any) -> Any:
        return sorted(self.catalog.files(config_path))
