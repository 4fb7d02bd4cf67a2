"""Composing configs with Hydra, once for each choice of files, and reading components from them.

The loader is made directly: `hydra.compose` needs the one global Hydra, which the program that
calls posbench may be using.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.core_plugins.structured_config_source import StructuredConfigSource
from hydra._internal.defaults_list import create_defaults_list
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf

from posbench.config import overrides, plugins
from posbench.config.catalog import CHOICES, Catalog
from posbench.config.components import BASES, Component
from posbench.config.presets import Preset
from posbench.config.source import Source
from posbench.config.yaml_files import Values
from posbench.errors import BadInput

MAX_NESTING = 8

Choices = dict[str, Any]  # each group's file or deletion, keyed as an override would be


_parsed = cache(overrides.parse)


def _texts(choices: Choices) -> list[str]:
    return [
        f"{key}={QuotedString(name, Quote.single).with_quotes()}"
        if isinstance(name, str)
        else f"~{key}"
        for key, name in choices.items()
    ]


class Composer:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog, self.source = catalog, Source(catalog)
        self.loader = ConfigLoaderImpl(ConfigSearchPathImpl())
        schemas = StructuredConfigSource("schema", "structured://")
        schemas.store = type.__call__(ConfigStore)  # an empty one, and not the caller's singleton
        self.loader.get_sources()[:] = self.source, schemas
        self._composed = cache(self._compose)
        self._seen: dict[Any, tuple[Values, Choices]] = {}

    @contextmanager
    def _short_errors(self) -> Iterator[None]:
        try:
            yield
        except BadInput:
            raise
        except RecursionError:
            path = self.catalog.path(self.source.latest)
            raise BadInput(f"{path}: its defaults lead back to it in a cycle.") from None
        except (HydraException, ValueError) as error:
            text = re.split("\nConfig search path|\n +full_key", str(error) or str(error.__cause__))
            reason = " ".join(text[0].split())
            if isinstance(error, ValueError):
                reason = f"{self.catalog.path(self.source.latest)}: {reason}"
            raise BadInput(f"{reason.rstrip('.')}.") from None

    def preset(self, choices: Choices) -> tuple[Preset, Choices]:
        """What the files state, in the order that Hydra merges them, and the files they choose."""
        files = CachingConfigRepository(self.loader.repository)
        parsed = list(map(_parsed, _texts(choices)))
        with self._short_errors():
            found = create_defaults_list(files, self.catalog.primary, parsed, True, True)
        configs = [str(each.config_path) for each in found.defaults if not each.package]
        stated = (self.source.presets.get(config, Preset()) for config in configs)
        return sum(stated, Preset()), found.overrides.known_choices

    def _compose(self, config: str, *texts: str) -> tuple[Values, Choices]:
        files = CachingConfigRepository(self.loader.repository)
        with self._short_errors():
            found = create_defaults_list(files, config, list(map(_parsed, texts)), True, False)
            composed = self.loader._compose_config_from_defaults_list(found.defaults, files)
        values: Any = OmegaConf.to_container(composed)
        values.pop("hydra", None)
        if isinstance(launcher := values.get("launcher"), dict) and launcher.get("kind") == "slurm":
            values["launcher"] = self.source.read("launcher/slurm")[0] | launcher
            values["launcher"].pop("defaults")
        if inner := (names := found.overrides.known_choices).get("scheme@scheme.inner"):
            values["scheme"]["inner"]["name"] = inner
        return values, names

    def compose(self, choices: Choices) -> tuple[Values, Choices]:
        """The config and its files' names. Twenty schemes on twenty tasks take 39 compositions."""
        rest = repr([choice for choice in choices.items() if choice[0] not in CHOICES])
        keys = {group: (rest, group, choices.get(group, "")) for group in CHOICES}
        if not (self.source.groups_are_independent and set(keys.values()) <= self._seen.keys()):
            found = self._composed(self.catalog.primary, *_texts(choices))
            self._seen |= dict.fromkeys(keys.values(), found)
            return found
        values, names = map(dict, self._seen[keys["scheme"]])
        for group, key in keys.items():
            values[group], names[group] = (part.get(group) for part in self._seen[key])
        return values, names

    def own_values(self, group: str, name: str) -> Values:
        """One file's, over those of the files that its defaults list names."""
        self.source.read(f"{group}/{name}")
        return dict(self._composed(f"{group}/{name}")[0].get(group, {}))

    def bare(self, group: str, name: str, values: Values) -> Component:
        """The class that a file's values name, with no options yet."""
        path, target = self.catalog.path(f"{group}/{name}"), values.get("_target_")
        if not isinstance(target, str):
            raise BadInput(f"{path} needs a line such as `_target_: {name}.{group.title()}`.")
        folders, base = self.catalog.code_folders(f"{group}/{name}"), BASES[group]
        if not issubclass(plugins.load_class(target, folders), plugins.load_class(base, ())):
            raise BadInput(f"{path}: {target} should subclass {base.rpartition('.')[2]}.")
        source = plugins.source_digest(target, folders)
        return Component(group=group, name=name, target=target, folders=folders, source=source)

    def component(self, group: str, name: str, values: Values, depth: int = 0) -> Component:
        """A checked choice. A scheme's `inner` names other schemes, which are resolved too."""
        bare = self.bare(group, name, values)
        given = {key: v for key, v in values.items() if key not in ("_target_", "description")}
        component = bare.model_copy(update={"given": given})
        if group == "scheme" and "inner" in component.options:
            if depth > MAX_NESTING:
                raise BadInput(f"scheme.inner of scheme={name} leads back to itself.")
            given["inner"] = self._inner(component.options["inner"], depth + 1)
        return component

    def _inner(self, entry: Any, depth: int) -> Any:
        if isinstance(entry, list):
            return [self._inner(item, depth) for item in entry]
        values = dict(entry) if isinstance(entry, dict) else {"name": entry}
        name = self.catalog.name("scheme", values.pop("name", None))
        return self.component("scheme", name, self.own_values("scheme", name) | values, depth)
