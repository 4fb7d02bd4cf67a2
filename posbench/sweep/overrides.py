"""Hydra's override grammar, read into axes: a key and the values it takes."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, QuotedString, RangeSweep
from hydra.errors import HydraException

from posbench.config import MAX_RUNS
from posbench.errors import BadInput, choose
from posbench.naming import spell
from posbench.sweep.catalog import GROUPS, Catalog

SECTIONS = (*GROUPS, "train", "eval", "wandb", "show", "seed", "device")


@dataclass(frozen=True)
class Axis:
    key: str
    values: list[Any]
    origin: str | None = None  # the experiment that set it; None for the command line


@cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


def _plain(value: Any) -> Any:
    if isinstance(value, QuotedString):
        return value.text
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    return value


def _parse(text: str) -> Override:
    key, equals, value = text.partition("=")
    if text.startswith("~"):
        raise BadInput(f"{text}: settings cannot be deleted. Set the key to null or to a value.")
    if not equals or not value.strip():
        raise BadInput(f"'{text}' should be KEY=VALUE without spaces, such as scheme=nope,rope.")
    try:
        return _parser().parse_overrides([text])[0]
    except HydraException as error:
        if value.count("[") != value.count("]") or value.count("(") != value.count(")"):
            reason = "A bracket is left open; put the whole override in quotes, without spaces."
        elif value.endswith(","):
            reason = "Leave no space after a comma."
        elif "while evaluating" in str(error):
            reason = str(error).splitlines()[0]
        else:
            reason = f"Quote a value with spaces, accents or punctuation: \"{key}='{value}'\""
        raise BadInput(f"Cannot read {text}. {reason}") from None


def _values(text: str, key: str, override: Override, catalog: Catalog) -> list[Any]:
    value = override.value()
    if isinstance(value, Glob):
        if key not in GROUPS:
            raise BadInput(f"{text}: glob() chooses among files, as in 'scheme=glob(*)'.")
        return list(value.filter(sorted(catalog.files[key])))
    if override.is_interval_sweep():
        raise BadInput(f"{text}: interval() has no grid. Use range() or commas.")
    if isinstance(value, RangeSweep):
        bounds = [Decimal(str(number)) for number in (value.start, value.stop, value.step)]
        if not value.step or not all(number.is_finite() for number in bounds):
            raise BadInput(f"{text}: a range needs finite ends and a step other than 0.")
        if (bounds[1] - bounds[0]) / bounds[2] > MAX_RUNS:
            raise BadInput(f"{text} passes the limit of {MAX_RUNS:,} runs in a sweep.")
    return _plain(list(override.sweep_iterator()) if override.is_sweep_override() else [value])


def _key(typed: str) -> str:
    if typed.lower().startswith("hydra"):
        raise BadInput(
            f"{typed}: Hydra's own launcher and folders are not used. Choose launcher=local or "
            "launcher=slurm, and a folder with --out."
        )
    return typed.lower() if typed.lower() in SECTIONS else typed


def axis(key: str, values: list[Any], catalog: Catalog, origin: str | None = None) -> Axis:
    key = _key(key)
    if not values:
        raise BadInput(f"The values given for {key} match nothing, so there is nothing to run.")
    if key in GROUPS:
        if isinstance(values[0], list):
            raise BadInput(
                f"To sweep {key}, leave out the brackets: {key}={spell(values[0])[1:-1]}"
            )
        values = list(dict.fromkeys(choose(key, value, catalog.files[key]) for value in values))
    if key.lower() == "eval.lengths" and any(isinstance(value, int) for value in values):
        shown = spell(values if len(values) <= 12 else [*values[:3], "..."])
        raise BadInput(
            f"eval.lengths takes a list; bare commas sweep. Write 'eval.lengths={shown}'."
        )
    return Axis(key, values, origin)


def read(texts: Iterable[str], catalog: Catalog, origin: str | None = None) -> list[Axis]:
    """A leading + or ++ changes nothing: every key replaces what a preset said of it."""
    axes = []
    for text in texts:
        override = _parse(text)
        key = _key(override.key_or_group)
        axes.append(axis(key, _values(text, key, override, catalog), catalog, origin))
    return axes
