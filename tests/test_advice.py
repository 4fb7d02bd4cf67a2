"""What to use, and what it costs."""

from kit import TINY, report_of, seeds
from test_needle import with_facts

from posbench import load_table, records
from posbench.report.export import named


def needing(pairs, kernel):
    needs = records.Needs(kernel=kernel, cache_grows=True)
    return [(run.model_copy(update={"needs": needs}), scored) for run, scored in pairs]


def test_a_run_records_its_kernel_and_cache(posbench):
    posbench("run", *TINY, "scheme=rope,t5,sliding_window,deltanet")
    costs = load_table("results/custom", "costs").set_index("variant")
    assert costs[["kernel", "cache_grows"]].T.to_dict("list") == {
        "rope": ["fused", True],
        "t5": ["bias", True],
        "sliding_window": ["fused, windowed", False],
        "deltanet": ["own", False],
    }
    assert costs.at["rope", "extra_weights"] == 0 < costs.at["t5", "extra_weights"]


def test_a_step_is_timed_against_ropes_on_the_same_hardware_only():
    elsewhere = [(run.model_copy(update={"hardware": "x"}), e) for run, e in seeds("t5", 0.5)]
    costs = named(report_of(seeds("rope", 0.5) + seeds("kerple", 0.5) + elsewhere).table("costs"))
    ratios = costs.set_index("variant")["time_ratio"]  # a made-up run takes a second a letter
    assert ratios.dropna().round(6).to_dict() == {"kerple": 1.5, "rope": 1}


def test_an_llm_gets_the_lowest_loss_of_those_that_keep_it_and_retrieve():
    schemes = {
        "forgets": (0.2, 0.8, "fused"),
        "custom": (0.95, 0.9, "own"),
        "standard": (0.95, 1.05, "fused, windowed"),
        "rises": (1, 2, "fused"),
    }
    runs = [
        pair
        for name, (retrieved, loss, kernel) in schemes.items()
        for pair in needing(
            [with_facts(name, n, retrieved, loss + n * len(name) / 999) for n in range(3)], kernel
        )
    ]
    advice = named(report_of(runs).table("recommendations"))
    assert advice[["variant", "beaten", "rivals"]].values.tolist() == [
        ["standard", 0, 0],
        ["custom", 1, 1],
    ]


def test_each_kind_of_task_has_its_own_leader():
    scores = {"a": {"copy": 0.9, "parity": 0.1}, "b": {"copy": 0.89, "parity": 0.8}}
    runs = [
        pair
        for name, own in scores.items()
        for task, score in own.items()
        for pair in seeds(name, score, task=task)
    ]
    advice = named(report_of(runs).table("recommendations")).set_index("want")
    assert advice[["variant", "not_beaten"]].T.to_dict("list") == {
        "Copying": ["a", "b"],
        "Tracking a state": ["b", ""],
    }
