"""What every figure shares: one column's width, its panels and legend, and its two files.

The PNG has a title. The PDF is for a paper, whose caption takes the title's place.
"""

import io
import math
import multiprocessing
import os
import signal
import sys
import textwrap
import threading
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from posbench.analysis.variants import Key
from posbench.report.style import Style
from posbench.terminal import printable

# In inches. The many figures of curves have a fixed layout, since an automatic one draws twice.
WIDTH = 3.25
LINE = 0.145  # of text
LETTER = 0.062
DPI = 240
MOST_WORKERS = 4
SETTINGS: Any = {
    "text.parse_math": False,  # a $ in a user's name stays a $
    "font.size": 8,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.pad": 2,
    "ytick.major.pad": 2,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.handlelength": 3.2,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1,
    "legend.labelspacing": 0.35,
    "lines.markeredgewidth": 0,
    "lines.linewidth": 1.2,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


@dataclass(frozen=True)
class Sketch:
    """A figure not yet drawn."""

    name: str
    section: str
    title: str
    caption: str
    draw: Callable[[], Figure]
    task: Key | None = None
    variants: Collection[Key] = ()


@dataclass(frozen=True)
class Picture:
    png: bytes
    pdf: bytes


def _add_title(figure: Figure, title: str) -> None:
    """Above all that is there, which keeps its place in inches."""
    title, (width, height) = fold(title, 46), figure.get_size_inches()
    figure.set_layout_engine("none")  # saving the PDF has laid it out
    taller = height + 0.1 + 0.16 * len(title.splitlines())
    for panel in figure.axes:
        box, shrink = panel.get_position(), height / taller
        panel.set_position((box.x0, box.y0 * shrink, box.width, box.height * shrink))
    figure.set_size_inches(width, taller)
    figure.text(0.02, 1 - 0.05 / taller, title, va="top", fontsize=8.5)


def render(sketch: Sketch) -> Picture:
    png, pdf = io.BytesIO(), io.BytesIO()
    with mpl.rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = sketch.draw()
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        _add_title(figure, sketch.title)
        figure.set_dpi(DPI)
        (raster := FigureCanvasAgg(figure)).draw()
    # A palette makes the file a third of the size, and the page holds every one.
    image = Image.fromarray(np.asarray(raster.buffer_rgba())).convert("RGB")
    image.quantize(256, Image.Quantize.MEDIANCUT).save(png, "png")
    return Picture(png.getvalue(), pdf.getvalue())


_inherited: list[Sketch] = []  # forked processes find the sketches here, so none is pickled


def _render_inherited(index: int) -> Picture:
    return render(_inherited[index])


def render_all(sketches: list[Sketch]) -> Iterator[Picture]:
    """Drawing is most of a report's time, so where forking is safe it starts at once, on every
    core, and goes on while the caller does other work."""
    if sys.platform != "linux":
        return map(render, sketches)
    _inherited[:] = sketches
    import_module("matplotlib.backends.backend_pdf")  # once, rather than in every worker
    workers = min(len(os.sched_getaffinity(0)), len(sketches), MOST_WORKERS)
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _end_with_parent)
    pictures = pool.map(_render_inherited, range(len(sketches)))
    pool.shutdown(wait=False)
    return pictures


def _end_with_parent() -> None:
    def watch() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


def fold(text: object, width: int) -> str:
    return textwrap.fill(printable(text), width)


def panels(x: str, y: Sequence[str], legend: Sequence[tuple[str, Style]]) -> list[Axes]:
    """A panel for each of `y`, one above the other, and one legend under them all."""
    labels = [fold(name, 42) for name, _ in legend]
    widest = max(len(line) for label in labels for line in label.splitlines() or [""])
    columns = max(1, min(len(labels), int(WIDTH / (0.52 + LETTER * widest))))
    rows = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    bottom, each, gap = 0.46 + LINE * rows, 1.85 if len(y) == 1 else 1.3, 0.3
    height = bottom + len(y) * (each + gap) - 0.14
    figure, axes = Figure(figsize=(WIDTH, height)), []
    for place, label in enumerate(y, 1):
        low = bottom + (len(y) - place) * (each + gap)
        axes.append(panel := figure.add_axes((0.17, low / height, 0.785, each / height)))
        panel.set_ylabel(label)
        # Fixed places: matplotlib would otherwise measure every tick label again to find them.
        panel.xaxis.set_label_coords(0.5, -0.2 / each)
        panel.yaxis.set_label_coords(-0.155, 0.5)
        panel.grid(axis="y")
    axes[-1].set_xlabel(printable(x))
    # Labels are set afterwards, since matplotlib drops one that starts with an underscore.
    lines = [Line2D([], [], **style.line()) for _, style in legend]
    box = figure.legend(lines, ["-"] * len(lines), loc="lower center", ncols=columns, borderpad=0)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(label)
    return axes
