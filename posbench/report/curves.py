"""Drawing a group of variants as curves: the mean over seeds, in a band that spans the seeds."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import offset_copy

from posbench.analysis.variants import Key
from posbench.report import canvas, style

Seeds = Mapping[Key, pd.DataFrame]  # each has the x values as its index, and a column per seed
MARKERS_PER_CURVE = 4
PLAIN = FuncFormatter(lambda value, _: f"{value:g}")


class Curve(NamedTuple):
    name: str
    style: style.Style


Shown = dict[Key, Curve]  # the variants of one figure, in the legend's order


class Chart:
    """One figure's panels, which share their variants and their x axis."""

    def __init__(self, shown: Shown, x: str, y: Sequence[str]) -> None:
        self.styles = {variant: each.style for variant, each in shown.items()}
        legend = [(each.name, each.style) for each in shown.values()]
        self.panels = canvas.panels(x, y, legend)
        self.figure = cast(Figure, self.panels[0].figure)
        for panel in self.panels:
            panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 4, 5, 10]))
            panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))

    def curves(self, panel: Axes, seeds: Seeds) -> None:
        """Each curve has its markers at other points, so that fewer hide each other."""
        for place, (variant, look) in enumerate(self.styles.items()):
            if (own := seeds.get(variant)) is None or not own.notna().any(axis=None):
                continue
            x, (low, mean, high) = own.index.to_numpy(float), _spread(own)
            if own.shape[1] > 1:
                panel.fill_between(x, low, high, color=look.colour, alpha=0.1, linewidth=0)
            marked = _marked(panel, x, mean, (place + 0.5) / len(self.styles))
            panel.plot(x, mean, **look.line(), markevery=marked)

    def points(self, panel: Axes, rows: Mapping[Key, pd.DataFrame], x: str, y: str) -> None:
        """Each variant is set off a little sideways, so that no marker hides another."""
        for place, (variant, look) in enumerate(self.styles.items()):
            own, shift = rows[variant], 2.5 * (place - (len(self.styles) - 1) / 2)
            aside = offset_copy(panel.transData, self.figure, shift, units="points")
            values = own[x].to_numpy(float)
            drawn: list[Any] = panel.plot(values, own[y], **look.line())
            if f"{y}_low" in own:
                drawn += [
                    panel.vlines(values, own[f"{y}_low"], own[f"{y}_high"], look.colour, lw=0.7)
                ]
            panel.autoscale_view()
            for artist in drawn:
                artist.set_transform(aside)


def _spread(seeds: pd.DataFrame) -> tuple[Any, Any, Any]:
    values = np.ma.masked_invalid(seeds.to_numpy(float))
    low, mean, high = (
        each(axis=1).filled(np.nan) for each in (values.min, values.mean, values.max)
    )
    return low, mean, high


def _marked(panel: Axes, x: Any, y: Any, phase: float) -> list[int]:
    """The indices of a few measured points, about evenly spaced as they are drawn."""
    measured = np.flatnonzero(np.isfinite(y))
    drawn = panel.xaxis.get_transform().transform(x[measured])
    wanted = np.interp(np.arange(MARKERS_PER_CURVE) + phase, [0, MARKERS_PER_CURVE], drawn[[0, -1]])
    nearest = np.abs(drawn - wanted[:, None]).argmin(axis=1)
    return np.unique(measured[nearest]).tolist()


def log_scale(panel: Axes, axis: str, low: float, high: float) -> None:
    panel.set(**{f"{axis}scale": "log"})
    ticks, decades = getattr(panel, f"{axis}axis"), math.log10(high / low)
    ticks.set(minor_locator=NullLocator(), major_formatter=PLAIN)
    if decades < 0.8:
        ticks.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        ticks.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2.4 else (1,), numticks=6))
    if low < 1e-3 and axis == "y":  # written out, they would run into the axis' label
        ticks.set_major_formatter(
            FuncFormatter(lambda v, _: f"{v:.0e}".replace("e-0", "e-") if v < 0.01 else f"{v:g}")
        )


def accuracy_axis(panel: Axes) -> None:
    panel.set_ylim(-0.04, 1.04)
