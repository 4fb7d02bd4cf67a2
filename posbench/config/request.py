"""A command line, read as far as it can be without importing torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike

from posbench.config import overrides
from posbench.config.catalog import Catalog
from posbench.config.composer import Composer, Experiment
from posbench.config.overrides import Axis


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

    @property
    def is_experiment(self) -> bool:
        """Whether a file says what to run, and not the command line alone."""
        return any(experiment.layers for experiment in self.experiments)

    def unswept(self) -> "Request":
        """A primary config still says where to run and what to log, but sweeps nothing."""
        return replace(self, experiments=[replace(self.experiments[0], layers=[])])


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
    composer = Composer(catalog)
    choices = [{"experiment": name} for name in named.values] if named else [{}]
    words = [*texts, "--config-name", catalog.primary] if config_name else list(texts)
    typed = [axis for axis in axes if axis.key != "experiment"]
    return Request(composer, words, typed, list(map(composer.experiment, choices)))
