"""The data that the page's script draws: each variant's curves, and each pair's verdict."""

from typing import Any

import pandas as pd

from posbench.analysis.measures import LOSS
from posbench.report import standing
from posbench.report.contents import Report
from posbench.report.words import METRICS

PAIR_COLUMNS = [
    *("verdict", "metric", "effect", "effect_low", "effect_high"),
    *("tasks_low", "tasks_high", "wins", "losses", "cells"),
]


def _values(column: pd.Series) -> list[Any]:
    """Rounded, and with null for NaN, which JSON lacks."""
    rounded = column.round(3) if pd.api.types.is_float_dtype(column) else column
    return rounded.astype(object).where(column.notna(), None).tolist()


def data(report: Report) -> dict[str, Any]:
    """Variants are given by their place in the list, which runs from the best down."""
    places = {variant: place for place, variant in enumerate(report.names)}
    tasks = []
    for task, rows in report.tables["lengths"].groupby("task_setting", sort=False):
        metric = report.study.metric(task)
        curves = {
            places[variant]: {key: _values(own[key]) for key in ("length", "mean", "min", "max")}
            for variant, own in rows.groupby("variant")
        }
        tasks.append(
            {
                "name": str(task),
                "trained": int(rows["train_length"].iloc[0]),
                "x": metric.length_label,
                "y": metric.label,
                "isLoss": metric is LOSS,
                "curves": curves,
            }
        )
    pairs = report.table("head_to_head").drop_duplicates(["variant", "against"])
    keys = [
        f"{places[a]},{places[b]}" for a, b in zip(pairs["variant"], pairs["against"], strict=True)
    ]
    rows = zip(*(_values(pairs[column]) for column in PAIR_COLUMNS), strict=True)
    first = [places[each] for each in report.answer.variants if each in places]
    return {
        "variants": [
            {"name": name, "colour": report.colours[v]} for v, name in report.names.items()
        ],
        "tasks": tasks,
        "pairColumns": PAIR_COLUMNS,
        "pairs": dict(zip(keys, rows, strict=True)),
        "firstPair": list(dict.fromkeys([*first, *places.values()]))[:2],
        "relations": standing.RELATIONS,
        "measures": METRICS,
    }
