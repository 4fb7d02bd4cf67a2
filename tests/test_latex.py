"""A paper can take a report's tables, figures and references as they are."""

import os
import re
import shutil
import subprocess

import pytest
from kit import ROOT, report_of, seeds, store, write

from posbench.analysis import study
from posbench.records import About
from posbench.report import latex_tables
from posbench.report.command import table_files
from posbench.report.contents import compile_report

HOSTILE = "=1+<img src=x>|[red]$\\frac_%\x1b[2J"
needs_tex = pytest.mark.skipif(
    not shutil.which("pdflatex") and not os.environ.get("CI"), reason="needs TeX Live"
)


def compiled(folder):
    """The log of a plain article with every table, figure and reference in the folder."""
    parts = [r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"]
    parts += [rf"\input{{{path.name}}}" for path in folder.glob("*.tex")]
    parts += [rf"\noindent\includegraphics{{figures/{p.name}}}" for p in folder.glob("*/*.pdf")]
    parts += [r"\nocite{*}\bibliographystyle{plain}\bibliography{references}\end{document}"]
    write(folder, {"paper.tex": "\n\n".join(parts)})
    latex = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-draftmode", "paper"]
    for command in (latex, ["bibtex", "paper"], latex):
        done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0 and b"Warning--" not in done.stdout, done.stdout[-800:]
    return done.stdout.decode(errors="replace")


@needs_tex
def test_any_name_compiles_and_posbench_is_cited(posbench, tmp_path):
    names = [HOSTILE, "_b", "α-bias", "Ω≥2 café", "位置 ж þ 🙂"]
    claim = {"claim": "α ≠ β — “really”", "metric": "unseen", "direction": "higher"}
    claim |= {"group": {"scheme": names[0]}, "against": {"scheme": names[1]}}
    about = {"scheme/_b": About(label="B_1 }", paper=r"\input{x} 50% https://example.org/b")}
    pairs = [pair for name in names for pair in seeds(name, 0.5, task=HOSTILE)]
    assert posbench("report", store(tmp_path / "s", pairs, [claim], about=about)).status == 0
    compiled(folder := tmp_path / "s/report")
    assert re.findall(r"\\bibitem\{(.*)\}", (folder / "paper.bbl").read_text()) == [
        "_b",
        "posbench",
    ]


@needs_tex
@pytest.mark.parametrize("name", ["nope", "tuning"])
def test_tables_fit_the_page_and_every_known_paper_compiles(tmp_path, name):
    files = table_files(compile_report(study.load([ROOT / "results/published" / name])))
    files["references.bib"] = (ROOT / "posbench/report/papers.bib").read_text()
    tables, _, _ = compiled(write(tmp_path, files)).partition("paper.bbl")
    assert not re.findall("Overfull.*", tables)


def test_latex_is_plain_ascii():
    text = table_files(report_of(seeds("α é 位", 0.5)))["summary.tex"]
    assert text.isascii() and r"$\alpha$ \'{e} {[}U+4F4D]" in text
    assert latex_tables.text("a_b&$\\x%[") == r"a\_b\&\$\textbackslash{}x\%{[}"
