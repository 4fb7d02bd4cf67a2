"""All that posbench needs of Hydra and OmegaConf beyond their public API.

`hydra.compose` would not do. It needs the one global Hydra, which the program that calls posbench
may be using, and it does not tell which files it merged, or in what order.
"""

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.core_plugins.structured_config_source import StructuredConfigSource
from hydra._internal.defaults_list import create_defaults_list
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.plugins.config_source import ConfigSource
from omegaconf import DictConfig

Choices = dict[str, Any]  # each group's file or deletion, keyed as an override would be


@cache
def yaml_loader() -> Any:
    """OmegaConf's, which reads 1e-3 as a number. It moved in OmegaConf 2.4."""
    module = "omegaconf._yaml" if find_spec("omegaconf._yaml") else "omegaconf._utils"
    return import_module(module).get_yaml_loader()


def parser_with_range(function: Callable[..., Any]) -> OverridesParser:
    parser = OverridesParser.create()
    parser.functions.functions["range"] = function
    return parser


def swept_values(override: Override) -> list[Any]:
    return list(override.sweep_iterator(Override._convert_value))


class Loader:
    """Hydra's own, reading from one source."""

    def __init__(self, source: ConfigSource) -> None:
        self._loader = ConfigLoaderImpl(ConfigSearchPathImpl())
        schemas = StructuredConfigSource("schema", "structured://")
        schemas.store = type.__call__(ConfigStore)  # an empty one, and not the caller's singleton
        self._loader.get_sources()[:] = source, schemas

    def top_level_files(
        self, config: str, overrides: Sequence[Override]
    ) -> tuple[list[str], Choices]:
        """In the order that they are merged. Also the file that each group has."""
        files = CachingConfigRepository(self._loader.repository)
        found = create_defaults_list(files, config, list(overrides), True, skip_missing=True)
        paths = [str(each.config_path) for each in found.defaults if not each.package]
        return paths, found.overrides.known_choices

    def compose(self, config: str, overrides: Sequence[Override]) -> tuple[DictConfig, Choices]:
        files = CachingConfigRepository(self._loader.repository)
        found = create_defaults_list(files, config, list(overrides), True, skip_missing=False)
        composed = self._loader._compose_config_from_defaults_list(found.defaults, files)
        return composed, found.overrides.known_choices
