import re

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from kit import CATALOG, TASKS, parts, write
from solvers import length_of, solvers

from posbench.errors import BadInput
from posbench.probes import faults
from posbench.training.batches import TrainingData
from posbench.training.sequences import UNSCORED, held_out

PROSE = "".join(f"Line {n} of a café's long menu.\n" for n in range(120))


def task(name, **options):
    return CATALOG.component("task", name, CATALOG.option("task", name) | options).build()


def spelled(each, examples):
    rows = ([[each.names[t] for t in row if t >= 0] for row in part] for part in examples)
    return list(zip(*rows, strict=True))


@pytest.mark.parametrize("name", sorted(set(TASKS) - {"text"}))
def test_labels_agree_with_a_separate_solver(name):
    has_symbols = "symbols" in CATALOG.option("task", name)
    tasks = {n: task(name, symbols=n) for n in (1, 2, 20)} if has_symbols else {20: task(name)}

    @given(st.sampled_from(sorted(tasks)), st.integers(1, 48), st.integers(0, 2**32 - 1))
    def check(symbols, length, seed):
        each = tasks[symbols]
        assume(each.has_length(length))
        for test_set in each.test_sets:
            examples = each.sample_test(np.random.default_rng(seed), 8, length, test_set)
            for prompt, answer in spelled(each, examples):
                assert answer == solvers(symbols)[name](prompt)
                assert length_of(name, prompt, answer) == length

    check()


@pytest.mark.parametrize("name", TASKS)
def test_every_task_passes_every_check(name):
    built = parts(f"task={name}", "model=tiny")
    assert [check(built) for check in faults.TASK_CHECKS] == [None] * len(faults.TASK_CHECKS)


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
    built = parts("task=sort_numbers")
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
    built = parts("task=addition_paper", "scheme=rope", "positions=randomized")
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
    built = parts(f"task={name}", "scheme=rope", f"positions={ids}")
    assert held_out(built.task, built.ids, 0, 1, 2).ids[0].tolist() == expected


@pytest.mark.parametrize("ids", ["coupled", "abacus", "randomized"])
def test_training_covers_every_id_of_the_default_evaluation(ids):
    built = parts("task=addition", "scheme=learned", f"positions={ids}")
    drawn = TrainingData(built.task, built.ids, 0, 2048).at(0).ids
    assert set(drawn.ravel()) == set(range(built.ids.eval_ids))


def test_randomized_ids_rise_and_are_seeded():
    built = parts("scheme=rope", "positions=randomized")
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
