"""The commands, end to end."""

import json
import os
import pty
import re
import shutil
import subprocess

import pandas as pd
import pytest
from kit import COMMAND, SCHEMES, TASKS, TINY, plug_in, weights, write

from posbench import load_results, records
from posbench.records.results import load

GRID = [*TINY, "scheme=nope,rope", "task=copy", "seed=0,1", "train.steps=60"]


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/[!.]*")}


def test_run_prints_plain_lines_a_summary_and_the_next_command(posbench, tmp_path):
    status, out, _ = posbench("run", *TINY, "task=copy,text")
    assert status == 0
    assert re.search(r"^\[\d/2\] copy / nope / seed 0: seen \d", out, re.M)
    assert "unseen loss" in out and "\x1b" not in out
    assert out.endswith("Next: posbench report results/custom\n")
    table = load_results(tmp_path / "results/custom")
    assert table.groupby("task")["exact_match"].count().to_dict() == {"copy": 8, "text": 0}


def test_a_terminal_gets_live_bars(tmp_path):
    ours, theirs = pty.openpty()
    command = [*COMMAND, "run", *TINY, "train.steps=200", "--out", tmp_path]
    with subprocess.Popen(command, stdout=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        screen = b""
        with pytest.raises((OSError, EOFError)):
            while chunk := os.read(ours, 4096):
                screen += chunk
            raise EOFError
    os.close(ours)
    assert process.returncode == 0
    assert all(part in screen.decode() for part in ("0 of 1 runs done", "━", "left", "[1/1]"))


def test_finished_runs_are_skipped_and_the_summary_is_of_the_requested_grid(posbench, sweep):
    before = stamps(sweep)
    status, out, _ = posbench("run", *GRID, "scheme=rope", "--out", sweep)
    assert (status, stamps(sweep)) == (0, before)
    assert "2 done, 0 to do" in out and "nope" not in out


def test_a_dry_run_lists_what_is_done_and_writes_nothing(posbench, sweep):
    before = sorted(sweep.rglob("*"))
    _, out, _ = posbench("run", *GRID, "seed=1,2", "--out", sweep, "--dry-run")
    assert (
        re.findall(r"^(done|to do) .*seed (\d)", out, re.M) == [("done", "1"), ("to do", "2")] * 2
    )
    assert sorted(sweep.rglob("*")) == before


def test_status_lists_every_results_folder_under_a_folder(posbench, sweep, tmp_path):
    shutil.copytree(sweep, tmp_path / "results" / "first")
    unfinished = shutil.copytree(sweep, tmp_path / "results" / "old" / "second")
    next(unfinished.glob("runs/*/run.json")).unlink()
    write("results", {"notes/a.txt": "", "other.zip": "not a pack"})
    status, out, _ = posbench("status", "results")
    assert [line.split() for line in out.splitlines()[2:4]] == [
        ["results/first", "4", "0", "0", "0", "0"],
        ["results/old/second", "3", "0", "0", "1", "0"],
    ]
    assert status == 0 and "other.zip" in out and "notes" not in out
    assert "holds no posbench results" in posbench("status", "results/notes").err


def test_bare_run_is_quick(posbench):
    assert "12 runs in results/quick" in posbench("run", "--dry-run").out


def test_eval_adds_scores_without_training_and_the_report_sets_them_side_by_side(posbench, sweep):
    before, extensions = stamps(sweep), "eval.extension=none,linear,ntk,dynamic,yarn"
    status, out, _ = posbench("eval", sweep, "eval.lengths=[6,30]", "eval.examples=16", extensions)
    assert status == 0 and "Skipped nope on copy: eval.extension=yarn" in out
    assert before.items() <= stamps(sweep).items()
    table = load_results(sweep)
    at_six = table[(table["length"] == 6) & (table["seed"] == 0)].set_index("variant")["loss"]
    assert len(at_six) == 8
    assert (
        at_six["rope"] == at_six["rope lengths=6,30"] != at_six["rope extension=yarn lengths=6,30"]
    )


def test_eval_chooses_among_runs_and_refuses_training_settings(posbench, sweep):
    assert "1 runs" in posbench("eval", sweep, "scheme=rope", "seed=1", "--dry-run").out
    status, _, err = posbench("eval", sweep, "train.lr=1")
    assert (status, "cannot change after training" in err) == (2, True)


def test_attention_is_compared_with_nope_of_another_seed(posbench, sweep):
    assert posbench("eval", sweep, "--attention").status == 0
    results = load([sweep])
    for identity, run in results.runs.items():
        record = results.attention_of(identity)
        other = results.runs[record.reference].settings
        assert (other["scheme"]["_name_"], other["seed"]) == ("nope", 1 - run.settings["seed"])
        assert [view.length for view in record.views] == [4, 8]
        assert sum(record.views[0].distances) == pytest.approx(1, abs=1e-3)
    assert posbench("report", sweep, "--full").status == 0
    table = pd.read_csv(sweep / "report/attention.csv")
    assert (table[["divergence", "example_divergence"]] > 0).all(axis=None)
    assert len(list(sweep.glob("report/figures/attention-*.png"))) == 4

    stored = next(sweep.rglob("attention-*.json"))
    whole = json.loads(stored.read_text())
    unlabelled = [view | {"tokens": []} for view in whole["views"]]  # as in formats 1 and 2
    stored.write_text(json.dumps(whole | {"example_divergence": None, "views": unlabelled}))
    assert posbench("eval", sweep, "--attention").status == 0
    assert json.loads(stored.read_text()) == whole


def test_attention_finds_a_nope_that_has_its_own_rate(posbench, tmp_path):
    for own in (("scheme=nope", "seed=1", "train.lr=1e-3"), ("scheme=rope", "train.lr=2e-3")):
        assert posbench("run", *TINY, *own, "--out", tmp_path).status == 0
    assert posbench("eval", tmp_path, "--attention").status == 0
    results = load([tmp_path])
    runs = {run.settings["scheme"]["_name_"]: name for name, run in results.runs.items()}
    assert results.attention_of(runs["rope"]).reference == runs["nope"]


def test_editing_a_plug_in_or_what_it_imports_gives_a_new_identity(posbench, tmp_path):
    folder = plug_in(tmp_path / "dossier é", "import sibling")
    clean = (folder / "mine.py").read_text()

    def identity(files):
        write(folder, files)
        return posbench("run", "scheme=mine", "--config-dir", folder, "--dry-run").out.split()[2]

    first = identity({"sibling.py": "A = 1"})
    assert identity({"mine.py": clean.replace("\n", "\r\n").encode("utf-8-sig")}) == first
    assert identity({"sibling.py": "A = 2"}) != first


def test_eval_runs_a_plug_in_only_from_the_folder_it_is_given(posbench, tmp_path):
    folder, again = plug_in(tmp_path / "conf", "pass"), ["eval", "out", "eval.lengths=[9]"]
    mixed = ["scheme=mix", "scheme.inner=[mine,{name:rope,base:9}]"]
    assert posbench("run", *TINY, *mixed, "--config-dir", folder, "--out", "out").status == 0
    assert "--config-dir" in posbench(*again).err
    edited = plug_in(tmp_path / "edited", "version = 1")
    assert "other code" in posbench(*again, "--config-dir", edited).err
    assert posbench(*again, "--config-dir", folder).status == 0


def test_a_plug_ins_options_need_not_be_json(posbench, tmp_path):
    body = """
        from pathlib import Path
        def __init__(self, setup, cap: float = float("inf"), where: Path = Path("a")):
            super().__init__(setup)
    """
    mine = ["scheme=mine", "--config-dir", plug_in(tmp_path / "conf", body)]
    assert posbench("run", *TINY, *mine, "--out", "out").status == 0
    assert posbench("eval", "out", "eval.lengths=[9]", *mine).status == 0
    assert len(load_results(tmp_path / "out")) == 9


def test_a_plug_ins_defaults_give_one_identity_in_every_process(posbench, tmp_path):
    body = """
        def __init__(self, setup, act=torch.nn.functional.silu, own=lambda x: x, json: int = 1,
                     names=frozenset("abcdefgh"), thing=object()):
            super().__init__(setup)
            self.act = act
        def embed(self, x, positions): return self.act(x)
    """
    mine = ["scheme=mine", "--config-dir", plug_in(tmp_path / "conf", body)]
    assert posbench("run", *TINY, *mine, "--out", "out").status == 0
    again = [*COMMAND, "run", *TINY, *mine, "--out", "out", "--dry-run"]
    assert "1 done" in subprocess.check_output(again, text=True)
    assert posbench("eval", "out", "eval.lengths=[9]", *mine).status == 0


def test_eval_skips_runs_of_another_trainer_version(posbench, sweep, monkeypatch):
    monkeypatch.setattr("posbench.sweep.rebuild.TRAINER_VERSION", 2)
    status, _, err = posbench("eval", sweep, "eval.lengths=[9]")
    assert (status, "trainer version 1" in err) == (2, True)


def test_only_scores_that_an_earlier_scorer_got_wrong_are_made_again(posbench, tmp_path):
    command = ["run", *TINY, "task=text", "scheme=nope,learned", "eval.lengths=[8,99]"]
    posbench(*command, "--out", "out")
    right, trained = load_results("out"), weights(tmp_path / "out")
    for path in tmp_path.glob("out/runs/*/eval-*.json"):
        record = json.loads(path.read_text())
        assert record.pop("scorer") == records.SCORER_VERSION
        path.write_text(json.dumps(record | {"format": 1}))
    assert "other text than the rest" in posbench("report", "out").out
    assert "1 done, 1 to do" in posbench(*command, "--out", "out").out
    assert "2 done" in posbench(*command, "--out", "out").out
    assert load_results("out").equals(right) and weights(tmp_path / "out") == trained
    assert len(list(tmp_path.glob("out/runs/*learned*/eval-*.replaced"))) == 1


def test_eval_finds_a_moved_corpus(posbench, tmp_path):
    write(tmp_path, {"a.txt": "some words " * 99, "other.txt": "other text " * 99})
    assert posbench("run", *TINY, "task=text", "task.path=a.txt", "--out", "out").status == 0
    (tmp_path / "a.txt").rename(tmp_path / "b.txt")
    assert "other text" in posbench("eval", "out", "task.path=other.txt").err
    assert posbench("eval", "out", "task.path=b.txt", "eval.lengths=[20]").status == 0


def test_stacked_seeds_are_stored_as_runs_of_their_own(posbench, tmp_path):
    body = "def embed(self, x, positions): return x * int(positions.ids.max() >= 0)"
    grid = [*TINY, "scheme=rope,mine", "seed=0,1", "--config-dir", plug_in(tmp_path / "conf", body)]
    status, out, _ = posbench("run", *grid, "launcher.stack=2", "--out", "stacked")
    assert (status, out.count("one seed at a time")) == (0, 1)
    posbench("run", *grid, "--out", "alone")
    stacked, alone = (load_results(tmp_path / name) for name in ("stacked", "alone"))
    assert list(stacked["run"]) == list(alone["run"])
    assert list(stacked["loss"]) == pytest.approx(list(alone["loss"]), abs=1e-3)


def test_list_gives_every_choice_a_line(posbench, tmp_path):
    out = posbench("list", "--config-dir", plug_in(tmp_path, "pass")).out
    names = set(re.findall(r"^  (\w+) +\S", out, re.M))
    assert names >= {*SCHEMES, *TASKS, "mine", "hybrid", "quick", "coupled"}
    assert max(map(len, out.splitlines())) <= 80


def test_show_lines_up_tokens_ids_and_targets(posbench):
    out = posbench("show", "task=addition", "scheme=rope", "positions=coupled", "show.length=2").out
    tokens, ids, targets = (
        re.search(rf"^  {row} (.*)", out, re.M)[1].split() for row in ("token", "id", "target")
    )
    assert ids == list("0120120123")
    assert targets == [*tokens[-3:], "</s>"]


GPT2 = "scheme=learned model=gpt2_medium show.vocabulary=50257"
MINIMAX = "scheme=partial_rope scheme.fraction=0.5 model.head_size=128 show.context=1048576"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (f"{GPT2} show.context=1024", r"of 354,\d{3},\d{3} \(0\.30%\)"),
        (f"{GPT2} show.context=100000", r"\(22\.\d\d%\)"),
        (f"{MINIMAX} show.precision=bfloat16", r"64 of 128\n.*\n +128 MiB less"),
        (f"{MINIMAX} show.precision=nvfp4", r" 36 MiB less"),
    ],
)
def test_show_calculates_the_published_costs(posbench, typed, expected):
    assert re.search(expected, posbench("show", *typed.split()).out)


def test_records_hold_no_path_host_or_pickle(sweep):
    kinds = {path.suffix for path in sweep.rglob("[!.]*") if path.is_file()}
    assert kinds == {".json", ".safetensors"} and len(weights(sweep)) == 4
    for path in sweep.rglob("*.json"):
        assert "/tmp" not in path.read_text()
        assert json.loads(path.read_text())["format"] == records.FORMAT


@pytest.mark.parametrize("words", [["task=text", "task.path=''"], ["--out", ""], ["-cd", ""]])
def test_an_empty_place_is_not_the_working_folder(posbench, tmp_path, words):
    (tmp_path / "notes.txt").write_text("some text " * 999)
    status, _, err = posbench("run", *TINY, *words)
    assert (status, "is empty" in err) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_tilde_is_the_home_folder(posbench, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert posbench("run", *TINY, "--out=~/x").status == 0
    assert posbench("eval", "~/x", "eval.examples=3").status == 0
    assert posbench("report", "~/x", "--out=~/paper").status == 0
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert (tmp_path / "home/paper/summary.csv").exists()
