"""A whole report, computed once, for the terminal, the files and the page to show."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from posbench.analysis import (
    claim_runs,
    comparisons,
    head_to_head,
    numeric,
    predictions,
    ranking,
    references,
    retrieval,
    scores,
    tuning,
    verdicts,
)
from posbench.analysis import paper as paper_table
from posbench.analysis.study import RANKED_APART, Study
from posbench.analysis.variants import Key
from posbench.errors import BadInput
from posbench.records.privacy import without_paths
from posbench.report import claim_views, notes, paper, ranking_views, style, views
from posbench.report import predictions as prediction_views
from posbench.report import retrieval as retrieval_views
from posbench.report.answer import Answer, answer
from posbench.report.standing import Standing
from posbench.report.views import View

NAMES = [
    *verdicts.COLUMNS,
    *("ranking", "paper_table", "summary", "by_length", "lengths", "by_step", "tuning", "sweeps"),
    *("head_to_head", "attention", "references", "comparisons", "retrieval", "by_depth"),
    "predictions",
]


@dataclass(frozen=True)
class Report:
    """Each part is computed when it is first asked for."""

    study: Study
    focused: str | None = None

    @cached_property
    def focus(self) -> list[Key]:
        return [] if self.focused is None else comparisons.focused(self.study, self.focused)

    @cached_property
    def _verdicts(self) -> dict[str, pd.DataFrame]:
        found = verdicts.tables(self.study.whole or self.study)
        for name in ("claims", "sensitivity"):
            found[name]["why"] = found[name]["why"].map(claim_views.why).astype(object)
        return found

    @cached_property
    def _made(self) -> dict[str, pd.DataFrame]:
        return {}

    def table(self, name: str) -> pd.DataFrame:
        if name not in self._made:
            self._made[name] = self._make(name)
        return self._made[name]

    def _make(self, name: str) -> pd.DataFrame:
        study = self.study
        if name in verdicts.COLUMNS:
            return self._verdicts[name]
        if name == "comparisons" and not self.focus:
            raise BadInput("The comparisons table needs a focus: the variant to compare.")
        makers: dict[str, Callable[[], pd.DataFrame]] = {
            "ranking": lambda: ranking.table(study, self.table("head_to_head")),
            "head_to_head": lambda: head_to_head.table(study),
            "paper_table": lambda: paper_table.table(study, self.table("summary"), self.names),
            "summary": lambda: scores.summary(study),
            "by_length": lambda: scores.by_length(study),
            "lengths": lambda: scores.lengths(study, self.table("by_length")),
            "by_step": lambda: scores.by_step(study),
            "by_depth": lambda: retrieval.by_depth(study),
            "retrieval": lambda: retrieval.table(study, self.table("by_length")),
            "tuning": lambda: tuning.table(study),
            "sweeps": lambda: numeric.sweeps(self.table("summary")),
            "attention": lambda: scores.attention(study),
            "references": lambda: references.table(study),
            "predictions": lambda: predictions.table(study, self.table("references")),
            "comparisons": lambda: comparisons.table(study, self.focus),
        }
        return makers[name]()

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """By file name. The empty ones are left out, but for `claims`."""
        made = {name: self.table(name) for name in NAMES if self.focus or name != "comparisons"}
        return {name: table for name, table in made.items() if len(table) or name == "claims"}

    @cached_property
    def views(self) -> dict[str, list[View]]:
        """By file name."""
        best_first = views.best_first(self.study, self.table("summary"))
        shown = {
            "paper_table": paper.view(self.study, self.table("paper_table")),
            "ranking": ranking_views.ranking(self.study, self.table("ranking")),
            "head_to_head": [ranking_views.against_each(self.standing.pairs)]
            if self.standing
            else [],
            "summary": views.summary(best_first),
            "retrieval": retrieval_views.tables(self.table("retrieval")),
            "by_depth": [],
            "predictions": prediction_views.tables(self.table("predictions")),
            "by_length": views.lengths(best_first, self.table("lengths"), with_spread=False),
            "lengths": views.lengths(best_first, self.table("lengths"), with_spread=True),
        }
        for name in self.tables.keys() - shown.keys():
            home = claim_views if name in verdicts.COLUMNS else views
            shown[name] = getattr(home, name)(self.study, self.tables[name])
        return {name: shown[name] for name in self.tables}

    @cached_property
    def names(self) -> dict[Key, str]:
        """Each variant's usual name, from the best variant down."""
        losses = self.table("summary").groupby("variant")["unseen_loss"].mean()
        ranked = self.table("ranking").join(losses, on="variant")
        by = [*RANKED_APART, self.study.ranked_by, "mrr", "unseen_loss"]
        ascending = [column in (*RANKED_APART, "unseen_loss") for column in by]
        ranked = ranked.sort_values(by, ascending=ascending, kind="stable")
        return {
            row.variant: views.labelled(row.variant, row.assisted) for row in ranked.itertuples()
        }

    @cached_property
    def colours(self) -> dict[Key, str]:
        return style.colours((self.study.whole or self.study).frame["variant"])

    @cached_property
    def standing(self) -> Standing | None:
        return Standing.of(self.tables, self.focus, self.names, self.study.ranked_by)

    @cached_property
    def claims(self) -> pd.DataFrame:
        """Those to show. Under a focus, only the ones that name it."""
        claims = self.tables["claims"]
        if not self.focus:
            return claims
        is_focus = self.study.frame["variant"].isin(self.focus)
        related = [
            (
                is_focus
                & (self.study.having(each.claim.group) | self.study.having(each.claim.against))
            ).any()
            for each in claim_runs.stated(self.study)
        ]
        return claims.loc[related]

    @cached_property
    def answer(self) -> Answer:
        return answer(self.study, self.tables, self.focus, self.standing, self.names)

    @cached_property
    def warnings(self) -> list[str]:
        """The notes that bear on every number, and so stand beside the answer."""
        return list(map(without_paths, notes.warnings(self.study)))

    @cached_property
    def notes(self) -> list[str]:
        return [
            *self.warnings,
            *notes.about_runs(self.study, self.table("summary")),
            *notes.about_comparison(self.study, self.table("ranking")),
            *notes.about_tuning(self.table("tuning")),
        ]


def compile_report(study: Study, focus: str | None = None) -> Report:
    """With its tables made, so that bad input is met before anything is written."""
    (report := Report(study, focus)).tables  # noqa: B018
    return report
