"""Facts in text: loss against retrieval, and retrieval by depth."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from posbench.analysis.measures import THRESHOLD
from posbench.analysis.retrieval import KEPT_WITHIN
from posbench.analysis.variants import Key
from posbench.report import canvas, scatter, views
from posbench.report.canvas import Sketch
from posbench.report.retrieval import groups, title_of
from posbench.report.style import Colours
from posbench.report.table import number

Names = dict[Key, str]

MAPS_IN_A_ROW, MOST_MAPS = 4, 36
FEW_POINTS = 8  # more get a wide figure, without intervals
RISES = [0, 0.05, 0.1, 0.3, 1, 3]


def _loss_against_retrieval(rows: pd.DataFrame, names: Names, colours: Colours) -> Figure:
    """Small rises crowd together, so the axis is logarithmic past the threshold."""
    is_wide = len(rows) > FEW_POINTS
    width, height = (2.1 * canvas.WIDTH, 4.3) if is_wide else (canvas.WIDTH, 2.8)
    figure = Figure((width, height))
    panel = figure.add_axes((0.55 / width, 0.45 / height, 1 - 0.62 / width, 1 - 0.5 / height))
    for row in rows.itertuples():
        x, y, colour = row.loss_rise, row.retrieved, colours[row.variant]
        if not is_wide:
            panel.plot([x, x], [row.retrieved_low, row.retrieved_high], color=colour, linewidth=0.6)
            panel.plot([row.loss_rise_low, row.loss_rise_high], [y, y], color=colour, linewidth=0.6)
        face = colour if row.seeds_learned == row.seeds else "none"
        panel.plot(x, y, "o", color=colour, markerfacecolor=face, markeredgewidth=0.8, markersize=4)
    for line, at in ((panel.axvline, KEPT_WITHIN), (panel.axhline, THRESHOLD)):
        line(at, color="#999999", linewidth=0.6, linestyle="--", zorder=0)
    panel.set_xscale("symlog", linthresh=KEPT_WITHIN)
    panel.set_xticks(RISES, [f"{rise:g}" for rise in RISES])
    panel.set_yticks(np.linspace(0, 1, 6))
    rises = rows["loss_rise"]
    panel.set_xlim(min(0, rises.min()) - 0.03, 2 * max(rises.max(), KEPT_WITHIN))
    panel.set_ylim(-0.15, 1.15)  # with room for the names
    panel.set(xlabel="rise in text loss (nats)", ylabel="share of facts retrieved")
    scatter.name_points(
        panel,
        list(zip(rises, rows["retrieved"], strict=True)),
        [canvas.fold(names[each], 22) for each in rows["variant"]],
        [colours[each] for each in rows["variant"]],
    )
    return figure


def _depth_maps(depths: pd.DataFrame, shown: Names) -> Figure:
    columns = min(len(shown), MAPS_IN_A_ROW if len(shown) > 4 else 2)
    rows = -(-len(shown) // columns)
    figure = Figure((max(canvas.WIDTH, 1.55 * columns), 0.9 + 1.3 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, sharey=True).ravel()
    lengths = views.spread_of(sorted(set(depths["length"])))
    for panel, (variant, name) in zip(panels, shown.items(), strict=False):
        own = depths[depths["variant"] == variant]
        shares = own.pivot_table("accuracy", "depth", "length").reindex(columns=lengths)
        image = panel.imshow(shares, "Blues", vmin=0, vmax=1, aspect="auto")
        for (y, x), value in np.ndenumerate(shares.to_numpy() if len(lengths) <= 4 else []):
            look = {"color": "white" if value > 0.6 else "black", "size": 6.5}
            panel.text(x, y, number(value), look, ha="center", va="center")
        panel.set_xticks(range(len(lengths)), map(str, lengths), rotation=90 * (len(lengths) > 4))
        edges = np.linspace(0, 1, len(shares) + 1)
        panel.set_yticks(np.arange(len(edges)) - 0.5, [f"{edge:.0%}" for edge in edges])
        panel.set_title(canvas.fold(name, 22), fontsize=8)
        panel.spines[:].set_visible(False)
    for panel in panels[len(shown) :]:
        panel.remove()
    figure.supylabel("the fact's depth", fontsize=8)
    label = "share retrieved, at each length"
    figure.colorbar(
        image, ax=panels[: len(shown)], location="bottom", aspect=40, pad=0.1 / rows, label=label
    )
    return figure


def sketches(
    table: pd.DataFrame, by_depth: pd.DataFrame, names: Names, colours: Colours
) -> Iterator[Sketch]:
    for rows in groups(table):
        task, length = rows["task_setting"].iloc[0], rows["length"].iloc[0]
        if len(scored := rows.dropna(subset=["loss_rise", "retrieved"])):
            caption = (
                f"The rise in text loss against retrieval on {title_of(rows)}. Top left is best. "
                "Dashed lines are the two thresholds."
            )
            if len(scored) <= FEW_POINTS:
                caption += " Bars are 95% intervals over seeds."
            if (scored["seeds_learned"] < scored["seeds"]).any():
                caption += " A hollow point has seeds that did not learn the training length."
            draw = partial(_loss_against_retrieval, scored, names, colours)
            times = length / rows["train_length"].iloc[0]
            title = f"{task}: loss and retrieval at {times:g}× the context"
            variants = set(scored["variant"])
            yield Sketch(
                f"retrieval-{task}-{length}", "retrieval", title, caption, draw, task, variants
            )
        depths = by_depth[by_depth["task_setting"] == task]
        mapped = rows["variant"][rows["variant"].isin(depths["variant"])].head(MOST_MAPS)
        if len(mapped):
            caption = f"The share of facts retrieved on {task}, as the mean over seeds. "
            caption += "A fact at depth 0% is the farthest from its ask."
            draw = partial(_depth_maps, depths, {each: names[each] for each in mapped})
            title = f"{task}: retrieval by depth"
            yield Sketch(f"depth-{task}-{length}", "retrieval", title, caption, draw, task)
