import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from kit import TASKS, TINY, assembled, component, job, options_of, write
from solvers import length_of, solvers

from posbench import load_model, run
from posbench.errors import BadInput
from posbench.probes import faults
from posbench.records.results import load
from posbench.training.assemble import assemble
from posbench.training.batches import TrainingData
from posbench.training.sequences import UNSCORED, held_out

PROSE = "".join(f"Line {n} of a café's long menu.\n" for n in range(120))


def task(name, **options):
    return component("task", name, **options).build()


def spelled(each, examples):
    rows = ([[each.names[t] for t in row if t >= 0] for row in part] for part in examples)
    return list(zip(*rows, strict=True))


@pytest.mark.parametrize("name", sorted(set(TASKS) - {"text", "needle"}))
def test_labels_agree_with_a_separate_solver(name):
    has_symbols = "symbols" in options_of("task", name)
    tasks = {n: task(name, symbols=n) for n in (1, 2, 20)} if has_symbols else {20: task(name)}

    @given(st.sampled_from(sorted(tasks)), st.integers(1, 48), st.integers(0, 2**32 - 1))
    def check(symbols, length, seed):
        each = tasks[symbols]
        length = min(length, each.bounded_by[1]) if each.bounded_by else length
        assume(each.has_length(length))
        for test_set in each.test_sets:
            examples = each.sample_test(np.random.default_rng(seed), 8, length, test_set)
            for prompt, answer in spelled(each, examples):
                assert answer == solvers(symbols)[name](prompt)
                assert length_of(name, prompt, answer) == length

    check()


@pytest.mark.parametrize("name", TASKS)
def test_every_task_passes_every_check(name):
    built = assembled(f"task={name}", "model=tiny")
    assert [check(built) for check in faults.TASK_CHECKS] == [None] * len(faults.TASK_CHECKS)


@pytest.mark.parametrize(
    ("test_set", "ignore"), [("default", 0.8), ("sparse", 0.98), ("dense", 0.1)]
)
def test_flip_flop_is_scored_at_its_reads_and_has_the_papers_test_sets(test_set, ignore):
    each = task("flip_flop")
    tokens, targets = each.sample_test(np.random.default_rng(0), 200, 256, test_set)
    words = np.array(each.names)[tokens]
    assert ((targets >= 0) == (words == "r")).all()
    shares = [(words[:, 2:-2:2] == instruction).mean() for instruction in "iwr"]
    assert shares == pytest.approx([ignore, (1 - ignore) / 2, (1 - ignore) / 2], abs=0.006)


def test_recall_is_scored_at_its_queries_whose_gaps_follow_a_power_law():
    each = task("recall", spacing=8)
    tokens, targets = each.sample(np.random.default_rng(0), 8000, 1)
    assert ((targets >= 0)[:, 2:] == (tokens[:, 2:] < 64)).all()
    law = np.arange(1, 9) ** -0.99
    assert (targets[:, 2::2] >= 0).mean(axis=0) == pytest.approx(law / law.sum(), abs=0.015)


def test_binary_majority_draws_every_count_alike():
    bits, _ = task("binary_majority").sample(np.random.default_rng(0), 6000, 6)
    shares = np.bincount(bits.sum(axis=1)) / 6000
    assert shares == pytest.approx([1 / 6] * 3 + [0] + [1 / 6] * 3, abs=0.02)
    assert bits.mean(axis=0) == pytest.approx([0.5] * 6, abs=0.03)


def test_the_papers_lego_is_in_order_and_asks_about_its_second_half():
    each, asked = task("lego", in_order=True), set()
    for prompt, answer in spelled(each, each.sample(np.random.default_rng(0), 100, 6)):
        assert prompt[2:-2:4] == ["1", *prompt[:-6:4]] and answer == solvers(20)["lego"](prompt)
        asked.add(prompt.index(prompt[-1]) // 4)
    assert asked == {3, 4, 5}


def test_the_papers_replacement_is_named_by_the_prompt():
    each = task("repeat_replaced", named=True)
    examples = spelled(each, each.sample(np.random.default_rng(0), 300, 3))
    assert all(p[:3] == [p[0]] * 3 and answer == p[3:] * 3 for p, answer in examples)
    assert len({(prompt[0], prompt[3]) for prompt, _ in examples}) > 100


def test_scan_has_the_published_number_of_commands():
    commands = task("scan").commands
    assert (sum(map(len, commands.values())), max(commands)) == (20_910, 48)


def test_carry_chains_run_through_half_of_the_digits_or_more():
    each = task("addition")
    for prompt, _ in spelled(each, each.sample_test(np.random.default_rng(0), 200, 30, "carries")):
        carry, carries = 0, ""
        for a, b in zip(*"".join(prompt).split("+"), strict=True):
            carry = (int(a) + int(b) + carry) // 10
            carries += str(carry)
        assert "1" * 15 in carries


def test_only_the_answer_and_its_end_are_scored():
    built = assembled("task=sort_numbers")
    sequences, names = held_out(built.task, built.ids, 0, 20, 3), built.task.names
    for tokens, targets, size in zip(
        sequences.tokens, sequences.targets, sequences.sizes, strict=True
    ):
        prompt, answer = re.fullmatch(
            "<s>(.*)=(.*)", "".join(names[t] for t in tokens[:size])
        ).groups()
        assert "".join(names[t] for t in targets if t != UNSCORED) == f"{answer}</s>"
        assert (targets != UNSCORED).argmax() == len(prompt) + 1


def test_a_span_does_not_give_away_the_final_carry():
    built = assembled("task=addition_paper", "scheme=rope", "positions=randomized")
    sequences = held_out(built.task, built.ids, 0, 200, 3)
    asked = (sequences.targets != UNSCORED).argmax(axis=1)
    assert set(sequences.sizes - asked) == {4, 5}
    assert set(sequences.spans - asked) == {5}


@pytest.mark.parametrize(
    ("name", "ids", "expected"),
    [
        ("addition", "coupled", [0, 1, 2, 0, 1, 2, 0, 1, 2, 3]),
        ("addition", "abacus", [0, 1, 2, 0, 1, 2, 0, 1, 2, 3]),
        ("copy", "coupled", [0, 1, 2, 0, 1, 2]),
        ("reverse", "coupled", [0, 2, 1, 0, 1, 2]),
    ],
)
def test_task_assisted_ids(name, ids, expected):
    built = assembled(f"task={name}", "scheme=rope", f"positions={ids}")
    assert held_out(built.task, built.ids, 0, 1, 2).ids[0].tolist() == expected


@pytest.mark.parametrize("ids", ["coupled", "abacus", "randomized", "offset"])
def test_training_covers_every_id_of_the_default_evaluation(ids):
    built = assembled("task=addition", "scheme=learned", f"positions={ids}")
    drawn = TrainingData(built.task, built.ids, 0, 2048).at(0).ids
    assert set(drawn.ravel()) == set(range(built.ids.eval_ids))


def test_randomized_ids_rise_and_are_seeded():
    built = assembled("scheme=rope", "positions=randomized")
    first, again, other = (held_out(built.task, built.ids, seed, 4, 9).ids for seed in (0, 0, 1))
    assert (np.diff(first) > 0).all()
    assert (first == again).all()
    assert (first != other).any()
    assert held_out(built.task, built.ids, 0, 4, 500) is None


@pytest.mark.parametrize("files", [1, 20])
def test_training_never_sees_the_held_out_text(tmp_path, files):
    pieces = {f"{n:02}.txt": " ".join(f"<{n}.{i}>" for i in range(400)) for n in range(files)}
    write(tmp_path, pieces | {f"twin/{name}": text for name, text in pieces.items()})
    text, rng = task("text", path=str(tmp_path)), np.random.default_rng(0)
    trained, tested = (
        set(re.findall(rb"<\d+\.\d+>", windows.astype(np.uint8).tobytes(), re.S))
        for windows in (
            np.pad(text.sample(rng, 3000, 64)[1], [(0, 0), (0, 1)]),
            np.pad(text.sample_test(rng, 300, 64, "default")[1], [(0, 0), (0, 1)]),
        )
    )
    assert trained and tested and not trained & tested


def test_a_bom_and_crlf_leave_the_corpus_as_it_was(tmp_path):
    write(tmp_path, {"a": PROSE.encode(), "b": PROSE.replace("\n", "\r\n").encode("utf-8-sig")})
    assert (
        task("text", path=str(tmp_path / "a")).digest
        == task("text", path=str(tmp_path / "b")).digest
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "too short"), (b"short", "too short"), (PROSE.encode("utf-16"), "UTF-16")],
)
def test_an_unusable_corpus_is_named(tmp_path, content, cause):
    with pytest.raises(BadInput, match=cause):
        task("text", path=str(write(tmp_path, {"corpus": content}) / "corpus"))


INSIDE = """
    import numpy as np
    from posbench import Task, TokenTask

    class Echo(TokenTask):
        "After each ?, the token before it. Rows end in a varying number of blanks."
        vocabulary = "abc?"
        def sample(self, rng, count, length):
            items = rng.integers(3, size=(count, length))
            tokens = np.stack([items, np.full_like(items, 3)], -1).reshape(count, -1)
            targets = np.stack([np.full_like(items, -1), items], -1).reshape(count, -1)
            extra = rng.integers(-1, 1, size=(count, 1))
            return np.hstack([extra, tokens]), np.hstack([extra * 0 - 1, targets])

    class Silent(Echo):
        def sample(self, rng, count, length):
            return np.zeros((count, length), int), np.full((count, length), -1)

    from posbench.tasks.base import NextTokenTask

    class Counting(NextTokenTask):
        vocabulary = "0123456789"
        def sample(self, rng, count, length):
            windows = (rng.integers(10, size=(count, 1)) + np.arange(length + 1)) % 10
            return windows[:, :0], windows
"""


@pytest.fixture
def own_tasks(tmp_path):
    files = {
        f"task/{name}.yaml": f"_target_: own.{name}" for name in ("Echo", "Silent", "Counting")
    }
    return write(tmp_path / "conf", files | {"own.py": INSIDE})


def test_targets_can_sit_inside_the_sequence(posbench, own_tasks):
    built = assembled("task=echo", config_dir=own_tasks)
    sequences = held_out(built.task, built.ids, 0, 20, 3)
    assert set(sequences.sizes) == {7, 8} and built.task.most_tokens([3]) == 8
    rows, places = np.nonzero(sequences.targets != UNSCORED)
    assert len(rows) == 60 and (sequences.tokens[rows, places] == 3).all()
    assert (sequences.targets[rows, places] == sequences.tokens[rows, places - 1]).all()

    assert posbench("check", "task=echo", "model=tiny", "--config-dir", own_tasks).status == 0
    grid = [*TINY, "task=echo", "scheme=rope", "train.steps=1,150"]
    table = run(grid, "out", config_dir=own_tasks).query("length == 4").set_index("train.steps")
    assert table["exact_match"][1] < 0.5 < 0.9 < table["exact_match"][150]
    assert load_model("out", table["run"][150], own_tasks).complete("b ? c ?").split()[1::2] == [
        "b",
        "c",
    ]
    mistake = next(iter(load([Path("out")]).evaluations[table["run"][1]].values())).mistakes[0]
    assert len(mistake.produced) == len(mistake.expected) == mistake.prompt.count("?")


def test_an_example_without_a_target_is_refused(own_tasks):
    with pytest.raises(BadInput, match="each row a target"):
        assembled("task=silent", config_dir=own_tasks)


def test_a_next_token_task_of_ones_own_is_scored_by_loss(own_tasks, tmp_path):
    table = run([*TINY, "task=counting", "train.steps=100"], tmp_path / "out", config_dir=own_tasks)
    assert table["exact_match"].isna().all() and table["loss"][:4].max() < 0.1
    built = assembled(*TINY, "task=counting", config_dir=own_tasks)
    sequences = TrainingData(built.task, built.ids, 0, 8).at(0)
    assert set(sequences.sizes) == {5} and (sequences.targets != UNSCORED).all()


def test_scan_counts_the_tokens_that_it_really_trains_on():
    planned = job("task=scan", "scheme=rope", "eval.extension=linear", "positions=offset")
    built = assemble(planned.settings)
    batches = [TrainingData.of(built, planned.settings).at(step) for step in range(32)]
    assert planned.setup.train_tokens == max(each.sizes.max() for each in batches) == 36
    assert planned.evaluations[0].scale == pytest.approx(59 / 36)
    assert len({first for each in batches for first in each.ids[:, 0]}) > 20
    # No trained example's span tells how long its answer is.
    for each in batches:
        assert set(each.spans - (each.targets != UNSCORED).argmax(axis=1)) == {26}
