"""`posbench remove` beside other work: live sweeps, and runs that continue the removed ones."""

import os
import signal
from pathlib import Path

import pytest
from kit import TINY, make_plan, plug_in, start, wait_for

from posbench.records.results import load
from posbench.sweep import holds, manifest

# In a worker, it goes no further.
STUCK = """
def embed(self, x, positions):
    import multiprocessing
    if multiprocessing.parent_process():
        open("started", "w").close()
        signal.pause()
    return x
"""
CONTINUED = [*TINY, "scheme=rope", "seed=0", "train.parent={scheme:rope}"]


def planned(plan):
    """Writes the sweep down, as a command does before it trains."""
    plan.folder.mkdir(exist_ok=True)
    manifest.store(sweep := manifest.of(plan), plan.folder)
    return holds.holding(plan.folder, sweep, {job.identity for job in plan.jobs})


def test_a_live_sweep_holds_its_own_waiting_runs_and_a_killed_one_none(posbench, sweep, tmp_path):
    own = ["scheme=mine", "seed=0,1,2", "launcher.stack=1", "--jobs", "1", "--out", sweep]
    process = start("run", *TINY, *own, "--config-dir", plug_in(tmp_path / "conf", STUCK))
    try:
        wait_for((tmp_path / "started").exists)
        status, _, err = posbench("remove", sweep, "state=waiting", "--yes")
        assert status == 2 and "holds some of these runs" in err
        assert "Removed 2" in posbench("remove", sweep, "scheme=nope", "--yes").out
        assert posbench("remove", sweep, "scheme=mine", "seed=2", "--yes").status == 2
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    assert "Removed 1" in posbench("remove", sweep, "scheme=mine", "seed=2", "--yes").out


def test_runs_that_wait_for_tuning_are_held_too(posbench, tmp_path):
    with planned(make_plan(*TINY, "tune.lr=[1e-3,1e-2]", out=tmp_path / "out")):
        assert posbench("remove", "out", "state=waiting", "--yes").status == 2
    assert posbench("remove", "out", "state=waiting", "--yes").status == 0


def test_a_sweep_that_starts_during_the_question_keeps_its_record(posbench, sweep, monkeypatch):
    def answer(*_):
        planned(make_plan(*TINY, "scheme=alibi", out=sweep))
        return "y"

    monkeypatch.setattr("builtins.input", answer)
    assert posbench("remove", sweep, "scheme=nope").status == 0
    assert {entry.settings["scheme"] for entry in load([sweep]).entries} == {"rope", "alibi"}


@pytest.mark.parametrize("place", ["sweep", "beside"])
def test_a_parent_is_named_before_the_question_and_held_by_a_live_child(
    posbench, sweep, monkeypatch, place
):
    monkeypatch.setattr("builtins.input", lambda *_: "n")
    with planned(make_plan(*CONTINUED, "train.from=sweep", out=Path(place))):
        status, _, err = posbench("remove", "sweep", "scheme=rope", "train.steps=60")
        assert status == 2 and "runs that continue these" in err
    out = posbench("remove", "sweep", "train.steps=60").out
    (line,) = (line for line in out.splitlines() if "parent" in line)
    assert "rope" in line and line.endswith(f"seed 0 (the parent of 1 run(s) in {place})")
