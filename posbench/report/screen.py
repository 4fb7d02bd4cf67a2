"""A report on the terminal: the answer first, within 80 columns."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import shorten

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from posbench.records import Record, Sweep
from posbench.records.results import Results
from posbench.report import export, notes, study, tables, views
from posbench.report.contents import Report
from posbench.report.views import View
from posbench.terminal import printable, say

VERDICT_STYLES = {"supported": "green", "contradicted": "red", "inconclusive": "yellow"}
NOTE_LENGTH = 600
SHOWN = ("sensitivity", "comparisons", "ranking", "summary", "by_length", "sweeps", "attention")


def _table(console: Console, view: View) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, column in enumerate(view.columns):
        if index < view.text_columns:
            table.add_column(Text(printable(column)), overflow="fold")
        else:
            table.add_column(Text(column), justify="right", no_wrap=True)
    for row in view.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    say(console, f"\n{view.title}", "bold", wrap=True)
    console.print(table)


def _item(console: Console, mark: Text, text: str) -> None:
    indent = len(mark) + 1
    for line in Text(printable(text)).wrap(console, max(20, console.width - indent)):
        line.rstrip()
        console.print(mark, line)
        mark = Text(" " * len(mark))


def _list(console: Console, title: str, remarks: list[str]) -> None:
    if remarks:
        say(console, f"\n{title}", "bold")
    for note in remarks:
        _item(console, Text("-"), shorten(note, NOTE_LENGTH, placeholder=" ... (see the report)"))


def show_report(console: Console, report: Report) -> None:
    if report.headline:
        say(console, report.headline, "bold", wrap=True)
    if len(claims := report.tables["claims"]):
        say(console, "\nClaims", "bold")
    for row in claims.itertuples():
        mark = Text(f"{row.verdict.replace('_', ' '):12}", VERDICT_STYLES.get(row.verdict, "dim"))
        _item(console, mark, f"{row.claim}\n{views.evidence(row)}")
    for name in SHOWN:
        for view in report.views.get(name, []):
            _table(console, view)
    if "tuning" in report.tables:
        _list(console, "Tuning chose", views.choices(report.tables["tuning"]))
    _list(console, "Notes", report.notes)


def show_runs(console: Console, sweep: Sweep, scored: Sequence[Record]) -> pd.DataFrame:
    """Prints the summary of just these, and returns their `by_length` table."""
    if not scored:
        return pd.DataFrame(columns=tables.BY_LENGTH)
    results = Results()
    for record in (sweep.model_copy(update={"runs": {}}), *scored):  # failures were just shown
        results.add(record, Path())
    summary = tables.summary(found := study.build(results))
    for view in views.summary(found, summary):
        _table(console, view)
    _list(console, "Notes", notes.about_runs(found, summary))
    return export.named(tables.by_length(found)).infer_objects()
