"""Figures with a row for each variant: the heat map, the ranking, and others' scores."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from posbench.analysis.variants import Key
from posbench.report import canvas
from posbench.report.canvas import Sketch
from posbench.report.contents import Report
from posbench.report.style import Colours
from posbench.report.table import number
from posbench.report.words import METRICS

FEWEST_MAPPED, MOST_MAPPED = 5, 30  # variants in a heat map
PAPERS_FIGURES = " The paper's figures are at the right."


def _heat_map(scores: pd.DataFrame, label: str) -> Figure:
    """`scores` has a row for each variant, and a column for each task and then for all."""
    names = [canvas.fold(name, 26) for name in scores.index]
    headings = [canvas.fold(name, 22) for name in scores.columns]
    widest, tallest = (
        max(len(n) for e in own for n in e.splitlines()) for own in (names, headings)
    )
    row = 0.04 + 0.125 * max(name.count("\n") + 1 for name in names)
    width = max(canvas.WIDTH, 0.2 + canvas.LETTER * widest + 0.32 * len(headings))
    figure = Figure((width, 0.7 + canvas.LETTER * tallest + row * len(names)), layout="constrained")
    panel = figure.add_subplot()
    image = panel.imshow(scores, "Blues", vmin=0, vmax=1, aspect="auto")
    for (y, x), value in np.ndenumerate(scores.to_numpy()):
        look = {"color": "white" if value > 0.6 else "black", "size": 7}
        panel.text(x, y, number(value), look, ha="center", va="center")
    panel.axvline(len(headings) - 1.5, color="white", linewidth=3)
    panel.set_xticks(range(len(headings)), headings, rotation=90)
    panel.set_yticks(range(len(names)), names)
    panel.tick_params(length=0, labeltop=True, labelbottom=False)
    panel.spines[:].set_visible(False)
    figure.colorbar(image, location="bottom", aspect=30, pad=0.02, fraction=0.05, label=label)
    return figure


def _intervals(rows: pd.DataFrame, columns: list[str], x: str, colours: Colours) -> Figure:
    """`columns` name the mean, its interval's ends, and a paper's figure to print beside them."""
    labels = [canvas.fold(label, 24) for label in rows["label"]]
    lines = max(label.count("\n") + 1 for label in labels)
    height = 0.65 + len(labels) * (0.07 + 0.125 * lines)
    panel = (figure := Figure((canvas.WIDTH, height), layout="constrained")).add_subplot()
    for place, (variant, mean, low, high) in enumerate(rows[["variant", *columns[:3]]].values):
        panel.plot([low, high], [place, place], color=colours[variant])
        panel.plot(mean, place, "o", color=colours[variant], markersize=5.5, clip_on=False)
    panel.set_yticks(range(len(labels)), labels)
    lowest = np.nanmin([0, *rows[columns[:2]].min()])
    panel.set(xlim=(lowest, 1.03), ylim=(len(labels) - 0.5, -0.5), xlabel=x, xticks=[0, 0.5, 1])
    panel.grid(axis="x")
    if columns[3:] and rows[columns[3]].notna().any():
        beside = panel.secondary_yaxis("right")
        beside.set_yticks(range(len(labels)), list(map(number, rows[columns[3]])))
        beside.tick_params(length=0, labelcolor="#555555")
        beside.spines["right"].set_visible(False)
        panel.text(1.02, 1, "paper", color="#555555", transform=panel.transAxes, va="bottom")
    if "tier" in rows and columns[0] != "mrr":
        for last in np.flatnonzero(np.diff(rows["tier"].to_numpy(float)) > 0):
            panel.axhline(last + 0.5, color="#999999", linewidth=0.6, linestyle="--")
    return figure


def numbered(name: str, index: int) -> str:
    return f"{name}-{index + 1}" if index else name


def _heat_map_sketch(report: Report, rivals: pd.DataFrame) -> Iterator[Sketch]:
    measure, summary = report.study.ranked_by, report.study.main().cells()
    summary = summary[summary["retrieval"] == rivals["retrieval"].iloc[0]]
    by_task = report.table("summary").loc[summary.index].dropna(subset=measure)
    by_task = by_task.pivot(index="variant", columns="task_setting", values=measure)
    rivals = rivals[rivals["variant"].isin(by_task.index)]
    kept = rivals[(np.arange(len(rivals)) < MOST_MAPPED) | rivals["variant"].isin(report.focus)]
    scores = by_task.loc[kept["variant"]].dropna(axis=1, how="all")
    if len(scores) < FEWEST_MAPPED or scores.shape[1] < 2:
        return
    scores = scores.rename(index=report.names, columns=str)
    scores.insert(scores.shape[1], "all", kept[measure].to_numpy(), allow_duplicates=True)
    name = METRICS[measure]
    caption = f"The {name} past the training length, as the mean over seeds. "
    caption += "In the last column, task families weigh equally."
    if len(kept) < len(rivals):
        caption += f" {len(kept)} of {len(rivals)} variants are drawn."
    draw = partial(_heat_map, scores, name)
    yield Sketch(
        "heat-map", "heat_map", "Schemes by tasks", caption, draw, None, set(kept["variant"])
    )


def _rankings(report: Report) -> Iterator[Sketch]:
    measure, colours = report.study.ranked_by, report.colours
    scored = [each for each in report.standings if each.board.kind != "text" and len(each.means)]
    for place, standing in enumerate(scored):
        rows, view = standing.ranking.dropna(subset=measure), standing.table()
        rows = rows.assign(label=rows["variant"].map(report.names))
        variants: set[Key] = set(rows["variant"])
        if place == 0 and rows["role"].iloc[0] == "main":
            yield from _heat_map_sketch(report, rows)
        name = METRICS[measure]
        caption = f"The {name}, with task families weighted equally."
        if rows[f"{measure}_low"].notna().any():
            caption += " Bars are 95% intervals over seeds, and dashed lines part the tiers."
        draw = partial(
            _intervals, rows, [measure, f"{measure}_low", f"{measure}_high"], name, colours
        )
        yield Sketch(
            numbered("ranking", place), "ranking", view.title, caption, draw, None, variants
        )
        if rows["paper_mrr"].notna().any():
            by_rank = rows.sort_values("mrr", ascending=False)
            columns = ["mrr", "mrr_low", "mrr_high", "paper_mrr"]
            draw = partial(_intervals, by_rank, columns, "mean of 1/rank", colours)
            caption = f"The mean of 1/rank by unseen exact match.{PAPERS_FIGURES}"
            stem = numbered("mean-rank", place)
            yield Sketch(stem, "ranking", "Mean rank, beside the paper's", caption, draw)


def sketches(report: Report) -> Iterator[Sketch]:
    yield from _rankings(report)
    sources = report.table("references").groupby(["source", "metric"], sort=False)
    for place, ((_, metric), rows) in enumerate(sources):
        if metric == "perplexity":  # only its order compares
            continue
        labels = [
            f"{report.names[r.variant]}, {r.task_setting} at {r.lengths}" for r in rows.itertuples()
        ]
        columns, x = ["mean", "low", "high", "reference"], metric.replace("_", " ")
        draw = partial(_intervals, rows.assign(label=labels), columns, x, report.colours)
        title = report.views["references"][place].title
        caption = f"Means over seeds, with 95% intervals.{PAPERS_FIGURES}"
        yield Sketch(numbered("references", place), "references", title, caption, draw)
