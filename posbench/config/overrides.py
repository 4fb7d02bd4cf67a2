"""Hydra's override grammar, read into axes: a key and the values it takes."""

import math
import sys
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import accumulate
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Glob, Override
from hydra.errors import HydraException

from posbench.config import hydra_internals
from posbench.config.catalog import GROUPS, Catalog
from posbench.config.settings import SECTIONS
from posbench.config.yaml_files import MAX_DEPTH, TEXTS, first_line
from posbench.errors import BadInput
from posbench.records.flat import format_value

MAX_RUNS = 20_000
TOP_LEVEL = {*GROUPS, *SECTIONS, "seed", "device"}
LISTS = ("eval.lengths", "tune.lr", "tune.tasks")  # the keys whose one value is a list
HYDRA_AS_IT_IS = {"hydra.mode": "multirun", "hydra/sweeper": "basic"}


@dataclass(frozen=True)
class Deletion:
    expected: Any = None


@dataclass(frozen=True)
class Axis:
    key: str
    values: list[Any]  # none where a file fixes the key, and Hydra's merge gives its value
    origin: str | None = None  # the config that set it; None for the command line
    adds: bool = False  # typed with a +
    chooses: bool = False  # among a group's files
    layer: int = 0  # its place in the order of precedence, once that is applied


def _is_one_item(value: Any) -> bool:
    """An interpolation may stand for a list."""
    return isinstance(value, int | float | str) and not str(value).startswith("${")


def _range(start: int | float, stop: int | float | None = None, step: int | float = 1) -> Any:
    """Hydra's own counts in binary fractions, and sorts a falling range into other values."""
    typed = (0, start, step) if stop is None else (start, stop, step)
    first, end, stride = (Decimal(str(number)) for number in typed)
    if not stride or not all(map(math.isfinite, typed)):
        raise BadInput("A range needs finite ends and a step other than 0.")
    if (count := math.ceil((end - first) / stride)) > MAX_RUNS:
        raise BadInput(f"It exceeds the limit of {MAX_RUNS:,} runs in a sweep.")
    kind = int if all(isinstance(number, int) for number in typed) else float
    return ChoiceSweep(list=[kind(first + index * stride) for index in range(count)])


@cache
def _parser() -> OverridesParser:
    return hydra_internals.parser_with_range(_range)


def parse(text: str) -> Override:
    key, _, value = text.partition("=")
    depths = accumulate((c in "[({") - (c in "])}") for c in value)
    if max(depths, default=0) + key.count(".") > MAX_DEPTH:
        raise BadInput(f"{text[:40]}... nests deeper than {MAX_DEPTH} levels.")
    if not value.strip() and not text.startswith("~"):
        raise BadInput(f"'{text}' should be KEY=VALUE without spaces, such as scheme=nope,rope.")
    try:
        return _parser().parse_override(text)
    except (HydraException, AttributeError) as error:
        if sys.flags.optimize and isinstance(error, AttributeError):
            reason = "Hydra's parser needs its asserts: unset PYTHONOPTIMIZE, and drop -O."
        elif value.count("[") != value.count("]") or value.count("(") != value.count(")"):
            reason = "A bracket is left open; put the whole override in quotes, without spaces."
        elif value.endswith(","):
            reason = "Leave no space after a comma."
        elif "while evaluating" in str(error):
            reason = f"{first_line(error.__cause__ or error)}."
        else:
            reason = f"Quote a value with spaces, accents or punctuation: \"{key}='{value}'\""
        raise BadInput(f"Cannot read {text}. {reason}") from None


def require_not_hydras(key: str, value: Any) -> None:
    """Hydra's own settings have no effect here, unless they say what holds anyway."""
    if HYDRA_AS_IT_IS.get(key) == str(value).lower():
        return
    if key.startswith("hydra.sweeper.params"):
        advice = "On the command line, give the key and its values: seed=0,1."
    elif key.startswith("hydra.searchpath"):
        advice = "It belongs in the primary config or on the command line."
    elif key[6:].startswith("sweeper"):
        advice = "posbench runs the whole grid, as Hydra's basic sweeper does."
    else:
        advice = "Choose launcher=local or launcher=slurm, and a folder with --out."
    raise BadInput(f"{key} is a setting of Hydra's that does not apply here. {advice}")


def axis(
    key: str, values: list[Any], catalog: Catalog, origin: str | None = None, adds: bool = False
) -> Axis:
    key = key.lower() if key.lower() in TOP_LEVEL else key
    if not values:
        raise BadInput(f"The values given for {key} match nothing, so there is nothing to run.")
    group = key.partition("@")[0]
    chooses = "." not in group and bool(catalog.files(group)) and not isinstance(values[0], dict)
    if chooses and isinstance(values[0], list):
        raise BadInput(
            f"To sweep {key}, leave out the brackets: {key}={format_value(values[0])[1:-1]}"
        )
    if chooses and not isinstance(values[0], Deletion):
        values = list(dict.fromkeys(catalog.name(group, value) for value in values))
    if key.lower() in LISTS and any(map(_is_one_item, values)):
        shown = format_value(values if len(values) <= 12 else [*values[:3], "..."])
        raise BadInput(f"{key} takes a list; bare commas sweep. Write '{key}={shown}'.")
    return Axis(key, values, origin, adds, chooses)


def axes(override: Override, catalog: Catalog, origin: str | None = None) -> list[Axis]:
    """One axis, or none for a setting of Hydra's. A + on a key that exists replaces its value."""
    text, value = override.input_line, override.value()
    key = override.get_key_element().lstrip("+~")
    if key.lower().replace("/", ".").partition(".")[0] == "hydra":
        require_not_hydras(key, value)
        return []
    if override.is_interval_sweep():
        raise BadInput(f"{text}: interval() has no grid. Use range() or commas.")
    if isinstance(value, Glob):
        if not (files := catalog.files(override.key_or_group.lower())):
            raise BadInput(f"{text}: glob() chooses among files, as in 'scheme=glob(*)'.")
        values: list[Any] = value.filter(sorted(files))
    elif override.is_sweep_override():
        values = hydra_internals.swept_values(override)
    elif key.lower() in TEXTS and isinstance(value, int | float) and not override.is_delete():
        values = [str(text).partition("=")[2].strip()]
    else:
        values = [Deletion(value) if override.is_delete() else value]
    return [axis(key, values, catalog, origin, override.is_add() or override.is_force_add())]
