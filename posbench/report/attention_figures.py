"""Figures of what `posbench eval --attention` recorded: maps, distances and divergence."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from posbench.records import Attention
from posbench.records.variants import Key
from posbench.report import canvas
from posbench.report.canvas import Sketch
from posbench.report.study import Study
from posbench.report.style import Style, styles

Seeds = dict[Key, list[Attention]]  # by variant
MOST_LAYERS = 4  # a deeper model's maps show this many, evenly spaced


def _maps(task: Key, variants: Seeds) -> Figure:
    depth = max(len(seeds[0].views[0].maps) for seeds in variants.values())
    layers = np.unique(np.linspace(0, depth - 1, MOST_LAYERS).round().astype(int))
    lengths = sorted({view.length for seeds in variants.values() for view in seeds[0].views})
    columns = [(length, layer) for length in lengths for layer in layers]
    width, height = 1.7 + 1.15 * len(columns), 1.0 + 1.15 * len(variants)
    figure = Figure(figsize=(max(width, 6), height))
    figure.subplots_adjust(1.6 / width, 0.1 / height, 0.99, 1 - 0.85 / height, 0.06, 0.06)
    figure.text(0.02, 1 - 0.2 / height, canvas.fold(f"{task}: each layer's sharpest head", 80))
    grid = figure.subplots(len(variants), len(columns), squeeze=False)
    for row, (variant, seeds) in zip(grid, variants.items(), strict=True):
        maps = {view.length: view.maps for view in seeds[0].views}
        for panel, (length, layer) in zip(row, columns, strict=True):
            panel.set_axis_off()
            if layer < len(maps.get(length, [])):
                rows = maps[length][layer]
                square = [own + [np.nan] * (len(rows) - len(own)) for own in rows]
                panel.imshow(square, vmin=0, vmax=100, cmap="viridis", interpolation="none")
        place = {"transform": row[0].transAxes, "ha": "right", "va": "center"}
        row[0].text(-0.08, 0.5, canvas.fold(variant, 20), **place)
    for panel, (length, layer) in zip(grid[0], columns, strict=True):
        panel.set_title(f"length {length}\nlayer {layer}", fontsize=8)
    return figure


def _finish(panel: Axes, lines: dict[Key, Line2D]) -> None:
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.set_ylim(bottom=0)
    canvas.legend(panel, lines)


def _distances(task: Key, variants: Seeds, look: dict[Key, Style]) -> Figure:
    lengths = sorted({view.length for seeds in variants.values() for view in seeds[0].views})
    groups = canvas.in_panels(list(variants))
    cells = [(group, length) for group in groups for length in lengths]
    labels = [f"share of attention, length {length}" for length in lengths]
    title = f"{task}: how far back the answer's tokens look"
    figure, axes = canvas.panels(len(cells), title, "distance in tokens", labels)
    for panel, (group, length) in zip(axes, cells, strict=True):
        lines = {}
        for variant in group:
            shares = [v.distances for a in variants[variant] for v in a.views if v.length == length]
            if shares:
                mean, every = np.mean(shares, axis=0), max(1, len(shares[0]) // 16)
                lines[variant] = panel.plot(mean, **look[variant].line(), markevery=every)[0]
        _finish(panel, lines)
    return figure


def _divergence(task: Key, variants: Seeds, look: dict[Key, Style]) -> Figure:
    groups = canvas.in_panels(list(variants))
    title = f"{task}: divergence from NoPE of another seed"
    figure, axes = canvas.panels(len(groups), title, "layer", ["Jensen-Shannon divergence (nats)"])
    for panel, group in zip(axes, groups, strict=True):
        lines = {}
        for variant in group:
            seeds, style = np.array([each.divergence for each in variants[variant]]), look[variant]
            panel.plot(seeds.T, color=style.colour, linewidth=0.6, alpha=0.35)
            lines[variant] = panel.plot(seeds.mean(axis=0), **style.line())[0]
        _finish(panel, lines)
    return figure


def sketches(study: Study) -> Iterator[Sketch]:
    look = styles(study.frame)
    for task, runs in study.plain_runs().groupby("task_setting", sort=False):
        variants: Seeds = {}
        for run, variant in zip(runs["run"], runs["variant"], strict=True):
            if record := study.results.attention_of(run):
                variants.setdefault(variant, []).append(record)
        if not variants:
            continue
        caption = (
            f"Attention on one example of {task}, at the training length and beyond it, for each "
            "variant's first seed. Rows are queries, columns keys; yellow is a weight of 1."
        )
        yield Sketch(f"attention-maps-{task}", "attention", caption, partial(_maps, task, variants))
        caption = f"Attended distances on {task}, over all layers, heads and seeds."
        draw = partial(_distances, task, variants, look)
        yield Sketch(f"attention-distances-{task}", "attention", caption, draw)
        measured = {name: [a for a in seeds if a.divergence] for name, seeds in variants.items()}
        if measured := {name: seeds for name, seeds in measured.items() if seeds}:
            caption = f"Divergence on {task}. NoPE's own line, seed against seed, is the baseline."
            draw = partial(_divergence, task, measured, look)
            yield Sketch(f"attention-divergence-{task}", "attention", caption, draw)
