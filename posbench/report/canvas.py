"""What every figure shares: its panels, its legends, and saving it as PNG and PDF."""

import io
import math
import multiprocessing
import os
import signal
import sys
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from posbench.terminal import printable

LINES_PER_PANEL = 7
MOST_WORKERS = 4
SETTINGS: Any = {
    "text.parse_math": False,  # a $ in a user's name stays a $
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.handlelength": 3.2,
    "lines.markersize": 4,
    "lines.linewidth": 1.6,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


@dataclass(frozen=True)
class Picture:
    name: str
    section: str
    caption: str
    png: bytes
    pdf: bytes


@dataclass(frozen=True)
class Sketch:
    """A figure not yet drawn."""

    name: str
    section: str
    caption: str
    draw: Callable[[], Figure]

    def render(self) -> Picture:
        with mpl.rc_context(SETTINGS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure, png, pdf = self.draw(), io.BytesIO(), io.BytesIO()
            figure.set_dpi(130)
            FigureCanvasAgg(figure).print_png(png, pil_kwargs={"compress_level": 4})
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return Picture(self.name, self.section, self.caption, png.getvalue(), pdf.getvalue())


_inherited: list[Sketch] = []  # forked processes find the sketches here, so none is pickled


def _render_inherited(index: int) -> Picture:
    return _inherited[index].render()


def render_all(sketches: list[Sketch]) -> Iterator[Picture]:
    """Drawing is most of a report's time, so where forking is safe it starts at once, on every
    core, and goes on while the caller does other work."""
    if sys.platform != "linux":
        return (sketch.render() for sketch in sketches)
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


def in_panels(names: Sequence[Any]) -> list[list[Any]]:
    """Evenly filled panels that each hold few enough lines to tell apart."""
    size = math.ceil(len(names) / math.ceil(len(names) / LINES_PER_PANEL))
    return [list(names[start : start + size]) for start in range(0, len(names), size)]


def panels(count: int, title: str, x: str, y: Sequence[str]) -> tuple[Figure, list[Axes]]:
    """Panels one above the other with room for a legend at the right of each.

    The margins are fixed in inches: an automatic layout would draw every figure twice.
    """
    height = 0.45 + 3.0 * count
    figure = Figure(figsize=(8, height))
    figure.subplots_adjust(0.09, 0.5 / height, 0.69, 1 - 0.55 / height, hspace=0.27)
    axes = list(figure.subplots(count, squeeze=False)[:, 0])
    figure.text(0.085, 1 - 0.25 / height, fold(title, 95), va="center", fontsize=10.5)
    for index, panel in enumerate(axes):
        panel.set(xlabel=printable(x), ylabel=y[index % len(y)])
        # Fixed places: matplotlib would otherwise measure every tick label again to find them.
        panel.xaxis.set_label_coords(0.5, -0.11)
        panel.yaxis.set_label_coords(-0.1, 0.5)
        panel.set_title("", y=1)
        panel.grid(axis="y", color="#e6e6e6")
        panel.set_axisbelow(True)
    return figure, axes


def legend(panel: Axes, lines: dict[Any, Line2D]) -> None:
    # Labels are set afterwards, since matplotlib drops one that starts with an underscore.
    box = panel.legend(
        list(lines.values()), ["name"] * len(lines), loc="upper left", bbox_to_anchor=(1.01, 1.03)
    )
    for text, name in zip(box.get_texts(), lines, strict=True):
        text.set_text(fold(name, 28))
