"""What a sweep tunes: each run's grid, which runs share a choice, and how many trials."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

from posbench.config.grid import expand_on_tasks
from posbench.config.overrides import MAX_RUNS
from posbench.config.point import Point
from posbench.config.request import Request
from posbench.config.settings import TuneSettings
from posbench.errors import BadInput, unknown
from posbench.records import flat
from posbench.sweep.checks import Checker
from posbench.sweep.search import Grid, JobFor, Search, add_candidates

FIRST_SEED = 1_000_000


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


def _seeds(grid: Grid, tune: TuneSettings, largest: int) -> range:
    """Every scheme gets as many trials, so one with fewer candidates tries each on more seeds.

    Keys of schemes that are not in the sweep count too: one added later gets the same.
    """
    rates = len(grid.get("train.lr", [None]))
    sizes = [rates * len(_in_order(v)) for key, v in tune.grid.items() if key != "train.lr"]
    return range(FIRST_SEED, FIRST_SEED + tune.seeds * max([largest, *sizes]) // _size(grid))


def _budget_key(point: Point) -> str:
    """The same for points that are owed the same number of trials."""
    return repr(point.values["tune"])


def _task_key(point: Point) -> str:
    """The same for points that differ only in the seed or the evaluation."""
    return repr([point.files, point.values | {"seed": None, "eval": None}, point.set_by])


def _variant_key(point: Point) -> str:
    """The same for points that differ only in the seed, the evaluation or the task."""
    files = point.files | {"task": None}
    swept = {
        key: value
        for key, value in point.swept.items()
        if key.partition(".")[0] not in ("seed", "eval", "task")
    }
    return repr([sorted(files.items()), point.section("scheme"), swept])


def _pooled_points(request: Request, tasks: list[str], checker: Checker) -> dict[str, list[Point]]:
    """Each variant on each of these tasks. So its choice is the same whichever tasks are run."""
    points = {_task_key(point): point for point in expand_on_tasks(request, tasks)}
    examples = {point.files["task"]: point for point in points.values()}
    scorings = {checker.task(checker.settings(each).task).scored_by for each in examples.values()}
    if len(scorings) > 1:
        raise BadInput("tune.tasks mixes text with other tasks, and their scores have no mean.")
    by_variant = defaultdict(list)
    for point in points.values():
        by_variant[_variant_key(point)].append(point)
    return by_variant


def _given(search: Search, key: str) -> Any:
    section, _, name = key.partition(".")
    return search.points[0].section(section).get(name)


def _trial_count(search: Search) -> int:
    tasks = len(search.tune.tasks) if search.tune.tasks else 1
    return _size(search.grid) * len(search.seeds) * tasks


def _empty_searches(points: Sequence[Point], tunes: Sequence[TuneSettings]) -> list[Search]:
    """One for each group of points that share a choice, still without candidates."""
    groups: dict[str, tuple[Grid, TuneSettings, list[Point]]] = {}
    largest: dict[str, int] = defaultdict(int)  # the most candidates of any scheme
    for point, tune in zip(points, tunes, strict=True):
        if grid := grid_of(point, tune):
            alike = _variant_key(point) if tune.tasks else _task_key(point)
            groups.setdefault(repr([alike, grid, tune]), (grid, tune, []))[2].append(point)
            largest[_budget_key(point)] = max(largest[_budget_key(point)], _size(grid))
    found = [
        Search(grid, tune, _seeds(grid, tune, largest[_budget_key(own[0])]), own)
        for grid, tune, own in groups.values()
    ]
    count = sum(map(_trial_count, found))
    if count > MAX_RUNS:
        raise BadInput(f"Tuning takes {count:,} trials; the limit is {MAX_RUNS:,} in a sweep.")
    return found


def searches(
    request: Request,
    points: Sequence[Point],
    tunes: Sequence[TuneSettings],
    job_for: JobFor,
    checker: Checker,
) -> list[Search]:
    found: dict[str, Search] = {}
    pooled_points = cache(lambda *tasks: _pooled_points(request, list(tasks), checker))
    for search in _empty_searches(points, tunes):
        tried_on = search.points[:1]
        if search.tune.tasks:
            tried_on = pooled_points(*search.tune.tasks).get(_variant_key(search.points[0]), [])
            if not tried_on:
                raise BadInput(
                    f"task={search.points[0].files['task']} has settings of the scheme, or a "
                    "sweep, that those in tune.tasks lack. Set tune.tasks=null for it."
                )
        add_candidates(search, tried_on, job_for, checker)
        if not search.candidates:
            continue
        runs = [flat.seedless(each.example.stored) for each in search.candidates]
        first = found.setdefault(repr([runs, search.marks()]), search)
        for key in search.grid:
            if _given(search, key) != _given(first, key):
                raise BadInput(f"{key} is both swept and tuned. Leave out one of the two.")
        if first is not search:
            first.points += search.points
    return list(found.values())
