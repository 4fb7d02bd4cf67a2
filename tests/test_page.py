"""What a reader meets: the answer, the screen, the figures, the paper's table and the page."""

import csv
import html
import os
import re
import shlex
import shutil
import subprocess
from itertools import combinations

import pandas as pd
import pytest
from kit import ROOT, report_of, seeds, store, synthetic
from matplotlib.colors import to_rgb

from posbench import api, load_table
from posbench.analysis import study
from posbench.records import Question
from posbench.report import export, figures, latex_tables, notes, screen, style
from posbench.report.command import table_files
from posbench.report.contents import compile_report
from posbench.terminal import stdout

HOSTILE = "=1+<img src=x>|[red]$\\frac_%\x1b[2J"
PUBLISHED = sorted(folder.name for folder in ROOT.glob("results/published/*"))
BEATS = {"claim": "c", "metric": "unseen", "direction": "higher"}
BEATS |= {"group": {"scheme": "nope"}, "against": {"scheme": "rope"}}


def fractions(*losses):
    return [
        pair
        for fraction, loss in zip((0.1, 0.25, 0.5, 1), losses, strict=True)
        for pair in seeds(
            "partial_rope",
            loss,
            [0.001 * fraction * n for n in range(5)],
            task="text",
            **{"scheme.fraction": fraction},
        )
    ]


@pytest.mark.parametrize(
    ("nope", "rope", "opening"),
    [(0.9, 0.1, "Yes."), (0.1, 0.9, "No."), (0.5, 0.45, "Not settled.")],
)
def test_the_answer_follows_the_verdict(nope, rope, opening):
    asked = Question(text="Is it?", claim="c")
    pairs = seeds("nope", nope) + seeds("rope", rope)
    answer = report_of(pairs, claims=[BEATS], question=asked).answer
    assert answer.question == "Is it?" and answer.text.startswith(opening)
    assert f"NoPE is {abs(nope - rope):.2f} {'higher' if nope > rope else 'lower'}" in answer.text


def test_a_lead_that_the_seeds_do_not_separate_is_not_called_a_win():
    wobble = [0.1, -0.1, 0.1, -0.1, 0.1]
    answer = report_of(seeds("nope", 0.5, wobble) + seeds("rope", 0.5, [0] * 5)).answer
    assert answer.text.startswith("Not settled. NoPE has the best score")


def test_the_answer_names_the_smallest_value_that_matches():
    claim = {"claim": "c", "metric": "unseen_loss", "margin": 0.02, "relative": True}
    claim |= {"group": {"scheme.fraction": [0.1, 0.25, 0.5]}, "against": {"scheme.fraction": 1}}
    text = report_of(fractions(2, 1.01, 1, 1), claims=[claim]).answer.text
    assert "smallest fraction shown to match is 0.25" in text and "falls short" in text


def test_scores_are_held_against_a_reference_within_its_tolerance():
    stated = {"source": "s", "tolerance": 0.05, "scores": {"nope": 0.54, "rope": 0.56}}
    report = report_of(seeds("nope", 0.5) + seeds("rope", 0.5), references=[stated])
    assert list(report.tables["references"]["matches"]) == [True, False]
    assert "Outside it: RoPE on copy (0.50 against 0.56)" in report.answer.text


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_report_fits_one_screen_and_its_curves_differ(capsys, name):
    report = compile_report(study.load([ROOT / "results/published" / name]))
    screen.show_report(stdout(), report, [])
    assert len(capsys.readouterr().out.splitlines()) <= 36
    for sketch in (each for each in figures.sketches(report) if each.task):
        if sketch.section == "retrieval":  # its points are named, and it has no curves
            continue
        looks = style.styles(list(sketch.variants), report.colours)
        assert len(looks) == len(sketch.variants)
        for a, b in combinations(looks.values(), 2):
            assert a.colour != b.colour and a.marker != b.marker


def test_a_numeric_setting_gets_a_ramp_from_light_to_dark():
    variants = sorted(set(report_of(fractions(1, 1, 1, 1)).tables["summary"]["variant"]))
    looks = style.styles(variants, {})
    lightness = [sum(to_rgb(looks[variant].colour)) for variant in variants]
    assert lightness == sorted(lightness, reverse=True)


def test_figures_stop_growing_with_the_variants_and_say_what_they_leave_out():
    def drawn(count):
        report = report_of([synthetic(f"s{n}", unseen=n / 100) for n in range(count)])
        return [each for each in figures.sketches(report) if each.section == "summary"]

    assert len({variant for each in drawn(25) for variant in each.variants}) == 25
    assert len(many := drawn(70)) == len(drawn(50))
    assert "s69" in map(str, many[0].variants) and "of 70 variants are drawn" in many[0].caption


def test_the_rest_is_printed_on_request(posbench, sweep):
    short, full = (posbench("report", sweep, *flags).out for flags in ([], ["--full"]))
    assert "exact match by length" in full and "by length" not in short
    assert "solved" in short and not re.search(r"variant +learned", full)


def test_the_spread_at_a_length_is_given_and_skipped_lengths_are_owned_up_to():
    pairs = [synthetic(seed=n, unseen=u, lengths=list(range(1, 30))) for n, u in enumerate([0, 1])]
    report = report_of(pairs)
    (view,) = report.views["lengths"]
    assert view.rows[0][-1] == "0.50 ± 0.71"
    assert f"{len(view.columns) - 1} of the 29 lengths" in view.note
    assert len(report.tables["lengths"]) == 29


def test_a_loss_table_is_not_explained_as_exact_match():
    report = report_of(fractions(1, 1, 1, 1))
    notes = [view.note for views in report.views.values() for view in views]
    assert any("nats" in note for note in notes) and "exact" not in " ".join(notes).lower()


def test_the_papers_table_has_usual_names_spreads_and_the_best_in_bold(posbench, tmp_path):
    pairs = seeds("nope", 0.8) + seeds("alibi", 0.3)
    pairs += seeds("nope", 2, task="text") + seeds("alibi", 1.5, task="text")
    posbench("report", store(tmp_path / "s", pairs))
    table = (tmp_path / "s/report/paper_table.tex").read_text()
    assert r"NoPE & \textbf{0.80 $\pm$ 0.01} & 2.000 $\pm$ 0.008" in table
    assert r"ALiBi & 0.30 $\pm$ 0.01 & \textbf{1.500 $\pm$ 0.008}" in table


def test_a_choice_of_schemes_and_tasks_is_ranked_among_itself(posbench, tmp_path):
    scores = {"a": 0.9, "b": 0.5, "c": 0.1}
    folder = store(tmp_path / "s", [synthetic(s, t, unseen=scores[s]) for s in "abc" for t in "xy"])
    assert posbench("report", folder, "--scheme", "B,c", "--task", "y").status == 0
    ranking = pd.read_csv(folder / "report-scheme-b-c-task-y/ranking.csv")
    assert ranking[["variant", "mrr", "tasks"]].to_numpy().tolist() == [["b", 1, 1], ["c", 0.5, 1]]
    assert list(load_table(folder, "summary", schemes=["a"])["task"]) == ["x", "y"]
    assert posbench("report", folder, "--task", "z").status == 2


def test_run_ids_read_back_from_csv_as_text(tmp_path):
    ids = ["012345678901", "1234567890e1"]
    pairs = [
        tuple(record.model_copy(update={"run": run}) for record in synthetic(seed=seed))
        for seed, run in enumerate(ids)
    ]
    (tmp_path / "t.csv").write_text(export.csv(report_of(pairs).tables["by_length"]))
    assert set(pd.read_csv(tmp_path / "t.csv")["run_id"]) == {f"run-{run}" for run in ids}


def test_a_new_scheme_meets_published_baselines_and_another_protocol_is_named(posbench, tmp_path):
    quick = ["experiment=quick", "scheme=kerple", "task=copy", "train.steps=2"]
    assert posbench("run", *quick, "--out", "mine").status == 0
    out = posbench("report", "published:quick", "mine", "--focus", "kerple").out
    compared = pd.read_csv(tmp_path / "mine/report/comparisons.csv")
    assert len(compared) == 4 and set(compared["differs"]) == {"train.steps"}
    assert re.search(r"Take care\n.*not pooled:\s+train.steps", out, re.S)
    assert "Did you mean 'quick'?" in posbench("report", "published:quik").err


def test_the_pages_commands_rebuild_it(posbench, sweep, tmp_path):
    api.report(sweep, out=tmp_path / "first", schemes=["rope"])
    page = (tmp_path / "first/report.html").read_text()
    blocks = re.findall(r'<pre class="commands">(.*?)</pre>', page, re.S)
    for block, folder in zip(blocks, (sweep, tmp_path / "results/sweep-again"), strict=True):
        for line in html.unescape(block).splitlines():
            assert posbench(*shlex.split(line)[1:]).status == 0
        assert (folder / "report-scheme-rope/by_length.csv").read_text() == (
            tmp_path / "first/by_length.csv"
        ).read_text()
    assert "posbench run" not in blocks[0]


@pytest.fixture
def hostile(posbench, sweep):
    """A real sweep, plus a scheme, a task and a claim with names that look like markup."""
    claim = {"claim": HOSTILE, "metric": "unseen", "direction": "higher", "source": HOSTILE}
    claim |= {"group": {"scheme": HOSTILE}, "against": {"scheme": "_b"}}
    store(sweep, [synthetic(name, HOSTILE) for name in (HOSTILE, "_b")], [claim])
    status, out, _ = posbench("report", sweep)
    assert status == 0
    return sweep / "report", out


def test_names_stay_text(hostile):
    folder, out = hostile
    assert "[red]" in out and "\x1b" not in out
    for name in ("summary", "claims"):
        cells = [cell for row in csv.reader((folder / f"{name}.csv").open()) for cell in row]
        assert f"'{HOSTILE}" in cells and HOSTILE not in cells
        markdown = (folder / f"{name}.md").read_text()
        assert len({line.replace("\\|", "").count("|") for line in markdown.splitlines()}) == 1
        assert r"\<img" in markdown
    assert latex_tables.text("a_b&$\\x%[") == r"a\_b\&\$\textbackslash{}x\%{[}"
    assert latex_tables.text(HOSTILE) in (folder / "claims.tex").read_text().replace(
        r"\allowbreak{}", ""
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_table_and_figure_compiles(hostile):
    folder = hostile[0]
    parts = [rf"\input{{{path.name}}}" for path in folder.glob("*.tex")]
    parts += [r"\includegraphics{figures/length-copy.pdf}"]
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (folder / "paper.tex").write_text("\n\n".join([start, *parts, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout[-800:]


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs chromium or google-chrome on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def test_the_page_works_offline_at_both_widths_and_in_both_themes(hostile, browser):
    folder, backgrounds = hostile[0], set()
    for width, theme in ((1280, "light"), (375, "dark")):
        page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=theme)
        requests = []
        page.on("request", lambda request, seen=requests: seen.append(request.url))
        page.goto(address := (folder / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [address]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        # At this size the figures' smallest text, of 7.5 points, is 10 pixels high.
        assert page.evaluate("[...document.images].every(image => image.width >= 312)")
        assert page.locator("img").count() == len(list(folder.glob("figures/*.png")))
        assert "<img src=x>" in page.inner_text(".claim")
        assert page.locator("#mistakes ~ pre mark").count()
        assert "width 32 with 2 layers" in page.inner_text("#methods + p")
        style_of = "selector => getComputedStyle(document.querySelector(selector))"
        assert page.evaluate(f"({style_of})('tbody th').position") == "sticky"
        backgrounds.add(page.evaluate(f"({style_of})('body').backgroundColor"))
        for link in page.evaluate("[...document.links].map(a => a.getAttribute('href'))"):
            is_there = page.locator(link).count() if link[0] == "#" else (folder / link).exists()
            assert is_there or link.startswith("https://arxiv.org/abs/")
    assert len(backgrounds) == 2


def test_any_two_schemes_can_be_compared_and_a_curve_isolated(posbench, tmp_path, browser):
    tasks = ["--task", "copy,repeat"]
    assert posbench("report", "published:leaderboard", *tasks, "--out", "out").status == 0
    expected = load_table("published:leaderboard", "head_to_head", tasks="copy,repeat")
    expected = expected.set_index(["variant", "against"]).loc["path", "rope"]
    lines = "holder => Chart.getChart(holder).data.datasets.filter(each => each.label)"
    colours = set()
    for width, theme in ((1280, "light"), (390, "dark")):
        page, errors = (
            browser.new_page(viewport={"width": width, "height": 800}, color_scheme=theme),
            [],
        )
        page.on("pageerror", lambda error, seen=errors: seen.append(error))
        page.goto((tmp_path / "out/report.html").as_uri())
        assert "task families" in page.get_attribute("header img", "alt")  # the heat map
        assert "choice of 150 of the 849 runs" in page.inner_text("header")
        page.select_option("#first", label="PaTH")
        page.select_option("#second", label="RoPE")
        said = page.inner_text("#pair-verdict")
        assert f"{expected.effect:+.2f}" in said and f"wins {expected.wins} " in said
        drawn = [
            c.evaluate(f"c => ({lines})(c).map(d => [d.label, d.borderColor, d.data])")
            for c in page.locator("#pair-charts canvas").all()
        ]
        assert [[line[0] for line in each] for each in drawn] == [
            ["PaTH", "RoPE"],
            ["PaTH minus RoPE"],
        ] * 2
        (path, rope), (gap,) = drawn[:2]
        assert [p["y"] for p in gap[2]] == [
            a["y"] - b["y"] for a, b in zip(path[2], rope[2], strict=True)
        ]
        colours.add((path[1], rope[1]))

        curves = page.locator(".all-curves").first
        curves.get_by_role("button", name="PaTH", exact=True).click()
        visible = "c => Chart.getChart(c).getSortedVisibleDatasetMetas().map(each => each.label)"
        assert curves.locator("canvas").evaluate(visible) == ["PaTH"]
        assert f"9:\u00a0{path[2][4]['y']:.2f}" in curves.locator(".values").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") <= width and not errors
        hint = page.locator("#ranking ~ .scroll").first.locator("xpath=preceding-sibling::p[1]")
        assert ("scrolls" in hint.get_attribute("class")) == (width == 390)
    assert colours == {(style.SCHEME_COLOURS["path"], style.SCHEME_COLOURS["rope"])}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("name", ["nope", "outside", "tuning"])
def test_latex_tables_fit_the_page_of_an_article(tmp_path, name):
    files = table_files(compile_report(study.load([ROOT / "results/published" / name])))
    tables = [text for file, text in files.items() if file.endswith(".tex")]
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n\n".join([start, *tables, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "paper.tex"]
    log = subprocess.check_output(command, cwd=tmp_path, stdin=subprocess.DEVNULL, text=True)
    assert not re.findall("Overfull.*", log)


def test_a_match_inside_the_context_does_not_hide_the_worst_past_it():
    answer = compile_report(study.load([ROOT / "results/published/partial_rope"])).answer
    assert "Past the training length, RoPE 10% is the worst" in answer.text


def test_a_long_note_is_cut_short_except_in_its_file():
    report = report_of([synthetic(f"s{n}", seen=0.1) for n in range(9)])
    (note,) = (each for each in report.notes if "Did not learn" in each)
    assert "s8" in table_files(report)["notes.md"]
    assert notes.short(note).endswith("s2 on copy (seed 0); and 6 more in notes.md.")
