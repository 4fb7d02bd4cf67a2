"""task=file: a user's own prompts and answers."""

import itertools
import json

import numpy as np
import pytest
from kit import TINY, component, job, write

from posbench import load_model, load_results, load_table
from posbench.analysis import study
from posbench.errors import BadInput
from posbench.probes import faults
from posbench.report.contents import compile_report
from posbench.report.figures import attention
from posbench.training.assemble import assemble

ROWS = [
    (" ".join(items), " ".join(reversed(items)))
    for length in range(1, 5)
    for items in itertools.product(["007", "NA", "null", "1.50"], repeat=length)
]
CLEAN = "prompt,answer\n" + "".join(f"{prompt},{answer}\n" for prompt, answer in ROWS)
STRAY_QUOTES = 'prompt\tanswer\tnote\na\ta\t"open\nb\tb\tok\nd\td\t5 inch"\ne\te\tok\n'


def task(tmp_path, text, name="pairs.csv", **options):
    path = write(tmp_path, {name: text if isinstance(text, bytes) else text.encode()}) / name
    return component("task", "file", path=str(path), **options).build()


def prompts(each, examples):
    return {" ".join(each.names[token] for token in row if token >= 0) for row in examples[0]}


def drawn(each, length):
    """The prompts of training, and of the test."""
    rng = np.random.default_rng(0)
    examples = each.sample(rng, 5000, length), each.sample_test(rng, 5000, length, "default")
    return tuple(prompts(each, part) for part in examples)


def test_cells_stay_text_and_training_takes_the_shorter_half(tmp_path):
    each = task(tmp_path, CLEAN)
    assert each.vocabulary == ["007", "1.50", "NA", "null"]
    assert (each.train_lengths, each.default_lengths) == ([1, 2], [1, 2, 3, 4])


def json_line(prompt, answer):
    answer = answer if answer == "1.50" else json.dumps(answer)
    return f'{{"Prompt": {json.dumps(prompt)}, "answer": {answer}, "id": [1]}}\r\n\r\n'


SAVED = {
    "mark.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons.csv": CLEAN.replace(",", ";").replace("prompt;answer", "Prompt ; ANSWER"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "empty rows.csv": "\n,\n" + CLEAN.replace("\n", "\n,\n\n  \n"),
    "quoted.CSV": "".join('"{}", "{}"\n'.format(*line.split(",")) for line in CLEAN.splitlines()),
    "more columns.csv": "id,answer,prompt,,\n" + "".join(f"1,{a},{p},,\n" for p, a in ROWS),
    "reordered.csv": "prompt,answer\n" + "".join(f"{p},{a}\n" for p, a in 2 * ROWS[::-1]),
    "lengths.csv": "prompt,answer,length\n"
    + "".join(f"{p},{a},{len(p.split())}.0\n" for p, a in ROWS),
    "joined.csv": CLEAN + "\ufeffPrompt,Answer\r\n" + CLEAN,
    "notes.csv": "prompt,answer,note\n" + "".join(f'{p},{a},"two\nlines"\n' for p, a in ROWS),
    "inches.tsv": "prompt\tanswer\tnote\n" + "".join(f'{p}\t{a}\t5"\n' for p, a in ROWS),
    "array.json": json.dumps([{"prompt": p, "answer": a} for p, a in ROWS], indent=2),
    "pairs.jsonl": "\ufeff" + "".join(itertools.starmap(json_line, ROWS)),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_it_is_really_saved_is_the_same_task(tmp_path, name):
    assert task(tmp_path, SAVED[name], name).digest == task(tmp_path, CLEAN).digest


def test_the_contents_count_in_the_identity_and_the_place_does_not(tmp_path):
    write(tmp_path, {"a.csv": CLEAN, "b.csv": CLEAN, "c.csv": CLEAN + "NA NA NA NA 007,NA\n"})
    a, b, c = (
        job("task=file", f"task.path={tmp_path}/{name}.csv", "task.train_length=2").identity
        for name in "abc"
    )
    assert a == b != c


def test_no_test_example_is_trained_on_by_a_run_its_trials_or_its_parent(tmp_path):
    whole, trial, child = (task(tmp_path, CLEAN, train_length=n) for n in (3, 2, 2))
    trial.use_validation()
    child.never_test_on(whole.trained_on())
    for length in (1, 2, 3):
        trained, tested = drawn(whole, length)
        assert not trained & tested and len(trained | tested) == 4**length
        assert not tested & set.union(*drawn(trial, length))
        assert drawn(child, length)[1] == tested
    assert len(drawn(whole, 4)[1]) == 4**4
    with pytest.raises(BadInput, match="parent"):
        task(tmp_path, CLEAN + "NA NA NA NA 007,NA\n").never_test_on(whole.trained_on())


def test_characters_and_a_column_of_lengths(tmp_path):
    text = "prompt,answer,length\n1+2,3,1\n2 + 2,4,1\n9+9,18,1\n10+7,17,2\n"
    each = task(tmp_path, text, tokens="characters")
    assert set.union(*drawn(each, 1)) == {"1 + 2", "9 + 9", r"2 \x20 + \x20 2"}
    assert each.longest(2) == (5, 2)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("a.csv", "question,answer\na,b\n", "no column named prompt"),
        ("a.csv", "prompt,answer,Answer\na,b,c\n", "two columns named answer"),
        (
            "a.csv",
            "prompt,answer\na b,c\n\nb,c\na  b,d\n",
            "rows 2 and 5 give one prompt two answers",
        ),
        ("a.csv", "\nprompt,answer\na,b\nc\n", "row 4 has no answer"),
        ("a.csv", "prompt,answer\na,b\nc,d,e\n", "line 3"),
        ("a.csv", 'prompt,answer\n"a,b\n"c,d\n', "row 2 has a line break"),
        ("a.csv", "prompt,answer,length\na,b,1.5\n", "row 2 has the length 1.5"),
        ("a.csv", "prompt;answer;length\na;b;1,000\n", "row 2 has the length 1,000"),
        ("a.csv", "prompt,answer\n", "no rows"),
        ("a.csv", "\n", "empty"),
        ("a.csv", "prompt,answer\na,b\n", "too few rows"),
        ("a.csv", CLEAN.encode("utf-16"), "is UTF-16"),
        ("a.csv", CLEAN.encode("utf-16-le"), "is UTF-16"),
        ("a.csv", "prompt,answer\né,b\n".encode("cp1252"), "line 2 is not UTF-8"),
        ("a.csv", "My pairs\n\n" + CLEAN, "row 1 is a title .* header in row 3"),
        ("a.csv", "sep=,\n" + CLEAN, "row 1 is a spreadsheet's sep= line"),
        ("a.csv", "prompt,answer\na,b\nanswer,prompt\nc,d\n", "row 3 is a second header"),
        ("a.csv", "prompt,answer\na,bprompt,answer\nc,d\n", "line 2 has more cells"),
        ("a.tsv", STRAY_QUOTES, "row 2 has a line break"),
        ("a.tsv", STRAY_QUOTES.replace('inch"', "inch"), "row 2 has a line break"),
        ("a.tsv", 'prompt\tanswer\na\tb\n"c" d\te\n', "row 3 .* stray quote"),
        ("a.json", '[{"prompt": "a", "answer": "b"},\n]', "not one JSON array.* line [12]"),
        ("a.json", '[{"prompt": "a", "answer": "b"}, {"q": "c"}]', "row 2 has no prompt"),
        ("a.json", '[{"prompt": "a", "answer": "b", "answer": "c"}]', "two columns named answer"),
        ("a.jsonl", '{"prompt": "a", "answer": "b"}\n{"prompt"\n', "row 2 is not one JSON object"),
        ("a.jsonl", '{"prompt": ["a"], "answer": "b"}\n', "row 1: its prompt should be text"),
        ("a.jsonl", '{"prompt": "a", "answer": "b"}\n{"prompt": "b"}\n', "row 2 has no answer"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_its_row_or_cause(tmp_path, name, text, said):
    with pytest.raises(BadInput, match=said):
        task(tmp_path, text, name)


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        ([], "needs task.path"),
        (["task.path=missing.csv"], "does not exist"),
        (["task.path=pairs.csv", "task.train_length=9"], "no examples of length 9"),
        (["task.path=pairs.csv", "eval.lengths=[2,9]"], "no examples of length 9"),
        (["task.path=pairs.csv", "task.tokens=bytes"], "characters"),
        (["task.path=large.csv"], "limit of 32 MiB"),
    ],
)
def test_bad_settings_stop_before_training(posbench, tmp_path, overrides, said):
    write(tmp_path, {"pairs.csv": CLEAN})
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(2**25 + 1)
    status, _, error = posbench("run", "task=file", *overrides)
    assert status == 2 and said in error and not (tmp_path / "results").exists()


def test_it_passes_the_checks_and_is_learned_scored_and_loaded(posbench, tmp_path):
    path = write(tmp_path, {"pairs.csv": CLEAN}) / "pairs.csv"
    own = [*TINY, "task=file", f"task.path={path}", "task.train_length=3", "scheme=rope"]
    built = assemble(job(*own).settings)
    assert not any(check(built) for check in faults.TASK_CHECKS)
    assert posbench("run", *own, "train.steps=200", "--out", "out").status == 0
    scores = load_results("out").set_index("length")
    assert list(scores.index) == [1, 2, 3, 4] and scores.at[3, "token_accuracy"] > 0.7
    assert load_model("out", scores["run"].iloc[0]).complete("007 NA NA") == "NA NA 007"


def random_rows(counts, answers=("yes", "no")):
    """So many rows of each length, with answers that no model can learn."""
    rng = np.random.default_rng(0)
    lines = (
        " ".join([*"w" * (length - 2), f"secret{row % 30}", f"secret{row // 30}"])
        + f",{rng.choice(answers)}\n"
        for length, count in counts.items()
        for row in range(count)
    )
    return "prompt,answer\n" + "".join(lines)


FULL = dict.fromkeys(range(2, 7), 600)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        (FULL, 3),
        (FULL | {12: 1}, 3),
        (FULL | dict.fromkeys(range(7, 60), 2), 3),
        ({2: 3, 10: 600, 11: 600, 12: 600}, 10),
        ({2: 600, 6: 3, 12: 600}, 2),
        ({6: 600}, 6),
    ],
)
def test_thin_lengths_have_no_say_in_the_default_training_length(tmp_path, counts, expected):
    assert task(tmp_path, random_rows(counts)).train_length == expected


def test_a_file_whose_unseen_test_would_be_one_row_is_refused(tmp_path):
    with pytest.raises(BadInput, match="above 6 have only 1 of the 601 rows"):
        task(tmp_path, random_rows({6: 600, 12: 1}))


def test_guessing_is_the_commonest_training_answers_share_unless_it_is_stated(tmp_path):
    trained = random_rows({2: 100}, ["yes", "yes", "no"])
    text = trained + "a b c,yes\na b d,no\na b e,no\na b f,maybe\n"
    assert task(tmp_path, text, train_length=2).guessing_at(3, "default") == 0.25
    for stated in (0, 0.5):
        assert (
            task(tmp_path, text, train_length=2, guessing=stated).guessing_at(3, "default")
            == stated
        )


def test_each_row_is_scored_once_and_guessing_scores_nothing(posbench, tmp_path):
    write(tmp_path, {"pairs.csv": random_rows({2: 200, 3: 200, 4: 200, 6: 200, 12: 1})})
    own = ["task=file", "task.path=pairs.csv", "model=tiny", "train.steps=60", "eval.examples=256"]
    assert posbench("run", *own, "--out", "out").status == 0
    scores = load_results("out").set_index("length")
    assert scores["examples"].to_dict() == {2: 20, 3: 20, 4: 200, 6: 200, 12: 1}
    right = (scores["exact_match"] * scores["examples"]).loc[4:].sum()
    (summary,) = load_table("out", "summary").itertuples()
    assert summary.unseen == pytest.approx(right / 401) and summary.unseen > 0.4
    assert summary.score == pytest.approx(0, abs=0.15)

    # As format 3 stored it, with no level.
    (path,) = tmp_path.glob("out/runs/*/eval-*.json")
    stored = json.loads(path.read_text())
    for score in stored["scores"]:
        del score["guessing"]
    path.write_text(json.dumps(stored | {"scorer": 2}))
    assert load_table("out", "summary")["score"].isna().all()
    assert "Out of date" in posbench("report", "out").out


def test_own_rows_reach_the_terminal_and_no_file_of_the_report(posbench, tmp_path):
    write(tmp_path, {"pairs.csv": random_rows({2: 20, 4: 5})})
    own = ["task=file", "task.path=pairs.csv", "model=tiny", "train.steps=5", "scheme=nope,rope"]
    assert posbench("run", *own, "--out", "out").status == 0
    assert posbench("eval", "out", "--attention").status == 0
    assert "secret" in posbench("report", "out", "--focus", "rope").out
    files = [path for path in (tmp_path / "out/report").rglob("*") if path.is_file()]
    assert files and not [path for path in files if b"secret" in path.read_bytes()]
    sketches = attention.sketches(compile_report(study.load([tmp_path / "out"])))
    panels = [panel for each in sketches if "maps" in each.name for panel in each.draw().axes]
    assert panels and "secret" not in str([panel.get_xticklabels() for panel in panels])
