"""A board's scores on each of its tasks, as a table that the page and a figure shade."""

import pandas as pd

from posbench.report.standing import Standing
from posbench.report.table import EMPTY, View, number
from posbench.report.words import METRICS

FEWEST_VARIANTS = 5


def view(standing: Standing) -> View | None:
    board, rows = standing.board, []
    if board.kind == "text" or len(board.tasks) < 2 or len(board.scores) < FEWEST_VARIANTS:
        return None
    for variant in standing.ranking["variant"]:
        on_tasks = pd.DataFrame(board.scores[variant]).mean()
        rows.append([variant.label, *map(number, on_tasks), number(standing.means.get(variant))])
    title = f"The {METRICS[board.measure.name]} on each task of {board.name}"
    note = "Means over seeds, past the training length. In the last column, families weigh equally."
    return View(title, ["variant", *map(str, board.tasks), "all"], rows, note=note)


def shade(cell: str) -> float:
    """From 0 to 1."""
    return 0 if cell == EMPTY else max(0, float(cell))
