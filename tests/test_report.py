import os

import pandas as pd
import pytest
from kit import pack, report_of, results_of, store, synthetic

from posbench import load_results, records
from posbench.records.results import load, of_records
from posbench.report import export

CONTRACT = {
    "by_length": "run task train_length variant scheme positions extension seed length is_seen "
    "status examples exact_match token_accuracy loss",
    "summary": "task train_length variant scheme assisted seeds seeds_learned seen unseen "
    "unseen_low unseen_high unseen_min unseen_max seen_loss unseen_loss reach reach_capped",
    "ranking": "variant scheme assisted mrr mrr_low mrr_high",
    "claims": "claim verdict effect effect_low effect_high",
    "comparisons": "task variant baseline effect effect_low effect_high",
}


def test_the_files_keep_their_public_columns(posbench, sweep):
    status, out, _ = posbench("report", sweep, "--focus", "rope")
    assert status == 0
    assert max(len(line) for line in out.splitlines() if str(sweep) not in line) <= 80
    for name, columns in CONTRACT.items():
        header = list(pd.read_csv(sweep / f"report/{name}.csv"))
        assert header[: len(columns.split())] == columns.split()
        assert (sweep / f"report/{name}.md").read_text().startswith(f"| {header[0]} |")
    assert r"\toprule" in (sweep / "report/summary.tex").read_text()
    for stem in ("length-copy", "ranking"):
        assert (sweep / f"report/figures/{stem}.png").read_bytes().startswith(b"\x89PNG")
        assert (sweep / f"report/figures/{stem}.pdf").read_bytes().startswith(b"%PDF")
    written = pd.read_csv(sweep / "report/by_length.csv", dtype={"run": str})
    pd.testing.assert_frame_equal(load_results(sweep), written, check_dtype=False, atol=1e-5)


def test_a_new_report_removes_its_own_stale_files_only(posbench, tmp_path):
    folder = store(tmp_path / "s", [synthetic("a"), synthetic("b")])
    posbench("report", folder, "--focus", "a")
    (folder / "report/mine.csv").write_text("kept")
    posbench("report", folder)
    assert (folder / "report/mine.csv").exists() and not (
        folder / "report/comparisons.csv"
    ).exists()


def test_report_prefers_ones_own_newest_sweep_and_leaves_published_ones_alone(posbench, tmp_path):
    assert posbench("report").status == 2
    published = tmp_path / "results/published"
    for name in ("a", "nope", "z"):
        pack(results_of([synthetic()]), published / name)
    assert "Reporting on results/published/nope" in posbench("report").out
    assert [path.name for path in (published / "nope").iterdir()] == [records.PACKED]
    for name, age in [("new", 1), ("old", 0)]:
        (manifest,) = store(tmp_path / "results" / name, [synthetic()]).glob("sweeps/*")
        os.utime(manifest, (age, age))
    assert "Reporting on results/new" in posbench("report").out


def test_a_packed_sweep_reads_the_same_and_a_run_found_twice_counts_once(sweep, tmp_path):
    pack(load([sweep]), tmp_path / "packed")
    pd.testing.assert_frame_equal(load_results(tmp_path / "packed"), load_results(sweep))
    assert len(load([sweep, tmp_path / "packed"]).scored()) == 4


def test_packing_drops_paths(tmp_path):
    run, evaluation = synthetic()
    stored = [
        run.model_copy(update={"locations": {"path": "/home/x"}}),
        evaluation,
        records.Sweep(command=["run", "task.path=/home/x"]),
        records.Failure(run=run.run, label="l", error="OSError: /home/x"),
    ]
    pack(of_records(stored), tmp_path)
    assert "home" not in (tmp_path / records.PACKED).read_text()


def test_a_new_scheme_is_compared_with_baselines_from_another_folder(posbench, tmp_path):
    baselines = store(tmp_path / "a", [synthetic("nope", seed=n, unseen=0.1 * n) for n in range(5)])
    mine = [synthetic("mine2", seed=n, unseen=0.5, **{"train.steps": 9}) for n in range(3)]
    _, out, _ = posbench("report", baselines, store(tmp_path / "b", mine), "--focus", "mine2")
    assert "train.steps (5 | 9)" in " ".join(out.split())
    (row,) = pd.read_csv(tmp_path / "b/report/comparisons.csv").itertuples()
    assert (row.variant, row.baseline, row.differs) == (
        "mine2 steps=9",
        "nope steps=5",
        "train.steps",
    )
    step = round((5 / 9) / (4 / 5), 6)  # seconds over steps
    assert (row.effect, row.seeds, row.extra_weights, row.time_ratio) == (0.4, 3, 1, step)
    assert "Did you mean 'nope'?" in posbench("report", baselines, "--focus", "nop").err


@pytest.mark.parametrize(
    "other",
    [{"train.lr": 0.5}, {"task.symbols": 3}, {"scheme._source_": "b"}, {"scheme._version_": 2}],
)
def test_runs_that_differ_in_anything_but_the_seed_are_never_pooled(other):
    summary = report_of([synthetic(seed=0), synthetic(seed=1, **other)]).tables["summary"]
    ((key, value),) = other.items()
    assert list(summary["seeds"]) == [1, 1]
    assert value in list(summary[key])


def test_a_setting_that_differs_only_by_task_does_not_split_a_variant():
    pairs = [synthetic(s, task, **{"train.steps": len(task)}) for s in "ab" for task in ("x", "yy")]
    assert list(export.named(report_of(pairs).tables["ranking"])["variant"]) == ["a", "b"]


def test_a_numeric_sweep_gets_a_table_with_its_cost():
    pairs = [synthetic("p", unseen=f, **{"scheme.fraction": f}) for f in (0.25, 0.5, 1.0)]
    table = report_of([*pairs, synthetic("nope")]).tables["sweeps"]
    assert table[["value", "unseen", "rotated"]].to_numpy().tolist() == [
        [0.25, 0.25, 2],
        [0.5, 0.5, 4],
        [1, 1, 8],
    ]
    assert str(table["variant"][0]) == "p fraction=0.25 (r=2)"


def test_every_unusual_run_is_named():
    pairs = [
        synthetic("a", seen=0.3, unseen=0),
        synthetic("b", unseen=0.01),
        synthetic("c", diverged=True),
        synthetic("d", unseen=None),
    ]
    notes = "\n".join(report_of(pairs).notes)
    for expected in (
        "stay in the means: a on copy (seed 0).",
        "outside the means: c on copy (seed 0).",
        "unseen score: d on copy (seed 0).",
        "copy does not separate the schemes: every unseen score is at the floor",
        "Not ranked",
    ):
        assert expected in notes


def test_text_runs_do_not_count_in_the_rankings_learning():
    pairs = [synthetic(scheme, task) for scheme in "ab" for task in ("copy", "text")]
    view, _ = report_of(pairs).views["ranking"]
    assert [row[view.columns.index("solved")] for row in view.rows] == ["1/1", "1/1"]


def test_the_papers_figures_stand_beside_the_ranking():
    paper = {"source": "s", "mrr": {"a": 0.687}}
    (view,) = report_of([synthetic("a", unseen=1), synthetic("b")], paper_ranking=paper).views[
        "ranking"
    ]
    assert view.rows == [
        ["a", "1.00", "1/1", "1.00", "1.00", "0.69"],
        ["b", "0.50", "1/1", "1.00", "0.50", "-"],
    ]


@pytest.mark.parametrize(
    "pairs",
    [
        lambda: [synthetic(diverged=True)],
        lambda: [synthetic(task="text", diverged=True)],
        lambda: [synthetic(unseen=None, lengths=[50])],
        lambda: [synthetic(lengths=[2])],
        lambda: [synthetic("p", "text", **{"scheme.fraction": f}) for f in (0, 1)],
    ],
)
def test_a_report_survives_having_little_to_show(posbench, tmp_path, pairs):
    status, out, _ = posbench("report", store(tmp_path / "s", pairs()))
    assert status == 0 and "nan" not in out.lower().split()
    assert pd.read_csv(tmp_path / "s/report/summary.csv")["unseen"].isna().all()
