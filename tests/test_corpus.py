"""Text that is scored was never trained on and never tuned on."""

import json
import re
import textwrap

import numpy as np
import pytest
from kit import TINY, job, make_plan, write

from posbench import load_model, load_results, load_table
from posbench.errors import BadInput
from posbench.tasks.text import Text
from posbench.training.assemble import assemble

TEXT = [*TINY, "task=text"]
LICENCE = "# Every file starts with this one line, which is longer than any other that it has.\n"


def document(number):
    words = np.random.default_rng(number).integers(10**5, 10**6, (40, 5))
    return LICENCE + "\n".join(" ".join(map(str, line)) for line in words)


def corpus(folder, numbers):
    return write(folder, {f"{number:03}.txt": document(number) for number in numbers})


def lines(text):
    """The whole ones, but for those that every file has."""
    return set(text.splitlines()[1:-1]) - {LICENCE.strip().encode(), b"an edit"}


def task_of(planned):
    return assemble(planned.settings).task


@pytest.mark.parametrize("files", [3, 10, 25])
def test_trials_are_scored_on_a_part_of_the_training_text(tmp_path, files):
    plan = make_plan(*TEXT, f"task.path={corpus(tmp_path, range(files))}", "tune.lr=[1e-3,1e-2]")
    trial, reported = task_of(plan.trials[0]), task_of(plan.waiting[0])
    assert lines(trial.train) | lines(trial.held_out) <= lines(reported.train)
    assert lines(trial.held_out) and not lines(trial.held_out) & lines(trial.train)


def test_the_held_out_file_has_no_say_in_tuning(posbench, tmp_path):
    tuned = ["run", *TEXT, "task.path=text", "tune.lr=[1e-3,1e-1]", "tune.seeds=1"]
    corpus(tmp_path / "text", range(10))
    posbench(*tuned, "--out", "a")
    write(tmp_path, {"text/009.txt": "quite another text\n" * 50})
    posbench(*tuned, "--out", "b")
    assert (
        load_table("a", "tuning")["score"].tolist() == load_table("b", "tuning")["score"].tolist()
    )
    assert load_results("a")["loss"][0] != load_results("b")["loss"][0]


@pytest.mark.parametrize(("files", "added"), [(20, 0), (3, 0), (3, 50)])
def test_a_child_is_never_scored_on_what_the_runs_before_it_trained_on(
    posbench, tmp_path, files, added
):
    folder = corpus(tmp_path / "text", range(1, files + 1))
    posbench("run", *TEXT, "task.path=text", "--out", "parent")
    trained = lines(Text(4, "text").train)
    corpus(folder, [added])
    for path in folder.iterdir():  # as after a pull
        path.write_text(path.read_text() + "\nan edit")
    for parent, out in [("parent", "child"), ("child", "grandchild")]:
        assert posbench("run", *TEXT, f"train.from={parent}", "--out", out).status == 0
        task = load_model(out, load_results(out)["run"][0]).task
        assert lines(task.held_out) and not lines(task.held_out) & trained
        trained |= lines(task.train)


def test_a_child_on_the_same_or_on_quite_another_text_has_the_usual_split(posbench, tmp_path):
    corpus(tmp_path / "same", range(12))
    write(tmp_path, {f"other/{n:03}.txt": document(100 + n) for n in range(12)})
    posbench("run", *TEXT, "task.path=same", "--out", "parent")
    for name in ("same", "other"):
        child = make_plan(*TEXT, "train.from=parent", f"task.path={name}").jobs[0]
        assert child.stored["task"]["_data_"] == Text(4, name).digest


def test_a_child_with_nothing_left_to_hold_out_is_refused(posbench, tmp_path):
    write(tmp_path, {"book.txt": document(1)})
    posbench("run", *TEXT, "task.path=book.txt", "--out", "parent")
    write(tmp_path, {"book.txt": document(1)[:700] + document(1)})
    status, _, err = posbench("run", *TEXT, "train.from=parent")
    assert status == 2 and "Put new text in a file of its own" in err


def test_a_parent_of_an_earlier_format_needs_its_text_unchanged(posbench, tmp_path):
    corpus(tmp_path / "old", range(1, 21))
    corpus(tmp_path / "new", range(21))
    posbench("run", *TEXT, "task.path=old", "--out", "parent")
    path = next(tmp_path.glob("parent/runs/*/run.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2, "trained_on": None}))
    child = make_plan(*TEXT, "train.from=parent", "task.path=new").jobs[0]
    assert not lines(task_of(child).held_out) & lines(Text(4, "old").train)
    corpus(tmp_path / "old", [0])
    with pytest.raises(BadInput, match="too old to say"):
        make_plan(*TEXT, "train.from=parent")


def test_linked_folders_are_read_once_and_a_broken_link_is_named(tmp_path):
    plain = write(tmp_path / "plain", {"a.txt": document(1), "more/b.txt": document(2)})
    linked = write(tmp_path / "linked", {"a.txt": document(1)})
    (linked / "more").symlink_to(plain / "more")
    (linked / "round").symlink_to(linked)
    assert Text(4, str(linked)).digest == Text(4, str(plain)).digest
    (linked / "gone").symlink_to(tmp_path / "unmounted")
    with pytest.raises(BadInput, match="gone is a link to"):
        job(*TEXT, f"task.path={linked}")


@pytest.mark.parametrize(
    ("out", "report"),
    [([], []), (["--out", "notes/any"], ["--out", "paper"]), (["--out", "."], ["--out", "."])],
)
def test_what_posbench_wrote_is_never_corpus(posbench, tmp_path, out, report):
    write(tmp_path, {"a.md": document(1), "runs/b.md": document(2), "paper/c.md": document(3)})
    before = Text(4, ".").digest
    assert posbench("run", *TEXT, "task.path=.", "task.pattern='*.md'", *out).status == 0
    assert posbench("report", *out[1:], *report).status == 0
    assert list(tmp_path.rglob("summary.md"))
    assert Text(4, ".").digest == Text(4, ".", "*.md").digest == before


def edited(text):
    return "\n".join(line[1:] if n % 5 == 0 else line for n, line in enumerate(text.split("\n")))


NEAR_COPIES = {
    "one more newline": lambda text: text + "\n",
    "wrapped again": lambda text: textwrap.fill(text, 51),
    "on one line": lambda text: text.replace("\n", " "),
    "edited": edited,
    "half of it": lambda text: text[len(text) // 2 :],
    "inside another": lambda text: document(500) + text + document(501),
}


def leaked(held_out, train):
    """The share of its numbers, which are all but unique, that training has too."""
    numbers = re.findall(rb"\d{6}", held_out)
    assert len(numbers) > 50
    return np.isin(numbers, re.findall(rb"\d{6}", train)).mean()


@pytest.mark.parametrize("kind", NEAR_COPIES)
@pytest.mark.parametrize("place", [9, 19, 59])
def test_a_near_copy_of_a_training_file_is_not_held_out(tmp_path, kind, place):
    write(corpus(tmp_path, range(place)), {f"{place:03}.txt": NEAR_COPIES[kind](document(8))})
    task = Text(4, str(tmp_path))
    assert leaked(task.held_out, task.train) < 0.05


def test_a_passage_that_one_file_repeats_is_not_held_out(tmp_path):
    book = "".join(map(document, [*range(8), 2]))
    task = Text(4, str(write(tmp_path, {"book.txt": book})))
    assert leaked(task.held_out, task.train) < 0.05
    with pytest.raises(BadInput, match="repeated counts once"):
        Text(64, str(write(tmp_path, {"book.txt": "one sentence, again and again. " * 500})))


def test_trials_are_not_scored_on_a_near_copy_of_their_training_text(tmp_path):
    write(corpus(tmp_path, range(25)), {"010.txt": edited(document(3))})
    task = Text(4, str(tmp_path))
    assert task.held_out == f"{document(9)}\n{document(19)}".encode()  # which does not leak
    task.use_validation()
    assert leaked(task.held_out, task.train) < 0.05


@pytest.mark.parametrize("name", ["008a.txt", "zzz.txt"])
def test_a_child_is_not_scored_on_a_near_copy_of_its_parents_text(tmp_path, name):
    parent = Text(4, str(corpus(tmp_path, range(15))))
    write(corpus(tmp_path, [99]), {name: textwrap.fill(document(12), 51) + document(100)})
    child = Text(4, str(tmp_path))
    child.never_test_on(parent.trained_on())
    assert leaked(child.held_out, parent.train + child.train) < 0.05


def test_the_default_text_holds_out_little_that_it_trains_on():
    task = Text()
    trained = set(task.train.splitlines())
    lines = [line for line in task.held_out.splitlines() if len(line.strip()) > 40]
    assert np.mean([line in trained for line in lines]) < 0.1
