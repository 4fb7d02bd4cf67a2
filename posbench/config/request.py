"""A command line, read as far as it can be without importing torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

from posbench.config import overrides
from posbench.config.catalog import Catalog
from posbench.config.composer import Choices, Composer
from posbench.config.overrides import Axis
from posbench.config.presets import Preset


@dataclass(frozen=True)
class Experiment:
    preset: Preset  # the primary config's too
    chosen: Choices  # the override that chose it, if one did
    files: Choices  # each group's file, unless an axis chooses another


@dataclass(frozen=True)
class Request:
    composer: Composer
    words: list[str]  # as typed, without the folders
    axes: list[Axis]  # the command line's, but for `experiment`
    experiments: list[Experiment]

    @property
    def name(self) -> str:
        names = "+".join(filter(None, (each.files.get("experiment") for each in self.experiments)))
        primary = self.composer.catalog.primary
        return names or ("custom" if primary == "config" else primary)


def read(
    texts: Sequence[str],
    config_dir: str | PathLike[str] | None = None,
    config_name: str | None = None,
    otherwise: str | None = None,
) -> Request:
    """`otherwise` is the override to use if neither these nor a user's primary config say more."""
    parsed = list(map(overrides.parse, texts))
    paths = [each.value() for each in parsed if each.key_or_group == "hydra.searchpath"]
    catalog = Catalog(config_dir, config_name, *paths[-1:])  # type: ignore[arg-type]
    if otherwise and not texts and not catalog.is_users(catalog.primary):
        texts, parsed = [otherwise], [overrides.parse(otherwise)]
    kept = [each for each in parsed if each.key_or_group != "hydra.searchpath"]
    axes = [axis for each in kept for axis in overrides.axes(each, catalog)]
    named = {axis.key: axis for axis in axes}.get("experiment")
    composer, experiments = Composer(catalog), []
    for chosen in [{"experiment": name} for name in named.values] if named else [{}]:
        preset, files = composer.preset(chosen)
        experiments.append(Experiment(preset, chosen, files))
    words = [*texts, *["--config-name", catalog.primary] * bool(config_name)]
    return Request(composer, words, [a for a in axes if a.key != "experiment"], experiments)
