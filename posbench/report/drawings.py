"""Figures of curves: scores against the length, the step and a swept number."""

from itertools import zip_longest
from statistics import median_low
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from posbench.analysis.measures import LOSS, Metric
from posbench.report import curves
from posbench.report.curves import Chart, Shown
from posbench.report.words import METRICS

POSITION_BINS = 8  # within the training length


def _by_variant(table: pd.DataFrame, shown: Shown, x: str, y: str) -> curves.Seeds:
    own = table[table["variant"].isin(shown)]
    return {v: rows.pivot(index=x, columns="seed", values=y) for v, rows in own.groupby("variant")}


def _binned(scores: pd.DataFrame, trained: int) -> pd.DataFrame:
    """Single positions are too noisy to read.

    No bin straddles the training length, and each is drawn at its middle scored length.
    """
    size = max(1, trained // POSITION_BINS)
    bins = scores.groupby(["variant", "seed", (scores["length"] - trained - 1) // size])
    means = bins.agg(length=("length", median_low), loss=("loss", "mean"))
    return means.reset_index(["variant", "seed"]).reset_index(drop=True)


def against_length(scores: pd.DataFrame, metric: Metric, shown: Shown) -> Figure:
    trained = scores["train_length"].iloc[0]
    scores = scores[scores["variant"].isin(shown)]
    scores = _binned(scores, trained) if metric is LOSS else scores
    chart, longest = Chart(shown, metric.length_label, [metric.label]), scores["length"].max()
    (panel,), longest = chart.panels, max(longest, trained)
    if longest > 10 * trained:
        curves.log_scale(panel, "x", 1, longest)
    chart.curves(panel, _by_variant(scores, shown, "length", metric.score))
    panel.axvspan(0.5, trained, color="#000000", alpha=0.06, linewidth=0)
    panel.axvline(trained, color="#777777", linewidth=0.6)
    above: dict[str, Any] = {"transform": panel.get_xaxis_transform(), "va": "bottom"}
    panel.text(trained, 1.01, "trained", color="#555555", fontsize=7.5, ha="right", **above)
    panel.set_xlim(0.7, longest * 1.02)
    if metric is not LOSS:
        curves.accuracy_axis(panel)
    return chart.figure


def training(runs: pd.DataFrame, shown: Shown) -> Figure:
    chart, losses = Chart(shown, "step", ["training loss (nats)"]), {}
    for variant, own in runs[runs["variant"].isin(shown)].groupby("variant"):
        found = [record.curve for record in own["record"]]
        steps = max((curve.step for curve in found), key=len)  # a diverged run's is shorter
        seeds = pd.DataFrame(zip_longest(*(curve.loss for curve in found)), steps, dtype=float)
        losses[variant] = seeds.where(seeds > 0)
    # The axis is fitted to the means, less the first fall, which would flatten all the rest.
    later = (seeds.mean(axis=1).iloc[len(seeds) // 20 :] for seeds in losses.values())
    if len(means := pd.concat(later).dropna()):
        low, high = means.min(), means.max()
        margin = max(high / low, 1.1) ** 0.05
        curves.log_scale(chart.panels[0], "y", low, high)
        chart.panels[0].set_ylim(low / margin, high * margin)
    chart.curves(chart.panels[0], losses)
    chart.panels[0].set_xlim(left=0)
    return chart.figure


def _seen_and_unseen(shown: Shown, x: str, metric: Metric) -> tuple[Chart, list[tuple[Any, str]]]:
    chart = Chart(shown, x, [f"seen {metric.label}", f"unseen {metric.label}"])
    for panel in chart.panels if metric is not LOSS else []:
        curves.accuracy_axis(panel)
    return chart, list(zip(chart.panels, (metric.seen, metric.unseen), strict=True))


def against_step(steps: pd.DataFrame, metric: Metric, shown: Shown) -> Figure:
    chart, panels = _seen_and_unseen(shown, "step", metric)
    for panel, score in panels:
        chart.curves(panel, _by_variant(steps, shown, "step", score))
        panel.set_xlim(left=0)
    return chart.figure


def _against_number(chart: Chart, panel: Any, rows: pd.DataFrame, by: str, x: str, y: str) -> None:
    values = np.unique(rows[x].astype(float))
    if is_wide := values[0] > 0 and values[-1] >= 10 * values[0]:
        curves.log_scale(panel, "x", values[0], values[-1])
    chart.points(panel, dict(list(rows.sort_values(x).groupby(by))), x, y)
    gaps = np.diff(np.log(values) if is_wide else values)
    panel.xaxis.set_major_formatter(curves.PLAIN)
    if len(values) <= 6 and gaps.min(initial=np.inf) > gaps.sum() / 8:
        panel.set_xticks(values)
    elif not is_wide:
        panel.locator_params("x", integer=False)


def sweep(points: pd.DataFrame, metric: Metric, shown: Shown) -> Figure:
    chart, panels = _seen_and_unseen(shown, points["setting"].iloc[0], metric)
    for panel, score in panels:
        _against_number(
            chart, panel, points[points["series"].isin(shown)], "series", "value", score
        )
    return chart.figure


def tuning(trials: pd.DataFrame, setting: str, shown: Shown) -> Figure:
    """Where other settings are tuned too, each value stands at the best of its candidates."""
    trials, metric = trials[trials["variant"].isin(shown)], trials["metric"].iloc[0]
    ordered = trials.sort_values(["chosen", "score"], ascending=[False, metric != "unseen"])
    chart = Chart(shown, setting, [f"trials' {METRICS[metric]}"])
    (panel,), best = chart.panels, ordered.drop_duplicates(["variant", setting])
    _against_number(chart, panel, best, "variant", setting, "score")
    for line, variant in zip(list(panel.lines), chart.styles, strict=True):
        chosen = best[best["chosen"] & (best["variant"] == variant)]
        ring: dict[str, Any] = {"ms": 9, "mfc": "none", "mec": line.get_color(), "mew": 0.8}
        panel.plot(chosen[setting], chosen["score"], "o", transform=line.get_transform(), **ring)
    if metric == "unseen":
        curves.accuracy_axis(panel)
    return chart.figure


def first_errors(scores: pd.DataFrame, shown: Shown) -> Figure:
    chart = Chart(shown, "length", ["first wrong token of the answer"])
    (panel,), own = chart.panels, scores[scores["variant"].isin(shown)]
    chart.curves(panel, _by_variant(own, shown, "length", "first_error"))
    sizes = own.groupby("length")["answer_tokens"].mean().dropna()
    panel.plot(sizes.index, sizes, color="#bbbbbb", linewidth=0.8, zorder=1)
    panel.axvspan(0.5, own["train_length"].iloc[0], color="#000000", alpha=0.06, linewidth=0)
    panel.set(xlim=(0.7, None), ylim=(0, None))
    return chart.figure
