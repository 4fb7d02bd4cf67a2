"""Figures of what `posbench eval --attention` recorded: maps, distances and divergence."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from posbench.analysis.variants import Key
from posbench.records import Attention, AttentionView
from posbench.report.canvas import Sketch
from posbench.report.contents import Report
from posbench.report.curves import Chart, Shown
from posbench.report.figures import BANDS, Sketcher
from posbench.terminal import printable

Seeds = dict[Key, list[Attention]]  # by variant
MOST_LAYERS = 3  # a deeper model's maps show this many, evenly spaced
MOST_MAPPED = 2  # variants on each task
SIDE = 2.6  # of a map, in inches
COLOURS = colormaps["Blues"].with_extremes(bad="white")


def _lengths(variants: Seeds, shown: Shown) -> list[int]:
    return sorted({view.length for variant in shown for view in variants[variant][0].views})


def _square(rows: list[list[int]]) -> list[list[float]]:
    return [[*own, *[np.nan] * (len(rows) - len(own))] for own in rows]


def _map(panel: Axes, view: AttentionView, layer: int, may_quote: bool) -> AxesImage:
    """A long example's map is pooled, and then has no token labels."""
    rows = view.maps[layer]
    image = panel.imshow(_square(rows), COLOURS, vmin=0, vmax=100, interpolation="none")
    labels = (
        list(map(printable, view.tokens)) if may_quote and len(view.tokens) == len(rows) else []
    )
    size = min(7, 72 * SIDE / len(rows) * 0.95)
    panel.set_xticks(range(len(labels)), labels, fontsize=size, rotation=90)
    panel.set_yticks(range(len(labels)), labels, fontsize=size)
    panel.tick_params(length=0, pad=1)
    if view.answer_start is not None and view.tokens:  # a pack may leave the tokens out
        edge = view.answer_start * len(rows) / len(view.tokens) - 0.5
        panel.axhline(edge, color="#d55e00", linewidth=0.7)
        panel.axvline(edge, color="#d55e00", linewidth=0.7)
    panel.set_title(f"length {view.length}, layer {layer}", fontsize=8)
    return image


def _maps(record: Attention, may_quote: bool) -> Figure:
    """A row for each layer and a column for each length, as wide as two columns of a paper."""
    depth = len(record.views[0].maps)
    layers = np.unique(np.linspace(0, depth - 1, MOST_LAYERS).round().astype(int))
    size = (0.9 + (SIDE + 0.35) * len(record.views), (SIDE + 0.55) * len(layers))
    figure = Figure(size, layout="constrained")
    panels = figure.subplots(len(layers), len(record.views), squeeze=False)
    for (layer, view), panel in zip(product(layers, record.views), panels.flat, strict=True):
        image = _map(panel, view, layer, may_quote)
    figure.colorbar(image, ax=panels, shrink=1 / len(layers), label="attention (%)")
    return figure


def _map_sketches(report: Report, task: Key, found: Seeds) -> Iterator[Sketch]:
    """For the focus and its best rival, or else for the best few."""
    rivals = [each for each in report.names if each in found and each not in report.focus]
    focus = [each for each in report.focus if each in found]
    for variant in [*focus, *rivals[:1]] if focus else rivals[:MOST_MAPPED]:
        name = report.names[variant]
        caption = (
            f"The sharpest head of each layer of {name}, on one example of {task}. Rows are "
            "queries and columns are keys. The orange lines mark the end of the prompt."
        )
        record = found[variant][0]
        may_quote = not report.study.results.runs[record.run].has_own_data
        stem, draw = f"attention-maps-{task}-{variant}", partial(_maps, record, may_quote)
        yield Sketch(
            stem, "maps", f"{task}: what {name} attends to", caption, draw, task, [variant]
        )


def _distances(variants: Seeds, shown: Shown) -> Figure:
    lengths = _lengths(variants, shown)
    chart = Chart(shown, "distance in tokens", [f"share at length {n}" for n in lengths])
    for panel, length in zip(chart.panels, lengths, strict=True):
        shares = {
            variant: pd.DataFrame(
                [v.distances for a in variants[variant] for v in a.views if v.length == length]
            ).T
            for variant in shown
        }
        chart.curves(panel, shares)
        panel.set_ylim(bottom=0)
    return chart.figure


def _divergence(variants: Seeds, shown: Shown) -> Figure:
    chart = Chart(shown, "layer", ["Jensen-Shannon divergence (nats)"])
    seeds = {name: pd.DataFrame([a.divergence for a in variants[name]]).T for name in shown}
    chart.curves(chart.panels[0], seeds)
    chart.panels[0].set_ylim(bottom=0)
    return chart.figure


def sketches(report: Report) -> Iterator[Sketch]:
    study, sketch = report.study, Sketcher(report)
    for task, runs in study.plain_runs().groupby("task_setting", sort=False):
        found: Seeds = {}
        for run, variant in zip(runs["run"], runs["variant"], strict=True):
            if record := study.results.attention_of(run):
                found.setdefault(variant, []).append(record)
        measured = {name: [a for a in seeds if a.divergence] for name, seeds in found.items()}
        yield from _map_sketches(report, task, found)
        kinds = {
            "distances": (
                _distances,
                found,
                "how far back the answer's tokens look",
                f"The share of attention by distance on {task}, over layers and heads. {BANDS}",
            ),
            "divergence": (
                _divergence,
                {name: seeds for name, seeds in measured.items() if seeds},
                "divergence from NoPE of another seed",
                f"Divergence on {task}. NoPE's own line, seed against seed, is the baseline.",
            ),
        }
        for kind, (draw, seeds, title, caption) in kinds.items():
            name, texts = f"attention-{kind}-{task}", (f"{task}: {title}", caption)
            if seeds:
                yield from sketch(
                    name, "attention", task, texts, list(seeds), partial(draw, seeds), 1
                )
