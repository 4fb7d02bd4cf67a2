"""What to use and what it costs, as people read it."""

from typing import Any

import pandas as pd

from posbench.analysis.measures import THRESHOLD
from posbench.analysis.retrieval import KEPT_WITHIN
from posbench.report.table import EMPTY, View, number, of_rows
from posbench.report.words import listed

KERNELS = {
    "fused": "standard kernel",
    "fused, windowed": "standard kernel, with a window",
    "bias": "needs a bias",
    "own": "needs its own kernel",
}
COSTS = (
    "Weights and time are those of the tiny model on that task. The time is from each variant's "
    "quickest run, in plain torch; a dedicated kernel is far quicker. The standard kernel is fused "
    "causal attention, such as flash attention."
)
FOR_AN_LLM = (
    f"For an LLM it is the lowest loss past the context, of those whose loss rises by at most "
    f"{KEPT_WITHIN} nats and that retrieve {THRESHOLD:.0%} of the facts at the longest length."
)


def _time(row: Any) -> str:
    return EMPTY if pd.isna(row.time_ratio) else f"{number(row.time_ratio, '.1f')}×"


def costs(table: pd.DataFrame) -> list[View]:
    rows = [
        {
            "variant": row.variant.label,
            "task": str(row.task_setting),
            "kernel": KERNELS.get(row.kernel, EMPTY),
            "cache": EMPTY if pd.isna(row.cache_grows) else "grows" if row.cache_grows else "fixed",
            "extra weights": f"{row.extra_weights:,}",
            "step over RoPE's": _time(row),
        }
        for row in table.itertuples()
    ]
    return [of_rows("What each costs", rows, 4, note=COSTS)]


def _how_sure(row: Any) -> str:
    if not row.rivals:
        return "no other qualifies"
    beaten = f"beats {row.beaten} of {row.rivals}"
    if not row.not_beaten:
        return beaten
    return f"{beaten}; not separated from {listed(row.not_beaten.split('; '), 2)}"


def recommendations(table: pd.DataFrame) -> list[View]:
    rows = [
        {
            "if you want": row.want,
            "use": row.variant.label,
            "its cost": KERNELS.get(row.kernel, EMPTY),
            "how sure": _how_sure(row),
        }
        for row in table.itertuples()
    ]
    note = FOR_AN_LLM if table["metric"].eq("unseen_loss").any() else ""
    return [of_rows("What to use", rows, 4, note=note)]
