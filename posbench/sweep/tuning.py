"""What a sweep tunes, and which of its runs share one choice.

A *point* is one run that the command asks for: a scheme, a task, a seed and all other settings.
Its *grid* is the settings that are tuned for it, each with the values to try. A *candidate* is one
combination of those values. Points that would have the same trials share a `Search`.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from posbench import records
from posbench.config.point import Point
from posbench.config.request import Request
from posbench.config.settings import TuneSettings
from posbench.errors import BadInput, unknown
from posbench.records import flat
from posbench.sweep import budgets
from posbench.sweep.checks import Checker
from posbench.sweep.jobs import JobMaker
from posbench.sweep.pooling import Pool, varied_keys
from posbench.sweep.search import Search, TunedGrid, grid_marks


class Tuning(NamedTuple):
    """What is tuned for one point."""

    point: Point
    tune: TuneSettings
    grid: TunedGrid  # empty if nothing is


def _is_overridden(point: Point, key: str, tuned: str) -> bool:
    """Whether `key` was set with a higher precedence than the request to tune `tuned`.

    `set_by` ranks where each key was set, from the defaults up to the command line.
    """
    if tuned == "train.lr":
        tuning_keys = ["tune.lr"]
    else:
        tuning_keys = ["tune.scheme", f"tune.{tuned}", "tune.own_keys"]
    return point.set_by.get(key, 0) > max(point.set_by.get(name, 0) for name in tuning_keys)


def of(point: Point, checker: Checker) -> Tuning:
    """The grid has the requested keys that this point takes, unless one was given a value later.

    `tune.own_keys` requests the `candidates` in the scheme's own file.
    """
    tune: TuneSettings = checker.typed(point, "tune")
    if tune.own_keys and (own := checker.composer.candidates(point.files["scheme"])):
        tune = tune.model_copy(update={"scheme": own | (tune.scheme or {})})
    tunable = ["train.lr", *(f"scheme.{option}" for option in point.defaults.get("scheme", {}))]
    spelling = {key.lower(): key for key in tunable}  # `tune.grid` has its keys in lower case
    grid = {
        spelling[key]: values
        for key, values in sorted(tune.grid.items())
        if key in spelling and not _is_overridden(point, key, tuned=key)
    }
    return Tuning(point, tune, grid)


def _reject_unused_key(key: str, points: Sequence[Point]) -> None:
    """No scheme is tuned on `key`. That is an error, unless it or the scheme was overridden."""
    for point in points:
        if _is_overridden(point, key, tuned=key) or _is_overridden(point, "scheme", tuned=key):
            return
    option = key.removeprefix("scheme.")
    if known := {name for point in points for name in point.defaults.get("scheme", {})}:
        raise unknown("key in tune.scheme, for these schemes:", option, known)
    raise BadInput(f"tune.scheme: no scheme in this sweep has the key '{option}'.")


def require_all_used(request: Request, tunings: Sequence[Tuning]) -> None:
    """Refuse a command line that asks for tuning which would not happen."""
    command_line = {axis.key.lower(): axis.values for axis in request.axes}
    requested = {key for each in tunings for key in each.tune.grid}
    if not requested:
        if any(command_line.get("tune.own_keys", [])):
            raise BadInput("tune.own_keys has no effect: no scheme here lists `candidates`.")
        for key in ("tune.by", "tune.seeds", "tune.steps", "tune.tasks"):
            if any(command_line.get(key, [])):
                raise BadInput(f"{key} has no effect without tune.lr or tune.scheme.")
        return
    tuned = {key.lower() for each in tunings for key in each.grid}
    if both := tuned & command_line.keys():
        raise BadInput(f"{min(both)} is both given and tuned. Leave out one of the two.")
    # If the command line has lists of its own, only those must be used. An experiment's may be
    # for schemes that are not run.
    given = [each for each in command_line.get("tune.scheme", []) if isinstance(each, dict)]
    must_be_used = {f"scheme.{key}".lower() for each in given for key in each} or requested
    for key in sorted(must_be_used - tuned):
        _reject_unused_key(key, [each.point for each in tunings])


class SearchKey(NamedTuple):
    """Points with the same key would have the same trials."""

    runs: frozenset[str]  # a digest of the first candidate's settings on each task of the trials
    grid: frozenset[tuple[str, str]]  # each tuned setting, with its values and the method


def _by_run(points: Sequence[Point], grid: TunedGrid, checker: Checker) -> dict[str, Point]:
    """The points by a digest of their settings, so that those that differ in the seed count once.

    The tuned settings are pinned to the first candidate, so that only the others tell them apart.
    """
    first_candidate = {key: values[0] for key, values in grid.items()}
    found: dict[str, Point] = {}
    for point in points:
        run = checker.settings(point.with_values(first_candidate))
        identity = [flat.seedless(run.stored()), checker.task(run.task).digest]
        found.setdefault(records.digest(identity), point)
    return found


def searches(request: Request, tunings: Sequence[Tuning], maker: JobMaker) -> list[Search]:
    """The searches, with their trials. One whose every candidate was skipped is left out."""

    @cache
    def pool(*tasks: str) -> Pool:
        return Pool(request, [each.point for each in tunings], tasks, maker.checker)

    found: dict[SearchKey, Search] = {}
    for point, tune, grid in tunings:
        if not grid:
            continue
        tried_on = pool(*tune.tasks).points_like(point) if tune.tasks else [point]
        runs = _by_run(tried_on, grid, maker.checker)
        key = SearchKey(frozenset(runs), frozenset(grid_marks(grid, tune).items()))
        if key not in found:
            found[key] = Search(grid, tune, list(runs.values()), maker)
        found[key].points.append(point)
    for search in found.values():
        if both := search.grid.keys() & varied_keys(search.points):
            raise BadInput(f"{min(both)} is both swept and tuned. Leave out one of the two.")
    budgets.add_trials(list(found.values()))
    return [search for search in found.values() if search.candidates]
