"""The ranking and the head-to-head table, as people read them."""

from typing import Any

import pandas as pd

from posbench.analysis.measures import LEVEL_WITHIN, LOSS
from posbench.analysis.ranking import contested, scored_tasks
from posbench.analysis.study import RANKED_APART, Study
from posbench.report.views import (
    EMPTY,
    METRICS,
    SOLVED,
    View,
    interval,
    labelled,
    number,
    of_rows,
)
from posbench.report.words import counted, listed

ROLES = {"main": "", "trial": "trials", "rescored": "scored again"}
MEANINGS = {
    "score": "The score is the unseen exact match, scaled so that guessing is 0.",
    "token_accuracy": "Token accuracy is the share of answer tokens that are right past the "
    "training length.",
}
TIERS = "The first of a tier beats every variant in the later tiers."
MEAN_RANK = "For mean 1/rank, the best on each task and seed gets 1, the next 1/2, and so on."
PAIRS = (
    "The first interval is over seeds, and holds on these tasks. The second is over task families, "
    f"for tasks like these. A gap under {LEVEL_WITHIN} is level. "
    "Wins and losses count pairs of runs."
)


def _row(row: Any, measure: str, has_tiers: bool) -> dict[str, str]:
    low, high = (getattr(row, f"{measure}_{end}") for end in ("low", "high"))
    return {
        "variant": row.variant.label,
        "tier": number(row.tier, "d") if has_tiers else EMPTY,
        METRICS[measure]: number(getattr(row, measure)),
        "95% interval": interval(low, high),
        "learned": f"{'?' if pd.isna(row.runs_learned) else row.runs_learned}/{row.runs}",
        "seen": number(row.seen),
        "mean 1/rank": number(row.mrr),
        "paper": number(row.paper_mrr),
    }


def _over_which_tasks(runs: pd.DataFrame) -> str:
    tasks, every = scored_tasks(runs), set(runs["task_setting"][runs["metric"] != LOSS])
    families = runs["family"][runs["task_setting"].isin(tasks)].nunique()
    text = f"It is over {counted(len(tasks), 'task')}"
    if tasks and len(tasks) < len(every):
        text = f"It is over {len(tasks)} of the {len(every)} tasks ({listed(tasks, 9)})"
    return (
        f"{text}, in {families} families that weigh equally."
        if 1 < families < len(tasks)
        else f"{text}."
    )


def ranking(study: Study, table: pd.DataFrame) -> list[View]:
    views, runs, measure = [], dict(list(study.frame.groupby(RANKED_APART))), study.ranked_by
    for group, rivals in contested(table).groupby(RANKED_APART):
        role, assisted, test, is_retrieval = group
        apart = ["by retrieval" if is_retrieval else "", ROLES[role]]
        apart += ["task-assisted" if assisted else "", str(test)]
        title = ", ".join(filter(None, ["Ranking beyond the training length", *apart]))
        has_tiers = bool(rivals[f"{measure}_low"].notna().any())
        rows = [_row(row, measure, has_tiers) for row in rivals.itertuples()]
        note = [MEANINGS[measure], _over_which_tasks(runs[group])]
        note += [TIERS, SOLVED, MEAN_RANK] if has_tiers else [SOLVED, MEAN_RANK]
        views.append(of_rows(title, rows, note=" ".join(note)))
    return views


def against_each(pairs: pd.DataFrame) -> View:
    """`pairs` are one variant's rows of `head_to_head`."""
    first = pairs.iloc[0]
    rows = [
        {
            "against": labelled(pair.against, pair.assisted),
            "verdict": pair.verdict,
            "difference": number(pair.effect, "+.2f"),
            "95% interval": interval(pair.effect_low, pair.effect_high, "+.2f"),
            "on like tasks": interval(pair.tasks_low, pair.tasks_high, "+.2f"),
            "wins": str(pair.wins),
            "losses": str(pair.losses),
        }
        for pair in pairs.itertuples()
    ]
    title = f"The {METRICS[first['metric']]} of {first['variant'].label} minus that of each rival"
    return of_rows(title, rows, 2, note=PAIRS)
