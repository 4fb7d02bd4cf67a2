"""A whole report, computed once, for the terminal, the files and the page to show."""

from dataclasses import dataclass

import pandas as pd

from posbench.report import effects, notes, numeric, tables, views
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


def compile_report(study: Study, focus: str | None = None) -> Report:
    summary, ranking = tables.summary(study), tables.ranking(study)
    by_length, claims = tables.by_length(study), effects.claims(study)
    found = {"claims": claims, "ranking": ranking, "summary": summary, "by_length": by_length}
    shown = {
        "claims": views.claims(claims),
        "ranking": views.ranking(ranking),
        "summary": views.summary(study, summary),
        "by_length": views.by_length(study, summary, by_length),
    }
    if focus is not None:
        found["comparisons"] = effects.comparisons(study, focus)
        shown["comparisons"] = views.comparisons(found["comparisons"])
    if len(sweeps := numeric.sweeps(study, summary)):
        found["sweeps"], shown["sweeps"] = sweeps, views.sweeps(study, sweeps)
    if len(attention := _attention(study)):
        found["attention"], shown["attention"] = attention, views.attention(attention)
    remarks = notes.about_runs(study, summary) + notes.about_comparison(study, ranking)
    return Report(study, views.headline(ranking, summary), found, shown, remarks)
