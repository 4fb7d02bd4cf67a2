"""Intervals, ranks and verdicts, on synthetic records."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import results_of, synthetic
from scipy import stats

from posbench.report import effects, study, tables
from posbench.report.command import table_files
from posbench.report.contents import compile_report
from posbench.report.export import named
from posbench.report.statistics import estimate, reciprocal_ranks

WOBBLE = [0.0, 0.01, -0.01, 0.005, -0.004]


def seeds(scheme, centre, wobble=WOBBLE, **more):
    return [synthetic(scheme, seed=n, unseen=centre + w, **more) for n, w in enumerate(wobble)]


def judged(pairs, **claim):
    stated = {
        "claim": "c",
        "metric": "unseen",
        "group": {"scheme": "a"},
        "against": {"scheme": "b"},
    }
    return effects.claims(study.build(results_of(pairs, [stated | claim]))).iloc[0]


def summary(pairs):
    return named(tables.summary(study.build(results_of(pairs)))).set_index("variant")


def ranking(pairs):
    return named(tables.ranking(study.build(results_of(pairs)))).set_index("variant")


def test_the_interval_is_students_t():
    values = [0.2, 0.5, 0.4, 0.9]
    expected = stats.t.interval(0.95, 3, np.mean(values), stats.sem(values))
    assert estimate(values) == pytest.approx((0.5, *expected))


@pytest.mark.parametrize("values", [[0.1], [0.1, 0.9], [0.3] * 5, [0.3, 0.1 + 0.2, 0.3]])
def test_too_few_or_identical_seeds_give_no_interval(values):
    assert np.isnan(estimate(values).low) and not np.isnan(estimate(values).mean)


def _paired_betas(rng):
    return rng.beta(2, 3, (5, 3)) - rng.beta(2, 6, (5, 3))


def _one_run_missing(rng):
    table = rng.normal(0.15, 0.1, (5, 3)) + rng.normal(0, 0.1, (5, 1))
    table[0, 0] = np.nan
    return table


@pytest.mark.parametrize(
    "draw", [lambda rng: rng.normal(0.15, 0.1, 5), _paired_betas, _one_run_missing]
)
def test_intervals_reach_their_coverage_at_five_seeds(draw):
    rng = np.random.default_rng(0)
    intervals = np.array([estimate(draw(rng)) for _ in range(3000)])
    assert 0.935 < np.mean((intervals[:, 1] < 0.15) & (intervals[:, 2] > 0.15)) < 0.965


@given(st.lists(st.sampled_from([0, 0.25, 0.5, 1]), min_size=1, max_size=9), st.randoms())
def test_ties_share_their_places_whatever_the_order(scores, rng):
    ranks = dict(zip(scores, reciprocal_ranks(scores), strict=True))
    rng.shuffle(scores)
    assert reciprocal_ranks(scores).tolist() == [ranks[score] for score in scores]
    assert reciprocal_ranks(scores).sum() == pytest.approx(
        sum(1 / n for n in range(1, len(scores) + 1))
    )


@pytest.mark.parametrize(
    ("a", "claim", "verdict"),
    [
        (0.8, {"direction": "higher"}, "supported"),
        (0.8, {"direction": "lower"}, "contradicted"),
        (0.5, {"direction": "higher"}, "inconclusive"),
        (0.5, {"margin": 0.05}, "supported"),
        (0.8, {"margin": 0.05}, "contradicted"),
        (0.55, {"margin": 0.05}, "inconclusive"),
        (0.8, {"margin": 0.4}, "supported"),
        (0.8, {"margin": 0.4, "relative": True}, "contradicted"),
        (0.8, {"direction": "lower", "metric": "unseen_loss"}, "supported"),
        (0.8, {"direction": "higher", "against": {"scheme": "absent"}}, "not_tested"),
        (0.8, {"direction": "higher", "against": {"scheme": ["b", "absent"]}}, "not_tested"),
        (0.8, {"direction": "higher", "where": {"task": "sort"}}, "not_tested"),
        (0.8, {"direction": "higher", "metric": "divergence"}, "not_tested"),
    ],
)
def test_each_verdict_occurs(a, claim, verdict):
    assert judged(seeds("a", a) + seeds("b", 0.5, WOBBLE[::-1]), **claim)["verdict"] == verdict


def test_differences_are_paired_by_seed():
    wide = np.array([0, 0.3, -0.3, 0.2, -0.2])
    row = judged(seeds("a", 0.55, wide + WOBBLE) + seeds("b", 0.5, wide), direction="higher")
    assert row["verdict"] == "supported"
    assert row[effects.EFFECT].tolist() == pytest.approx(estimate(np.add(WOBBLE, 0.05)))


def test_a_claim_against_several_must_hold_against_each():
    pairs = seeds("a", 0.5) + seeds("b", 0.1, WOBBLE[::-1]) + seeds("c", 0.6, WOBBLE[::-1])
    row = judged(pairs, direction="higher", against={"scheme": ["b", "c"]})
    assert (row["verdict"], row["compared"]) == ("contradicted", "a vs c")


def test_a_claim_compares_runs_of_one_protocol_only():
    short, long = ({"train.steps": steps} for steps in (10, 99))
    pairs = seeds("a", 0.3, **short) + seeds("b", 0.1, WOBBLE[::-1], **short)
    pairs += seeds("a", 0.9, [0] * 5, **long) + seeds("b", 0.6, sorted(WOBBLE), **long)
    row = judged(pairs, direction="higher")
    assert (row["verdict"], row["compared"]) == ("supported", "a steps=10 vs b steps=10")
    assert judged(pairs, direction="higher", group=long, against=short)["verdict"] == "supported"


def test_a_setting_of_each_schemes_own_leaves_the_claims_and_the_ranking_whole():
    rates = {("a", "x"): 1, ("a", "y"): 2, ("b", "x"): 3, ("b", "y"): 4}
    pairs = [
        pair
        for (scheme, task), rate in rates.items()
        for pair in seeds(
            scheme, 0.9 / rate, np.multiply(WOBBLE, rate), task=task, **{"train.lr": rate}
        )
    ]
    row = judged(pairs, direction="higher")
    assert (row["verdict"], row["why"]) == ("supported", "the schemes differ in train.lr")
    assert ranking(pairs)[["mrr", "tasks"]].T.to_dict("list") == {"a": [1, 2], "b": [0.5, 2]}


def test_variants_are_joined_on_their_settings_and_not_their_names():
    alike = ranking([synthetic(**{"scheme.x": x}) for x in (1, "1")])
    assert len(set(alike.index)) == 2 and alike["mrr"].tolist() == [0.75, 0.75]
    pairs = [synthetic("p", t, unseen=f, **{"scheme.fraction": f}) for t in "xy" for f in (0.5, 1)]
    wider = pairs[0][0].cost.model_copy(update={"rotated": 32})
    pairs[0] = pairs[0][0].model_copy(update={"cost": wider}), pairs[0][1]
    assert ranking(pairs)["tasks"].to_dict() == {"p fraction=1 (r=8)": 2, "p fraction=0.5": 2}


def test_an_untested_claim_names_the_combination_that_is_missing():
    row = judged(seeds("a", 0.3) + seeds("b", 0.1), direction="higher", where={"task": "sort"})
    assert (row["verdict"], row["why"]) == ("not_tested", "no run has task=sort with scheme=a")


def test_a_claim_can_be_about_the_ranking():
    pairs = seeds("a", 0.5, [0.2] * 7 + [-0.1]) + seeds("b", 0.5, [0] * 8)
    row = judged(pairs, metric="mrr", direction="higher")
    assert (row["verdict"], row["effect"]) == ("supported", pytest.approx(0.375))


def test_equivalence_needs_both_to_have_learned():
    row = judged(seeds("a", 0.5, seen=0.2) + seeds("b", 0.5, WOBBLE[::-1]), margin=0.1)
    assert (row["verdict"], "learned" in row["why"]) == ("inconclusive", True)


def test_a_diverged_seed_cannot_be_left_out_to_support_a_claim():
    pairs = [*seeds("a", 0.9), synthetic("a", seed=5, diverged=True), *seeds("b", 0.1, [0] * 6)]
    assert judged(pairs, direction="higher")["verdict"] == "inconclusive"
    assert summary(pairs).loc["a", ["seeds", "seeds_learned", "seeds_diverged"]].tolist() == [
        6,
        5,
        1,
    ]


def test_a_later_evaluation_does_not_change_a_verdict():
    pairs = seeds("a", 0.8) + seeds("b", 0.5, WOBBLE[::-1])
    extended = seeds("b", 0.95, WOBBLE[::-1], evaluation={"extension": "yarn"})
    assert judged(pairs + extended, direction="higher")["verdict"] == "supported"
    sides = {"group": {"scheme": "b", "eval.extension": "yarn"}, "against": {"scheme": "b"}}
    row = judged(seeds("b", 0.5) + extended, direction="higher", **sides)
    assert (row["verdict"], row["compared"]) == ("supported", "b extension=yarn vs b")


def test_unseen_is_empty_unless_every_length_was_scored():
    row = summary([synthetic(unseen=[1, 1, 1, None])]).iloc[0]
    assert np.isnan(row["unseen"]) and (row["reach"], row["reach_capped"]) == (7, True)


def test_runs_that_did_not_learn_stay_in_the_means():
    row = summary([synthetic(seed=0, unseen=0.8), synthetic(seed=1, unseen=0, seen=0.5)]).iloc[0]
    assert row[["seeds_learned", "seen", "unseen", "unseen_min"]].tolist() == [1, 0.75, 0.4, 0]


def test_reach_is_the_median_of_unbroken_runs_of_lengths():
    scores = [[1, 0.5, 1, 1], [1, 1, 0.9, 0], [1, 1, 1, 1]]
    row = summary([synthetic(seed=n, unseen=each) for n, each in enumerate(scores)]).iloc[0]
    assert (row["reach"], row["reach_capped"]) == (7, False)


def test_the_ranking_weighs_tasks_equally_over_the_cells_that_all_have():
    copy = seeds("a", 0.9) + seeds("b", 0.1)
    sort = [synthetic("a", "sort", unseen=0.1), synthetic("b", "sort", unseen=0.9)]
    table = ranking([*copy, *sort, synthetic("a", "reverse"), synthetic("c", unseen=None)])
    assert table["mrr"].dropna().to_dict() == {"a": 0.75, "b": 0.75}
    assert np.isnan(table.at["c", "mrr"])


def test_a_variant_on_a_task_of_its_own_does_not_end_the_ranking():
    both = [synthetic(s, task, unseen=u) for s, u in [("a", 1), ("b", 0)] for task in ("x", "y")]
    table = ranking([*both, synthetic("c", "z")])
    assert table["mrr"].dropna().to_dict() == {"a": 1, "b": 0.5}
    assert ranking([synthetic("a", "x"), synthetic("b", "y")])["mrr"].isna().all()


def test_sweeping_the_steps_on_one_task_leaves_the_others_steps_unnamed():
    steps = [("w", 10), ("x", 20), ("y", 30), ("y", 40), ("z", 40)]
    pairs = [synthetic("a", task, **{"train.steps": count}) for task, count in steps]
    names = study.build(results_of(pairs)).frame["variant"]
    assert list(map(str, names)) == ["a", "a", "a steps=30", "a steps=40", "a steps=40"]


def test_assisted_variants_and_other_test_lengths_are_ranked_apart():
    plain = [synthetic("a", unseen=0.2), synthetic("b", unseen=0.1)]
    table = ranking(
        [*plain, synthetic("b", unseen=1, positions="coupled"), synthetic("b", lengths=[5])]
    )
    assert table["mrr"].to_dict() == {"a": 1, "b": 0.5, "b lengths=5": 1, "b positions=coupled": 1}
    assert table["assisted"].sum() == 1


def test_shuffling_the_records_changes_nothing():
    rng = random.Random(0)
    pairs = [
        synthetic(scheme, task, seed, rng.choice([0, 0.1, 0.7]), **{"train.lr": lr})
        for scheme in "ab"
        for task in ("copy", "sort")
        for seed in range(4)
        for lr in (0.1, 0.2)
    ]
    claim = {"claim": "c", "metric": "mrr", "group": {"scheme": "a"}, "against": {"scheme": "b"}}

    def files():
        rng.shuffle(pairs)
        results = results_of(pairs, [claim | {"direction": "higher"}])
        return table_files(compile_report(study.build(results), "a"))

    assert files() == files()


def test_a_claim_between_two_lengths_counts_those_alone():
    trained = synthetic()[0].settings["task"]["train_length"]
    fading = [
        synthetic("a", seed=n, unseen=[0.9 + w] + [0.1 + w] * (trained - 1))
        for n, w in enumerate(WOBBLE)
    ]
    pairs = fading + seeds("b", 0.6, [0] * 5)
    near = judged(pairs, direction="higher", between=[1, trained + 1])
    assert (near["verdict"], near["effect"]) == ("supported", pytest.approx(0.3, abs=0.01))
    assert judged(pairs, direction="higher")["verdict"] == "contradicted"
    assert judged(pairs, direction="higher", between=[500, 600])["verdict"] == "not_tested"


@pytest.mark.parametrize(
    ("losses", "diverged", "count"),
    [
        ([5, 2, 2.3, 1.9], False, 0),
        ([5, 2, 3, 2.8, 2, 2.6], False, 2),
        ([5, 2], True, 1),
        ([5, 2, 9], True, 1),
    ],
)
def test_spikes_are_jumps_above_the_lowest_loss_so_far(losses, diverged, count):
    run, scored = synthetic(diverged=diverged)
    curve = run.curve.model_copy(update={"loss": losses})
    assert summary([(run.model_copy(update={"curve": curve}), scored)])["spikes"].item() == count
