"""Every variant against every rival, paired by task and seed."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from posbench.analysis import statistics
from posbench.analysis.measures import EXACT_MATCH, FEWEST_SEEDS, LEVEL_WITHIN, LOSS
from posbench.analysis.statistics import Estimate, Floats, Sample
from posbench.analysis.study import RANKED_APART, Study
from posbench.analysis.variants import Key

COLUMNS = [
    *("variant", "against", "effect", "effect_low", "effect_high", "tasks_low", "tasks_high"),
    *("wins", "losses", "verdict", "metric", "cells", "seeds", "families"),
    *("holds_among_all", "seeds_to_settle", *RANKED_APART),
]
OPPOSITE = {"better": "worse", "worse": "better"}


@dataclass(frozen=True)
class Scores:
    """One metric of some rivals."""

    metric: str
    tables: dict[Key, Floats]  # (seeds, tasks) each, with NaN where there is none
    families: np.ndarray  # of the tasks

    @classmethod
    def of(cls, runs: pd.DataFrame, metric: str) -> "Scores":
        runs = runs[~runs["sees_later"]].dropna(subset=metric)
        families = runs.groupby("task_setting")["family"].first()
        seeds, tables = sorted(set(runs["seed"])), {}
        for variant, own in runs.groupby("variant"):
            table = own.pivot(index="seed", columns="task_setting", values=metric)
            tables[variant] = table.reindex(index=seeds, columns=families.index).to_numpy(float)
        return cls(metric, tables, families.to_numpy(str))


def verdict(difference: Sample, is_loss: bool = False) -> str:
    effect = difference.interval()
    if difference.seeds >= FEWEST_SEEDS and round(abs(effect.mean), 10) < LEVEL_WITHIN:
        return "level"
    if not effect.excludes_zero:
        return "unsettled"
    return "better" if (effect.mean < 0 if is_loss else effect.mean > 0) else "worse"


def _compared(scores: Scores, first: Key, second: Key) -> tuple[dict[str, Any], Sample] | None:
    """On the tasks and seeds that both have."""
    if first not in scores.tables or second not in scores.tables:
        return None
    a, b, is_loss = scores.tables[first], scores.tables[second], scores.metric == LOSS.unseen
    is_shared = ~np.isnan(a - b)
    if not is_shared.any():
        return None
    tasks = is_shared.any(axis=0)
    a, b = (np.where(is_shared, each, np.nan)[:, tasks] for each in (a, b))
    families = list(scores.families[tasks])
    weights = statistics.family_weights(families)
    sample = statistics.difference(a * weights, b * weights, None if is_loss else (0, 1))
    effect, outcome = sample.interval(), verdict(sample, is_loss)
    leads = np.round(b - a if is_loss else a - b, statistics.DECIMALS)
    row = {
        "variant": first,
        "against": second,
        "over_seeds": effect,
        "over_families": statistics.over_families(a - b, families, weights, effect),
        "wins": int((leads > 0).sum()),
        "losses": int((leads < 0).sum()),
        "verdict": outcome,
        "metric": scores.metric,
        "cells": int(is_shared.sum()),
        "seeds": sample.seeds,
        "families": len(set(families)),
        "seeds_to_settle": statistics.seeds_to_settle(sample) if outcome == "unsettled" else None,
    }
    return row, sample


def _negated(effect: Estimate) -> Estimate:
    return Estimate(0 - effect.mean, 0 - effect.high, 0 - effect.low)


def _both_ways(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield row | row["over_seeds"].columns("effect") | row["over_families"].columns("tasks")
    yield {
        **row,
        **_negated(row["over_seeds"]).columns("effect"),
        **_negated(row["over_families"]).columns("tasks"),
        "variant": row["against"],
        "against": row["variant"],
        "wins": row["losses"],
        "losses": row["wins"],
        "verdict": OPPOSITE.get(row["verdict"], row["verdict"]),
    }


def table(study: Study) -> pd.DataFrame:
    """By the study's measure. Two that share only text are compared by their unseen loss."""
    rows: list[dict[str, Any]] = []
    for apart, rivals in study.frame.groupby(RANKED_APART):
        accuracies = Scores.of(rivals[rivals["metric"] == EXACT_MATCH], study.ranked_by)
        losses = Scores.of(rivals[rivals["metric"] == LOSS], LOSS.unseen)
        compared = []
        for pair in combinations(sorted(set(rivals["variant"])), 2):
            if found := _compared(accuracies, *pair) or _compared(losses, *pair):
                compared.append(found)
        holding = statistics.holding_together([sample for _, sample in compared])
        for (row, _), holds in zip(compared, holding, strict=True):
            row["holds_among_all"] = holds and row["verdict"] in OPPOSITE
            rows += _both_ways(row | dict(zip(RANKED_APART, apart, strict=True)))
    found = pd.DataFrame(rows, columns=COLUMNS).astype({"seeds_to_settle": "Int64"})
    return found.sort_values([*RANKED_APART, "variant", "against"], ignore_index=True)
