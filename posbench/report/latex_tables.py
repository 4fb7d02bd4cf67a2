"""Tables for LaTeX, in parts that fit the page of a plain article. They need only booktabs."""

import re
from collections.abc import Iterator

from posbench.report.export import one_line
from posbench.report.latex import escape_latex
from posbench.report.table import View

# In points, for 10-point type.
LINE, LETTER, PADDING = 345, 5.6, 12
NAMES_AT_MOST = 200  # for the columns of names together
MOST_LINES = 36  # in one part
LONGEST_HEADING = 12  # letters, over a column of numbers


def text(plain: str) -> str:
    return escape_latex(one_line(plain))


def _folded(plain: str, width: float) -> str:
    """It may also break inside a name such as lr=tuned(0.001,0.01)."""
    words = []
    for word in one_line(plain).split():
        pieces = [word] if LETTER * len(word) < width else re.findall(r"[^,=_]{1,8}[,=_]?|.", word)
        words.append(r"\allowbreak{}".join(map(escape_latex, pieces)))
    body = " ".join(words)
    return rf"\parbox[t]{{{width:.0f}pt}}{{\raggedright {body}\strut}}"


def _widths(view: View) -> list[float]:
    """Of each column, without its padding."""
    widths = []
    for heading, *cells in zip(view.columns, *view.rows, strict=True):
        letters = max(min(len(heading), LONGEST_HEADING), *map(len, cells))
        widths.append(LETTER * (letters + 1))
    names = widths[: view.text_columns]
    room = LINE - PADDING * (len(names) + 1) - max(widths[view.text_columns :], default=0)
    while sum(names) > min(room, NAMES_AT_MOST):
        names[names.index(max(names))] -= LETTER
    return names + widths[view.text_columns :]


def _line(view: View, place: int | None, block: list[int], widths: list[float]) -> str:
    """Row `place`, or the headings."""
    row, cells = view.columns if place is None else view.rows[place], []
    for column in block:
        is_long = LETTER * len(row[column]) > widths[column]
        cell = _folded(row[column], widths[column]) if is_long else text(row[column])
        cells.append(rf"\textbf{{{cell}}}" if (place, column) in view.bold else cell)
    return " & ".join(cells) + r" \\"


def _tabulars(view: View, is_titled: bool) -> Iterator[str]:
    widths = _widths(view)
    sizes = [width + PADDING for width in widths]
    lines_a_row = max(
        len(row[i]) * LETTER // widths[i] + 1 for row in view.rows for i in range(view.text_columns)
    )
    rows_at_most = max(1, int(MOST_LINES // lines_a_row))
    for block in view.blocks(sizes, LINE - sum(sizes[: view.text_columns])):
        numbers = len(block) - view.text_columns
        alignment = "l" * view.text_columns + ("r" if is_titled else "l") * numbers
        for start in range(0, len(view.rows), rows_at_most):
            lines = [rf"\noindent\begin{{tabular}}{{{alignment}}}"]
            if is_titled:
                title = _folded(view.title, sum(sizes[index] for index in block) - PADDING)
                lines.append(rf"\multicolumn{{{len(block)}}}{{l}}{{{title}}} \\")
            lines += [r"\toprule", _line(view, None, block, widths), r"\midrule"]
            places = range(start, min(start + rows_at_most, len(view.rows)))
            lines += [_line(view, place, block, widths) for place in places]
            yield "\n".join([*lines, r"\bottomrule", r"\end{tabular}%", ""])


def document(views: list[View], is_titled: bool = True) -> str:
    """Each view's title and note are comments, ready for a caption."""
    parts = []
    for view in views:
        comments = "".join(f"% {text(each)}\n" for each in (view.title, view.note) if each)
        parts.append(comments + "\n\\medskip\n".join(_tabulars(view, is_titled)))
    return "% Needs \\usepackage{booktabs}.\n" + "\n\\medskip\n".join(parts)
