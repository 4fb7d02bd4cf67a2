"""Figures of the scores: against length, the ranking, training curves and numeric sweeps."""

from collections.abc import Iterator
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from posbench.records.measures import LOSS, Metric
from posbench.records.variants import Key
from posbench.report import canvas, views
from posbench.report.canvas import Sketch
from posbench.report.contents import Report
from posbench.report.study import Study
from posbench.report.style import Style, styles
from posbench.report.tables import contested

Styles = dict[Key, Style]
POSITION_BINS = 8  # within the training length
PLAIN = FuncFormatter(lambda value, _: f"{value:g}")


def _seeds_and_mean(panel: Axes, seeds: pd.DataFrame, style: Style) -> Line2D:
    """`seeds` has the x values as its index and a column per seed."""
    x = seeds.index.to_numpy(float)
    if seeds.shape[1] > 1:
        each = [np.column_stack([x, y]) for y in seeds.to_numpy(float).T]
        panel.add_collection(LineCollection(each, colors=style.colour, linewidths=0.6, alpha=0.35))
    return _mean(panel, seeds, style)


def _range_and_mean(panel: Axes, seeds: pd.DataFrame, style: Style) -> Line2D:
    low, high = seeds.min(axis=1), seeds.max(axis=1)
    panel.fill_between(seeds.index, low, high, color=style.colour, alpha=0.15, linewidth=0)
    return _mean(panel, seeds, style)


def _mean(panel: Axes, seeds: pd.DataFrame, style: Style) -> Line2D:
    x, y = seeds.index.to_numpy(float), seeds.mean(axis=1).to_numpy()
    return panel.plot(x, y, **style.line(), markevery=max(1, len(x) // 12))[0]


def _binned(scores: pd.DataFrame, trained: int) -> pd.DataFrame:
    """Single positions are too noisy to read. No bin straddles the training length."""
    size = max(1, trained // POSITION_BINS)
    bins = scores.groupby(["variant", "seed", (scores["length"] - trained - 1) // size])
    means = bins[["length", "loss"]].mean()
    return means.reset_index(["variant", "seed"]).reset_index(drop=True)


def _against_length(scores: pd.DataFrame, order: pd.DataFrame, look: Styles) -> Figure:
    first = order.iloc[0]
    trained, metric = first["train_length"], first["metric"]
    scores = _binned(scores, trained) if metric is LOSS else scores
    groups = canvas.in_panels(list(order["variant"]))
    title = views.task_title(first["task_setting"], trained)
    figure, axes = canvas.panels(len(groups), title, metric.length_label, [metric.label])
    by_variant, assisted = (
        dict(list(scores.groupby("variant"))),
        set(order["variant"][order["assisted"]]),
    )
    longest = max(scores["length"].max(), trained)
    for panel, variants in zip(axes, groups, strict=True):
        lines = {
            views.labelled(variant, variant in assisted): _seeds_and_mean(
                panel,
                by_variant[variant].pivot(index="length", columns="seed", values=metric.score),
                look[variant],
            )
            for variant in variants
        }
        canvas.legend(panel, lines)
        if longest > 10 * trained:
            panel.set_xscale("log")
            panel.xaxis.set(major_formatter=PLAIN, minor_formatter=NullFormatter())
        else:
            panel.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        panel.axvspan(0.5, trained, color="#000000", alpha=0.06, linewidth=0)
        panel.axvline(trained, color="#777777", linewidth=0.8, linestyle="--")
        place: dict[str, Any] = {
            "transform": panel.get_xaxis_transform(),
            "ha": "right",
            "va": "bottom",
        }
        panel.text(trained, 1, "trained", color="#555555", fontsize=8, **place)
        panel.set_xlim(0.7, longest * 1.02)
        if metric is not LOSS:
            panel.set_ylim(-0.03, 1.03)
        elif (losses := scores["loss"].dropna()).size:
            panel.set_ylim(losses.min() * 0.95, losses.max() * 1.03)
    return figure


def _curves(study: Study, runs: pd.DataFrame, look: Styles) -> Figure:
    groups = canvas.in_panels(list(runs["variant"].unique()))
    title = f"{runs['task_setting'].iloc[0]}: training loss"
    figure, axes = canvas.panels(len(groups), title, "step", ["loss (nats)"])
    for panel, variants in zip(axes, groups, strict=True):
        lines = {}
        for variant in variants:
            own = runs[runs["variant"] == variant]
            curves = [study.records[index][0].curve for index in own.index]
            longest = max((curve.step for curve in curves), key=len)  # a diverged run's is shorter
            seeds = pd.DataFrame(
                zip_longest(*(curve.loss for curve in curves)), longest, dtype=float
            )
            name = views.labelled(variant, own["assisted"].any())
            lines[name] = _range_and_mean(panel, seeds.where(seeds > 0), look[variant])
        canvas.legend(panel, lines)
        if any(np.size(line.get_xydata()) for line in lines.values()):
            panel.set_yscale("log")
            low, high = panel.get_ylim()
            panel.yaxis.set_major_formatter(PLAIN)
            if high > 20 * low:
                panel.minorticks_off()
            else:
                panel.yaxis.set_minor_formatter(PLAIN)
    return figure


def _against_step(steps: pd.DataFrame, metric: Metric, look: Styles) -> Figure:
    groups = canvas.in_panels(list(steps["variant"].unique()))
    title = f"{steps['task_setting'].iloc[0]}: scores during training"
    labels = [f"seen {metric.label}", f"unseen {metric.label}"]
    figure, axes = canvas.panels(2 * len(groups), title, "step", labels)
    for index, panel in enumerate(axes):
        lines = {}
        for variant in groups[index // 2]:
            own = steps[steps["variant"] == variant]
            seeds = own.pivot(
                index="step", columns="seed", values=(metric.seen, metric.unseen)[index % 2]
            )
            name = views.labelled(variant, own["assisted"].any())
            lines[name] = _seeds_and_mean(panel, seeds, look[variant])
        canvas.legend(panel, lines)
        panel.set_xlim(left=0)
        if metric is not LOSS:
            panel.set_ylim(-0.03, 1.03)
    return figure


def _ranking(ranked: pd.DataFrame, look: Styles) -> Figure:
    names = [
        canvas.fold(views.labelled(row.variant, row.assisted), 42) for row in ranked.itertuples()
    ]
    pitch = 0.14 + 0.14 * max(name.count("\n") + 1 for name in names)
    height = 1.1 + pitch * len(names)
    left = 0.04 + 0.0088 * max(len(line) for name in names for line in name.splitlines())
    figure = Figure(figsize=(8, height))
    figure.subplots_adjust(left, 0.55 / height, 0.97, 1 - 0.45 / height)
    panel = figure.subplots()
    rankings = list(zip(ranked["assisted"], ranked["test"], strict=True))
    for place, row in enumerate(ranked.itertuples()):
        style = look[row.variant]
        panel.plot([row.mrr_low, row.mrr_high], [place, place], color=style.colour)
        panel.plot(row.mrr, place, color=style.colour, marker=style.marker, markersize=7)
        if place and rankings[place] != rankings[place - 1]:
            panel.axhline(place - 0.5, color="#777777", linewidth=0.8)
    if ranked["paper_mrr"].notna().any():
        tick: dict[str, Any] = {"color": "#555555", "markersize": 13, "markeredgewidth": 1.5}
        panel.plot(ranked["paper_mrr"], range(len(names)), "|", label="paper", **tick)
        panel.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    panel.set_yticks(range(len(names)), names)
    panel.set(xlim=(0, 1.03), ylim=(len(names) - 0.5, -0.5), xlabel="mean of 1/rank")
    panel.set_title("Ranking beyond the training length", loc="left")
    panel.grid(axis="x", color="#e6e6e6")
    return figure


def _sweep(points: pd.DataFrame, metric: Metric, look: Styles) -> Figure:
    setting, task = points["setting"].iloc[0], points["task_setting"].iloc[0]
    labels = [f"seen {metric.label}", f"unseen {metric.label}"]
    groups = canvas.in_panels(list(points["series"].unique()))
    figure, axes = canvas.panels(2 * len(groups), f"{task}, by {setting}", setting, labels)
    values = points["value"].astype(float)
    for index, panel in enumerate(axes):
        score, lines = (metric.seen, metric.unseen)[index % 2], {}
        for name in groups[index // 2]:
            own = points[points["series"] == name]
            style, x = look[own["variant"].iloc[0]], own["value"].astype(float)
            label = views.labelled(name, own["assisted"].any())
            lines[label] = panel.plot(x, own[score], **style.line())[0]
            if f"{score}_low" in own:
                panel.vlines(x, own[f"{score}_low"], own[f"{score}_high"], style.colour, lw=0.8)
        canvas.legend(panel, lines)
        if values.min() > 0 and values.max() >= 10 * values.min():
            panel.set_xscale("log")
            panel.minorticks_off()
        panel.xaxis.set_major_formatter(PLAIN)
        if values.nunique() <= 5 or panel.get_xscale() == "log":
            panel.set_xticks(values.unique())
        if metric is not LOSS:
            panel.set_ylim(-0.03, 1.03)
    return figure


def sketches(report: Report) -> Iterator[Sketch]:
    study, tables = report.study, report.tables
    look = styles(study.frame)
    if report.views["ranking"]:
        caption = "Mean reciprocal rank of the unseen score, with 95% intervals over seeds."
        ranked = contested(tables["ranking"])
        yield Sketch("ranking", "ranking", caption, partial(_ranking, ranked, look))

    scores = dict(list(tables["by_length"].groupby("task_setting")))
    for task, order in views.best_first(study, tables["summary"]):
        what = study.metric(task).by_length
        caption = f"{what} on {task}. Thin lines are seeds; the training range is shaded."
        draw = partial(_against_length, scores[task], order, look)
        yield Sketch(f"length-{task}", "summary", caption, draw)
    for task, runs in study.plain_runs().groupby("task_setting", sort=False):
        caption = f"Training loss on {task}. Bands span the seeds."
        yield Sketch(f"training-{task}", "training", caption, partial(_curves, study, runs, look))
    for task, steps in tables["by_step"].groupby("task_setting") if "by_step" in tables else []:
        caption = f"Seen and unseen scores on {task} during training. Thin lines are seeds."
        draw = partial(_against_step, steps, study.metric(task), look)
        yield Sketch(f"steps-{task}", "training", caption, draw)

    swept = tables["sweeps"].groupby(["setting", "task_setting"]) if "sweeps" in tables else []
    for (setting, task), points in swept:
        caption = f"Scores on {task} against {setting}, with 95% intervals where there are any."
        draw = partial(_sweep, points, study.metric(task), look)
        yield Sketch(f"sweep-{setting}-{task}", "sweeps", caption, draw)
