"""The tables as people read them: few columns, numbers rounded, intervals beside their means.

The terminal, the page and LaTeX all show these, so every cell is plain text.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from posbench.records.measures import LOSS, Metric
from posbench.records.variants import Key, spell
from posbench.report import tables
from posbench.report.study import Study
from posbench.report.tables import RANKED_APART, contested

EMPTY = "-"
SHOWN_LENGTHS = 9
MANY_SEEDS = 1000


@dataclass(frozen=True)
class View:
    title: str
    columns: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # how many, from the left, hold names rather than numbers


def number(value: Any, form: str = ".2f") -> str:
    return EMPTY if pd.isna(value) else format(value, form)


def interval(low: float, high: float, form: str = ".2f") -> str:
    return EMPTY if pd.isna(low) else f"[{low:{form}}, {high:{form}}]"


def labelled(variant: Key, assisted: bool) -> str:
    return f"{variant} (task-assisted)" if assisted else str(variant)


def _view(title: str, rows: list[dict[str, str]], text_columns: int = 1) -> View:
    """A column of intervals or of the paper's figures is left out when all of it is empty."""
    optional = ("95% interval", "paper", "learned")
    columns = [
        column
        for column in rows[0]
        if not column.endswith(optional) or any(row[column] != EMPTY for row in rows)
    ]
    return View(title, columns, [[row[column] for column in columns] for row in rows], text_columns)


def _learning(learned: Any, runs: int, seen: float) -> dict[str, str]:
    return {"learned": f"{'?' if pd.isna(learned) else learned}/{runs}", "seen": number(seen)}


def _scores(row: pd.Series, metric: Metric) -> dict[str, str]:
    if metric is LOSS:
        return {
            "seeds": f"{row['seeds'] - row['seeds_diverged']}/{row['seeds']}",
            "seen loss": number(row["seen_loss"], ".3f"),
            "unseen loss": number(row["unseen_loss"], ".3f"),
            "95% interval": interval(row["unseen_loss_low"], row["unseen_loss_high"], ".3f"),
        }
    return {
        **_learning(row["seeds_learned"], row["seeds"], row["seen"]),
        "unseen": number(row["unseen"]),
        "95% interval": interval(row["unseen_low"], row["unseen_high"]),
    }


def best_first(study: Study, summary: pd.DataFrame) -> list[tuple[Key, pd.DataFrame]]:
    table = summary.join(study.frame[["metric", "test"]])
    sound = 1 - table["seeds_diverged"] / table["seeds"]
    table = table.assign(whole=table["unseen"] * sound, sound=sound)
    by = ["assisted", "test", "whole", "sound", "unseen_loss"]
    ascending = [True, True, False, False, True]
    return [
        (task, rows.sort_values(by, ascending=ascending, kind="stable"))
        for task, rows in table.groupby("task_setting", sort=False)
    ]


def task_title(task: Key, train_length: int) -> str:
    is_said = "task.train_length" in dict(task.settings)
    return str(task) if is_said else f"{task}, trained to length {train_length}"


def summary(study: Study, table: pd.DataFrame) -> list[View]:
    views = []
    for task, variants in best_first(study, table):
        rows = []
        for _, row in variants.assign(capped=variants["reach_capped"].fillna(False)).iterrows():
            name = labelled(row["variant"], row["assisted"])
            name += f" ({row['seeds_diverged']} diverged)" if row["seeds_diverged"] else ""
            reach = number(row["reach"], "g") + "+" * bool(row["capped"])
            count = row["seeds_generalized"]
            share = EMPTY if pd.isna(count) else f"{count}/{row['seeds']}"
            extra = {} if row["metric"] is LOSS else {"generalized": share, "reach": reach}
            rows.append({"variant": name, **_scores(row, row["metric"]), **extra})
        views.append(_view(task_title(task, variants["train_length"].iloc[0]), rows))
    return views


def by_length(study: Study, table: pd.DataFrame) -> list[View]:
    """The mean over seeds, at the training length and a spread of the others."""
    views, tasks = [], dict(list(table.groupby("task_setting")))
    for task, variants in best_first(study, tables.summary(study)):
        first = variants.iloc[0]
        metric = first["metric"].score
        means = tasks[task].groupby(["variant", "length"])[metric].mean().unstack()
        lengths = [n for n in means.columns if n >= first["train_length"]] or list(means.columns)
        places = np.unique(np.geomspace(1, len(lengths), SHOWN_LENGTHS).round().astype(int))
        shown = lengths if len(lengths) <= SHOWN_LENGTHS else [lengths[i - 1] for i in places]
        rows = [
            {"variant": labelled(variant, assisted)}
            | {str(length): number(means.at[variant, length]) for length in shown}
            for variant, assisted in zip(variants["variant"], variants["assisted"], strict=True)
        ]
        views.append(_view(f"{task}: {metric.replace('_', ' ')} by length", rows))
    return views


def ranking(study: Study, table: pd.DataFrame) -> list[View]:
    views = []
    for (assisted, test), rivals in contested(table).groupby(RANKED_APART):
        title = "Ranking beyond the training length"
        title += ", task-assisted" * bool(assisted) + (f", {test}" if test.settings else "")
        rows = [
            {
                "variant": str(row.variant),
                **_learning(row.runs_learned, row.runs, row.seen),
                "mean 1/rank": number(row.mrr),
                "95% interval": interval(row.mrr_low, row.mrr_high),
                "paper": number(row.paper_mrr),
            }
            for row in rivals.itertuples()
        ]
        views.append(_view(title, rows))
    return views


def effect(row: Any) -> str:
    bounds = interval(row.effect_low, row.effect_high, "+.3f")
    return number(row.effect, "+.3f") + ("" if bounds == EMPTY else f" {bounds}")


def _seeds_needed(row: Any) -> str:
    if row.seeds_needed > MANY_SEEDS:
        return f"only over {MANY_SEEDS:,}"
    return f"{'about' if row.seeds > 1 else 'no fewer than'} {row.seeds_needed}"


def evidence(row: Any) -> str:
    """One claim's effect in words."""
    measured = f"{row.compared}: {row.metric} {effect(row)}, {row.seeds} seed(s)"
    parts = [measured if row.compared else "", row.why]
    if row.cells < row.cells_expected:
        parts.insert(0, f"{row.cells} of {row.cells_expected} cells are whole")
    if pd.notna(row.seeds_needed):
        parts.append(f"{_seeds_needed(row)} seeds would settle it")
    if pd.notna(row.survives) and pd.notna(row.effect_low):
        changes = f"the verdict changes without {row.changes_without}"
        parts.append("the verdict is the same without any one task" if row.survives else changes)
    if row.lead_rests_on:
        parts.append(f"the lead rests on {row.lead_rests_on}")
    if pd.notna(row.settings):
        parts.append(f"holds in {row.settings_held} of {row.settings} settings")
    return "; ".join(filter(None, parts))


def claims(study: Study, table: pd.DataFrame) -> list[View]:
    rows = [
        {"claim": row.claim, "verdict": row.verdict.replace("_", " "), "effect": effect(row)}
        for row in table.itertuples()
    ]
    return [_view("Claims", rows, 2)] if rows else []


def _verdicts(title: str, names: list[dict[str, str]], table: pd.DataFrame) -> View:
    rows = [
        own | {"verdict": row.verdict.replace("_", " "), "effect": effect(row)}
        for own, row in zip(names, table.itertuples(), strict=True)
    ]
    return _view(title, rows, len(rows[0]) - 1)


def leave_one_out(study: Study, table: pd.DataFrame) -> list[View]:
    return [
        _verdicts(f"Without each task: {claim}", [{"without": n} for n in rows["without"]], rows)
        for claim, rows in table.groupby("claim", sort=False)
    ]


def sensitivity(study: Study, table: pd.DataFrame) -> list[View]:
    views = []
    for (claim, setting), rows in table.groupby(["claim", "setting"], sort=False):
        held = (rows["verdict"] == "supported").sum()
        title = f"{claim} It holds in {held} of {len(rows)} settings."
        views.append(_verdicts(title, [{setting: value} for value in rows["value"]], rows))
    return views


def tuning(study: Study, table: pd.DataFrame) -> list[View]:
    views = []
    for (task, length, metric), tried in table.groupby(
        ["task_setting", "trial_length", "metric"], sort=False
    ):
        rows = [
            {
                "variant": labelled(row.variant, row.assisted),
                "candidate": row.candidate,
                "choice": "chosen" * row.chosen + ", at the edge" * row.at_edge,
                "learned": EMPTY
                if pd.isna(row.seeds_learned)
                else f"{row.seeds_learned}/{row.seeds}",
                "seen loss": number(row.seen_loss, ".2g" if metric == "unseen" else ".4g"),
            }
            | ({} if metric == "seen_loss" else {metric.replace("_", " "): number(row.score)})
            for row in tried.itertuples()
        ]
        views.append(_view(f"Tuning on {task}: trials trained to length {length}", rows, 3))
    return views


def choices(table: pd.DataFrame) -> list[str]:
    """What tuning chose and why, in words."""
    return [
        f"{row.variant} on {row.task_setting}: {row.candidate}, {row.why}."
        for row in table[table["chosen"]].itertuples()
    ]


def by_step(study: Study, table: pd.DataFrame) -> list[View]:
    """The mean over seeds, at a spread of the scored steps."""
    views = []
    for task, runs in table.groupby("task_setting", sort=False):
        metric = study.metric(task).unseen
        means = runs.groupby(["variant", "assisted", "step"])[metric].mean().unstack()
        places = np.unique(np.linspace(0, means.shape[1] - 1, SHOWN_LENGTHS).round().astype(int))
        rows = [
            {"variant": labelled(*name)}
            | {str(step): number(row[step]) for step in row.index[places]}
            for name, row in means.iterrows()
        ]
        views.append(_view(f"{task}: {metric.replace('_', ' ')} by step", rows))
    return views


def comparisons(study: Study, table: pd.DataFrame) -> list[View]:
    views = []
    for (variant, task), baselines in table.groupby(["variant", "task_setting"], sort=False):
        own = baselines.iloc[0]
        is_text, rows = own["metric"] == "unseen_loss", []
        for row in baselines.itertuples():
            learning = _learning(row.baseline_runs_learned, row.baseline_runs, row.baseline_seen)
            rows.append(
                {
                    "baseline": labelled(row.baseline, row.baseline_assisted),
                    **({} if is_text else learning),
                    "effect": number(row.effect, "+.2f"),
                    "95% interval": interval(row.effect_low, row.effect_high, "+.2f"),
                    "weights": f"{row.extra_weights:+,}",
                    "time": EMPTY if pd.isna(row.time_ratio) else f"{row.time_ratio:.2f}x",
                }
            )
        title = f"{labelled(variant, own['assisted'])} less each baseline on {task}: "
        learning = _learning(own["runs_learned"], own["runs"], own["seen"])
        scored = f"unseen (it learned {learning['learned']}, seen {learning['seen']})"
        views.append(_view(title + ("unseen loss" if is_text else scored), rows))
    return views


def sweeps(study: Study, table: pd.DataFrame) -> list[View]:
    views = []
    for (setting, task, series), points in table.groupby(["setting", "task_setting", "series"]):
        rows = []
        for _, row in points.iterrows():
            cost = {
                "rotated": str(row["rotated"]),
                "tables (KiB)": f"{row['table_bytes'] / 1024:.1f}",
            }
            extra = cost if points["table_bytes"].any() else {}
            rows.append({"value": spell(row["value"]), **_scores(row, study.metric(task)), **extra})
        title = f"{labelled(series, points['assisted'].any())} on {task}, by {setting}"
        views.append(_view(title, rows))
    return views


def attention(study: Study, table: pd.DataFrame) -> list[View]:
    return [
        _view(
            f"{task}: attention's divergence from NoPE of another seed, in nats",
            [
                {
                    "variant": labelled(row.variant, row.assisted),
                    "seeds": str(row.seeds),
                    "divergence": number(row.divergence, ".3f"),
                    "95% interval": interval(row.divergence_low, row.divergence_high, ".3f"),
                }
                for row in variants.sort_values("divergence").itertuples()
            ],
        )
        for task, variants in table.groupby("task_setting", sort=False)
    ]


def headline(ranking: pd.DataFrame, summary: pd.DataFrame) -> str:
    """The answer in a sentence: the first ranking that has a contest, or else the text losses."""
    for _, rivals in contested(ranking).groupby(RANKED_APART):
        top = rivals[rivals["mrr"] == rivals["mrr"].iloc[0]]
        first = top.iloc[0]
        if len(top) == len(rivals):
            return "No variant ranks above another beyond the training length."
        names = " and ".join(labelled(name, first["assisted"]) for name in top["variant"])
        verb = "ranks" if len(top) == 1 else "rank"
        basis = f"{first['tasks']} task(s) and {first['seeds']} seed(s)"
        if pd.isna(first["mrr_low"]):
            basis += ", with no interval"
        elif first["mrr_low"] <= rivals["mrr_high"].iloc[len(top) :].max():
            basis += "; its interval overlaps another's"
        if missed := (top["runs"] - top["runs_learned"]).sum():
            basis += f"; {missed} of its runs did not learn"
        return f"{names} {verb} first beyond the training length, on {basis}."
    losses = summary[summary["unseen"].isna()].dropna(subset="unseen_loss")
    same_test = losses.filter(["task_setting", "eval.lengths"]).drop_duplicates()
    if len(losses) > 1 and len(same_test) == 1:
        best = losses.sort_values(["unseen_loss", "variant"]).iloc[0]
        return f"{best['variant']} has the lowest mean loss beyond the training length."
    return ""
