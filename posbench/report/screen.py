"""A report on the terminal: one screen, or all of it, within the terminal's width."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import shorten

import pandas as pd
from rich.console import Console
from rich.text import Text

from posbench import terminal
from posbench.analysis import retrieval, scores, study
from posbench.analysis.variants import Key
from posbench.records import Record, Sweep, results
from posbench.report import claim_views, entrant, export, mistakes, notes, ranking_views, views
from posbench.report import retrieval as retrieval_views
from posbench.report.contents import Report
from posbench.report.standing import Standing
from posbench.report.views import View
from posbench.report.words import counted, listed
from posbench.terminal import printable, say

VERDICT_STYLES = {"supported": "green", "contradicted": "red", "inconclusive": "yellow"}
NOTE_LENGTH = 600
NAME_WIDTH = 20  # to which a column of names may be folded before its table is split
# What fits on one screen:
MOST_COMMANDS, MISTAKE_TOKENS = 2, 32
MOST_ROWS, MOST_CLAIMS, MOST_WARNINGS, WARNING_LENGTH = 8, 6, 3, 230
FULL = [
    *("predictions", "references", "sensitivity", "ranking", "head_to_head", "comparisons"),
    *("paper_table", "retrieval", "summary", "lengths", "sweeps", "attention"),
]


def _table(console: Console, view: View, most_blocks: int | None = None) -> None:
    say(console, f"\n{view.title}", "bold", wrap=True)
    sizes = [2 + max(map(len, cells)) for cells in zip(view.headings, *view.rows, strict=True)]
    names = sum(min(size, NAME_WIDTH) for size in sizes[: view.text_columns])
    blocks = list(view.blocks(sizes, console.width + 2 - names))
    for block in blocks[:most_blocks]:
        table = terminal.table()
        for index in block:
            heading = Text(printable(view.headings[index]))
            if index < view.text_columns:
                table.add_column(heading, overflow="fold")
            else:
                table.add_column(heading, justify="right", no_wrap=True)
        for place, row in enumerate(view.rows):
            styles = {i: "bold" if (place, i) in view.bold else "" for i in block}
            table.add_row(*(Text(printable(row[i]), styles[i]) for i in block))
        console.print(table)
    if hidden := len(view.columns) - 1 - blocks[:most_blocks][-1][-1]:
        say(console, f"and {counted(hidden, 'more column')}", "dim")


def _item(console: Console, mark: Text, text: str) -> None:
    indent = len(mark) + 1
    for line in Text(printable(text)).wrap(console, max(20, console.width - indent)):
        line.rstrip()
        console.print(mark, line)
        mark = Text(" " * len(mark))


def _list(console: Console, title: str, remarks: list[str], length: int = NOTE_LENGTH) -> None:
    if remarks:
        say(console, f"\n{title}", "bold")
    for note in remarks:
        _item(
            console,
            Text("-"),
            shorten(notes.short(note), length, placeholder=" ... (see the report)"),
        )


def _answer(console: Console, report: Report) -> None:
    say(console, report.answer.question, "bold", wrap=True)
    say(console, report.answer.text, wrap=True)
    for line in report.standing.lists() if report.focus and report.standing else []:
        _item(console, Text("-"), line)


def _claims(console: Console, claims: pd.DataFrame, with_evidence: bool) -> None:
    if len(claims):
        say(console, "\nClaims", "bold")
    for row in claims.itertuples():
        mark = Text(f"{row.verdict.replace('_', ' '):12}", VERDICT_STYLES.get(row.verdict, "dim"))
        _item(
            console,
            mark,
            f"{row.claim}\n{claim_views.evidence(row)}" if with_evidence else row.claim,
        )


def _main_table(console: Console, report: Report) -> None:
    """The top of the ranking, or else of the scores, and the focus wherever it stands."""
    focus = {name for each in report.focus for name in (each.label, report.names[each])}
    section, task = report.answer.section, report.answer.task
    answering = report.views[section] if section in ("references", "sweeps", "retrieval") else []
    tables = [
        *(view for view in answering if view.task == task),
        *report.views["ranking"],
        *report.views["paper_table"],
    ]
    view = next((each for each in tables if any(row[0] in focus for row in each.rows)), tables[0])
    kept = [i for i, row in enumerate(view.rows) if i < MOST_ROWS or row[0] in focus]
    bold = frozenset((kept.index(row), column) for row, column in view.bold if row in kept)
    _table(console, replace(view, rows=[view.rows[i] for i in kept], bold=bold), most_blocks=1)
    if hidden := len(view.rows) - len(kept):
        say(console, f"and {hidden} more", "dim")
    if view is tables[-1] or section == "retrieval":
        say(console, view.note, "dim", wrap=True)
    elif view in report.views["ranking"]:
        say(console, ranking_views.MEANINGS[report.study.ranked_by], "dim", wrap=True)


def _mistake(console: Console, report: Report, subject: Key) -> None:
    """One that fits the screen, with an answer of several tokens if there is one."""
    found = mistakes.chosen(report.study, [subject], [subject])
    short = [each for each in found if len(each.mistake.prompt) <= MISTAKE_TOKENS]
    if short:
        shown = max(short, key=lambda each: min(len(each.mistake.expected), 4))
        say(console, f"\nA mistake: {shown.title}", "bold", wrap=True)
        _item(console, Text("prompt  "), " ".join(shown.mistake.prompt))
        _item(console, Text("expected"), " ".join(shown.mistake.expected))
        _item(console, Text("produced"), shown.marked)


def _entrant(
    console: Console, report: Report, found: Standing, places: list[Path], most: int | None
) -> None:
    study, tables = report.study, report.tables
    view = entrant.by_task(study, tables["summary"], tables["by_length"], found)
    _table(console, view)
    if view.note:
        say(console, view.note, "dim", wrap=True)
    _mistake(console, report, found.subject)
    offers = list(entrant.more_seeds(study, found, places))
    for offer in [each for each in offers if each.seeds][:most]:
        say(console, f"\nAgainst {offer.rival}, {offer.seeds} seeds should settle it:", "bold")
        say(console, offer.command)
    if distant := [each.rival for each in offers if not each.seeds]:
        many = f"over {entrant.MOST_SEEDS} seeds"
        say(console, f"\nAgainst {listed(distant)}, it would take {many}.", wrap=True)


def show_report(console: Console, report: Report, places: list[Path]) -> None:
    """One screen."""
    _answer(console, report)
    if report.focus and report.standing:
        _entrant(console, report, report.standing, places, MOST_COMMANDS)
    else:
        _main_table(console, report)
    _claims(console, report.claims.head(MOST_CLAIMS), with_evidence=False)
    warnings = report.warnings[:MOST_WARNINGS]
    _list(console, "Take care", warnings, WARNING_LENGTH)
    more = {"claim": len(report.claims[MOST_CLAIMS:]), "note": len(report.notes) - len(warnings)}
    rest = "".join(f", {counted(count, f'more {noun}')}" for noun, count in more.items() if count)
    say(console, f"\n--full adds the evidence{rest} and every table.", "dim", wrap=True)


def show_whole_report(console: Console, report: Report, places: list[Path]) -> None:
    _answer(console, report)
    shown = [view for name in FULL for view in report.views.get(name, [])]
    if report.focus and report.standing:
        _entrant(console, report, report.standing, places, None)
        shown[:0] = entrant.first_errors(report.tables["by_length"], report.standing.subject)
    _claims(console, report.claims, with_evidence=True)
    said = ""
    for view in shown:
        _table(console, view)
        if view.note not in ("", said):
            say(console, said := view.note, "dim", wrap=True)
    _list(console, "Tuning chose", views.choices(report.table("tuning")))
    _list(console, "Notes", report.notes)


def show_runs(console: Console, sweep: Sweep, scored: Sequence[Record]) -> pd.DataFrame:
    """Prints the summary of just these, and returns their `by_length` table."""
    if not scored:
        return pd.DataFrame(columns=scores.BY_LENGTH)
    found = study.build(results.of_records([sweep, *scored]))
    summary = scores.summary(found)
    for view in views.summary(views.best_first(found, summary)):
        _table(console, view)
    by_length = scores.by_length(found)
    for view in retrieval_views.tables(retrieval.table(found, by_length)):
        _table(console, view)
    _list(console, "Notes", [*notes.faults(found), *notes.about_runs(found, summary)])
    return export.named(by_length).infer_objects()
