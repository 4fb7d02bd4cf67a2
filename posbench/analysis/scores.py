"""The tables of scores. Their columns are a public contract."""

from typing import Any

import numpy as np
import pandas as pd

from posbench.analysis.measures import GENERALIZED, LOSS
from posbench.analysis.statistics import Estimate, estimate
from posbench.analysis.study import CELL, DIVERGENCES, RANKED_BY, Study
from posbench.records import RUN_ID

RUN_COLUMNS = ["run", "task", "train_length", "variant", "scheme", "positions", "extension", "seed"]
SCORE_COLUMNS = ["status", "examples", "exact_match", "token_accuracy", "loss"]
LATER_COLUMNS = ["first_error", "answer_tokens", "text_loss"]
BY_LENGTH = [*RUN_COLUMNS, "length", "is_seen", *SCORE_COLUMNS]
STEP_SCORES = ["seen", "unseen", "seen_loss", "unseen_loss"]


def by_length(study: Study) -> pd.DataFrame:
    stored = SCORE_COLUMNS + LATER_COLUMNS
    scores = pd.DataFrame(
        [
            (index, score.length, *(getattr(score, column) for column in stored))
            for index, evaluation in study.frame["evaluation"].items()
            for score in evaluation.scores
        ],
        columns=["index", "length", *stored],
    ).astype(dict.fromkeys(stored[2:], float))
    extra = ["task_setting", "assisted", *study.added]
    table = scores.join(study.frame[[*RUN_COLUMNS, *extra, "shortest_trained"]], on="index")
    table["is_seen"] = table["length"].between(table["shortest_trained"], table["train_length"])
    return table[BY_LENGTH + LATER_COLUMNS + extra].assign(run_id=RUN_ID + table["run"])


def lengths(study: Study, scores: pd.DataFrame) -> pd.DataFrame:
    """The spread over seeds at each length of `by_length`."""
    metrics = {row.task_setting: row.metric.score for row in study.cells().itertuples()}
    scores = scores.assign(metric=scores["task_setting"].map(metrics))
    values = scores["loss"].where(scores["metric"] == LOSS.score, scores["exact_match"])
    keys = ["task", "variant", "length", "metric", "train_length", "task_setting", "assisted"]
    seeds = values.groupby([scores[key] for key in keys], sort=False)
    spread = seeds.agg(
        mean="mean", sd="std", min="min", max="max", seeds="size", seeds_scored="count"
    )
    return spread.round(10).reset_index()[[*keys[:4], *spread, *keys[4:]]]


def by_step(study: Study) -> pd.DataFrame:
    rows = [
        [index, point.step, *(getattr(point, column) for column in STEP_SCORES)]
        for index, evaluation in study.frame["evaluation"].items()
        for point in study.results.steps(evaluation)
    ]
    steps = pd.DataFrame(rows, columns=["index", "step", *STEP_SCORES])
    extra = ["train_length", "task_setting", "scheme", "assisted", *study.added]
    names = ["run", "task", "variant", "seed"]
    table = study.frame[names + extra].join(steps.set_index("index"), how="inner")
    table = table[[*names, "step", *STEP_SCORES, *extra]].reset_index(drop=True)
    return table.astype(dict.fromkeys(STEP_SCORES, float)).assign(run_id=RUN_ID + table["run"])


def attention(study: Study) -> pd.DataFrame:
    runs = study.plain_runs().dropna(subset="divergence")
    names = ["task", "train_length", "task_setting", "variant", "scheme", "assisted"]
    rows = [
        [*seeds.iloc[0][names], len(seeds), *(x for n in DIVERGENCES for x in estimate(seeds[n]))]
        for _, seeds in runs.groupby(CELL, sort=False)
    ]
    estimates = [name + end for name in DIVERGENCES for end in ("", "_low", "_high")]
    return pd.DataFrame(rows, columns=[*names, "seeds", *estimates])


def _reach(seeds: pd.DataFrame) -> dict[str, Any]:
    """The median is capped if it would move were the capped seeds to go on."""
    known = seeds["reach"].notna().to_numpy()
    if not known.any():
        return {"reach": np.nan, "reach_capped": pd.NA}
    reach = seeds["reach"].to_numpy()[known]
    capped = seeds["reach_capped"].to_numpy(bool, na_value=False)[known]
    median = np.median(reach)
    return {"reach": median, "reach_capped": np.median(np.where(capped, np.inf, reach)) > median}


def learning(runs: pd.DataFrame) -> dict[str, Any]:
    """What has to stand beside an unseen score for it to mean anything."""
    learned = runs["learned"].sum() if runs["learned"].notna().all() else pd.NA
    return {"runs": len(runs), "runs_learned": learned, "seen": runs["seen"].mean()}


def _generalized(seeds: pd.DataFrame) -> Any:
    return (seeds["score"] >= GENERALIZED).sum() if seeds["score"].notna().any() else pd.NA


def _summary_row(seeds: pd.DataFrame) -> dict[str, Any]:
    unseen = estimate(seeds["unseen"], (0, 1))
    row = {
        **{key.replace("runs", "seeds"): value for key, value in learning(seeds).items()},
        "unseen": unseen.mean,
        "unseen_low": unseen.low,
        "unseen_high": unseen.high,
        "unseen_min": seeds["unseen"].min(),
        "unseen_max": seeds["unseen"].max(),
        "seen_loss": seeds["seen_loss"].mean(),
        "unseen_loss": seeds["unseen_loss"].mean(),
        **_reach(seeds),
        "seeds_diverged": seeds["diverged"].sum(),
        "spikes": seeds["spikes"].mean(),
    }
    for loss in ("seen_loss", "unseen_loss"):
        _, row[f"{loss}_low"], row[f"{loss}_high"] = estimate(seeds[loss]).within(0, np.inf)
    return row


def _further_estimates(seeds: pd.DataFrame) -> dict[str, Any]:
    row: dict[str, Any] = estimate(seeds["loss_rise"]).columns("loss_rise")
    for measure in RANKED_BY:
        has_all = seeds[measure].notna().all()
        found = estimate(seeds[measure], (0, 1)) if has_all else Estimate()
        row |= found.columns(measure)
    return row | {"family": seeds["family"].iloc[0]}


def summary(study: Study) -> pd.DataFrame:
    """Indexed like `study.cells()`."""
    groups = study.frame.groupby(CELL, sort=False)
    cells = study.cells()
    numbers = pd.DataFrame([_summary_row(seeds) for _, seeds in groups], index=cells.index)
    numbers = numbers.astype({"seeds_learned": "Int64", "reach_capped": "boolean"})
    names = ["task", "train_length", "variant", "scheme", "assisted"]
    extra = ["task_setting", "positions", "extension", "rotated", "table_bytes"]
    generalized = pd.Series([_generalized(seeds) for _, seeds in groups], cells.index, "Int64")
    further = pd.DataFrame([_further_estimates(seeds) for _, seeds in groups], cells.index)
    later = {"seeds_generalized": generalized, **cells[study.added], **further}
    return pd.concat([cells[names], numbers, cells[extra]], axis=1).assign(**later)
