"""Facts in text, from the rows to the report, and the recipes that tasks carry."""

import numpy as np
import pytest
import torch
from kit import assembled, component, job, make_plan, report_of, seeds, synthetic, write

from posbench import load_table, records
from posbench.analysis import retrieval, study
from posbench.errors import BadInput
from posbench.report.contents import Report
from posbench.training import evaluation

SMALL = ("task=needle", "model=tiny", "task.train_length=16", "train.steps=4", "eval.examples=8")


@pytest.fixture(scope="module")
def needle():
    return component("task", "needle").build()


def facts_and_asks(task, tokens, targets):
    """Read as a person would: each ask's place and target, and the facts before it on its key."""
    words = [task.names[token] for token in tokens]
    for place, word in enumerate(words):
        if len(word) == 2 and word.endswith("?"):
            earlier = [(n, w) for n, w in enumerate(words[:place]) if w[:2] == f"{word[0]}:"]
            yield place, task.names[targets[place]], earlier


@pytest.mark.parametrize("length", [16, 64, 200])
def test_each_ask_has_exactly_one_value_stated_before_it(needle, length):
    rng = np.random.default_rng(0)
    for rows in (needle.sample(rng, 50, length), needle.sample_test(rng, 50, length, "default")):
        asks = [ask for row in zip(*rows, strict=True) for ask in facts_and_asks(needle, *row)]
        assert len(asks) > 50
        assert all({word[1:] for _, word in earlier} == {target} for _, target, earlier in asks)


def test_depths_are_the_quarters_of_a_row_and_distractors_keep_their_density(needle):
    tokens, targets = needle.sample_test(np.random.default_rng(0), 40, 404, "default")
    for row, answers, asks in zip(tokens, targets, needle.asks_by_depth(tokens), strict=True):
        facts = {place: earlier[0][0] for place, _, earlier in facts_and_asks(needle, row, answers)}
        assert [facts[ask] // 100 for ask in asks] == [0, 1, 2, 3]
    assert (tokens[:, :400] > 255).mean() == pytest.approx(0.125 + 0.01, abs=0.01)


def test_the_loss_is_on_the_same_held_out_bytes_at_every_length_and_seed(needle):
    found = []
    for seed, length in enumerate([64, 128, 512]):
        tokens, targets = needle.sample_test(np.random.default_rng(seed), 30, length, "default")
        found.append(targets[needle.scored_text(tokens)].reshape(30, 32).tolist())
    assert found[0] == found[1] == found[2]
    assert all(bytes(row) in needle.held_out for row in found[0])


def test_the_default_text_is_pinned(needle):
    assert needle.digest == "c5bd4d2e3c6b"


def test_a_model_that_finds_only_late_facts_is_scored_so(monkeypatch):
    built = assembled(*SMALL)

    def late_facts_only(model, sequences, tick):
        wrong = np.zeros(sequences.tokens.shape, bool)
        for row, (tokens, targets) in enumerate(
            zip(sequences.tokens, sequences.targets, strict=True)
        ):
            for place, _, earlier in facts_and_asks(built.task, tokens, targets):
                wrong[row, place] = earlier[0][0] <= (len(tokens) - 5) / 2
        return wrong, np.where(sequences.tokens < 256, 2.0, 0.5)

    monkeypatch.setattr(evaluation, "teacher_forced", late_facts_only)
    with torch.no_grad():
        scores, _ = evaluation.evaluate(built, 0, job(*SMALL).evaluations[0])
    assert [score.length for score in scores] == [16, 32, 64, 128]
    for score in scores:
        assert (score.by_depth, score.token_accuracy) == ([0, 0, 1, 1], 0.5)
        assert (score.text_loss, score.loss) == (2, 0.5)


def test_a_sweep_reports_loss_and_retrieval(posbench, tmp_path):
    out = tmp_path / "out"
    lengths = "eval.lengths=[16,32,200]"  # past the learned table
    assert posbench("run", *SMALL, lengths, "scheme=gpt_oss,learned", "--out", out).status == 0
    said = " ".join(posbench("report", out).out.split())
    assert "Still retrieve: none" in said and "Cannot read so long an input: Learned" in said
    depths = load_table(out, "by_depth")
    assert sorted(set(depths["depth"])) == [0.125, 0.375, 0.625, 0.875] and len(depths) == 5 * 4
    assert {"retrieval-needle-200.png", "depth-needle-200.png"} <= {
        path.name for path in (out / "report/figures").iterdir()
    }

    found = study.load([out])
    scores = Report(found).table("by_length").query("scheme == 'gpt_oss'")
    for last, expected in [((1.05, 0.95), [1, 1]), ((1.2, 0.95), [0, 1]), ((0.9, 0.8), [1, 0])]:
        edited = scores.assign(text_loss=[1, 9, last[0]], token_accuracy=[1, 0, last[1]])
        row = retrieval.table(found, edited).iloc[0]
        assert [row["seeds_keeping_loss"], row["seeds_retrieving"]] == expected


def test_a_recipe_lies_over_the_defaults_and_under_everything_else(tmp_path):
    def sizes(*overrides, **more):
        run = job("task=addition_unpadded", *overrides, **more).settings
        return run.train.steps, run.train.batch_size, run.model.layers

    assert sizes() == (2500, 48, 3)
    assert sizes("train.steps=7", "model=tiny") == (7, 48, 2)
    folder = write(tmp_path / "a", {"experiment/mine.yaml": "train: {steps: 9}"})
    assert sizes("experiment=mine", config_dir=folder) == (9, 48, 3)
    folder = write(tmp_path / "b", {"config.yaml": "train: {batch_size: 5}"})
    assert sizes(config_dir=folder) == (2500, 5, 3)
    both = make_plan("task=copy,needle").jobs
    assert sorted(each.settings.train.batch_size for each in both) == [16, 64]


@pytest.mark.parametrize(
    ("recipe", "reason"),
    [("{scheme: rope}", "not scheme"), ("{train: {stpes: 3}}", "stpes"), ("3", "keys and values")],
)
def test_a_wrong_recipe_is_refused(tmp_path, recipe, reason):
    task = f"_target_: posbench.tasks.copy.Copy\nrecipe: {recipe}"
    with pytest.raises(BadInput, match=reason):
        make_plan("task=mine", config_dir=write(tmp_path, {"task/mine.yaml": task}))


def with_facts(scheme, seed, retrieved, loss, trained=4, **more):
    """A made-up needle run, with these at every length past training."""
    more["task.train_length"] = trained
    run, scored = synthetic(
        scheme, "needle", seed, retrieved, lengths=[trained, 2 * trained], **more
    )
    scores = [
        each.model_copy(update={"text_loss": text_loss, "by_depth": [each.exact_match]})
        for each, text_loss in zip(scored.scores, (1, loss), strict=True)
    ]
    return run, scored.model_copy(update={"scores": scores})


def test_text_is_ranked_apart_from_the_algorithms_and_its_claims_are_on_the_texts_loss():
    on_text = {"nope": (0.99, 2.0), "alibi": (0.5, 1.0), "swan": (0.95, 1.05)}
    text = [
        with_facts(name, n, a, b + n / 99) for name, (a, b) in on_text.items() for n in range(3)
    ]
    algorithms = [*seeds("nope", 0.2), *seeds("alibi", 0.6)]
    claim = {"claim": "c", "metric": "loss_rise", "direction": "lower", "where": {"task": "needle"}}
    claim |= {"group": {"scheme": "alibi"}, "against": {"scheme": "nope"}}
    asked = records.Question(text="Which?", claim=None)
    report = report_of(algorithms + text, claims=[claim], question=asked)
    ranking = report.table("ranking")
    assert list(ranking["scheme"]) == ["alibi", "nope", "nope", "swan", "alibi"]
    assert list(ranking["score"][:2]) == list(report_of(algorithms).table("ranking")["score"])
    assert list(report.table("retrieval")["scheme"]) == ["swan", "alibi", "nope"]
    assert report.table("claims")["effect"][0] == pytest.approx(-1)
    assert report.answer.text.endswith("1 of 3 keep their loss and still retrieve: SWAN.")
    assert "retrieves 50%" in report_of(algorithms + text, "alibi").answer.text


def test_orders_are_compared_between_sizes_and_with_a_reference():
    names = ["alibi", "t5", "rope", "nope"]
    sizes = [
        ({}, [1, 2, 3, 4]),
        ({"model.width": 512}, [4, 3, 2, 1]),
        ({"trained": 8}, [2, 1, 3, 4]),
    ]
    pairs = [
        with_facts(name, seed, 0.5, loss, **size)
        for size, losses in sizes
        for name, loss in zip(names, losses, strict=True)
        for seed in (0, 1)
    ]
    theirs = {
        "source": "X",
        "metric": "perplexity",
        "scores": dict(zip(names, [9, 99, 100, 500], strict=True)),
    }
    report = report_of(pairs, references=[theirs])
    table = report.table("orders").query("measure == 'text_loss'")
    small = next(size for size in table["against"] if size.startswith("train_length=4"))
    wide, long = "train_length=4 width=512", small.replace("length=4", "length=8")
    assert table.set_index(["size", "against"])["spearman"].to_dict() == pytest.approx(
        {(small, "X"): 1, (wide, "X"): -1, (long, "X"): 0.8, (small, "another seed"): 1}
        | {(wide, small): -1, (long, small): 0.8, (long, wide): -0.8}
    )
    assert report.views["orders"]
