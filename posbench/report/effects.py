"""Differences paired by seed: the verdicts on claims, and one variant against the baselines."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from posbench.config.claims import Claim, Selector
from posbench.errors import BadInput, unknown
from posbench.records import variants as keyed
from posbench.records.measures import EXACT_MATCH, means
from posbench.records.variants import Key
from posbench.report.statistics import FEWEST_SEEDS, LEVEL, Estimate, estimate, verdict
from posbench.report.study import Study
from posbench.report.tables import RANKED_APART, learning, ranked_cells

EFFECT = ["effect", "effect_low", "effect_high"]
CLAIM_COLUMNS = [
    "claim",
    "verdict",
    *EFFECT,
    "metric",
    "test",
    "compared",
    "seeds",
    "why",
    "source",
]
PAIRED_BY = ["task_setting", "seed"]


def _selected(study: Study, selector: Selector) -> pd.Series:
    def spelled(value: Any) -> set[str]:
        values = [value, *value] if isinstance(value, list) else [value]
        return {keyed.spell(each).lower() for each in values}

    wanted = {key: spelled(value) for key, value in selector.items()}
    matches = [
        all(keyed.spell(row.get(key)).lower() in values for key, values in wanted.items())
        for row in study.settings
    ]
    return pd.Series(matches)[study.frame.index]


@dataclass(frozen=True)
class _Pair:
    names: tuple[Key, Key]
    differences: pd.DataFrame  # (seeds, tasks)
    doubt: str  # why no verdict can be drawn, if there is such a reason


def _pair(claim: Claim, a: pd.DataFrame, b: pd.DataFrame) -> _Pair | None:
    both = a.merge(b, on=PAIRED_BY, suffixes=("_a", "_b"))
    if both.empty:
        return None
    values = [both[f"{claim.metric}_{side}"] for side in "ab"]
    both["difference"] = values[0] - values[1]
    if claim.relative:
        both["difference"] /= values[1].groupby(both["task_setting"]).transform("mean")
    both["difference"] = both["difference"].replace([np.inf, -np.inf], np.nan)
    doubt = ""
    if missing := int(both["difference"].isna().sum()):
        doubt = f"{missing} of {len(both)} pairs of runs have no {claim.metric}"
    elif claim.margin:
        learned = both[both["metric_a"] == EXACT_MATCH][["learned_a", "learned_b"]]
        if not learned.fillna(False).to_numpy(bool).all():
            doubt = "equivalence needs every run to have learned its task"
    table = both.pivot(index="seed", columns="task_setting", values="difference")
    return _Pair((a["variant"].iloc[0], b["variant"].iloc[0]), table, doubt)


def _with_mrr(runs: pd.DataFrame) -> pd.DataFrame:
    ranks = [ranked_cells(rivals) for _, rivals in runs.groupby(RANKED_APART)]
    known = {
        (*cell, variant): value
        for table in ranks
        for variant in table
        for cell, value in table[variant].items()
    }
    keys = runs[[*PAIRED_BY, "variant"]].itertuples(index=False, name=None)
    return runs.assign(mrr=np.array([known.get(key, np.nan) for key in keys], dtype=float))


def _between(study: Study, runs: pd.DataFrame, metric: str, ends: tuple[int, int]) -> pd.DataFrame:
    values = [
        means(run, [score for score in scored.scores if ends[0] <= score.length <= ends[1]])[metric]
        for run, scored in (study.records[index] for index in runs.index)
    ]
    return runs.assign(**{metric: np.array(values, dtype=float)})


def _unless_named(study: Study, claim: Claim, runs: pd.Series) -> pd.Series:
    """A later `posbench eval` adds variants that the claim was not about, unless it names them."""
    named = {*claim.group, *claim.against, *claim.where}
    for key in ("eval.extension", "eval.test_set", "eval.lengths"):
        plain = runs & _selected(study, {key: keyed.PLAIN_METHOD[key]})
        runs = plain if key not in named and plain.any() else runs
    return runs


def _protocol(study: Study, claim: Claim, runs: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Of the settings that differ and that the claim does not name: those that the two sides of a
    pair must share, and those that each scheme has its own value of."""
    rows, named = [study.settings[i] for i in runs.index], {*claim.group, *claim.against}
    telling = keyed.telling(rows, list(runs["task_setting"]), "positions", *keyed.PROTOCOL)
    free = [key for key in telling if not named & {key, key.partition(".")[0]}]
    method = [*keyed.all_keys(rows, "task", "scheme"), *keyed.PLAIN_METHOD, *named]
    swept = keyed.differing(rows, [tuple(map(row.get, method)) for row in rows], free)
    held = [key for key in free if key in swept or key in keyed.PLAIN_METHOD]
    return held, [key for key in free if key not in held]


def _pairs(study: Study, claim: Claim, planned: set[str]) -> tuple[list[_Pair], list[str]]:
    chosen = _selected(study, claim.where) & study.frame["run"].isin(planned)
    chosen = _unless_named(study, claim, chosen)
    runs = _with_mrr(study.frame[chosen]) if claim.metric == "mrr" else study.frame[chosen]
    runs = _between(study, runs, claim.metric, claim.between) if claim.between else runs
    in_group = _selected(study, claim.group)[runs.index]
    in_against = _selected(study, claim.against)[runs.index]
    # Where one side lies wholly within the other, the wider one means "the rest".
    shared = in_group & in_against
    if (in_group == shared).all():
        in_against &= ~shared
    else:
        in_group &= ~shared
    held, unequal = _protocol(study, claim, runs[in_group | in_against])
    protocol = [repr([study.settings[i].get(key) for key in held]) for i in runs.index]
    runs = runs.assign(protocol=protocol)
    pairs = [
        _pair(claim, a, b)
        for (_, own), a in runs[in_group].groupby(["variant", "protocol"])
        for _, b in runs[in_against & (runs["protocol"] == own)].groupby("variant")
    ]
    return [pair for pair in pairs if pair], unequal


def _absent(study: Study, claim: Claim, planned: set[str]) -> str:
    """A listed value that no run has: a verdict on part of a claim is not a verdict on it."""
    scope = study.frame["run"].isin(planned)
    for selector in (claim.group, claim.against, claim.where):
        for key, value in selector.items():
            if isinstance(value, list) and keyed.spell(value) in {
                r.get(key) for r in study.settings
            }:
                continue  # the setting itself is a list
            for each in value if isinstance(value, list) else [value]:
                wanted = claim.where | selector | {key: each}
                if not (scope & _selected(study, wanted)).any():
                    alone = (scope & _selected(study, {key: each})).any()
                    lacking = wanted if alone else {key: each}
                    words = (f"{name}={keyed.spell(item)}" for name, item in lacking.items())
                    return f"no run has {' with '.join(words)}"
    return ""


def _slack(effect: Estimate, claim: Claim) -> float:
    """How comfortably the claim holds; the pair with the least is the one reported."""
    low, high = (effect.mean if np.isnan(end) else end for end in (effect.low, effect.high))
    if claim.margin:
        return claim.margin - max(-low, high)
    return low if claim.direction == "higher" else -high


def _judged(study: Study, claim: Claim, planned: set[str]) -> dict[str, Any]:
    test = f"within {claim.margin:g}" if claim.margin else claim.direction
    lengths = " at {}-{}".format(*claim.between) if claim.between else ""
    row = {
        "claim": claim.claim,
        "verdict": "not_tested",
        "metric": claim.metric + lengths + " (relative)" * claim.relative,
        "test": test,
        "source": claim.source,
    }
    if absent := _absent(study, claim, planned):
        return row | {"why": absent}
    pairs, unequal = _pairs(study, claim, planned)
    effects = [estimate(pair.differences) for pair in pairs]
    scored = [i for i, effect in enumerate(effects) if not np.isnan(effect.mean)]
    if not scored:
        return row | {"why": f"no two runs of one task, seed and protocol have {claim.metric}"}

    # Support needs every pair, so each stays at 95%. Any one pair can contradict, so the level
    # for that is raised by Bonferroni's rule.
    strict = 1 - (1 - LEVEL) / len(pairs)
    rule = (claim.direction, claim.margin)
    against = [
        i
        for i in scored
        if not pairs[i].doubt
        and verdict(estimate(pairs[i].differences, strict), *rule) == "contradicted"
    ]
    worst = min(against or scored, key=lambda i: _slack(effects[i], claim))
    seeds = int(pairs[worst].differences.notna().sum().min())
    why = next((pair.doubt for pair in pairs if pair.doubt), "")
    if against:
        outcome, why = "contradicted", ""
    elif not why and all(verdict(effect, *rule) == "supported" for effect in effects):
        outcome = "supported"
    else:
        outcome = "inconclusive"
        if seeds < FEWEST_SEEDS:
            why = why or f"an interval needs {FEWEST_SEEDS} seeds"
        elif any(np.isnan(effect.low) for effect in effects):
            why = why or "identical seeds give no interval"
    return row | {
        "verdict": outcome,
        **dict(zip(EFFECT, effects[worst], strict=True)),
        "compared": "{} vs {}".format(*pairs[worst].names),
        "seeds": seeds,
        "why": why or f"the schemes differ in {', '.join(unequal)}" * bool(unequal),
    }


def claims(study: Study) -> pd.DataFrame:
    """Each claim is judged on the runs of the sweeps that stated it."""
    stated: dict[str, tuple[Claim, set[str]]] = {}
    for _, sweep in sorted(study.results.sweeps.items()):
        for values in sweep.claims:
            claim = Claim.parse(values, "a stored claim")
            stated.setdefault(claim.model_dump_json(), (claim, set()))[1].update(sweep.runs)
    rows = [_judged(study, claim, planned) for claim, planned in stated.values()]
    table = pd.DataFrame(rows, columns=CLAIM_COLUMNS)
    table = table.astype(dict.fromkeys(EFFECT, float) | {"seeds": "Int64", "compared": object})
    return table.fillna({"compared": ""})


def focused(study: Study, focus: str) -> list[Key]:
    """The variant of that name, or else every variant of that scheme."""
    for column in ("variant", "scheme"):
        matches = study.frame[study.frame[column].map(str).str.lower() == focus.lower()]
        if len(matches):
            return sorted(set(matches["variant"]))
    raise unknown("variant for --focus:", focus, set(map(str, study.frame["variant"])))


def _comparison(study: Study, mine: pd.DataFrame, baseline: pd.DataFrame) -> dict[str, Any]:
    a, b = mine.iloc[0], baseline.iloc[0]
    metric = a["metric"].unseen
    differences = mine.set_index("seed")[metric] - baseline.set_index("seed")[metric]
    rows = [study.settings[side.index[0]] for side in (mine, baseline)]
    protocol = keyed.all_keys(rows, *keyed.PROTOCOL)
    hardware = {study.records[i][0].hardware for i in [*mine.index, *baseline.index]}
    timed = len(hardware) == 1 and baseline["seconds"].median() > 0
    return {
        "task": a["task"],
        "variant": a["variant"],
        "baseline": b["variant"],
        **dict(zip(EFFECT, estimate(differences), strict=True)),
        "train_length": a["train_length"],
        "task_setting": a["task_setting"],
        "metric": metric,
        "seeds": int(differences.notna().sum()),
        "assisted": a["assisted"],
        "baseline_assisted": b["assisted"],
        **learning(mine),
        **{f"baseline_{key}": value for key, value in learning(baseline).items()},
        "extra_weights": a["weights"] - b["weights"],
        "time_ratio": mine["seconds"].median() / baseline["seconds"].median() if timed else np.nan,
        "differs": " ".join(keyed.differing(rows, [0, 0], protocol)),
    }


def comparisons(study: Study, focus: str) -> pd.DataFrame:
    """The effect is the focused variant's score less the baseline's. For text, lower is better."""
    variants = focused(study, focus)
    rows = [
        _comparison(study, mine, baseline)
        for _, same_test in study.frame.groupby(["task_setting", "test"], sort=False)
        for variant, mine in same_test.groupby("variant")
        if variant in variants
        for other, baseline in same_test.groupby("variant")
        if other != variant
    ]
    if not rows:
        ours = study.frame["variant"].isin(variants)
        tasks = [
            ", ".join(map(str, study.frame["task_setting"][side].unique()))
            for side in (ours, ~ours)
        ]
        raise BadInput(
            f"--focus {focus} has no baseline with the same task setting and evaluated lengths. "
            f"It ran on: {tasks[0]}. The others ran on: {tasks[1] or 'nothing'}."
        )
    return pd.DataFrame(rows).astype({"runs_learned": "Int64", "baseline_runs_learned": "Int64"})
