"""What tuning tried, what it chose and why."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from posbench.analysis import choice
from posbench.analysis.study import CELL, Study
from posbench.analysis.variants import Key
from posbench.records import Search

NAMES = ["task", "variant", "train_length", "task_setting", "scheme", "assisted"]
COLUMNS = [
    *("task", "variant", "candidate", "score", "chosen", "at_edge", "why", "by", "metric"),
    *("seeds", "seeds_learned", "seen_loss", "trial_length", "trial_steps", "seconds"),
    *("full_length_runs", "full_length_learned", "full_length_seen"),
    *NAMES[2:],
]


def _candidates(search: Search) -> Iterator[dict[str, Any]]:
    for place, candidate in enumerate(search.candidates):
        is_chosen, trials = place == search.chosen, candidate.trials
        confirmations = candidate.confirmations
        yield {
            "candidate": choice.name(candidate),
            "score": choice.score(candidate, search.metric),
            "chosen": is_chosen,
            "at_edge": is_chosen and bool(choice.edges(search)),
            "why": search.why if is_chosen else "",
            "by": search.by,
            "metric": search.metric,
            "seeds": len(trials),
            "seeds_learned": None if trials[0].learned is None else choice.learned(trials),
            "seen_loss": choice.seen_loss(candidate),
            "trial_length": search.train_length,
            "trial_steps": search.steps,
            "seconds": sum(trial.seconds for trial in trials + confirmations),
            "full_length_runs": len(confirmations),
            "full_length_learned": choice.learned(confirmations),
            "full_length_seen": choice.full_length_seen(candidate) if confirmations else np.nan,
            **candidate.values,
        }


def table(study: Study) -> pd.DataFrame:
    """A choice that was made for every task stands once, under the tasks of its trials."""
    rows = []
    pooled: list[tuple[Key, Search]] = []
    for _, row in study.plain_runs().drop_duplicates(CELL).iterrows():
        search, names = row["entry"].search, dict(row[NAMES])
        if not search or (names["variant"], search) in pooled:
            continue
        if pool := search.pool:
            pooled.append((names["variant"], search))
            names = {**names, "task": pool, "task_setting": Key(pool), "train_length": None}
        rows += [{**names, **candidate} for candidate in _candidates(search)]
    values = sorted({key for row in rows for key in row} - set(COLUMNS))
    found = pd.DataFrame(rows, columns=COLUMNS + values).astype({"seeds_learned": "Int64"})
    return found.replace({"score": {np.inf: np.nan}, "seen_loss": {np.inf: np.nan}})
