"""`--focus`: one variant against each baseline, paired by seed."""

from itertools import permutations
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from posbench.analysis.naming import TEST_KEYS
from posbench.analysis.scores import learning
from posbench.analysis.statistics import difference
from posbench.analysis.study import Study
from posbench.analysis.variants import Key
from posbench.errors import BadInput, unknown
from posbench.records import flat


def focused(study: Study, focus: str) -> list[Key]:
    """The variant of that name, or else every variant of that scheme."""
    variants = study.frame["variant"]
    labels, titles = variants.map(attrgetter("label")), variants.map(attrgetter("title"))
    for names in (variants.map(str), study.frame["scheme"], labels, titles):
        if len(matches := variants[names.str.lower() == focus.lower()]):
            return sorted(set(matches))
    raise unknown("variant for --focus:", focus, set(map(str, study.frame["variant"])))


def _comparison(study: Study, mine: pd.DataFrame, baseline: pd.DataFrame) -> dict[str, Any]:
    a, b = mine.iloc[0], baseline.iloc[0]
    metric = a["metric"].unseen
    paired = pd.concat([side.set_index("seed")[metric] for side in (mine, baseline)], axis=1)
    ours, theirs = paired.dropna().to_numpy().T
    effect = difference(ours, theirs, (0, 1) if metric == "unseen" else None)
    rows = [study.settings[side.index[0]] for side in (mine, baseline)]
    protocol = flat.all_keys(rows, *flat.PROTOCOL)
    hardware = {study.records[i][0].hardware for i in [*mine.index, *baseline.index]}
    timed = len(hardware) == 1 and baseline["seconds"].median() > 0
    return {
        "task": a["task"],
        "variant": a["variant"],
        "baseline": b["variant"],
        **effect.interval().columns("effect"),
        "train_length": a["train_length"],
        "task_setting": a["task_setting"],
        "metric": metric,
        "seeds": effect.seeds,
        "assisted": a["assisted"],
        "baseline_assisted": b["assisted"],
        **learning(mine),
        **{f"baseline_{key}": value for key, value in learning(baseline).items()},
        "extra_weights": a["weights"] - b["weights"],
        "time_ratio": mine["seconds"].median() / baseline["seconds"].median() if timed else np.nan,
        "differs": " ".join(flat.differing(rows, [0, 0], protocol)),
    }


def table(study: Study, variants: list[Key]) -> pd.DataFrame:
    """The effect is the focused variant's score minus the baseline's. For text, lower is better."""
    tests = [tuple(map(row.get, TEST_KEYS)) for row in study.rows()]
    frame, rows = study.frame.assign(tested_on=tests, is_trial=study.frame["role"] == "trial"), []
    for _, same_test in frame.groupby(["task_setting", "tested_on", "is_trial"], sort=False):
        runs = dict(list(same_test.groupby("variant")))
        for variant, other in permutations(runs, 2):
            if variant in variants:
                rows.append(_comparison(study, runs[variant], runs[other]))
    if not rows:
        ours = study.frame["variant"].isin(variants)
        tasks = [
            ", ".join(map(str, study.frame["task_setting"][side].unique()))
            for side in (ours, ~ours)
        ]
        raise BadInput(
            f"--focus {variants[0]} has no baseline with the same task setting and evaluated "
            f"lengths. It ran on: {tasks[0]}. The others ran on: {tasks[1] or 'nothing'}."
        )
    return pd.DataFrame(rows).astype({"runs_learned": "Int64", "baseline_runs_learned": "Int64"})
