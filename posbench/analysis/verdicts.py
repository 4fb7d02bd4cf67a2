"""The verdict on each claim, and how it fares with more seeds, fewer tasks and other settings."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from posbench.analysis import claim_runs, evidence
from posbench.analysis.boards import Board
from posbench.analysis.claim_runs import Stated
from posbench.analysis.compare import Comparison, compare, fewest_seeds
from posbench.analysis.evidence import Evidence, Reason
from posbench.analysis.measures import FEWEST_SEEDS
from posbench.analysis.statistics import DECIMALS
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
# A claim's board counts the stated direction as better.
OF_A_DIRECTION = {"better": "supported", "worse": "contradicted"}
# Any one pair can contradict a claim, and support takes them all.
WORST_FIRST = ("contradicted", "inconclusive", "supported")


def _relative(board: Board, against: Key) -> Board:
    """With each score as a share of the mean of `against` on its task."""
    base = pd.DataFrame(board.scores[against]).mean().to_numpy()
    if not base.all():
        return board.on([])
    bounds = board.measure.bounds and (0, board.measure.bounds[1] / base.mean())
    scores = {variant: own / base for variant, own in board.scores.items()}
    return replace(board, scores=scores, measure=replace(board.measure, bounds=bounds))


def _compared(claim: Claim, found: Evidence, without: str = "") -> list[Comparison]:
    """`without` names a task to leave out."""
    pairs = []
    for board, variant, against in found.pairs:
        own = board.on([task for task in board.tasks if task.name != without])
        pairs.append(compare(_relative(own, against) if claim.relative else own, variant, against))
    return list(filter(None, pairs))


def _on_one_pair(claim: Claim, found: Evidence, pair: Comparison) -> str:
    if not claim.margin:
        return OF_A_DIRECTION.get(pair.verdict, "inconclusive")
    if found.unlearned & {pair.variant, pair.against}:  # two failures are not equivalent
        return "inconclusive"
    if pair.verdict == "level":  # a claim's board counts what is within its margin as level
        return "supported"
    is_outside = pair.effect.low > claim.margin or pair.effect.high < -claim.margin
    return "contradicted" if is_outside else "inconclusive"


def _deciding(claim: Claim, found: Evidence, pairs: list[Comparison]) -> Comparison:
    """The least favourable pair. Its verdict is the claim's."""

    def favour(pair: Comparison) -> tuple[int, float]:
        mean, *ends = pair.effect
        low, high = (mean if np.isnan(end) else end for end in ends)
        slack = {"higher": low, "lower": -high, None: -max(-low, high)}[claim.direction]
        return WORST_FIRST.index(_on_one_pair(claim, found, pair)), slack

    return min(pairs, key=favour)


def _outcome(claim: Claim, found: Evidence, pairs: list[Comparison]) -> dict[str, Any]:
    pair = _deciding(claim, found, pairs)
    return {
        "verdict": _on_one_pair(claim, found, pair),
        **pair.on_like_tasks.columns("tasks"),
        **pair.effect.columns("effect"),
        "variant": pair.variant,
        "against": pair.against,
        "compared": f"{pair.variant} vs {pair.against}",
        "seeds": pair.sample.seeds,
    }


def _seeds_needed(claim: Claim, found: Evidence, pairs: list[Comparison]) -> int | None:
    def are_enough(seeds: int) -> bool:
        with_more = [replace(pair, sample=pair.sample.with_seeds(seeds)) for pair in pairs]
        return _on_one_pair(claim, found, _deciding(claim, found, with_more)) != "inconclusive"

    return fewest_seeds(min(pair.sample.seeds for pair in pairs), are_enough)


def _why_inconclusive(claim: Claim, found: Evidence, pair: Comparison) -> list[Reason]:
    if claim.margin and found.unlearned:
        return [Reason("not_learned")]
    if pair.sample.seeds < FEWEST_SEEDS:
        return [Reason("few_seeds")]
    if pair.verdict == "level":
        return [Reason("level", f"{pair.measure.level_within:g}")]
    if np.isnan(pair.effect.low):
        return [Reason("identical_seeds")]
    return []


def _judged(claim: Claim, found: Evidence) -> dict[str, Any]:
    """`why` maps each reason to the cells that it concerns."""
    row = {"cells": len(found.complete), "cells_expected": len(found.cells), "compared": ""}
    if found.missing:
        return row | {"verdict": "not_tested", "why": found.missing}
    pairs = _compared(claim, found)
    if found.unscored or len(pairs) < len(found.pairs):
        return row | {"verdict": "inconclusive", "why": found.unscored or {Reason("zero"): set()}}
    outcome, reasons = _outcome(claim, found, pairs), found.remarks
    if outcome["verdict"] == "inconclusive":
        outcome["seeds_needed"] = _seeds_needed(claim, found, pairs)
        reasons = _why_inconclusive(claim, found, _deciding(claim, found, pairs)) + reasons
    return row | outcome | {"why": {reason: set() for reason in reasons}}


def _each_pair(claim: Claim, found: Evidence) -> Iterator[dict[str, Any]]:
    """The verdict that each would get as a claim of its own. The task is named if there is one."""
    pairs = _compared(claim, found)
    deciding = _deciding(claim, found, pairs)
    for pair in pairs:
        yield _outcome(claim, found, [pair]) | {
            "decides": pair is deciding,
            "task_setting": pair.tasks[0] if len(pair.tasks) == 1 else Key(""),
        }


def _lead_rests_on(claim: Claim, found: Evidence) -> str:
    """The fewest tasks without which a rival leads, if the claim's side leads every one now."""
    fewest = []
    for pair in [] if claim.margin else _compared(claim, found):
        tasks, means = [task.name for task in pair.tasks], np.nanmean(pair.advantages, axis=0)
        leads = pd.Series(means * pair.sample.weights).groupby(tasks).sum()
        if leads.sum().round(DECIMALS) <= 0:
            return ""
        largest_first = leads.sort_values(ascending=False)
        for count in range(1, len(leads)):
            if (rest := largest_first.iloc[count:].sum()) < 0:
                fewest.append((count, rest, sorted(largest_first.index[:count]), pair.against))
    if not fewest:
        return ""
    _, _, names, rival = min(fewest)
    return f"{', '.join(names)} (against {rival.label})"


def _without_each_task(claim: Claim, found: Evidence) -> list[dict[str, Any]]:
    names = sorted({task.name for task, _ in found.cells})
    return [
        {"without": name} | _outcome(claim, found, _compared(claim, found, name))
        for name in (names if len(names) > 1 else [])
    ]


def _varied_settings(claim: Claim, runs: pd.DataFrame) -> list[dict[str, Any]]:
    """Each combination of the settings that the sweeps vary for both sides, the scheme aside."""
    rows = list(runs["settings"])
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
    for values in _varied_settings(claim, claim_runs.select(study, stated)[0]):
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
        low, high = claim.between
        metric += f" at length {low}" if low == high else f" at lengths {low} to {high}"
    row = _judged(claim, found) | {
        "metric": f"{metric} (relative)" if claim.relative else metric,
        "test": f"within {claim.margin:g}" if claim.margin else claim.direction,
        "source": claim.source,
    }
    pairs = list(_each_pair(claim, found)) if row["compared"] else []
    left_out = _without_each_task(claim, found) if row["compared"] else []
    if left_out:
        changed = [each for each in left_out if each["verdict"] != row["verdict"]]
        row["survives"] = not changed
        row["changes_without"] = ", ".join(f"{c['without']} ({c['verdict']})" for c in changed)
        row["lead_rests_on"] = _lead_rests_on(claim, found)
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
