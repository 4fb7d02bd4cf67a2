"""What a sweep tunes, and which of its runs share one choice.

A point's *grid* is the settings that are tuned for it, each with the values to try. A *candidate*
is one combination of those values. Points that would have the same trials share a `Search`.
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


def _is_set_after_tuning(point: Point, key: str, tuned: str) -> bool:
    """Whether `key` was set in a later layer of precedence than the one that tunes `tuned`."""
    if tuned == "train.lr":
        asking = ["tune.lr"]
    else:
        asking = ["tune.scheme", f"tune.{tuned}", "tune.own_keys"]
    return point.set_by.get(key, 0) > max(point.set_by.get(name, 0) for name in asking)


def of(point: Point, checker: Checker) -> Tuning:
    """Its grid has the keys that its scheme takes, but for those that a later layer fixes."""
    tune: TuneSettings = checker.typed(point, "tune")
    if tune.own_keys and (own := checker.composer.candidates(point.files["scheme"])):
        tune = tune.model_copy(update={"scheme": own | (tune.scheme or {})})
    tunable = ["train.lr", *(f"scheme.{option}" for option in point.defaults.get("scheme", {}))]
    spelled = {key.lower(): key for key in tunable}
    grid = {
        spelled[key]: values
        for key, values in sorted(tune.grid.items())
        if key in spelled and not _is_set_after_tuning(point, key, tuned=key)
    }
    return Tuning(point, tune, grid)


def _require_scheme_with(key: str, points: Sequence[Point]) -> None:
    """`key` is in `tune.scheme`, and nothing is tuned on it."""
    for point in points:
        # An experiment's key may have been fixed since, or be for a scheme that was replaced.
        if any(_is_set_after_tuning(point, later, tuned=key) for later in (key, "scheme")):
            return
    option = key.removeprefix("scheme.")
    if known := {name for point in points for name in point.defaults.get("scheme", {})}:
        raise unknown("key in tune.scheme, for these schemes:", option, known)
    raise BadInput(f"tune.scheme: no scheme in this sweep has the key '{option}'.")


def require_all_used(request: Request, tunings: Sequence[Tuning]) -> None:
    """Nothing that was typed about tuning may go without effect."""
    typed = {axis.key.lower(): axis.values for axis in request.axes}
    listed = {key for each in tunings for key in each.tune.grid}
    if not listed:
        if any(typed.get("tune.own_keys", [])):
            raise BadInput("tune.own_keys has no effect: no scheme here lists `candidates`.")
        for key in ("tune.by", "tune.seeds", "tune.steps", "tune.tasks"):
            if any(typed.get(key, [])):
                raise BadInput(f"{key} has no effect without tune.lr or tune.scheme.")
        return
    tuned = {key.lower() for each in tunings for key in each.grid}
    if both := tuned & typed.keys():
        raise BadInput(f"{min(both)} is both given and tuned. Leave out one of the two.")
    if typed_lists := [each for each in typed.get("tune.scheme", []) if isinstance(each, dict)]:
        # They are merged with an experiment's lists, which may be for schemes that are not run.
        listed = {f"scheme.{key}".lower() for each in typed_lists for key in each}
    for key in sorted(listed - tuned):
        _require_scheme_with(key, [each.point for each in tunings])


class SearchKey(NamedTuple):
    """Points with the same key would have the same trials."""

    runs: frozenset[str]  # a digest of the first candidate's settings on each task of the trials
    grid: frozenset[tuple[str, str]]  # each tuned setting, with its values and the method


def _by_run(points: Sequence[Point], grid: TunedGrid, checker: Checker) -> dict[str, Point]:
    """By a digest of the first candidate's run, so points that differ in the seed count once."""
    first_candidate = {key: values[0] for key, values in grid.items()}
    found: dict[str, Point] = {}
    for point in points:
        run = checker.settings(point.with_values(first_candidate))
        identity = [flat.seedless(run.stored()), checker.task(run.task).digest]
        found.setdefault(records.digest(identity), point)
    return found


def searches(request: Request, tunings: Sequence[Tuning], maker: JobMaker) -> list[Search]:
    """Each with its trials. One that has no candidate which applies is left out."""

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
