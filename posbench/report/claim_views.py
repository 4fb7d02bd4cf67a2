"""The claims as people read them: each one's evidence in words, and the tables of verdicts."""

from collections import defaultdict
from typing import Any

import pandas as pd

from posbench.analysis.evidence import Cells, Reason
from posbench.analysis.measures import FEWEST_SEEDS
from posbench.records.flat import format_lengths
from posbench.report.table import View, estimate, interval, of_rows
from posbench.report.words import METRICS, counted

SHOWN_REASONS = 3
REASONS = {
    "absent": "no run has {subject}",
    "no_run": "no run of {subject}",
    "no_rival": "{subject} has no rival with the same {detail}",
    "one_side": "no run is on one side alone",
    "unfinished": "a planned run has no result",
    "sees_later": "{subject} sees later tokens",
    "diverged": "{subject} diverged",
    "no_metric": "{subject} has no {detail}",
    "no_pair": "no two runs of one task and seed have {detail}",
    "zero": "a relative effect needs a score above 0",
    "not_learned": "equivalence needs every run to have learned its task",
    "few_seeds": f"an interval needs {FEWEST_SEEDS} seeds",
    "level": "the two are level, within {subject}",
    "identical_seeds": "identical seeds give no interval",
    "sides_differ": "the two sides differ in {subject}",
    "partial_sweeps": "it leaves out {subject} partial sweep(s)",
}


def why(reasons: dict[Reason, Cells]) -> str:
    texts = []
    for reason, cells in reasons.items():
        seeds = defaultdict(list)
        for task, seed in sorted(cells):
            seeds[task].append(seed)
        places = [f"{task} (seed {format_lengths(own)})" for task, own in seeds.items()]
        text = REASONS[reason.kind].format(**reason._asdict())
        texts.append(f"{text} on {', '.join(places)}" if places else text)
    if len(texts) > SHOWN_REASONS:
        texts[SHOWN_REASONS:] = [f"and {len(texts) - SHOWN_REASONS} more"]
    return "; ".join(texts)


def effect(row: Any) -> str:
    return estimate(row.effect, row.effect_low, row.effect_high, "+.3f")


def on_like_tasks(row: Any) -> str:
    return interval(row.tasks_low, row.tasks_high, "+.3f")


def _pair(row: Any) -> str:
    return f"{row.variant.label} vs {row.against.label}"


def metric(claim: Any) -> str:
    name, space, rest = claim.metric.partition(" ")
    return METRICS[name] + space + rest


def evidence(row: Any) -> str:
    """One claim's effect in words."""
    parts = [row.why]
    if row.compared:
        measured = f"{_pair(row)}: {metric(row)} {effect(row)}, {counted(row.seeds, 'seed')}"
        if pd.notna(row.tasks_low):
            measured += f"; on tasks like these, {on_like_tasks(row)}"
        parts.insert(0, measured)
    if row.cells < row.cells_expected:
        parts.insert(
            0, f"{row.cells} of {row.cells_expected} task and seed pairs have all their results"
        )
    if pd.notna(row.seeds_needed):
        about = "about" if row.seeds > 1 else "no fewer than"
        parts.append(f"{about} {row.seeds_needed} seeds would settle it")
    if pd.notna(row.survives) and pd.notna(row.effect_low):
        changes = f"the verdict changes without {row.changes_without}"
        parts.append("the verdict is the same without any one task" if row.survives else changes)
    if row.lead_rests_on:
        parts.append(f"the lead rests on {row.lead_rests_on}")
    if pd.notna(row.settings):
        parts.append(f"holds in {row.settings_held} of {row.settings} settings")
    return "; ".join(filter(None, parts))


def claims(table: pd.DataFrame) -> list[View]:
    rows = [
        {
            "claim": row.claim,
            "verdict": row.verdict.replace("_", " "),
            "effect": effect(row),
            "on like tasks": on_like_tasks(row),
        }
        for row in table.itertuples()
    ]
    return [of_rows("Claims", rows, 2)] if rows else []


def _verdicts(title: str, names: list[dict[str, str]], table: pd.DataFrame) -> View:
    rows = [
        own | {"verdict": row.verdict.replace("_", " "), "effect": effect(row)}
        for own, row in zip(names, table.itertuples(), strict=True)
    ]
    return of_rows(title, rows, len(rows[0]) - 1)


def leave_one_out(table: pd.DataFrame) -> list[View]:
    return [
        _verdicts(f"Without each task: {claim}", [{"without": n} for n in rows["without"]], rows)
        for claim, rows in table.groupby("claim", sort=False)
    ]


def claim_pairs(table: pd.DataFrame) -> list[View]:
    return [
        _verdicts(
            f"Each pair: {rows['claim'].iloc[0]}",
            [{"pair": _pair(row)} for row in rows.itertuples()],
            rows,
        )
        for _, rows in table.groupby("claim_number")
    ]


def sensitivity(table: pd.DataFrame) -> list[View]:
    views = []
    for (claim, setting), rows in table.groupby(["claim", "setting"], sort=False):
        held = (rows["verdict"] == "supported").sum()
        title = f"{claim} It holds in {held} of {len(rows)} settings."
        views.append(_verdicts(title, [{setting: value} for value in rows["value"]], rows))
    return views
