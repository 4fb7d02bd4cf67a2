"""`posbench report`: choose the folders, write the files, print the answer."""

import json
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console

from posbench import records
from posbench.errors import BadInput
from posbench.records.results import is_sweep
from posbench.report import attention_figures, canvas, export, figures, page, screen, study
from posbench.report.canvas import Picture
from posbench.report.contents import Report, compile_report
from posbench.terminal import say
from posbench.tracking import dashboard

RESULTS = Path("results")
LISTING = ".written"  # the files of the last report, so that the next removes only its own
WANDB_TABLES = ("summary", "ranking", "claims", "comparisons", "tuning", "sensitivity")


def newest_sweep() -> Path:
    """One's own newest sweep, or else a published one, `nope` first."""

    def last_change(folder: Path) -> float:
        return max((path.stat().st_mtime for path in folder.glob("sweeps/*.json")), default=0)

    found = sorted(filter(is_sweep, [*RESULTS.glob("*"), *RESULTS.glob("*/*")]))
    if not found:
        raise BadInput("No sweep under results/. Start one with `posbench run`, or name a folder.")
    return max(found, key=lambda f: (not _is_published(f), last_change(f), f.name == "nope"))


def _is_published(folder: Path) -> bool:
    return (folder / records.PACKED).exists()


def _figure_files(pictures: Iterable[Picture]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for picture in pictures:
        stem = re.sub(r"[^a-z0-9_.]+", "-", picture.name.lower())[:100].strip("-")
        if f"figures/{stem}.png" in files:
            stem += f"-{records.digest(picture.name)[:6]}"
        files |= {f"figures/{stem}.png": picture.png, f"figures/{stem}.pdf": picture.pdf}
    return files


def table_files(report: Report) -> dict[str, str]:
    files = {"notes.md": "".join(f"- {export.markdown_text(note)}\n" for note in report.notes)}
    for name, table in report.tables.items():
        files[f"{name}.csv"] = export.csv(export.named(table))
        files[f"{name}.md"] = export.markdown(export.named(table))
        files[f"{name}.tex"] = export.latex(report.views[name])
    return files


def _write(out: Path, files: dict[str, bytes]) -> None:
    listing = out / LISTING
    earlier = listing.read_text().splitlines() if listing.exists() else []
    for name, content in files.items():
        records.write_bytes(out / name, content)
    for path in [*out.glob("*"), *out.glob("figures/*")]:
        if (name := path.relative_to(out).as_posix()) in earlier and name not in files:
            path.unlink()
    records.write_bytes(listing, "".join(f"{name}\n" for name in sorted(files)).encode())


def _wandb_message(
    report: Report, name: str, out: Path, files: dict[str, bytes]
) -> dashboard.Message:
    logged = {
        key: json.loads(export.named(report.tables[key]).to_json(orient="split", index=False))
        for key in WANDB_TABLES
        if key in report.tables
    }
    pictures = [file for file in files if file.endswith(".png")]
    return {
        "do": "report",
        "id": f"report-{records.digest([logged, pictures])}",
        "name": f"report / {name}",
        "tables": logged,
        "figures": [str((out / file).resolve()) for file in pictures],
    }


def report(folders: list[Path], out: Path | None, focus: str | None, console: Console) -> None:
    if not folders:
        folders = [newest_sweep()]
        say(console, f"Reporting on {folders[0]}, the newest sweep.\n", "dim")
    last = folders[-1]
    name = last.resolve().name
    out = out or (RESULTS / "reports" / name if _is_published(last) else last / "report")
    made = compile_report(study.load(folders), focus)
    settings = dashboard.settings_for(made.study.results)
    records.require_writable(out)

    drawing = canvas.render_all([*figures.sketches(made), *attention_figures.sketches(made.study)])
    with dashboard.Dashboard(out, settings, console) as board:
        texts, pictures = table_files(made), list(drawing)
        again = shlex.join(["posbench", "report", "DIR", *(["--focus", focus] if focus else [])])
        texts["report.html"] = page.render(made, pictures, again)
        files = {file: text.encode() for file, text in texts.items()} | _figure_files(pictures)
        _write(out, files)
        board.send(_wandb_message(made, name, out, files))
        screen.show_report(console, made)  # last, so that a closed pipe costs no file
        say(console, f"\nTables and figures are in {out}. Open {out / 'report.html'}")
