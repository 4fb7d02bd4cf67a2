"""A run counts as done only while the code and the data that made it are unchanged."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from kit import ROOT, TINY, make_plan, plug_in, synthetic, write

from posbench import load_model, load_results, records
from posbench.errors import BadInput
from posbench.probes import behaviour
from posbench.records import outdated

SCHEME = """
from pathlib import Path
from posbench import Scheme
{top}

class Mine(Scheme):
    def __init__(self, setup):
        super().__init__(setup)
        {constructor}

    def embed(self, x, positions):
        return x * {factor}
"""
HERE = "Path(__file__).with_name"


def scheme(top="", constructor="pass", factor="1"):
    return SCHEME.format(top=top, constructor=constructor, factor=factor)


def identity(folder, *overrides):
    return make_plan(*TINY, "scheme=mine", *overrides, config_dir=folder).jobs[0].identity


# The target, the files, and the file whose 2 is then edited to a 3.
EDITS = {
    "a package's __init__.py": (
        "pack.mine.Mine",
        {"conf/pack/mine.py": scheme(), "conf/pack/__init__.py": "FACTOR = 2"},
        "conf/pack/__init__.py",
    ),
    "the __init__.py of an imported package": (
        "mine.Mine",
        {
            "conf/mine.py": scheme("import pack.part"),
            "conf/pack/part.py": "",
            "conf/pack/__init__.py": "FACTOR = 2",
        },
        "conf/pack/__init__.py",
    ),
    "a relative import": (
        "pack.inner.mine.Mine",
        {
            "path/pack/__init__.py": "",
            "path/pack/inner/__init__.py": "",
            "path/pack/inner/mine.py": scheme("from ..part import FACTOR"),
            "path/pack/part.py": "FACTOR = 2",
        },
        "path/pack/part.py",
    ),
    "a relative import in the config folder": (
        "pack.mine.Mine",
        {"conf/pack/mine.py": scheme("from . import part"), "conf/pack/part.py": "FACTOR = 2"},
        "conf/pack/part.py",
    ),
    "a module elsewhere on the path": (
        "mine.Mine",
        {"conf/mine.py": scheme("import far_away"), "path/far_away.py": "FACTOR = 2"},
        "path/far_away.py",
    ),
    "a module imported by a computed name": (
        "mine.Mine",
        {"conf/mine.py": scheme("__import__('far' + '_away')"), "path/far_away.py": "FACTOR = 2"},
        "path/far_away.py",
    ),
    "data read on import": (
        "mine.Mine",
        {"conf/mine.py": scheme(f"{HERE}('factor.txt').read_text()"), "conf/factor.txt": "2"},
        "conf/factor.txt",
    ),
    "data read by the constructor": (
        "mine.Mine",
        {"conf/mine.py": scheme("", f"{HERE}('factor.txt').read_text()"), "conf/factor.txt": "2"},
        "conf/factor.txt",
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_to_any_file_of_a_plug_in_gives_a_new_identity(tmp_path, monkeypatch, edit):
    target, files, edited = EDITS[edit]
    write(tmp_path, files | {"conf/scheme/mine.yaml": f"_target_: {target}", "path/other.py": ""})
    monkeypatch.syspath_prepend(tmp_path / "path")
    before = identity(tmp_path / "conf")
    write(tmp_path, {"conf/notes.txt": "unread", "path/other.py": "unread = 1"})
    assert identity(tmp_path / "conf") == before
    (tmp_path / edited).write_text(files[edited].replace("2", "3"))
    assert identity(tmp_path / "conf") != before


def test_a_plug_in_keeps_its_identity_when_its_folder_moves(tmp_path):
    _, files, _ = EDITS["data read by the constructor"]
    write(tmp_path, files | {"conf/scheme/mine.yaml": "_target_: mine.Mine"})
    moved = shutil.copytree(tmp_path / "conf", tmp_path / "moved")
    assert identity(moved) == identity(tmp_path / "conf")


def test_a_file_that_only_a_hook_reads_makes_its_run_train_again(posbench, tmp_path):
    code = scheme(factor=f"float({HERE}('factor.txt').read_text())")
    files = {"mine.py": code, "factor.txt": "2", "scheme/mine.yaml": "_target_: mine.Mine"}
    command = ["run", *TINY, "scheme=mine", "--config-dir", write(tmp_path / "conf", files)]
    posbench(*command, "--out", "out")
    before = load_results("out")
    assert "1 done" in posbench(*command, "--out", "out").out
    write(tmp_path, {"conf/factor.txt": "30"})
    with pytest.raises(BadInput, match=r"factor\.txt changed after training"):
        load_model("out", before["run"][0], tmp_path / "conf")
    assert "factor.txt has changed, so it trains again" in posbench(*command, "--out", "out").out
    assert (load_results("out")["loss"] != before["loss"]).all()
    assert len(list(tmp_path.glob("out/runs/*/*.replaced"))) == 4


@pytest.mark.parametrize(("name", "kind"), behaviour.built_ins().items())
def test_every_built_in_computes_what_it_did_when_released(name, kind):
    """docs/development.md says what a deliberate change takes."""
    expected = pytest.approx(behaviour.released()[name], abs=behaviour.TOLERANCE / 4)
    assert behaviour.measure(kind) == expected


def test_a_built_in_is_known_by_its_behaviour_and_not_by_its_source(tmp_path):
    for name in ("posbench", "conf", "tasks"):
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True)
    plug_in(tmp_path / "own", "pass")
    heir = "from posbench.schemes.kerple import Kerple\nclass Mine(Kerple): pass"
    write(tmp_path, {"own/mine.py": heir})
    schemes = ["nope", "alibi", "kerple", "mine", "rope"]
    grid = [f"scheme={','.join(schemes)}", "task=copy,sort"]
    edits = {
        "schemes/alibi.py": ("positions.delta.abs()", "torch.abs(positions.delta)  # tidied"),
        "schemes/kerple.py": ("* size).log1p()", "* size * 1.05).log1p()"),
        "schemes/rope.py": ("theta / scale\n", "theta / scale**2\n"),
        "tasks/sort.py": ("np.sort(", "-np.sort(-1 * "),
    }
    for name, (old, new) in edits.items():
        path = tmp_path / "posbench" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))
    command = [sys.executable, "-m", "posbench", "run", *grid, "--dry-run", "--config-dir", "own"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    listed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    released = make_plan(*grid, config_dir=tmp_path / "own").jobs
    kept = [job.label for job in released if job.identity in listed]
    assert kept == ["copy / nope / seed 0", "copy / alibi / seed 0"]


def stored_earlier(torch_version="2.13.0", task="Copy", scheme="Nope", ids="Sequential"):
    classes = {"task._class_": task, "scheme._class_": scheme, "positions._class_": ids}
    run, _ = synthetic(**classes)
    return run.model_copy(update={"format": 2, "versions": {"torch": torch_version}})


@pytest.mark.parametrize(
    ("stored", "is_outdated"),
    [
        ({"scheme": "Pope", "torch_version": "2.14.1+cu130"}, True),
        ({"scheme": "Pope"}, False),
        ({"scheme": "Rope", "torch_version": "2.14.1"}, False),
        ({"task": "Scan", "scheme": "Fire"}, True),
        ({"task": "Scan", "scheme": "Learned", "ids": "Offset"}, True),
        ({"task": "Scan", "scheme": "Rope"}, False),
    ],
)
def test_only_the_earlier_runs_that_a_fix_changes_are_outdated(stored, is_outdated):
    run = stored_earlier(**stored)
    assert bool(outdated.of_run(run)) == is_outdated
    assert not outdated.of_run(run.model_copy(update={"format": records.FORMAT}))


def test_an_outdated_run_is_named_and_trained_again(posbench, tmp_path):
    command = ["run", *TINY, "scheme=pope", "--out", "out"]
    posbench(*command)
    path = next(tmp_path.glob("out/runs/*/run.json"))
    earlier = {"format": 2, "versions": {"torch": "2.14.1"}}
    path.write_text(json.dumps(json.loads(path.read_text()) | earlier))
    assert "Out of date, since PoPE's phase did not train" in posbench("report", "out").out
    assert "so it trains again" in posbench(*command).out
    assert "1 done" in posbench(*command).out
