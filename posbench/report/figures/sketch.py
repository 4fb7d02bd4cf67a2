"""What every figure shares: one column's width, its look, and its two files."""

import io
import textwrap
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.transforms import Bbox

from posbench.terminal import printable

WIDTH, LINE, LETTER = 3.25, 0.145, 0.062  # in inches
DPI = 200
SETTINGS: Any = {
    "text.parse_math": False,  # a $ in a user's name stays a $
    "font.size": 8,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.handlelength": 3.6,
    "legend.columnspacing": 1,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


@dataclass(frozen=True)
class Sketch:
    """A figure not yet drawn."""

    name: str
    title: str
    caption: str
    draw: Callable[[], Figure]
    is_extra: bool = False  # drawn only with --full
    section: str = ""  # of the page, if that shows it


@dataclass(frozen=True)
class Picture:
    sketch: Sketch
    inches: float  # its width
    png: bytes
    pdf: bytes


def fold(text: object, width: int) -> str:
    return textwrap.fill(printable(text), width)


def render(sketch: Sketch) -> Picture:
    """The PNG has a title. The PDF is for a paper, whose caption takes the title's place."""
    png, pdf = io.BytesIO(), io.BytesIO()
    with mpl.rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = sketch.draw()
        if figure.axes[0].get_subplotspec():  # else it has placed its own axes
            ConstrainedLayoutEngine().execute(figure)  # once, and not again for each file
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        width, height = figure.get_size_inches()
        title = fold(sketch.title, int(width / LETTER) - 6)
        figure.text(0.02, 1, title, va="bottom", fontsize=8.5)
        taller = height + 0.08 + LINE * len(title.splitlines())
        figure.savefig(png, format="png", dpi=DPI, bbox_inches=Bbox([[0, 0], [width, taller]]))
    return Picture(sketch, width, png.getvalue(), pdf.getvalue())
