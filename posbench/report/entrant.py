"""`--focus`: an entrant's score on each task, its errors, and the runs that would settle more."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from posbench.analysis.measures import LOSS
from posbench.analysis.study import Study
from posbench.analysis.variants import Key
from posbench.records import Sweep, flat, privacy, published
from posbench.report import views
from posbench.report.standing import Standing
from posbench.report.views import EMPTY, View

MOST_SEEDS = 100  # that a command is offered for


def _first_error(scores: pd.DataFrame) -> str:
    first, size = scores["first_error"].mean(), scores["answer_tokens"].mean()
    return EMPTY if pd.isna(first) else f"{first:.0f} of {size:.0f}"


def by_task(study: Study, summary: pd.DataFrame, by_length: pd.DataFrame, found: Standing) -> View:
    rivals, rows = summary[summary["variant"].isin(found.every_rival)], []
    for own in summary[summary["variant"] == found.subject].itertuples():
        is_loss = study.metric(own.task_setting) is LOSS
        measure = LOSS.unseen if is_loss else study.ranked_by
        others = rivals[rivals["task_setting"] == own.task_setting].dropna(subset=measure)
        best = others.sort_values(measure, ascending=is_loss, kind="stable").head(1)
        is_own = by_length["variant"] == found.subject
        scores = by_length[is_own & (by_length["task_setting"] == own.task_setting)]
        rows.append(
            {
                "task": f"{own.task_setting} (loss)" if is_loss else str(own.task_setting),
                "best rival": "".join(best["variant"].map(found.names)) or EMPTY,
                "its score": views.number(best[measure].mean()),
                found.name: views.number(getattr(own, measure)),
                "learned": EMPTY
                if pd.isna(own.seeds_learned)
                else f"{own.seeds_learned}/{own.seeds}",
                "first error": _first_error(scores[scores["length"] == scores["length"].max()]),
            }
        )
    note = "First error is the mean place of the first wrong token, at the longest length."
    has_errors = any(row["first error"] != EMPTY for row in rows)
    title = f"The {views.METRICS[study.ranked_by]} on each task"
    return views.of_rows(title, rows, 2, note=note if has_errors else "")


def first_errors(by_length: pd.DataFrame, subject: Key) -> list[View]:
    """For each task, at a spread of the lengths where some answer is wrong."""
    found = []
    wrong = by_length[by_length["variant"] == subject].dropna(subset="first_error")
    for task, scores in wrong.groupby("task_setting", sort=False):
        by = dict(list(scores.groupby("length")))
        row = {"length": "first wrong token"}
        row |= {str(length): _first_error(by[length]) for length in views.spread_of(sorted(by))}
        found.append(views.of_rows(f"{task}: the first error of {subject.label}", [row], task=task))
    return found


class MoreSeeds(NamedTuple):
    rival: str
    seeds: int | None  # None if it would take too many
    command: str


def _widest_sweep(study: Study, variant: Key) -> Sweep | None:
    """The one that ran this variant on the most tasks."""
    own = study.frame[study.frame["variant"] == variant]
    tasks = {
        name: {own.at[i, "task"] for i in own.index if name in study.entries[i].sweeps}
        for name in reversed(study.results.sweeps)
    }
    name = max(tasks, key=lambda each: len(tasks[each]), default=None)
    return study.results.sweeps[name] if name and tasks[name] else None


def _kept_words(sweep: Sweep) -> list[str]:
    """Its command, without the schemes, the seeds and what it reused."""
    words = sweep.command[: [*sweep.command, "--reuse"].index("--reuse")]
    return [w for w in words if w.partition("=")[0].lstrip("+").lower() not in ("scheme", "seed")]


def _seeds(study: Study, pair: Any) -> str:
    """Those that either variant has, and then new ones."""
    had = sorted(
        set(study.frame["seed"][study.frame["variant"].isin([pair.variant, pair.against])])
    )
    fresh = [seed for seed in range(pair.seeds_to_settle + len(had)) if seed not in had]
    seeds = sorted([*had, *fresh][: pair.seeds_to_settle])
    return f"range({len(seeds)})" if seeds[-1] < len(seeds) else ",".join(map(str, seeds))


def _own_folder(study: Study, variant: Key, places: list[Path]) -> Path | None:
    run = study.frame["run"][study.frame["variant"] == variant].iloc[0]
    holds_it = study.results.folders[run].parent.parent
    return next((place for place in places if place == holds_it), None)


def _command(study: Study, pair: Any, sweep: Sweep, places: list[Path]) -> str:
    first_rows = study.frame.drop_duplicates("variant").set_index("variant")
    schemes = dict.fromkeys(first_rows.at[each, "scheme"] for each in (pair.variant, pair.against))
    words = _kept_words(sweep)
    for key, value in pair.against.settings:  # such as the base of `rope base=500`
        is_option = key.startswith("scheme.") and not flat.is_mark(key) and not flat.is_tuned(value)
        if is_option and not any(word.startswith(f"{key}=") for word in words):
            words.append(f"{key}={flat.format_value(value)}")
    words += [f"scheme={','.join(schemes)}", f"seed={_seeds(study, pair)}"]
    if sweep.uses_config_dir:
        words += ["--config-dir", privacy.revealed(sweep.config_dir or "CONFIG_DIR")]
    own = _own_folder(study, pair.variant, places)
    words += ["--out", str(own or Path("results", sweep.experiment or "custom"))]
    for place in places:
        if place != own:
            words += ["--reuse", published.as_typed(place)]
    return shlex.join(["posbench", *words])


def more_seeds(study: Study, found: Standing, places: list[Path]) -> Iterator[MoreSeeds]:
    """For each unsettled rival, the one that takes the fewest seeds first."""
    if (sweep := _widest_sweep(study, found.subject)) is None:
        return
    unsettled = found.pairs[found.pairs["verdict"] == "unsettled"]
    for pair in unsettled.sort_values("seeds_to_settle", kind="stable").itertuples():
        rival = found.names[pair.against]
        if pd.isna(pair.seeds_to_settle) or pair.seeds_to_settle > MOST_SEEDS:
            yield MoreSeeds(rival, None, "")
        else:
            yield MoreSeeds(rival, pair.seeds_to_settle, _command(study, pair, sweep, places))
