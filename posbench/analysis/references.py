"""Scores that others have published, beside those of the same scheme, task and lengths here."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from posbench.analysis.statistics import estimate
from posbench.analysis.study import CELL, Study
from posbench.config.claims import Reference
from posbench.records import Evaluation, Run, digest

COLUMNS = [
    *("task", "variant", "metric", "lengths", "reference", "mean", "low", "high", "seeds"),
    *("tolerance", "matches", "source", "task_setting", "scheme", "train_length", "size"),
]


def _mean(values: list[float | None]) -> float:
    return float(np.array(values or [None], dtype=float).mean())


def _score(reference: Reference, run: Run, scored: Evaluation) -> float:
    """NaN unless every length in the range has a score."""
    low, high = reference.between or (run.seen_lengths[-1] + 1, np.inf)
    scores = [score for score in scored.scores if low <= score.length <= high]
    if reference.metric == "perplexity":
        return float(np.exp(_mean([score.text_loss or score.loss for score in scores])))
    return _mean([getattr(score, reference.metric) for score in scores])


def _rows(study: Study, reference: Reference, sweeps: set[str]) -> Iterator[dict[str, Any]]:
    """Only the runs of the sweeps that state it, since another's may have another protocol."""
    is_own = study.listed_by(sweeps) & ~study.frame["departs"] & ~study.frame["superseded"]
    frame = study.frame.assign(size=study.sizes())
    for scheme, theirs in reference.scores.items():
        runs = frame[is_own & study.having(reference.where | {"scheme": scheme})]
        for _, seeds in runs.groupby(CELL, sort=False):
            scores = np.array([_score(reference, *study.records[i]) for i in seeds.index])
            ours = estimate(scores, None if reference.metric == "perplexity" else (0, 1))
            is_judged = reference.tolerance and not np.isnan(ours.mean)
            is_near = round(abs(ours.mean - theirs), 10) <= (reference.tolerance or 0)
            yield {
                **seeds.iloc[0][
                    ["task", "variant", "task_setting", "scheme", "train_length", "size"]
                ],
                **reference.model_dump(include={"metric", "tolerance", "source"}),
                **dict(zip(("mean", "low", "high"), ours, strict=True)),
                "lengths": " to ".join(map(str, dict.fromkeys(reference.between or ["unseen"]))),
                "reference": theirs,
                "seeds": np.isfinite(scores).sum(),
                "matches": is_near and np.isfinite(scores).all() if is_judged else pd.NA,
            }


def table(study: Study) -> pd.DataFrame:
    stated: dict[str, tuple[Reference, set[str]]] = {}
    for name, sweep in study.results.sweeps.items():
        for values in sweep.references:
            reference = Reference.parse(values, "a stored reference")
            stated.setdefault(digest(values), (reference, set()))[1].add(name)
    rows = [row for each in stated.values() for row in _rows(study, *each)]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"tolerance": float, "matches": "boolean"})
