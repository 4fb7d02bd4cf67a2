"""What the sweeps meant their runs to be: which were tuned, and which have not ended."""

import re
from collections import defaultdict
from collections.abc import Iterator

from posbench.records import Planned, Search, Sweep, choice, digest
from posbench.records.results import Results
from posbench.records.variants import TUNED, Flat, spell

FORMAT_1_LABEL = re.compile(r"(?P<task>\S+).*? / (?P<scheme>\S+).* / seed (?P<seed>\d+)")


def _planned(results: Results) -> Iterator[tuple[str, Planned]]:
    return (
        (name, each) for name, sweep in sorted(results.sweeps.items()) for each in sweep.planned
    )


def searches(results: Results) -> list[tuple[str, Planned, Search, Flat]]:
    """Each with its sweep's name, and the settings that key its runs.

    One grid can end in two choices, such as on two machines. The keys then name the choice too.
    """
    found = [(name, each, each.search) for name, each in _planned(results) if each.search]
    chosen = defaultdict(set)
    for _, planned, search in found:
        chosen[digest(planned.settings)].add(choice.name(search.candidates[search.chosen]))

    def keyed(settings: Flat, search: Search) -> Flat:
        values = search.candidates[search.chosen].values
        is_ambiguous = len(chosen[digest(settings)]) > 1
        return settings | {k: f"{settings[k]}:{spell(values[k])}" for k in values if is_ambiguous}

    return [(name, each, search, keyed(each.settings, search)) for name, each, search in found]


def roles(results: Results) -> dict[str, list[tuple[Flat, frozenset[str]]]]:
    """For each run, what stands for its tuned settings, and the sweeps that planned it so.

    A run has two roles if one sweep set its rate and another's tuning chose the same.
    """
    found: dict[str, dict[str, tuple[Flat, set[str]]]] = defaultdict(dict)

    def add(run: str | None, marks: Flat, sweep: str) -> None:
        found[run or ""].setdefault(digest(marks), (marks, set()))[1].add(sweep)

    for name, sweep in results.sweeps.items():
        untuned = [run for each in sweep.planned if not each.search for _, run in each.runs]
        for run in untuned if sweep.planned or sweep.command[:1] == ["eval"] else sweep.runs:
            add(run, {}, name)
    for name, planned, _, settings in searches(results):
        marks = {k: v for k, v in settings.items() if k == "rotated" or str(v).startswith(TUNED)}
        for _, run in planned.runs:
            add(run, marks, name)
    return {
        run: [(marks, frozenset(names)) for _, (marks, names) in sorted(found[run].items())]
        or [({}, frozenset())]
        for run in results.runs
    }


def unfinished(results: Results, sweep: Sweep) -> list[Flat]:
    """The settings of its runs that have no score. Format 1 kept only a label for each."""

    def is_scored(run: str | None) -> bool:
        return run in results.runs and bool(results.evaluations.get(run or ""))

    if not sweep.planned:
        labels = [
            FORMAT_1_LABEL.fullmatch(text) for run, text in sweep.runs.items() if not is_scored(run)
        ]
        return [label.groupdict() | {"seed": int(label["seed"])} for label in labels if label]
    # A sweep is stored before its tuning and again after it.
    settled = {
        (digest(each.settings), seed): run
        for _, each in _planned(results)
        for seed, run in each.runs
        if each.search
    }
    return [
        each.settings | {"seed": seed}
        for each in sweep.planned
        for seed, run in each.runs
        if not is_scored(run or settled.get((digest(each.settings), seed)))
    ]
