"""Each task's guessing level, against a simple guesser that is tried on its examples."""

from collections import Counter

import numpy as np
import pytest
from kit import TASKS, TINY, component, job, synthetic, write

from posbench import load_table
from posbench.analysis.measures import measure
from posbench.records.results import load

COUNT = 6000
SCORED_BY_ANSWERS = sorted(set(TASKS) - {"text", "needle"})


def rows(task, length, test_set):
    examples = task.sample_test(np.random.default_rng(length), COUNT, length, test_set)
    parts = ([tuple(task.names[t] for t in row if t >= 0) for row in p.tolist()] for p in examples)
    return list(zip(*parts, strict=True))


def commonest_written_bit(prompt, reads):
    written = [bit for step, bit in zip(prompt[::2], prompt[1::2], strict=True) if step == "w"]
    return (max("01", key=written.count),) * reads


def stated_values_in_one_order(prompt, pairs):
    return tuple(sorted(prompt[1 : 2 * pairs : 2]))


LOOK_UPS = {"flip_flop": commonest_written_bit, "recall": stated_values_in_one_order}


def guessed(name, task, length, test_set):
    tested = rows(task, length, test_set)
    if name in LOOK_UPS:
        return np.mean([LOOK_UPS[name](prompt, len(answer)) == answer for prompt, answer in tested])
    # The guesser is not told how long an answer is, so it keeps to the sizes of the shortest task.
    sizes = {len(answer) for _, answer in rows(task, task.train_lengths[0], test_set)}
    answers = Counter(answer for _, answer in tested if len(answer) in sizes)
    return max(answers.values(), default=0) / COUNT


def within_noise(level):
    return pytest.approx(level, abs=0.001 + 4 * np.sqrt(level * (1 - level) / COUNT))


@pytest.mark.parametrize("name", SCORED_BY_ANSWERS)
def test_a_level_is_what_the_simple_answer_gets(name):
    task = component("task", name).build()
    for test_set in task.test_sets:
        for length in (3, 4, task.default_lengths[-1]):
            level = task.guessing_at(length, test_set)
            assert guessed(name, task, length, test_set) == within_noise(level)


@pytest.mark.parametrize(
    ("name", "options"),
    [("flip_flop", {"ignore": 0.3}), ("majority", {"symbols": 3}), ("lego", {"in_order": True})],
)
def test_a_level_follows_its_tasks_options(name, options):
    task = component("task", name, **options).build()
    assert guessed(name, task, 6, "default") == within_noise(task.guessing_at(6, "default"))


@pytest.mark.parametrize("name", SCORED_BY_ANSWERS)
def test_a_stored_run_without_levels_is_scored_above_its_tasks(name):
    planned = job(f"task={name}", "task.train_length=4")
    task = planned.settings.task.build()
    test_set = task.test_sets[-1]
    run, scored = synthetic(unseen=0.7, evaluation={"test_set": test_set})
    level = np.mean([task.guessing_at(length, test_set) for length in range(5, 9)])
    for stored in (None, 0.0):  # as formats 2 and 3 had it
        earlier = run.model_copy(update={"settings": planned.stored, "guessing": stored})
        assert measure(earlier, scored)["score"] == pytest.approx((0.7 - level) / (1 - level))


COIN = """
from posbench import Task

class Coin(Task):
    vocabulary = "01"
    guessing = 0.5

    def sample(self, rng, count, length):
        bits = rng.integers(2, size=(count, length))
        return bits, bits[:, :1]
"""


def test_levels_are_stored_with_the_scores_even_of_a_run_that_diverged(posbench, tmp_path):
    write(tmp_path, {"own/coin.py": COIN, "own/task/coin.yaml": "_target_: coin.Coin"})
    sweep = [*TINY, "task=coin,flip_flop", "train.lr=1e-3,1e6", "--config-dir", "own"]
    posbench("run", *sweep, "--out", "out")
    scored, flip_flop = load([tmp_path / "out"]).scored(), component("task", "flip_flop").build()
    assert sorted(run.status for run, _ in scored) == ["diverged", "diverged", "ok", "ok"]
    for run, evaluation in scored:
        is_coin = run.settings["task"]["_name_"] == "coin"
        levels = {n: 0.5 if is_coin else flip_flop.guessing_at(n, "default") for n in range(5, 9)}
        assert [s.guessing for s in evaluation.scores[-4:]] == pytest.approx([*levels.values()])
        level, measures = np.mean([*levels.values()]), measure(run, evaluation)
        assert measures["score"] == pytest.approx(((measures["unseen"] or 0) - level) / (1 - level))


def test_there_is_no_score_where_guessing_is_always_right(posbench):
    sweep = [*TINY, "task=flip_flop", "task.ignore=1", "--out", "out"]
    assert posbench("run", *sweep).status == 0
    assert load_table("out", "summary")["score"].isna().all()
