"""Which lengths and batches a run trains on, scoring as it trains, and continuing another run."""

import hashlib
import json
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from kit import CPU, ROOT, TASKS, TINY, job, make_plan, weights, write
from safetensors.torch import load_file, save_file
from solvers import solvers

from posbench import load_model, load_results, load_table, records
from posbench.records.results import load
from posbench.training import run
from posbench.training.assemble import assemble, starting_point
from posbench.training.batches import TrainingData

EIGHT = [*TINY, "task.train_length=8", "train.steps=64"]


def data(*overrides):
    settings = job(*EIGHT, *overrides).settings
    return TrainingData.of(assemble(settings), settings)


def lengths(batches, step):
    return Counter((batches.at(step).sizes - 2) // 2)


def test_each_sampling_trains_on_its_own_lengths():
    assert lengths(data(), 0) == dict.fromkeys(range(1, 9), 2)
    assert lengths(data("task.min_length=5"), 0) == dict.fromkeys(range(5, 9), 4)
    assert lengths(data("train.length_sampling=longest"), 0) == {8: 16}
    growing = data("train.length_sampling=curriculum", "task.min_length=5")
    longest = [max(lengths(growing, step)) for step in range(64)]
    assert longest == [5] * 8 + [6] * 8 + [7] * 8 + [8] * 40


@pytest.mark.parametrize("task", sorted(set(TASKS) - {"text", "needle"}))
def test_every_task_has_a_shortest_length(task):
    built = assemble(job(*TINY, f"task={task}", "task.min_length=3").settings)
    assert built.task.train_lengths == [3, 4]


@pytest.mark.parametrize("task", ["copy", "reverse_twice", "sort"])
def test_fewest_symbols_narrows_training_examples_and_leaves_the_tests_alone(task):
    plain, narrow = (
        assemble(job(*TINY, f"task={task}", *more).settings).task
        for more in ([], ["task.fewest_symbols=3"])
    )
    prompts, answers = narrow.sample(np.random.default_rng(0), 4000, 300)
    sizes = np.array([len(set(row)) for row in prompts])
    assert (sizes.min(), sizes.max()) == (3, 20)
    assert (sizes < 8).mean() == pytest.approx(np.log(8 / 3) / np.log(21 / 3), abs=0.03)
    assert np.bincount(prompts.ravel()) / prompts.size == pytest.approx([0.05] * 20, abs=0.005)
    prompt, answer = ([narrow.names[t] for t in rows[0]] for rows in (prompts, answers))
    assert answer == solvers(20)[task](prompt)

    tests = [t.sample_test(np.random.default_rng(0), 8, 30, "default") for t in (plain, narrow)]
    assert all(map(np.array_equal, *tests))
    assert np.array_equal(narrow.sample(np.random.default_rng(0), 4000, 300)[0], prompts)


def test_a_plug_in_keeps_a_min_length_of_its_own(tmp_path):
    code = """
    from posbench.tasks.copy import Copy

    class Own(Copy):
        def __init__(self, train_length=4, min_length=2):
            super().__init__(train_length)
            self.min_length = min_length
    """
    write(tmp_path, {"own.py": code, "task/own.yaml": "_target_: own.Own"})
    task = assemble(job("task=own", "task.min_length=3", config_dir=tmp_path).settings).task
    assert (task.min_length, task.train_lengths) == (3, [1, 2, 3, 4])


def test_the_new_keys_at_their_defaults_name_the_published_runs():
    said = [
        "task.min_length=1",
        "task.fewest_symbols=null",
        "train.length_sampling=uniform",
        "train.data_seed=null",
        "eval.every=50",
    ]
    for name, more in {"head_size": said, "quick": [], "predictions": []}.items():
        planned = {each.identity for each in make_plan(f"experiment={name}", *more).jobs}
        assert planned == set(load([ROOT / "results/published" / name]).runs)


def test_lengths_that_were_not_trained_on_do_not_count_as_seen(posbench):
    grid = ["task.min_length=3", "train.length_sampling=uniform,longest", "task.symbols=4"]
    assert (
        posbench("run", *TINY, *grid, "scheme=learned", "train.steps=150", "--out", "o").status == 0
    )
    table, summary = load_results("o"), load_table("o", "summary").set_index("variant")
    seen = table[table["is_seen"]].groupby("variant")["length"].agg(list)
    assert seen.to_dict() == {"learned": [3, 4], "learned length_sampling=longest": [4]}
    assert table.query("length == 1")["exact_match"].max() < 0.5
    assert summary[["seeds_learned", "reach"]].values.tolist() == [[1, 4], [1, 4]]


def test_the_data_seed_changes_the_batches_and_not_the_start():
    own, other = ("seed=1",), ("seed=1", "train.data_seed=0")
    assert np.array_equal(data(*other).at(3).tokens, data().at(3).tokens)
    assert not np.array_equal(data(*other).at(3).tokens, data(*own).at(3).tokens)
    starts = [assemble(job(*EIGHT, *each).settings).model.state_dict() for each in (own, other)]
    torch.testing.assert_close(*starts)


@pytest.mark.parametrize("more", [["model.dropout=0.1"], ["launcher.stack=2"]])
def test_scoring_during_training_changes_no_weight(posbench, tmp_path, more):
    command = [
        "run",
        *TINY,
        "scheme=rope",
        "seed=0,1",
        "train.steps=25",
        "eval.extension=none,yarn",
        *more,
    ]
    posbench(*command, "--out", "plain")
    posbench(*command, "eval.every=10", "--out", "scored")
    assert weights(tmp_path / "plain") == weights(tmp_path / "scored")
    steps = load_table("scored", "by_step")
    assert list(steps)[:7] == ["run", "task", "variant", "seed", "step", "seen", "unseen"]
    assert steps["step"].tolist() == [10, 20, 25] * 4
    last = steps.query("step == 25").groupby("variant")[["seen", "unseen_loss"]].mean()
    summary = load_table("scored", "summary").set_index("variant")
    pd.testing.assert_frame_equal(last, summary[list(last)])

    # A finished run trains again for its history, and keeps its record.
    kept = {
        path: path.read_bytes() for path in tmp_path.glob("plain/runs/*/*.*") if path.name[0] != "."
    }
    assert "2 to do" in posbench(*command, "eval.every=10", "--out", "plain").out
    assert all(path.read_bytes() == content for path, content in kept.items())
    pd.testing.assert_frame_equal(load_table("plain", "by_step"), steps)
    posbench("report", "plain", "--full")
    assert {"by_step.csv", "steps-copy.png"} <= {
        path.name for path in tmp_path.glob("plain/report/**/*")
    }


@pytest.mark.parametrize(("first", "resumed"), [("eval.every=4", 9), ("eval.every=null", 0)])
def test_a_history_has_no_gap_after_a_stop(tmp_path, first, resumed):
    class Stopping(run.Watcher):
        steps = 0

        @property
        def stopping(self):
            self.steps += 1
            return self.steps == 9

    def plan(out, every="eval.every=4"):
        return make_plan(*TINY, "train.steps=14", every, out=tmp_path / out)

    launcher = plan("a").settings.launcher
    with pytest.raises(run.Stopped):
        run.train(plan("a", first).jobs, CPU, launcher, Stopping())
    assert run.resume_point(plan("a").jobs[0])[0] == resumed
    histories = []
    for (each,) in (plan("a").jobs, plan("b").jobs):
        run.train([each], CPU, launcher, run.Watcher())
        histories.append(each.history(each.histories[0]))
    assert histories[0] == histories[1] and len(histories[0]) == 4


def child(sweep, *overrides, out="out"):
    (only,) = make_plan(
        *TINY, f"train.from={sweep}", "train.parent.scheme=rope", *overrides, out=out
    ).jobs
    return only


def test_drope_starts_from_the_parents_weights_and_is_shown_with_it(posbench, sweep, tmp_path):
    start = starting_point(child(sweep, "seed=1").settings).model.state_dict()
    (folder,) = sweep.glob("runs/copy-rope-s1-*")
    torch.testing.assert_close(dict(start), load_file(folder / records.WEIGHTS))

    command = [
        "run",
        *TINY,
        "seed=0,1",
        f"train.from={sweep}",
        "train.parent={scheme:rope}",
        "scheme=nope",
        "--out",
        sweep,
    ]
    assert posbench(*command).status == 0
    assert "2 done" in posbench(*command).out
    table = load_results(sweep).drop_duplicates("run").set_index(["variant", "seed"])
    assert table["parent"]["nope from=rope"].tolist() == table["run"]["rope"].tolist()
    assert (
        "Continued from rope, after its 60 steps to length 4"
        in posbench("report", sweep, "--full").out
    )
    fresh = posbench("run", *TINY, "seed=0,1", "--out", "fresh")
    continued = load_table(sweep, "summary").set_index("variant").at["nope from=rope", "seen_loss"]
    assert fresh.status == 0 and continued < load_table("fresh", "summary")["seen_loss"].item()


def test_the_parent_is_part_of_the_identity_and_its_place_is_not(sweep, tmp_path):
    moved = shutil.copytree(sweep, tmp_path / "moved")
    other = child(sweep, "train.parent.scheme=nope")
    assert child(sweep).identity == child(moved).identity != other.identity != job(*TINY).identity


def test_a_continued_run_gets_batches_that_its_parent_never_had(sweep):
    settings = child(sweep, "train.steps=64").settings
    own, parents = (TrainingData.of(assemble(s), s) for s in (settings, job(*TINY).settings))
    had = {parents.at(step).tokens.tobytes() for step in range(60)}
    assert not had & {own.at(step).tokens.tobytes() for step in range(64)}


def test_fine_tuning_under_yarn_stretches_the_parents_context(posbench, sweep):
    longer = ["scheme=rope", "task.train_length=9", "train.extension=yarn"]
    assert (
        posbench(
            "run", *TINY, f"train.from={sweep}", "train.parent.scheme=rope", *longer, "--out", "o"
        ).status
        == 0
    )
    assert "rope from=rope extension=yarn" in set(load_table([sweep, "o"], "summary")["variant"])
    shutil.rmtree(sweep)  # its weights are its own
    assert posbench("eval", "o", "eval.lengths=[30]").status == 0
    scheme = load_model("o", load_results("o")["run"][0]).module.scheme
    assert (scheme.extension, scheme.scale, scheme.setup.train_tokens) == ("yarn", 2, 10)
    again = child("o", "scheme=rope", "task.train_length=19", "train.extension=linear")
    assert (again.settings.train.scale, again.settings.parent.steps) == (4, 65)


def test_a_schemes_own_weights_carry_over_or_are_refused(posbench, tmp_path):
    posbench("run", *TINY, "scheme=learned,t5", "--out", "p")
    (saved,) = (
        load_file(path)["scheme.table"] for path in tmp_path.glob("p/runs/*learned*/weights*")
    )
    longer = child("p", "train.parent.scheme=learned", "scheme=learned", "task.train_length=8")
    table = starting_point(longer.settings).model.scheme.table
    assert len(table) > len(saved) and torch.equal(table[: len(saved)], saved)
    status, _, err = posbench(
        "run", *TINY, "train.from=p", "train.parent.scheme=t5", "scheme=t5", "scheme.buckets=8"
    )
    assert status == 2 and "scheme.table has the shape" in err


@pytest.mark.parametrize(
    "parent",
    [
        "scheme=rope scheme.base=5 model.dropout=0.1",
        "scheme=learned positions=offset positions.range=30",
        "scheme=mix scheme.inner=[{name:rope,base:5},alibi] scheme.windows=[3,null]",
        "scheme=rope train.from=sweep train.parent.scheme=rope train.extension=ntk train.scale=3",
    ],
)
@pytest.mark.parametrize("names_its_scheme", [True, False])
def test_a_child_that_barely_trains_scores_as_its_parent(posbench, sweep, parent, names_its_scheme):
    posbench("run", *TINY, *parent.split(), "task.train_length=6", "train.steps=30", "--out", "p")
    barely = ["model=tiny", "eval.examples=16", "train.from=p", "train.steps=1", "train.lr=1e-9"]
    assert posbench("run", *barely, *parent.split()[:names_its_scheme], "--out", "c").status == 0
    np.testing.assert_allclose(load_results("c")["loss"], load_results("p")["loss"], rtol=1e-4)


def test_a_child_changes_what_it_names_and_keeps_the_rest(posbench):
    posbench(
        "run",
        *TINY,
        "scheme=rope",
        "scheme.base=5",
        "scheme.layout=half",
        "train.lr=0.02",
        "--out",
        "p",
    )
    changed = child("p", "scheme=rope", "scheme.base=10000", "train.warmup=0").stored
    assert (changed["scheme"]["base"], changed["scheme"]["layout"]) == (10000, "half")
    assert (changed["train"]["warmup"], changed["train"]["lr"]) == (0, 0.02)
    assert child("p", "scheme=partial_rope").stored["scheme"]["base"] == 10000


def test_a_parent_without_weights_trains_again_and_other_weights_make_its_child_stale(
    posbench, tmp_path
):
    parent, continued = ["run", *TINY, "--out", "p"], ["run", *TINY, "train.from=p", "--out", "c"]
    posbench(*parent)
    (path := next(tmp_path.glob("p/runs/*/weights*"))).unlink()
    assert "`posbench run` makes them again" in posbench(*continued).err
    assert "1 to do" in posbench(*parent).out
    assert posbench(*continued).status == 0
    before = load_results("c")["loss"]

    # As when the parent is trained again on another kind of CPU.
    save_file({name: 2 * weight for name, weight in load_file(path).items()}, path)
    checksum = {"weights_sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    record = path.with_name(records.RUN)
    record.write_text(json.dumps(json.loads(record.read_text()) | checksum))
    assert "the parent was trained again" in posbench("report", "p", "c").out
    assert "its parent was trained again" in posbench(*continued).out
    assert (load_results("c")["loss"] != before).all()
    assert "1 done" in posbench(*continued).out


ROPE = "train.from=sweep train.parent.scheme=rope"
REFUSED = {
    "train.from=nowhere": "train.from: nowhere does not exist",
    "train.from=results/quick": "does not exist. Train the runs to continue first",
    "train.from=''": "train.from",
    "train.from=sweep": "whose scheme is nope or rope. Choose one: 'train.parent={scheme:rope}'",
    f"{ROPE} seed=0,2": "no finished run with task=copy seed=2",
    f"{ROPE} task=sort": "no finished run with task=sort",
    f"{ROPE} model.layers=3": "model.layers=2, and this run has 3",
    f"{ROPE} task.symbols=9": "task.symbols=20, and this run has 9",
    f"{ROPE} seed=1": "has no saved weights",
    f"{ROPE} tune.lr=[1,2]": "tune cannot go with train.from",
    f"{ROPE} scheme=rope train.extension=yarn": "past the parent's 4",
    f"{ROPE} scheme=nope train.extension=yarn train.scale=2": "train.extension=yarn does not apply",
    "scheme=rope train.extension=yarn": "needs a model to extend",
    "train.scale=2": "no effect without train.extension",
    "train.parent.scheme=rope": "no effect without train.from",
    "task.min_length=5": "task.min_length=5 must not exceed task.train_length=4",
    "task.fewest_symbols=21": "task.fewest_symbols=21 must not exceed task.symbols=20",
    "task.fewest_symbols=0": "task.fewest_symbols=0",
    "task=text task.min_length=2": "belongs to no task in this sweep",
    "task=text train.length_sampling=longest": "needs several lengths",
    "train.length_sampling=long": "Did you mean 'longest'",
    "eval.every=6": "should be from 1 to train.steps=5",
    "eval.every=0": "eval.every=0",
}


@pytest.mark.parametrize("typed", REFUSED)
def test_a_bad_protocol_is_refused_before_anything_is_written(posbench, sweep, tmp_path, typed):
    next(sweep.glob("runs/copy-rope-s1-*/weights*")).unlink()
    status, _, err = posbench("run", *TINY, *typed.split())
    assert (status, len(err.splitlines())) == (2, 1) and REFUSED[typed] in err
    assert not (tmp_path / "results").exists()


def test_eval_cannot_score_steps_that_are_gone(posbench, sweep):
    status, _, err = posbench("eval", sweep, "eval.every=10")
    assert status == 2 and "eval.every cannot change after training" in err
