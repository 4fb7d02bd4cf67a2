"""A folder states its comparison: what later commands in it do to the report."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock
from kit import ROOT, plug_in, report_of, seeds, write

from posbench import load_results, load_table, records
from posbench.records.results import load

EXPERIMENT = """
    defaults: [{override /model: tiny}]
    device: cpu
    task: {train_length: 4}
    train: {steps: 5, batch_size: 16}
    eval: {examples: 16, lengths: [2, 4, 6]}
    hydra: {sweeper: {params: {scheme: "mine,rope", seed: range(3)}}}
    claims:
      - {claim: c, metric: seen_loss, direction: lower,
         group: {scheme: mine}, against: {scheme: rope}}
"""
OUT = "results/x"
EDITED = "def embed(self, x, positions): return 2 * x"


@pytest.fixture(scope="session")
def _experiment(tmp_path_factory):
    import posbench

    folder = tmp_path_factory.mktemp("experiment")
    conf = write(plug_in(folder / "conf", "pass"), {"experiment/x.yaml": EXPERIMENT})
    posbench.run("experiment=x", folder / OUT, config_dir=conf)
    return folder


@pytest.fixture
def run(_experiment, posbench, tmp_path):
    """Runs the experiment again, in a folder that holds it already."""
    shutil.copytree(_experiment, tmp_path, dirs_exist_ok=True)
    return lambda *more: posbench("run", "experiment=x", *more, "--config-dir", "conf")


def variants(table="summary", **more):
    return sorted(set(load_table(OUT, table, **more)["variant"]))


def verdict():
    return load_table(OUT, "claims")[["verdict", "effect", "effect_low", "compared", "cells"]]


def counts(posbench):
    """The rows of `status`, by variant. A later sweep's replace an earlier one's."""
    lines = [line.split() for line in posbench("status", OUT).out.splitlines()]
    return {
        " ".join(word for word in words if not word.isdigit()): [
            int(w) for w in words if w.isdigit()
        ]
        for words in lines
        if len(words) > 5 and all(word.isdigit() for word in words[-5:])
    }


def test_a_sweep_stores_its_protocol_and_entries(run):
    (stored,) = (json.loads(path.read_text()) for path in Path(OUT).glob("sweeps/*"))
    assert stored["protocol"]["copy"]["train.steps"] == 5
    listed = [(each["variant"]["scheme"], each["seed"]) for each in stored["entries"]]
    assert listed == [(scheme, seed) for scheme in ("mine", "rope") for seed in range(3)]
    assert {each["run"] for each in stored["entries"]} == set(load_results(OUT)["run"])


def test_a_run_stores_its_plug_ins_source_and_reading_runs_none_of_it(run, posbench):
    path = next(Path(OUT).glob("runs/*mine*/source.json"))
    assert json.loads(path.read_text())["files"] == {"mine.py": Path("conf/mine.py").read_text()}
    path.write_text(path.read_text().replace("import os", "open('ran', 'w'); import os"))
    assert posbench("report", OUT).status == posbench("status", OUT).status == 0
    assert not Path("ran").exists() and not list(Path(OUT).glob("runs/*rope*/source.json"))


def test_an_edited_plug_in_supersedes_its_runs_until_the_edit_is_undone(run, posbench):
    before = verdict()
    plug_in("conf", EDITED)
    run()
    assert variants() == ["mine", "rope"]
    assert verdict()["cells"].item() == 3 and verdict()["effect"].item() != before["effect"].item()
    assert variants(superseded=True) == ["mine@1", "mine@2", "rope"]
    assert load_table(OUT, "claims", superseded=True)["effect"].item() == verdict()["effect"].item()
    assert counts(posbench)["mine@1"] == [0, 0, 0, 0, 3]
    assert "3 runs of mine" in " ".join(posbench("report", OUT, "--full").out.split())
    assert "mine@1" in posbench("report", OUT, "--all").out
    plug_in("conf", "pass")
    assert "6 done" in run().out
    pd.testing.assert_frame_equal(verdict(), before)


def test_the_failure_of_a_plug_in_that_was_mended_is_no_warning(run, posbench):
    plug_in("conf", "def embed(self, x, positions): raise ValueError('oops')")
    assert run("seed=0").status == 1
    assert counts(posbench)["mine@2"] == [0, 0, 1, 0, 0] and "oops" in posbench("report", OUT).out
    plug_in("conf", "pass")
    run()
    assert "oops" not in posbench("report", OUT, "--full").out


@pytest.mark.parametrize("smaller", ["train.steps=2", "model.width=16", "task.train_length=3"])
def test_a_trial_leaves_the_experiments_answer_as_it_was(run, posbench, smaller):
    claims, ranking = verdict(), load_table(OUT, "ranking")
    answer = posbench("report", OUT).out.split("\n\n")[:2]
    run(smaller, "seed=0")
    pd.testing.assert_frame_equal(verdict(), claims)
    pd.testing.assert_frame_equal(load_table(OUT, "ranking").head(2), ranking)
    assert posbench("report", OUT).out.split("\n\n")[:2] == answer
    trials = load_table(OUT, "summary").query("role == 'trial'")
    assert len(trials) == 2
    assert all(
        smaller.partition(".")[2] in f"{t.task_setting} {t.variant}" for t in trials.itertuples()
    )


def test_an_edited_experiment_is_judged_as_it_now_stands(run):
    write("conf", {"experiment/x.yaml": EXPERIMENT.replace("steps: 5", "steps: 6")})
    run("seed=0")
    assert variants() == ["mine", "mine steps=5", "rope", "rope steps=5"]
    assert verdict()["cells"].item() == 1


def test_added_schemes_and_seeds_join_the_rest(run):
    run("scheme=mine,alibi", "seed=3")
    assert variants() == ["alibi", "mine", "rope"] and verdict()["cells"].item() == 3
    run("scheme=rope", "seed=3")
    assert verdict()["cells"].item() == 4


def test_a_setting_swept_in_two_commands_names_both_values(run):
    effect = verdict()["effect"].item()
    run("train.lr=0.01", "seed=0")
    assert variants() == [f"{s} lr={lr}" for s in ("mine", "rope") for lr in (0.003, 0.01)]
    assert verdict()["effect"].item() == effect
    assert load_table(OUT, "sensitivity")["cells"].tolist() == [3, 1]


def test_eval_starts_from_the_sweeps_settings_and_renames_nothing(run, posbench):
    ranking, claims = load_table(OUT, "ranking"), verdict()
    assert "6 done, 0 to do" in posbench("eval", OUT, "--config-dir", "conf").out
    for more in ("eval.extension=yarn", "eval.lengths=null", "eval.examples=8"):
        assert posbench("eval", OUT, "scheme=rope", more).status == 0
    assert variants() == [
        "mine",
        "rope",
        "rope examples=8",
        "rope extension=yarn",
        "rope lengths=default",
    ]
    assert set(load_results(OUT).query("extension == 'yarn'")["length"]) == {2, 4, 6}
    pd.testing.assert_frame_equal(load_table(OUT, "ranking").head(2), ranking)
    pd.testing.assert_frame_equal(verdict(), claims)
    assert "rope" in set(load_table(OUT, "comparisons", "mine")["baseline"])


def test_a_wider_tuning_grid_supersedes_the_narrower(run):
    shutil.rmtree(OUT)
    few = ["seed=0", "tune.seeds=1", "tune.by=seen", "scheme=rope"]
    run(*few, "tune.lr=[1e-3,1e-2]")
    run(*few, "tune.lr=[1e-3,1e-2,1e-6]")
    assert variants("ranking") == ["rope"] and len(load_table(OUT, "tuning")) == 3
    assert variants(superseded=True) == ["rope@1", "rope@2"]


def test_unequal_budgets_are_in_the_names_and_beside_the_answer():
    def on(scheme, **steps):
        return [
            p for t, n in steps.items() for p in seeds(scheme, 0.5, task=t, **{"train.steps": n})
        ]

    report = report_of(on("nope", copy=1000, sort=2000) + on("rope", copy=50, sort=50))
    assert set(report.names.values()) == {"NoPE steps=1000/2000", "RoPE steps=50"}
    assert "unequal budgets" in report.warnings[0] and "train.steps" in report.warnings[0]
    usual = on("a", copy=10, sort=20) + on("b", copy=10, sort=20)
    assert not report_of(usual).warnings
    assert set(report_of(usual + on("c", copy=5, sort=5)).names.values()) == {"a", "b", "c steps=5"}


def test_status_and_the_report_tell_running_stopped_and_deleted_apart(run, posbench):
    running, stopped, deleted = sorted(Path(OUT).glob("runs/*rope*"))
    for folder in (running, stopped):
        (folder / records.RUN).unlink()
    shutil.rmtree(deleted)
    with FileLock(running / records.LOCK):
        assert counts(posbench) == {"mine": [3, 0, 0, 0, 0, 0], "rope": [0, 1, 0, 1, 0, 1]}
        said = " ".join(posbench("report", OUT).out.split())
        assert "Stop it first" in posbench("remove", OUT, "scheme=rope", "--yes").err
    for state, seed in {"running": 0, "goes on with them": 1, "forgets them": 2}.items():
        assert f"{state}: RoPE on copy (seed {seed})" in said
    assert "of disk" in posbench("status").out
    assert "sinusoidal" in posbench("status", "published:quick").out


def test_remove_asks_and_then_takes_runs_and_entries(run, posbench, monkeypatch):
    before = sorted(Path(OUT).rglob("*"))
    monkeypatch.setattr("builtins.input", lambda *_: "n")
    status, out, _ = posbench("remove", OUT, "Scheme=RoPE", "seed=1,2", "train.lr=3e-3")
    assert (status, out.count("copy / rope / seed"), sorted(Path(OUT).rglob("*"))) == (1, 2, before)
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    assert posbench("remove", OUT, "seed=1,2").status == 0
    assert len(list(Path(OUT).glob("runs/*"))) == 2
    assert counts(posbench) == {"mine": [1, 0, 0, 0, 0], "rope": [1, 0, 0, 0, 0]}
    assert "Take care" not in posbench("report", OUT).out
    assert "2 done, 4 to do" in run("--dry-run").out


@pytest.mark.parametrize(
    ("typed", "cause"),
    [("schem=rope", "Did you mean 'scheme'?"), ("rope", "SETTING=VALUE"), ("seed=9", "No run")],
)
def test_remove_refuses_what_matches_nothing(run, posbench, typed, cause):
    status, _, err = posbench("remove", OUT, typed, "--yes")
    assert (status, cause in err, len(list(Path(OUT).glob("runs/*")))) == (2, True, 6)
    assert "never changed" in posbench("remove", "published:quick", "seed=0", "--yes").err


def test_remove_takes_superseded_runs_or_one_evaluation_and_leaves_the_rest(run, posbench):
    plug_in("conf", EDITED)
    run()
    kept = load_results(OUT)
    posbench("eval", OUT, "scheme=rope", "eval.extension=yarn")
    for typed in ("state=superseded", "eval.extension=yarn"):
        assert posbench("remove", OUT, typed, "--yes").status == 0
    pd.testing.assert_frame_equal(load_table(OUT, "by_length", superseded=True), kept)
    assert len(list(Path(OUT).glob("runs/*"))) == 6


@pytest.mark.parametrize("version", [1, 2])
def test_remove_and_status_work_on_earlier_formats(posbench, tmp_path, version):
    stored = shutil.copytree(ROOT / f"tests/stored/format-{version}", tmp_path / OUT)
    before = load_results(stored)
    assert [row for name, row in counts(posbench).items() if "failing" in name] == [[0, 0, 1, 0, 0]]
    assert posbench("remove", stored, "state=failed", "--yes").status == 0
    pd.testing.assert_frame_equal(load_results(stored), before)
    assert "failing" not in posbench("status", OUT).out and not load([stored]).failures


def test_what_an_earlier_eval_added_is_shown_apart(run, posbench):
    posbench("eval", OUT, "scheme=rope", "eval.lengths=null", "eval.examples=128")
    labels = dict.fromkeys(load([Path(OUT)]).runs, "copy / any / seed 0")
    shutil.rmtree(f"{OUT}/sweeps")
    for path in Path(OUT).glob("runs/*/eval-*.json"):
        path.write_text(path.read_text().replace(f'"format":{records.FORMAT}', '"format":1'))
    for verb in ("run", "eval"):
        records.write(Path(OUT, "sweeps"), records.Sweep(format=1, command=[verb], runs=labels))
    assert variants() == ["mine", "rope", "rope lengths=default"]
