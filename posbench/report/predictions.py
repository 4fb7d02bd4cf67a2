"""How far the tiny models order schemes as large ones do: two tables and a sentence."""

from functools import cache
from pathlib import Path

import pandas as pd

from posbench.analysis import predictions, references
from posbench.analysis.predictions import CLEAR_PERPLEXITY, CLEAR_RETRIEVAL
from posbench.analysis.study import load
from posbench.report.table import View, number, of_rows

MEASURES = {"text": "loss", "retrieval": "retrieval"}
TESTED = "published:predictions"
CLEAR = (
    f"A pair is clear where a large model's table has the two {100 * CLEAR_RETRIEVAL:.0f} points "
    f"of retrieval or {CLEAR_PERPLEXITY:.0%} of perplexity apart. A tie here does not agree."
)
SPLITS = (
    "The recipe of needle was chosen with the fitted tables in view, and not the held-out ones."
)
DIFFERENCES = (
    "The first is the better in the large model. Theirs and ours are the first minus the second, "
    "in nats of loss or in the share of facts retrieved."
)


def _rules() -> str:
    rules = predictions.large_models().rules
    said = " and ".join(f'"{rules[board].words}" for {name}' for board, name in MEASURES.items())
    return f"The trivial rule is {said}. It gets half of the pairs that it cannot tell apart."


def _shares(pairs: pd.DataFrame) -> View:
    rows = [
        {
            "setting": row.setting,
            "tables": row.split,
            "measure": MEASURES[row.board],
            "pairs": str(row.pairs),
            "ordered alike": f"{row.agreeing} ({row.share:.0%})",
            "trivial rule": f"{row.rule_share:.0%}",
        }
        for row in predictions.shares(pairs).itertuples()
    ]
    title = "Pairs that are ordered as in large models"
    return of_rows(title, rows, 3, note=f"{SPLITS} {CLEAR} {_rules()}")


def _disagreements(pairs: pd.DataFrame) -> list[View]:
    found = []
    for setting, own in pairs[~pairs["agrees"]].groupby("setting", sort=False):
        rows = [
            {
                "first": row.variant.label,
                "second": row.against.label,
                "measure": f"{MEASURES[row.board]} at {row.times:g}×",
                "table": f"{row.source.partition(',')[0]} ({row.split})",
                "theirs": number(row.theirs, "+.3f"),
                "ours": number(row.ours, "+.3f"),
            }
            for row in own.itertuples()
        ]
        title = f"Pairs that disagree, on {setting}"
        found.append(of_rows(title, rows, 4, note=DIFFERENCES))
    return found


def tables(pairs: pd.DataFrame) -> list[View]:
    return [_shares(pairs), *_disagreements(pairs)] if len(pairs) else []


def _agreement(pairs: pd.DataFrame) -> str:
    return " and ".join(
        f"{own['agrees'].sum()} of {len(own)} by {MEASURES[board]} "
        f"(trivial rule {own['rule_agrees'].sum():g})"
        for board, own in pairs.groupby("board", sort=False)
    )


@cache
def trust() -> str:
    """From every scheme in the large models' tables, since a report's own few could flatter."""
    tested = load([Path(TESTED)])
    pairs = predictions.table(tested, references.table(tested))
    shares = [
        f"{_agreement(own)} in {split} tables" for split, own in pairs.groupby("split", sort=False)
    ]
    return (
        "These are tiny stand-ins for large models and their layouts, checked against them on "
        f"needle alone. Of the pairs that large models clearly separate, the runs of {TESTED} "
        f"agree on {'; '.join(shares)}."
    )
