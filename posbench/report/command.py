"""`posbench report`: choose the folders, write the files, print the answer."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console

from posbench import records
from posbench.records import published
from posbench.report import (
    attention_figures,
    canvas,
    citations,
    export,
    figures,
    latex_tables,
    methods,
    output,
    page,
    screen,
)
from posbench.report.canvas import Picture, Sketch
from posbench.report.contents import Report
from posbench.terminal import say
from posbench.tracking import dashboard, workspace

NOT_FOR_WANDB = ("by_length", "lengths", "by_step")  # each run has its own scores there


def default_out(places: list[Path], report: Report) -> Path:
    """A report on a choice of runs gets a folder of its own, beside the full one's."""
    last = ([place for place in places if not published.is_named(place)] or places)[-1]
    full = published.outputs(last) or last / "report"
    if not report.study.chosen:
        return full
    choice = re.sub(r"[^a-z0-9_.]+", "-", " ".join(report.study.chosen).lower()).strip("-")
    if len(choice) > 60:
        choice = f"{choice[:50]}-{records.digest(choice)[:6]}"
    return full.with_name(f"{full.name}-{choice}")


def _with_stems(sketches: list[Sketch], pictures: Iterable[Picture]) -> list[page.Shown]:
    shown: dict[str, page.Shown] = {}
    for sketch, picture in zip(sketches, pictures, strict=True):
        stem = re.sub(r"[^a-z0-9_.]+", "-", sketch.name.lower())[:100].strip("-")
        if stem in shown:
            stem += f"-{records.digest([sketch.name, len(shown)])[:6]}"
        shown[stem] = page.Shown(stem, sketch, picture)
    return list(shown.values())


def table_files(report: Report) -> dict[str, str]:
    files = {"notes.md": "".join(f"- {export.markdown_text(note)}\n" for note in report.notes)}
    files["references.bib"] = citations.bibliography(report.study)
    for name, table in report.tables.items():
        files[f"{name}.csv"] = export.csv(named := export.named(table))
        files[f"{name}.md"] = export.markdown(named)
        if name != "by_depth":  # its figure is what a paper takes
            files[f"{name}.tex"] = latex_tables.document(
                report.views[name], is_titled=name != "paper_table"
            )
    return files


def _log(
    board: dashboard.Dashboard, report: Report, name: str, out: Path, shown: list[page.Shown]
) -> None:
    tables = {
        key: json.loads(export.named(table).to_json(orient="split", index=False))
        for key, table in report.tables.items()
        if key not in NOT_FOR_WANDB
    }
    stems = [figure.stem for figure in shown]
    board.send(
        {
            "do": "report",
            "id": f"report-{records.digest([tables, stems])}",
            "name": f"report / {name}",
            "notes": f"{report.answer.question} {report.summary}",
            "tables": tables,
            "figures": [str((out / f"figures/{stem}.png").resolve()) for stem in stems],
        }
    )
    sections = workspace.of_report(page.lead(report, shown).stem, stems, list(tables))
    board.save_workspace(f"{name} report", sections | workspace.of_runs(report.study.results))


def write(report: Report, places: list[Path], out: Path, full: bool, console: Console) -> None:
    settings = dashboard.settings_for(report.study.results)
    records.require_writable(out)
    sketches = [*figures.sketches(report), *attention_figures.sketches(report)]
    drawing = canvas.render_all(sketches)
    with dashboard.Dashboard(out, settings, console) as board:
        texts, shown = table_files(report), _with_stems(sketches, drawing)
        texts["report.html"] = page.render(report, shown, places)
        files = {file: text.encode() for file, text in texts.items()}
        for stem, _, picture in shown:
            files |= {f"figures/{stem}.png": picture.png, f"figures/{stem}.pdf": picture.pdf}
        output.write(out, files)
        if board.process:
            _log(board, report, methods.title(report.study, places), out, shown)
        # Last, so that a closed pipe costs no file.
        (screen.show_whole_report if full else screen.show_report)(console, report, places)
        if full:
            say(console, "")
        say(console, f"Tables and figures are in {out}. Open {out / 'report.html'}")
