"""A whole report, computed once, for the terminal, the files and the page to show."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from posbench.errors import BadInput
from posbench.report import notes, numeric, tables, tuned, verdicts, views
from posbench.report.focus import comparisons
from posbench.report.statistics import estimate
from posbench.report.study import CELL, Study
from posbench.report.views import View


@dataclass(frozen=True)
class Report:
    study: Study
    headline: str
    tables: dict[str, pd.DataFrame]  # by file name
    views: dict[str, list[View]]  # likewise
    notes: list[str]


def _attention(study: Study) -> pd.DataFrame:
    runs = study.plain_runs().dropna(subset="divergence")
    names = ["task", "train_length", "task_setting", "variant", "scheme", "assisted"]
    rows = [
        [*seeds.iloc[0][names], len(seeds), *estimate(seeds["divergence"])]
        for _, seeds in runs.groupby(CELL, sort=False)
    ]
    return pd.DataFrame(
        rows, columns=[*names, "seeds", "divergence", "divergence_low", "divergence_high"]
    )


TABLES: dict[str, Callable[[Study], pd.DataFrame]] = {
    "ranking": tables.ranking,
    "summary": tables.summary,
    "by_length": tables.by_length,
    "by_step": tables.by_step,
    "tuning": tuned.table,
    "sweeps": lambda study: numeric.sweeps(tables.summary(study)),
    "attention": _attention,
}
NAMES = [*verdicts.COLUMNS, *TABLES, "comparisons"]


def table(study: Study, name: str, focus: str | None = None) -> pd.DataFrame:
    if name in verdicts.COLUMNS:
        return verdicts.tables(study)[name]
    if name in TABLES:
        return TABLES[name](study)
    if focus is None:
        raise BadInput("The comparisons table needs a focus: the variant to compare.")
    return comparisons(study, focus)


def compile_report(study: Study, focus: str | None = None) -> Report:
    made = verdicts.tables(study) | {name: make(study) for name, make in TABLES.items()}
    found = {name: table for name, table in made.items() if len(table) or name == "claims"}
    if focus is not None:
        found["comparisons"] = comparisons(study, focus)
    summary, ranking = found["summary"], found["ranking"]
    shown = {name: getattr(views, name)(study, table) for name, table in found.items()}
    remarks = notes.about_runs(study, summary) + notes.about_comparison(study, ranking)
    remarks += notes.about_tuning(study, made["tuning"])
    return Report(study, views.headline(ranking, summary), found, shown, remarks)
