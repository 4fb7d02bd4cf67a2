"""Facts in text, as a table: who keeps their loss at the longest length, and who retrieves."""

from typing import Any

import pandas as pd

from posbench.analysis.measures import THRESHOLD
from posbench.analysis.retrieval import KEPT_WITHIN
from posbench.report import views
from posbench.report.table import EMPTY, View, interval, number, of_rows, share

NOTE = (
    "The rise is in the text loss, in nats a byte, on the same bytes as at the training length. "
    f"Kept counts the seeds where it is at most {KEPT_WITHIN}. Solved counts those that find "
    f"{THRESHOLD:.0%} of the facts at the training length (seen), and retrieves those that do at "
    "this length."
)
NOT_LEARNED = {"retrieved": "not learned", "retrieves": EMPTY, "retrieved, 95% interval": EMPTY}


def groups(table: pd.DataFrame) -> list[pd.DataFrame]:
    if table.empty:
        return []
    return [rows for _, rows in table.groupby(["task_setting", "length"], sort=False)]


def title_of(rows: pd.DataFrame) -> str:
    first = rows.iloc[0]
    return f"{views.task_title(first.task_setting, first.train_length)}, at length {first.length}"


def _row(row: Any) -> dict[str, str]:
    cells = {
        "variant": row.variant.label,
        "seen loss": number(row.seen_text_loss),
        "rise": number(row.loss_rise, "+.2f"),
        "kept": share(row.seeds_keeping_loss, row.seeds),
        "seen": number(row.seen_retrieved),
        "solved": share(row.seeds_learned, row.seeds),
        "retrieved": number(row.retrieved),
        "retrieves": share(row.seeds_retrieving, row.seeds),
        "rise, 95% interval": interval(row.loss_rise_low, row.loss_rise_high, "+.2f"),
        "retrieved, 95% interval": interval(row.retrieved_low, row.retrieved_high),
    }
    if pd.isna(row.seen_retrieved):  # it was not scored at its training length
        return cells | {"solved": EMPTY}
    return cells if row.seeds_learned else cells | NOT_LEARNED


def tables(table: pd.DataFrame) -> list[View]:
    found = []
    for own in groups(table):
        rows = list(map(_row, own.itertuples()))
        found.append(of_rows(title_of(own), rows, note=NOTE, task=own["task_setting"].iloc[0]))
    return found
