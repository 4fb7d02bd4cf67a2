"""The Python API, as a script or a notebook uses it."""

import subprocess
import sys

import pandas as pd
import pytest
import torch
from kit import TINY, plug_in, write

from posbench import load_model, load_results, load_table, run
from posbench.errors import BadInput, RunsFailed

SCRIPT = f"""
    import posbench
    print("started")
    frame = posbench.run({TINY} + ["scheme=nope,rope"], out="out", jobs=2)
    print(sorted(set(frame.scheme)))
"""


@pytest.mark.parametrize("arguments", [["script.py"], ["-m", "script"], ["-"]])
def test_a_script_needs_no_main_guard(tmp_path, arguments):
    with (write(tmp_path, {"script.py": SCRIPT}) / "script.py").open() as script:
        command = [sys.executable, *arguments]
        out = subprocess.check_output(command, cwd=tmp_path, stdin=script, text=True)
    assert out.count("started") == 1 and out.endswith("['nope', 'rope']\n")


def test_run_returns_the_table_of_the_grid_and_leaves_the_callers_seed_alone(sweep):
    grid, state = [*TINY, "train.steps=60", "seed=0,1"], torch.get_rng_state()
    pd.testing.assert_frame_equal(run([*grid, "scheme=nope,rope"], sweep), load_results(sweep))
    assert set(run(" ".join([*grid, "scheme=t5"]), sweep)["variant"]) == {"t5"}
    assert torch.get_rng_state().equal(state)


def test_a_plug_in_or_a_corpus_edited_between_two_calls_is_read_anew(tmp_path):
    folder = plug_in(tmp_path / "conf", "from sibling import version")
    grid = [*TINY, "scheme=mine", "task=text", f"task.path='{folder / 'words'}'"]
    write(folder, {"sibling.py": "version = 1", "words": "some words " * 99})
    for edit in ({}, {"sibling.py": "version = 2"}, {"words": "other words " * 99}):
        run(grid, tmp_path / "out", config_dir=write(folder, edit))
    table = load_table(tmp_path / "out", "by_length", superseded=True).drop_duplicates("run")
    assert sorted(table["scheme._version_"]) == [1, 2, 2] and table["task._data_"].nunique() == 2


def test_failed_runs_raise_once_the_rest_have_ended(tmp_path):
    folder = plug_in(tmp_path / "conf", "def embed(self, x, positions): 1 / 0")
    with pytest.raises(RunsFailed, match="1 failed") as failure:
        run([*TINY, "scheme=mine,nope"], tmp_path / "out", config_dir=folder)
    assert set(failure.value.table["scheme"]) == {"nope"}
    with pytest.raises(BadInput, match="jobs=0"):
        run(TINY, tmp_path / "out", jobs=0)


def test_load_table_gives_what_report_writes(posbench, sweep):
    posbench("report", sweep, "--focus", "rope")
    for name in ("summary", "ranking", "comparisons"):
        written = pd.read_csv(sweep / f"report/{name}.csv")
        loaded = load_table(sweep, name, focus="rope")
        assert list(loaded) == list(written) and list(loaded["variant"]) == list(written["variant"])
        numbers = list(written.dropna(axis=1).select_dtypes("float"))
        assert loaded[numbers].to_numpy() == pytest.approx(written[numbers].to_numpy(), abs=1e-5)
    assert load_table([sweep, sweep], "attention").empty
    for name, message in {"sumary": "Did you mean 'summary'", "comparisons": "a focus"}.items():
        with pytest.raises(BadInput, match=message):
            load_table(sweep, name)


@pytest.mark.parametrize(
    ("grid", "prompt", "answer"),
    [
        ("scheme=learned task=copy", "c a b", "c a b"),
        ("scheme=learned task=reverse positions=coupled", "c a b", "b a c"),
        ("scheme=alibi task=repeat_twice positions=randomized", "d", "d d"),
    ],
)
def test_a_loaded_model_completes_a_prompt(tmp_path, grid, prompt, answer):
    table = run([*TINY, "train.steps=200", "train.batch_size=32", *grid.split()], tmp_path)
    model = load_model(tmp_path, table.run[0])
    assert isinstance(model.module, torch.nn.Module) and not model.module.training
    assert model.complete(prompt) == answer
    refusals = {"c 7": "Unknown token '7'", " ": "empty", "a " * 99: "past the position ids"}
    for text, message in refusals.items():
        with pytest.raises(BadInput, match=message):
            model.complete(text)


def test_a_run_that_cannot_be_loaded_says_why(sweep):
    identity = load_results(sweep).run[0]
    next(sweep.glob(f"runs/*{identity}/weights*")).unlink()
    for name, message in {identity: "no saved weights", "nope": "has no run 'nope'"}.items():
        with pytest.raises(BadInput, match=message):
            load_model(sweep, name)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: load_model("a", 0), "run=0: should be a valid string"),
        (lambda: run(TINY, jobs=1.5), "jobs=1.5: should be a valid integer"),
        (lambda: run([3]), "overrides=[3]"),
        (lambda: run(TINY, out=""), "name is empty"),
        (lambda: load_table(None, "summary"), "dir=None"),
        (lambda: load_table("published:quick", "summary", schemes=[1]), "schemes=[1]"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_bad_input(call, said):
    with pytest.raises(BadInput) as refusal:
        call()
    assert said in str(refusal.value)
