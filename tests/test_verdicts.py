"""Verdicts on claims, on synthetic records and beside the published ones."""

import shutil

import numpy as np
import pandas as pd
import pytest
from kit import ROOT, TINY, WOBBLE, report_of, results_of, seeds, store, synthetic, write
from test_statistics import ranking, summary

from posbench import load_table, records
from posbench.analysis import study, verdicts
from posbench.analysis.statistics import estimate
from posbench.records.entries import entry_of, with_entries
from posbench.records.results import load
from posbench.report import claim_views
from posbench.report.contents import Report

A_BEATS_B = {"claim": "c", "metric": "unseen", "group": {"scheme": "a"}, "against": {"scheme": "b"}}
HIGHER = A_BEATS_B | {"direction": "higher"}
MANY = WOBBLE * 16  # enough seeds that an unlike run would have shown
PUBLISHED = ROOT / "results/published/nope"


def judged_tables(pairs, **claim):
    report = Report(study.build(results_of(pairs, [A_BEATS_B | claim])))
    return {name: report.table(name) for name in verdicts.COLUMNS}


def judged(pairs, **claim):
    return judged_tables(pairs, **claim)["claims"].iloc[0]


def clear(task="copy", **more):
    return seeds("a", 0.9, task=task, **more) + seeds("b", 0.1, WOBBLE[::-1], task=task, **more)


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
    assert judged(seeds("a", a, MANY) + seeds("b", 0.5, MANY[::-1]), **claim)["verdict"] == verdict


def test_differences_are_paired_by_seed():
    wide = np.array([0, 0.3, -0.3, 0.2, -0.2])
    pairs = seeds("a", 0.45, wide - WOBBLE) + seeds("b", 0.5, wide)
    row = judged(pairs, direction="higher", metric="unseen_loss")
    assert row["verdict"] == "supported"
    assert row[verdicts.EFFECT].tolist() == pytest.approx(estimate(np.add(WOBBLE, 0.05)))


def test_a_claim_against_several_must_hold_against_each():
    pairs = seeds("a", 0.5, MANY) + seeds("b", 0.1, MANY[::-1]) + seeds("c", 0.6, MANY[::-1])
    row = judged(pairs, direction="higher", against={"scheme": ["b", "c"]})
    assert (row["verdict"], row["compared"]) == ("contradicted", "a vs c")


def test_a_claim_compares_runs_of_one_protocol_only():
    short, long = ({"train.steps": steps} for steps in (10, 99))
    pairs = seeds("a", 0.3, MANY, **short) + seeds("b", 0.1, MANY[::-1], **short)
    pairs += seeds("a", 0.9, MANY, **long) + seeds("b", 0.6, sorted(MANY), **long)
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
    assert (row["verdict"], row["why"]) == ("supported", "the two sides differ in train.lr")
    assert ranking(pairs)[["mrr", "tasks"]].T.to_dict("list") == {"a": [1, 2], "b": [0.5, 2]}


def test_an_untested_claim_names_the_combination_that_is_missing():
    row = judged(seeds("a", 0.3) + seeds("b", 0.1), direction="higher", where={"task": "sort"})
    assert (row["verdict"], row["why"]) == ("not_tested", "no run has task=sort with scheme=a")


def test_a_claim_can_be_about_the_ranking():
    pairs = seeds("a", 0.5, [0.2] * 14 + [-0.1] * 2) + seeds("b", 0.5, [0] * 16)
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
    pairs = seeds("a", 0.8) + seeds("b", 0.1, WOBBLE[::-1])
    extended = seeds("b", 0.95, WOBBLE[::-1], evaluation={"extension": "yarn"})
    assert judged(pairs + extended, direction="higher")["verdict"] == "supported"
    sides = {"group": {"scheme": "b", "eval.extension": "yarn"}, "against": {"scheme": "b"}}
    row = judged(seeds("b", 0.1) + extended, direction="higher", **sides)
    assert (row["verdict"], row["compared"]) == ("supported", "b extension=yarn vs b")


def test_a_claim_between_two_lengths_counts_those_alone():
    trained = synthetic()[0].settings["task"]["train_length"]
    fading = [
        synthetic("a", seed=n, unseen=[0.9 + w] + [0.1 + w] * (trained - 1))
        for n, w in enumerate(MANY)
    ]
    pairs = fading + seeds("b", 0.6, [0] * len(MANY))
    near = judged(pairs, direction="higher", between=[1, trained + 1])
    assert (near["verdict"], near["effect"]) == ("supported", pytest.approx(0.3, abs=0.01))
    assert judged(pairs, direction="higher")["verdict"] == "contradicted"
    assert judged(pairs, direction="higher", between=[500, 600])["verdict"] == "not_tested"


def test_the_rise_in_loss_is_over_each_scheme_s_own_seen_loss():
    trained = synthetic(task="text")[0].settings["task"]["train_length"]
    late = [
        synthetic("a", "text", n, [2.1 + w] + [3.0 + w] * (trained - 1), seen=2.0)
        for n, w in enumerate(WOBBLE)
    ]
    pairs = late + seeds("b", 1.5, [0] * len(WOBBLE), task="text", seen=1.0)
    near = {"direction": "lower", "between": [trained + 1, trained + 1]}
    assert judged(pairs, metric="unseen_loss", **near)["verdict"] == "contradicted"
    rise = judged(pairs, metric="loss_rise", **near)
    assert (rise["verdict"], rise["effect"]) == ("supported", pytest.approx(-0.4, abs=0.01))
    assert judged(pairs, metric="loss_rise", direction="lower")["verdict"] == "contradicted"
    summary = report_of(pairs).tables["summary"].set_index("scheme")
    assert summary.loc["b", "loss_rise"] == pytest.approx(0.5)


def test_a_whole_claim_counts_its_cells():
    row = judged(clear() + clear("sort"), direction="higher")
    assert row[["verdict", "cells", "cells_expected"]].tolist() == ["supported", 10, 10]


@pytest.mark.parametrize(
    ("pairs", "cells", "why"),
    [
        (clear() + seeds("a", 0.1, task="sort"), 5, "no run of b on sort (seed 0-4)"),
        (clear() + clear("sort")[:-1], 9, "no run of b on sort (seed 4)"),
        (
            clear()
            + seeds("a", 0.05, task="sort", **{"train.steps": 9})
            + seeds("b", 0.95, task="sort"),
            5,
            "no run has scheme=b with train.steps=9 on sort",
        ),
        (
            clear()
            + seeds("a", 0.05, task="sort", positions="randomized")
            + seeds("b", 0.95, task="sort"),
            5,
            "no run of a with positions=sequential on sort",
        ),
        (
            seeds("a", 0.9, positions="randomized") + clear("sort")[5:] + seeds("b", 0.1),
            0,
            "scheme=a has no rival with the same positions on copy",
        ),
    ],
)
def test_part_of_a_claim_gets_no_verdict(pairs, cells, why):
    row = judged(pairs, direction="higher")
    assert row[["verdict", "cells", "cells_expected"]].tolist() == ["not_tested", cells, 10]
    assert why in row["why"] and np.isnan(row["effect"])


def test_a_whole_pair_cannot_contradict_a_claim_whose_other_pair_is_partial():
    pairs = clear() + seeds("c", 0.5)[:3]
    assert (
        judged(pairs, direction="lower", against={"scheme": ["b", "c"]})["verdict"] == "not_tested"
    )


def test_schemes_with_unequal_budgets_are_not_compared():
    pairs = seeds("a", 0.9, **{"train.steps": 99, "train.lr": 1}) + seeds("b", 0.1)
    assert "train.steps=99" in judged(pairs, direction="higher")["why"]


def test_a_task_with_lengths_of_its_own_stays_in_the_claim():
    other = [
        *seeds("a", 0.05, task="sort", lengths=[4, 9]),
        *seeds("b", 0.95, task="sort", lengths=[4, 9]),
    ]
    assert judged(clear() + other, direction="higher")["effect"] == pytest.approx(-0.05, abs=0.01)


def test_a_task_that_a_format_1_sweep_planned_and_never_ran_is_missing(tmp_path):
    store(tmp_path, clear())
    for path in tmp_path.glob("runs/*/eval-*.json"):
        path.write_text(path.read_text().replace(f'"format":{records.FORMAT}', '"format":1'))
    planned = {run.run: "copy / a / seed 0" for run, _ in clear()}
    for scheme, verdict in {"other": "supported", "b": "not_tested"}.items():
        shutil.rmtree(tmp_path / "sweeps")
        runs = planned | {"0" * 12: f"sort / {scheme} / seed 0"}
        records.write(
            tmp_path / "sweeps",
            records.Sweep(format=1, command=["run"], runs=runs, claims=[HIGHER]),
        )
        assert load_table(tmp_path, "claims")["verdict"].item() == verdict


def test_a_task_whose_runs_are_all_lost_is_missing_until_it_is_run(posbench, tmp_path):
    claim = HIGHER | {"group": {"scheme": "nope"}, "against": {"scheme": "rope"}}
    conf = write(tmp_path / "conf", {"experiment/x.yaml": f"claims: [{claim}]"})
    command = [
        "run",
        "experiment=x",
        *TINY,
        "scheme=nope,rope",
        "task=copy,sort",
        "--config-dir",
        conf,
    ]

    def claimed():
        return load_table("results/x", "claims").iloc[0]

    posbench(*command)
    for folder in tmp_path.glob("results/x/runs/sort-*"):
        shutil.rmtree(folder)
    assert claimed()[["verdict", "cells", "cells_expected"]].tolist() == ["not_tested", 1, 2]
    assert "on sort (seed 0)" in claimed()["why"]
    # Nothing says which of two changed protocols is the real one, so both count.
    posbench(*command, "train.steps=6")
    assert claimed()["verdict"] == "not_tested"
    posbench("remove", "results/x", "train.steps=5", "--yes")
    assert claimed()[["verdict", "cells", "cells_expected"]].tolist() == ["inconclusive", 2, 2]


def beside_published(folder, claims, schemes=("mine",), task="copy"):
    """Three perfect runs of each scheme under the published protocol, its tuning included."""
    stored = load([PUBLISHED])
    models = [
        entry
        for entry in stored.entries
        if (entry.settings["scheme"], entry.settings["task"]) == ("nope", "copy") and entry.seed < 3
    ]
    pairs, entries = [], []
    for name in schemes:
        for model in models:
            run, scored = stored.result(model)
            own = run.settings | {"scheme": run.settings["scheme"] | {"_name_": name}}
            own["task"] = own["task"] | {"_name_": task}
            perfect = [score.model_copy(update={"exact_match": 1}) for score in scored.scores]
            mine = run.model_copy(update={"settings": own, "run": records.digest(own)})
            pairs.append((mine, scored.model_copy(update={"run": mine.run, "scores": perfect})))
            entries.append(entry_of(*pairs[-1], like=model))
            entries[-1].settings |= {"scheme": name, "task": task}
    shutil.rmtree(store(folder, pairs) / "sweeps")
    sweep = records.Sweep(command=["run"], claims=claims, experiment="nope")
    records.write(folder / "sweeps", with_entries(sweep, entries))
    return load_table([folder, PUBLISHED], "claims").set_index("claim")


@pytest.mark.parametrize("more", [{}, {"schemes": ("mine", "nope"), "task": "recall"}])
def test_a_new_scheme_leaves_the_published_claims_as_they_are(tmp_path, more):
    sweep = next(each for each in load([PUBLISHED]).sweeps.values() if each.claims)
    published = load_table(PUBLISHED, "claims").set_index("claim").drop(columns="why")
    beside = beside_published(tmp_path, sweep.claims, **more)
    pd.testing.assert_frame_equal(beside.drop(columns="why"), published)


def test_a_claim_may_name_stored_baselines(tmp_path):
    claim = HIGHER | {"group": {"scheme": "mine"}, "against": {"scheme": ["nope", "rope"]}}
    row = beside_published(tmp_path, [claim]).loc["c"]
    assert row[["compared", "cells", "cells_expected"]].tolist() == ["mine vs nope", 3, 3]
    stored = load_table(PUBLISHED, "by_length").query("variant == 'nope' and task == 'copy'")
    assert row["effect"] == pytest.approx(
        1 - stored.query("seed < 3 and not is_seen").exact_match.mean()
    )


@pytest.mark.parametrize("against", [["b"], ["b", "c"]])
def test_the_seeds_needed_settle_a_claim_and_fewer_do_not(against):
    def row(count):
        wobble = np.resize([0.05, -0.05], count)
        wobble = (wobble - wobble.mean()) * 0.05 / wobble.std(ddof=1)
        pairs = (
            seeds("a", 0.6, wobble) + seeds("b", 0.5, [0] * count) + seeds("c", 0.4, [0] * count)
        )
        return judged(pairs, direction="higher", against={"scheme": against})

    needed = row(4)["seeds_needed"]
    assert [row(n)["verdict"] for n in (needed - 1, needed)] == ["inconclusive", "supported"]
    assert pd.isna(row(needed)["seeds_needed"])
    assert f"about {needed} seeds would settle it" in claim_views.evidence(row(4))


def test_a_claim_says_which_tasks_it_cannot_do_without():
    level = [pair for task in "xy" for name in "ab" for pair in seeds(name, 0.5, task=task)]
    found = judged_tables(clear() + level, direction="higher")
    row = found["claims"].iloc[0]
    assert (row["verdict"], row["survives"]) == ("supported", False)
    assert row["changes_without"] == "copy (inconclusive)"
    assert found["leave_one_out"]["effect"].tolist() == pytest.approx([0, 0.4, 0.4])
    assert judged(clear() + clear("sort"), direction="higher")["survives"]
    assert pd.isna(judged(clear(), direction="higher")["survives"])


def test_a_lead_names_the_fewest_tasks_that_it_rests_on():
    def rests_on(**scores):
        pairs = [pair for task, score in scores.items() for pair in seeds("a", score, task=task)]
        pairs += [pair for task in scores for pair in seeds("b", 0.5, task=task)]
        return judged(pairs, direction="higher")["lead_rests_on"]

    assert rests_on(w=0.8, x=0.55, y=0.9, z=0.4) == "w, y (against b)"
    assert rests_on(x=0.6, y=0.9) == rests_on(x=0.6, y=0.1) == ""


@pytest.mark.parametrize("key", ["train.lr", "model.width", "task.train_length"])
def test_a_varied_setting_gets_a_verdict_under_each_value(key):
    pairs = (
        clear(**{key: 2})
        + clear(**{key: 3})
        + seeds("a", 0.1, **{key: 10})
        + seeds("b", 0.9, **{key: 10})
    )
    found = judged_tables(pairs, direction="higher")
    assert found["sensitivity"][["setting", "value", "verdict"]].to_numpy().tolist() == [
        [key, "2", "supported"],
        [key, "3", "supported"],
        [key, "10", "contradicted"],
    ]
    assert "holds in 2 of 3 settings" in claim_views.evidence(found["claims"].iloc[0])


def test_two_varied_settings_are_crossed_and_a_tasks_own_value_is_not_one():
    varied = [{"train.lr": lr, "train.optimizer": kind} for lr in (1, 2, 3) for kind in "xy"]
    pairs = [
        pair
        for task, steps in {"copy": 7, "sort": 8}.items()
        for each in varied
        for pair in clear(task, **each, **{"train.steps": steps})
    ]
    table = judged_tables(pairs, direction="higher")["sensitivity"]
    assert (len(table), set(table["setting"]), set(table["cells"])) == (
        6,
        {"train.lr train.optimizer"},
        {10},
    )
    assert judged_tables(clear() + clear("sort", **{"train.steps": 8}), direction="higher")[
        "sensitivity"
    ].empty
