"""What a sweep tunes: each run's grid, which runs share a choice, and how many trials."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from posbench import records
from posbench.config.overrides import MAX_RUNS
from posbench.config.point import Point
from posbench.config.request import Request
from posbench.config.settings import TuneSettings
from posbench.errors import BadInput, unknown
from posbench.records import flat
from posbench.sweep.checks import Checker
from posbench.sweep.pooling import Pool, varied_keys
from posbench.sweep.search import Grid, JobFor, Search, grid_marks


def settings_of(point: Point, checker: Checker) -> TuneSettings:
    """With `tune.own_keys`, `tune.scheme` gains the candidates in the scheme's file."""
    tune: TuneSettings = checker.typed(point, "tune")
    if tune.own_keys and (own := checker.composer.candidates(point.files["scheme"])):
        return tune.model_copy(update={"scheme": own | (tune.scheme or {})})
    return tune


def _in_order(values: list[Any]) -> list[Any]:
    """Each value once, so that two spellings of a grid are one protocol."""
    distinct = [value for index, value in enumerate(values) if value not in values[:index]]
    return sorted(distinct, key=flat.in_order)


def _is_later(point: Point, key: str, tuned: str) -> bool:
    """Whether `key` was set in a later layer of precedence than the tuning of `tuned`."""
    for_schemes = ["tune.scheme", f"tune.{tuned}", "tune.own_keys"]
    names = ["tune.lr"] if tuned == "train.lr" else for_schemes
    return point.set_by.get(key, 0) > max(point.set_by.get(name, 0) for name in names)


def grid_of(point: Point, tune: TuneSettings) -> Grid:
    """The part of the grid that applies to this point's scheme, and that nothing later fixes."""
    keys = {f"scheme.{key}".lower(): f"scheme.{key}" for key in point.defaults.get("scheme", {})}
    keys["train.lr"] = "train.lr"
    tuned = [key for key in sorted(tune.grid) if key in keys and not _is_later(point, key, key)]
    return {keys[key]: _in_order(tune.grid[key]) for key in tuned}


def _size(grid: Grid) -> int:
    return math.prod(map(len, grid.values()))


def check(request: Request, points: Sequence[Point], tunes: Sequence[TuneSettings]) -> None:
    """Nothing that was typed may go unused."""
    typed = {axis.key.lower(): axis.values for axis in request.axes}
    asked = {key for tune in tunes for key in tune.grid}
    if not asked:
        if any(typed.get("tune.own_keys", [])):
            raise BadInput("tune.own_keys has no effect: no scheme here lists `candidates`.")
        for key in ("tune.by", "tune.seeds", "tune.steps", "tune.tasks"):
            if any(typed.get(key, [])):
                raise BadInput(f"{key} has no effect without tune.lr or tune.scheme.")
        return
    used = {key.lower() for pair in zip(points, tunes, strict=True) for key in grid_of(*pair)}
    for key in used & typed.keys():
        raise BadInput(f"{key} is both given and tuned. Leave out one of the two.")
    known = {name for point in points for name in point.defaults.get("scheme", {})}
    if typed_lists := [each for each in typed.get("tune.scheme", []) if isinstance(each, dict)]:
        # They are merged with an experiment's lists, which may be for schemes that are not run.
        asked = {f"scheme.{key}".lower() for each in typed_lists for key in each}
    for key in sorted(asked - used):
        # An experiment's key may have been fixed since, or be for a scheme that was replaced.
        if any(_is_later(point, later, key) for point in points for later in (key, "scheme")):
            continue
        if known:
            raise unknown("key in tune.scheme, for these schemes:", key[7:], known)
        raise BadInput(f"tune.scheme: no scheme in this sweep has the key '{key[7:]}'.")


class SearchKey(NamedTuple):
    """Points with the same key would have the same trials, and so share one search."""

    runs: frozenset[str]  # a digest of the first candidate's settings on each task of the trials
    grid: frozenset[tuple[str, str]]  # each tuned setting, with its candidates and the method


@dataclass
class Group:
    """The points that share a search."""

    grid: Grid
    tune: TuneSettings
    tried_on: list[Point]
    points: list[Point] = field(default_factory=list)


def _by_run(points: Sequence[Point], grid: Grid, checker: Checker) -> dict[str, Point]:
    """One for each run that they make of the grid's first candidate, whatever the seed."""
    first = {key: values[0] for key, values in grid.items()}
    found: dict[str, Point] = {}
    for point in points:
        run = checker.settings(point.with_values(first))
        identity = [flat.seedless(run.stored()), checker.task(run.task).digest]
        found.setdefault(records.digest(identity), point)
    return found


def _groups(
    request: Request, points: Sequence[Point], tunes: Sequence[TuneSettings], checker: Checker
) -> list[Group]:
    pool = cache(lambda *tasks: Pool(request, points, tasks, checker))
    groups: dict[SearchKey, Group] = {}
    for point, tune in zip(points, tunes, strict=True):
        if not (grid := grid_of(point, tune)):
            continue
        alike = pool(*tune.tasks).points_like(point) if tune.tasks else [point]
        runs = _by_run(alike, grid, checker)
        key = SearchKey(frozenset(runs), frozenset(grid_marks(grid, tune).items()))
        groups.setdefault(key, Group(grid, tune, list(runs.values()))).points.append(point)
    for group in groups.values():
        for setting in group.grid.keys() & varied_keys(group.points):
            raise BadInput(f"{setting} is both swept and tuned. Leave out one of the two.")
    return list(groups.values())


def _candidate_counts(search: Search) -> set[int]:
    """Its own, and those of schemes with its other lists: one added later gets as many trials."""
    rates = len(search.grid.get("train.lr", [None]))
    lists = [values for key, values in search.tune.grid.items() if key != "train.lr"]
    return {len(search.candidates), *(rates * len(_in_order(values)) for values in lists)}


def _budgets(searches: Sequence[Search]) -> dict[Search, int]:
    """The trials of each on a task, which are the same for all that are tried on the same tasks.

    It is the least number that each can share evenly among its candidates, `tune.seeds` or more.
    """
    rivals = defaultdict(list)
    for search in searches:
        tasks = frozenset(point.files["task"] for point in search.tried_on)
        rivals[tasks, search.tune.seeds].append(search)
    budgets: dict[Search, int] = {}
    for (_, seeds), own in rivals.items():
        counts = {count for search in own for count in _candidate_counts(search)}
        step = math.lcm(*counts)
        budgets |= dict.fromkeys(own, step * math.ceil(seeds * max(counts) / step))
    return budgets


def _require_few_enough(trials: int) -> None:
    if trials > MAX_RUNS:
        raise BadInput(
            f"Tuning takes {trials:,} trials or more; the limit is {MAX_RUNS:,} in a sweep. "
            "Lower tune.seeds, or give shorter lists of one length."
        )


def searches(
    request: Request,
    points: Sequence[Point],
    tunes: Sequence[TuneSettings],
    job_for: JobFor,
    checker: Checker,
) -> list[Search]:
    groups = _groups(request, points, tunes, checker)
    _require_few_enough(sum(_size(g.grid) * g.tune.seeds * len(g.tried_on) for g in groups))
    found = [Search(g.grid, g.tune, g.points, g.tried_on, job_for, checker) for g in groups]
    budgets = _budgets([search for search in found if search.candidates])
    _require_few_enough(sum(budget * len(search.tried_on) for search, budget in budgets.items()))
    for search, budget in budgets.items():
        search.spend(budget)
    return [search for search in found if search.candidates]
