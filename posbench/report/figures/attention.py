"""Attention maps, from what `posbench eval --attention` recorded."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from posbench.records import Attention, AttentionView
from posbench.report.contents import Report
from posbench.report.figures.sketch import Sketch
from posbench.terminal import printable

MOST_LAYERS = 3  # a deeper model's maps show this many, evenly spaced
MOST_VARIANTS = 2  # on each task
SIDE = 2.6  # of a map, in inches


def _has_prompt(view: AttentionView) -> bool:
    return bool(view.answer_start and view.tokens)  # a pack may leave the tokens out


def _map(axes: Axes, view: AttentionView, layer: int, may_quote: bool) -> None:
    """A long example's map is pooled, and then has no token labels."""
    rows = view.maps[layer]
    square = [[*own, *[np.nan] * (len(rows) - len(own))] for own in rows]
    axes.imshow(square, "Blues", vmin=0, vmax=100, interpolation="none")
    tokens = view.tokens if may_quote and len(view.tokens) == len(rows) else []
    labels, size = list(map(printable, tokens)), min(7, 72 * SIDE / len(rows) * 0.95)
    axes.set_xticks(range(len(labels)), labels, fontsize=size, rotation=90)
    axes.set_yticks(range(len(labels)), labels, fontsize=size)
    axes.tick_params(length=0, pad=1)
    if view.answer_start and _has_prompt(view):
        edge = view.answer_start * len(rows) / len(view.tokens) - 0.5
        axes.axhline(edge, color="#d55e00", linewidth=0.7)
        axes.axvline(edge, color="#d55e00", linewidth=0.7)
    axes.set_title(f"length {view.length}, layer {layer}", fontsize=8)


def _draw(record: Attention, may_quote: bool) -> Figure:
    """A row for each layer and a column for each length, as wide as two columns of a paper."""
    depth = len(record.views[0].maps)
    layers = np.unique(np.linspace(0, depth - 1, MOST_LAYERS).round().astype(int))
    figure = Figure((0.9 + (SIDE + 0.35) * len(record.views), (SIDE + 0.55) * len(layers)))
    grid = figure.subplots(len(layers), len(record.views), squeeze=False)
    for (layer, view), axes in zip(product(layers, record.views), grid.flat, strict=True):
        _map(axes, view, layer, may_quote)
    shrink, label = 1 / len(layers), "attention (%)"
    figure.colorbar(axes.images[0], ax=grid, shrink=shrink, label=label, use_gridspec=False)
    return figure


def sketches(report: Report) -> Iterator[Sketch]:
    """On each task, for the focus and then for the best. Past the first task they are extra."""
    results, runs = report.study.results, report.study.plain_runs()
    runs = runs.assign(attention=list(map(results.attention_of, runs["run"])))
    tasks = runs.dropna(subset="attention").groupby("task_setting", sort=False)
    for place, (task, own) in enumerate(tasks):
        first = {run.variant: run for run in own.drop_duplicates("variant").itertuples()}
        wanted = [each for each in dict.fromkeys([*report.focus, *report.names]) if each in first]
        for variant in wanted[:MOST_VARIANTS]:
            run = first[variant]
            caption = "Each layer's sharpest head on one example. Rows are queries, columns keys."
            if any(map(_has_prompt, run.attention.views)):
                caption += " The orange lines mark the end of the prompt."
            name, title = f"attention-maps-{task}-{variant}", f"What {variant.label} attends to"
            draw = partial(_draw, run.attention, not run.record.has_own_data)
            yield Sketch(name, f"{title} on {task}", caption, draw, place > 0, "attention")
