"""The ranking: by score, in tiers, with the mean reciprocal rank beside it."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from posbench.analysis import statistics
from posbench.analysis.measures import EXACT_MATCH
from posbench.analysis.scores import learning
from posbench.analysis.statistics import Estimate
from posbench.analysis.study import RANKED_APART, RANKED_BY, Study
from posbench.analysis.variants import Key


def scored_tasks(rivals: pd.DataFrame) -> list[Key]:
    """Those that most variants ran on, so that a new entrant changes nobody's score."""
    scored = rivals[rivals["metric"] == EXACT_MATCH].dropna(subset="score")
    counts = Counter(
        tuple(sorted(set(own))) for _, own in scored.groupby("variant")["task_setting"]
    )
    return list(max(counts, key=lambda tasks: (counts[tasks], len(tasks)), default=()))


def _mean_over_families(runs: pd.DataFrame, tasks: list[Key], measure: str) -> Estimate:
    """There is none for a variant that lacks a task, since the rest might flatter it."""
    runs = runs[runs["task_setting"].isin(tasks)]
    if not tasks or len(set(runs["task_setting"])) < len(tasks) or runs[measure].isna().any():
        return Estimate()
    table = runs.pivot(index="seed", columns="task_setting", values=measure)
    families = runs.groupby("task_setting")["family"].first()[table.columns]
    return statistics.score_estimate(table, list(families))


def ranked_cells(rivals: pd.DataFrame) -> pd.DataFrame:
    """1/rank, a column per variant, in the (task, seed) cells that all of them have.

    While there is no such cell, the variants with the fewest scores are left out.
    """
    rivals = rivals[~rivals["variant"].isin(rivals["variant"][rivals["sees_later"]])]
    scores = rivals.pivot(index=["task_setting", "seed"], columns="variant", values="standing")
    while not scores.empty and scores.dropna().empty:
        scores = scores.loc[:, scores.count() > scores.count().min()]
    scores = scores.dropna()
    if scores.empty:
        return pd.DataFrame(index=scores.index[:0])
    return pd.DataFrame(statistics.reciprocal_ranks(scores), scores.index, scores.columns)


def _paper_figure(study: Study, variant: Key, is_only_variant: bool) -> float:
    for sweep in study.results.sweeps.values():
        figures = (sweep.paper_ranking or {}).get("mrr", {})
        for name in [str(variant), variant.name] if is_only_variant else [str(variant)]:
            if name in figures:
                return figures[name]
    return np.nan


def _rows(study: Study, rivals: pd.DataFrame) -> list[dict[str, Any]]:
    cells, tasks, rows = ranked_cells(rivals), scored_tasks(rivals), []
    of_this_role = study.frame[study.frame["role"] == rivals["role"].iloc[0]]
    variant_counts = of_this_role.groupby("scheme")["variant"].nunique()
    for (variant, scheme), runs in rivals.groupby(["variant", "scheme"]):
        first = runs.iloc[0]
        ranks = cells[variant].unstack("task_setting") if variant in cells else pd.DataFrame()
        bounds = 1 / max(1, len(cells.columns)), 1
        mrr = statistics.rank_sample(ranks, bounds).interval().within(*bounds)
        is_only_variant = first["role"] == "main" and variant_counts[scheme] == 1
        row = {
            "variant": variant,
            "scheme": scheme,
            "assisted": first["assisted"],
            **mrr.columns("mrr"),
            "test": first["test"],
            "tasks": ranks.shape[1],
            "seeds": ranks.shape[0],
            **learning(runs),
            "paper_mrr": _paper_figure(study, variant, is_only_variant),
            "role": first["role"],
            "retrieval": first["retrieval"],
        }
        for measure in RANKED_BY:
            row |= _mean_over_families(runs, tasks, measure).columns(measure)
        rows.append(row)
    return rows


def _tiers(best_first: list[Key], pairs: pd.DataFrame) -> list[int]:
    """A tier ends where its best variant beats all that follow."""
    wins = pairs[(pairs["verdict"] == "better") & pairs["holds_among_all"]]
    beats = set(zip(wins["variant"], wins["against"], strict=True))
    tiers, tier, head = [], 1, 0
    for place in range(len(best_first)):
        if all((best_first[head], each) in beats for each in best_first[place:]):
            tier, head = tier + 1, place
        tiers.append(tier)
    return tiers


def table(study: Study, head_to_head: pd.DataFrame) -> pd.DataFrame:
    rows = [row for _, rivals in study.frame.groupby(RANKED_APART) for row in _rows(study, rivals)]
    found = pd.DataFrame(rows).round(dict.fromkeys(["mrr", *RANKED_BY], 10))
    order = [*RANKED_APART, study.ranked_by, "mrr", "variant"]
    ascending = [column not in (study.ranked_by, "mrr") for column in order]
    found = found.sort_values(order, ascending=ascending, ignore_index=True).assign(tier=None)
    for _, rivals in found.dropna(subset=study.ranked_by).groupby(RANKED_APART):
        pairs = head_to_head.merge(rivals[RANKED_APART].head(1))
        found.loc[rivals.index, "tier"] = _tiers(list(rivals["variant"]), pairs)
    return found.astype({"runs_learned": "Int64", "tier": "Int64"})


def contested(ranking: pd.DataFrame) -> pd.DataFrame:
    """The ranked variants that have a rival in their ranking."""
    ranked = ranking.dropna(subset=["score", "mrr"], how="all")
    return ranked[ranked.duplicated(RANKED_APART, keep=False)]
