"""report.html: one page that needs no other file and no network."""

import base64
import hashlib
import re
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from posbench.analysis import claim_runs
from posbench.analysis.claim_runs import Stated
from posbench.analysis.study import Study
from posbench.records import About, digest
from posbench.records.privacy import without_paths
from posbench.report import (
    charts,
    citations,
    claim_views,
    entrant,
    methods,
    mistakes,
    more_seeds,
    notes,
    views,
)
from posbench.report.canvas import Picture, Sketch
from posbench.report.contents import Report

FIGURE_BYTES = 3_000_000  # which leaves the rest of 5 MB to the scripts, their data and the tables
LEAST_NEEDED = ("summary", "training", "tuning")
SCRIPTS = ("chart.umd.min.js", "page.js")


class Shown(NamedTuple):
    stem: str  # of its files
    sketch: Sketch
    picture: Picture


def lead(report: Report, figures: list[Shown]) -> Shown:
    """The heat map, if the ranking gives the answer. Else the figure nearest to the answer."""
    answer = report.answer
    for figure in figures:
        if figure.sketch.section == "heat_map" and answer.section == "ranking":
            return figure

    def fit(sketch: Sketch) -> tuple[bool, bool, int]:
        shown = sum(variant in sketch.variants for variant in answer.variants)
        return sketch.section == answer.section, sketch.task == answer.task, shown

    return max(figures, key=lambda figure: fit(figure.sketch))


def _embedded(figures: list[Shown], first: Shown, room: float) -> set[str]:
    """The stems of those that fit in `room` bytes. The page links to the rest."""
    ordered = sorted(figures, key=lambda f: (f is not first, f.sketch.section in LEAST_NEEDED))
    sizes = accumulate(len(each.picture.png) * 4 / 3 for each in ordered)  # as base64
    return {each.stem for each, size in zip(ordered, sizes, strict=True) if size <= room} | {
        first.stem
    }


class Term(NamedTuple):
    name: str  # as commands take it
    label: str
    description: str
    link: str


def _terms(study: Study, group: str, names: Iterable[str]) -> list[Term]:
    terms = []
    for name in dict.fromkeys(names):
        about = study.results.about.get(f"{group}/{name}", About())
        link = citations.link(about.paper)
        terms.append(Term(name, about.label or name, about.description.rstrip("."), link))
    return terms


def _entrant(report: Report, places: list[Path]) -> dict[str, Any] | None:
    if not (report.focus and report.headlines):
        return None
    study, by_length = report.study, report.tables["by_length"]
    found = report.headlines[0]
    offers = more_seeds.offers(study, found, places)
    return {
        "lists": found.lists(),
        "by_task": entrant.by_task(report.headlines, by_length),
        "first_errors": entrant.first_errors(by_length, found.subject),
        "offers": [each._replace(command=without_paths(each.command)) for each in offers],
    }


def _timing(study: Study, stated: Stated) -> str:
    """Nothing is said where the records do not tell."""
    key = digest(stated.claim.model_dump())
    said = {study.results.sweeps[name].stated_first.get(key) for name in stated.sweeps}
    if False in said:
        return "Added after some of its runs had ended. "
    return "Stated before the runs. " if said == {True} else ""


def render(report: Report, figures: list[Shown], places: list[Path]) -> str:
    templates = Environment(
        loader=PackageLoader("posbench.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["short"] = notes.short
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    study, frame = report.study, report.study.frame
    scripts = [Path(__file__).with_name(name).read_text(encoding="utf-8") for name in SCRIPTS]
    schemes = _terms(study, "scheme", frame["scheme"])
    opening = f"{report.answer.question} {report.summary}"
    first = lead(report, figures)
    timing = [_timing(study, each) for each in claim_runs.stated(study)]
    return templates.get_template("page.html").render(
        report=report,
        title=methods.title(study, places),
        lead=first,
        embedded=_embedded(figures, first, FIGURE_BYTES),
        figures=figures,
        schemes=sorted(schemes, key=lambda term: term.label.lower()),
        opening_terms=[
            t for t in schemes if re.search(rf"(?<![\w-]){re.escape(t.label)}\b", opening)
        ],
        tasks=_terms(study, "task", frame["task"]),
        entrant=_entrant(report, places),
        rebuilding=methods.rebuilding(report, places),
        retraining=methods.retraining(report, places),
        claims=[(r, claim_views.evidence(r), timing[r.Index]) for r in report.claims.itertuples()],
        choices=views.choices(report.table("tuning")),
        mistakes=mistakes.shareable(study, report.focus, list(report.names)),
        methods=methods.paragraph(study),
        data=charts.data(report),
        scripts=scripts,
        # The page runs these scripts and no others.
        checksums=[hashlib.sha256(script.encode()).digest() for script in scripts],
    )
