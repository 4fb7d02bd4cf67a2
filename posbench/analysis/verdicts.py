"""The verdict on each claim, and how it fares with more seeds, fewer tasks and other settings."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from posbench.analysis import claim_runs, evidence
from posbench.analysis.claim_runs import Stated
from posbench.analysis.evidence import ACCURACIES, Evidence, Pair, Reason
from posbench.analysis.measures import FEWEST_SEEDS, LEVEL_WITHIN
from posbench.analysis.statistics import (
    LEVEL,
    MOST_SEEDS,
    Estimate,
    Floats,
    Sample,
    difference,
    family_weights,
    over_families,
    rank_difference,
    verdict,
)
from posbench.analysis.study import Study
from posbench.analysis.variants import Key
from posbench.config.claims import Claim
from posbench.records import flat

EFFECT = ["effect", "effect_low", "effect_high"]
OVER_FAMILIES = ["tasks_low", "tasks_high"]
JUDGED = ["verdict", *EFFECT, "compared", "seeds", "why", "cells", "cells_expected", "seeds_needed"]
COLUMNS = {
    "claims": [
        *("claim", "verdict", *EFFECT, "metric", "test", "compared", "seeds", "why", "source"),
        *("cells", "cells_expected", "seeds_needed"),
        *("survives", "changes_without", "lead_rests_on", "settings", "settings_held"),
        *(*OVER_FAMILIES, "variant", "against"),
    ],
    "leave_one_out": ["claim", "without", "verdict", *EFFECT, "compared"],
    "sensitivity": ["claim", "setting", "value", *JUDGED],
    "claim_pairs": [
        *("claim", "variant", "against", "verdict", *EFFECT),
        *("decides", "task_setting", "claim_number", *OVER_FAMILIES),
    ],
}
COUNTS = [
    *("seeds", "cells", "cells_expected", "seeds_needed"),
    *("settings", "settings_held", "claim_number"),
]

Samples = list[tuple[Pair, Sample]]


def _weights(claim: Claim, families: list[str]) -> Floats:
    """The score weighs families equally, and every other metric weighs tasks equally."""
    return family_weights(families) if claim.metric == "score" else np.ones(len(families))


def _without(pair: Pair, task: str) -> Pair:
    kept = [place for place, each in enumerate(pair.tasks) if each.name != task]
    return replace(
        pair,
        tasks=[pair.tasks[place] for place in kept],
        families=[pair.families[place] for place in kept],
        scores=(pair.scores[0][:, kept], pair.scores[1][:, kept]),
    )


def _base(pair: Pair, claim: Claim) -> Floats:
    """For each task, what the effect is a share of."""
    means = pd.DataFrame(pair.scores[1]).mean().to_numpy()
    return means if claim.relative else np.ones(len(means))


def _sample(pair: Pair, claim: Claim) -> Sample:
    if not pair.tasks or not (base := _base(pair, claim)).all():
        return Sample()
    a, b = (scores * _weights(claim, pair.families) for scores in pair.scores)
    found = (rank_difference if claim.metric == "mrr" else difference)(a, b, pair.bounds)
    if not claim.relative or not found.seeds:
        return found
    shares = difference(a / base, b / base)
    room = (found.room[0] / base.mean(), found.room[1] / base.mean())
    return found._replace(mean=shares.mean, spread=shares.spread, room=room)


def _is_level(claim: Claim, effect: float) -> bool:
    """Whether it is a gap in accuracy that is too small to be a win."""
    is_absolute_lead = claim.direction and claim.metric in ACCURACIES and not claim.relative
    return bool(is_absolute_lead) and round(abs(effect), 10) < LEVEL_WITHIN


def _slack(effect: Estimate, claim: Claim) -> float:
    """How comfortably the claim holds; the pair with the least is the one reported."""
    low, high = (effect.mean if np.isnan(end) else end for end in (effect.low, effect.high))
    if claim.margin:
        return claim.margin - max(-low, high)
    return low if claim.direction == "higher" else -high


def _pair_verdict(claim: Claim, pair: Pair, effect: Estimate) -> str:
    """Two variants that did not learn the task are not shown to be equivalent."""
    if (claim.margin and not pair.all_learned) or _is_level(claim, effect.mean):
        return "inconclusive"
    return verdict(effect, claim.direction, claim.margin)


def _decide(claim: Claim, samples: Samples, seeds: int = 0) -> tuple[str, Pair, Sample]:
    """The verdict and the pair that it rests on; with `seeds`, as it would be with that many."""

    def having(outcome: str, level: float) -> Samples:
        return [
            (pair, sample)
            for pair, sample in samples
            if _pair_verdict(claim, pair, sample.interval(level, max(seeds, sample.seeds)))
            == outcome
        ]

    # Support needs every pair, so each stays at 95%. Any one pair can contradict, so the level
    # for that is raised by Bonferroni's rule.
    against = having("contradicted", 1 - (1 - LEVEL) / len(samples))
    pair, sample = min(against or samples, key=lambda each: _slack(each[1].interval(), claim))
    if against:
        return "contradicted", pair, sample
    is_supported = len(having("supported", LEVEL)) == len(samples)
    return "supported" if is_supported else "inconclusive", pair, sample


def _samples(claim: Claim, pairs: list[Pair]) -> Samples:
    samples = [(pair, _sample(pair, claim)) for pair in pairs]
    return [(pair, sample) for pair, sample in samples if sample.seeds]


def _outcome(claim: Claim, samples: Samples) -> dict[str, Any]:
    outcome, pair, sample = _decide(claim, samples)
    effect, (a, b) = sample.interval(), pair.scores
    differences, weights = (a - b) / _base(pair, claim), _weights(claim, pair.families)
    return {
        "verdict": outcome,
        **effect.columns("effect"),
        **over_families(differences, pair.families, weights, effect).columns("tasks"),
        "variant": pair.names[0],
        "against": pair.names[1],
        "compared": "{} vs {}".format(*pair.names),
        "seeds": sample.seeds,
    }


def _seeds_needed(claim: Claim, samples: Samples) -> int | None:
    counts = range(min(sample.seeds for _, sample in samples) + 1, MOST_SEEDS)
    place = bisect_left(counts, True, key=lambda n: _decide(claim, samples, n)[0] != "inconclusive")
    return counts[place] if place < len(counts) else None


def _why_inconclusive(claim: Claim, samples: Samples, seeds: int, effect: float) -> list[Reason]:
    if claim.margin and not all(pair.all_learned for pair, _ in samples):
        return [Reason("not_learned")]
    if seeds < FEWEST_SEEDS:
        return [Reason("few_seeds")]
    if _is_level(claim, effect):
        return [Reason("level")]
    if any(np.isnan(sample.interval().low) for _, sample in samples):
        return [Reason("identical_seeds")]
    return []


def _judged(claim: Claim, found: Evidence) -> dict[str, Any]:
    """`why` maps each reason to the cells that it concerns."""
    row = {"cells": len(found.complete), "cells_expected": len(found.cells), "compared": ""}
    samples = _samples(claim, found.pairs)
    if found.missing or not samples:
        why = found.missing or {Reason("no_pair", detail=claim.metric): set()}
        return row | {"verdict": "not_tested", "why": why}
    if found.unscored or len(samples) < len(found.pairs):
        return row | {"verdict": "inconclusive", "why": found.unscored or {Reason("zero"): set()}}
    outcome, reasons = _outcome(claim, samples), found.remarks
    if outcome["verdict"] == "inconclusive":
        outcome["seeds_needed"] = _seeds_needed(claim, samples)
        reasons = _why_inconclusive(claim, samples, outcome["seeds"], outcome["effect"]) + reasons
    return row | outcome | {"why": {reason: set() for reason in reasons}}


def _each_pair(claim: Claim, pairs: list[Pair]) -> Iterator[dict[str, Any]]:
    """The verdict that each would get as a claim of its own. The task is named if there is one."""
    samples = _samples(claim, pairs)
    _, deciding, _ = _decide(claim, samples)
    for pair, sample in samples:
        yield _outcome(claim, [(pair, sample)]) | {
            "decides": pair is deciding,
            "task_setting": pair.tasks[0] if len(pair.tasks) == 1 else Key(""),
        }


def _lead_rests_on(claim: Claim, pairs: list[Pair]) -> str:
    """The fewest tasks without which a rival leads, if the claim's side leads every one now."""
    sign, fewest = (1 if claim.direction == "higher" else -1), []
    if claim.margin or any(sign * sample.mean <= 0 for _, sample in _samples(claim, pairs)):
        return ""
    for pair in pairs:
        (a, b), tasks = pair.scores, np.array([task.name for task in pair.tasks])
        leads = sign * np.nanmean(a - b, axis=0)
        names = sorted(sorted(set(tasks)), key=lambda name: -leads[tasks == name].sum())
        leads *= _weights(claim, pair.families) / _base(pair, claim)
        for count in range(1, len(names)):
            if (rest := leads[~np.isin(tasks, names[:count])].mean()) < 0:
                fewest.append((count, rest, sorted(names[:count]), pair.names[1]))
    if not fewest:
        return ""
    _, _, names, rival = min(fewest)
    return f"{', '.join(names)} (against {rival.label})"


def _without_each_task(claim: Claim, pairs: list[Pair]) -> list[dict[str, Any]]:
    names = sorted({task.name for pair in pairs for task in pair.tasks})
    if len(names) < 2:
        return []
    rows = []
    for name in names:
        samples = _samples(claim, [_without(pair, name) for pair in pairs])
        rows.append({"without": name} | _outcome(claim, samples))
    return rows


def _varied_settings(study: Study, claim: Claim, runs: pd.DataFrame) -> list[dict[str, Any]]:
    """Each combination of the settings that the sweeps vary for both sides, the scheme aside."""
    rows = [study.settings[index] for index in runs.index]
    method_keys = ["task", *flat.all_keys(rows, "scheme"), *claim.group, *claim.against]
    methods = [tuple(map(row.get, method_keys)) for row in rows]
    keys = flat.all_keys(rows, "task", "positions", *flat.PROTOCOL)
    keys = flat.distinguishing_keys(rows, methods, keys)
    for side in claim_runs.SIDES:
        places = np.flatnonzero(runs["side"] == side)
        keys = flat.differing([rows[i] for i in places], [methods[i] for i in places], keys)
    on_task = defaultdict(set)
    for row in rows:
        on_task[row["task"]].add(tuple(row.get(key) for key in keys))
    combinations = {each for values in on_task.values() if len(values) > 1 for each in values}
    ordered = sorted(combinations, key=lambda each: list(map(flat.in_order, each)))
    return [dict(zip(keys, each, strict=True)) for each in ordered]


def _under_each_setting(study: Study, stated: Stated) -> Iterator[dict[str, Any]]:
    """Here the tries under other settings count too."""
    claim, stated = stated.claim, replace(stated, with_departures=True)
    for values in _varied_settings(study, claim, claim_runs.select(study, stated)[0]):
        narrower = claim.model_copy(update={"where": claim.where | values})
        yield {
            "setting": " ".join(values),
            "value": " ".join(flat.format_setting(values, key) for key in values),
            **_judged(narrower, evidence.gather(study, replace(stated, claim=narrower))),
        }


def _rows(study: Study, stated: Stated) -> dict[str, list[dict[str, Any]]]:
    """One claim's rows in each table."""
    claim, found = stated.claim, evidence.gather(study, stated)
    metric: str = claim.metric
    if claim.between:
        metric += " at {}-{}".format(*claim.between)
    row = _judged(claim, found) | {
        "metric": f"{metric} (relative)" if claim.relative else metric,
        "test": f"within {claim.margin:g}" if claim.margin else claim.direction,
        "source": claim.source,
    }
    pairs = list(_each_pair(claim, found.pairs)) if row["compared"] else []
    left_out = _without_each_task(claim, found.pairs) if row["compared"] else []
    if left_out:
        changed = [each for each in left_out if each["verdict"] != row["verdict"]]
        row["survives"] = not changed
        row["changes_without"] = ", ".join(f"{c['without']} ({c['verdict']})" for c in changed)
        row["lead_rests_on"] = _lead_rests_on(claim, found.pairs)
    varied = list(_under_each_setting(study, stated))
    if varied:
        row["settings"] = len(varied)
        row["settings_held"] = sum(each["verdict"] == "supported" for each in varied)
    return {"claims": [row], "leave_one_out": left_out, "sensitivity": varied, "claim_pairs": pairs}


def _table(rows: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
    kinds: dict[str, Any] = {"survives": "boolean", "decides": bool}
    kinds |= dict.fromkeys(EFFECT + OVER_FAMILIES, "float") | dict.fromkeys(COUNTS, "Int64")
    table = pd.DataFrame(rows, columns=columns).astype({c: kinds.get(c, object) for c in columns})
    return table.fillna({column: "" for column in columns if column not in kinds})


def tables(study: Study) -> dict[str, pd.DataFrame]:
    """The claims, and their verdicts without each task, under each setting and for each pair."""
    found: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for number, stated in enumerate(claim_runs.stated(study), 1):
        for name, rows in _rows(study, stated).items():
            found[name] += [{"claim": stated.claim.claim, "claim_number": number} | r for r in rows]
    return {name: _table(found[name], columns) for name, columns in COLUMNS.items()}
