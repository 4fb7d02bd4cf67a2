"""How far the tiny models order schemes as large ones do: two tables and a sentence."""

import pandas as pd

from posbench.analysis import predictions
from posbench.analysis.predictions import CLEAR_PERPLEXITY, CLEAR_RETRIEVAL
from posbench.report import views
from posbench.report.views import View

MEASURES = {"text": "loss", "retrieval": "retrieval"}
CLEAR = (
    f"A pair is clear where a large model's table has the two {100 * CLEAR_RETRIEVAL:.0f} points "
    f"of retrieval or {CLEAR_PERPLEXITY:.0%} of perplexity apart. A tie here does not agree."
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
            "measure": MEASURES[row.board],
            "pairs": str(row.pairs),
            "ordered alike": f"{row.agreeing} ({row.share:.0%})",
            "trivial rule": f"{row.rule_share:.0%}",
        }
        for row in predictions.shares(pairs).itertuples()
    ]
    title = "Pairs that are ordered as in large models"
    return views.of_rows(title, rows, 2, note=f"{CLEAR} {_rules()}")


def _disagreements(pairs: pd.DataFrame) -> list[View]:
    found = []
    for setting, own in pairs[~pairs["agrees"]].groupby("setting", sort=False):
        rows = [
            {
                "first": row.variant.label,
                "second": row.against.label,
                "measure": f"{MEASURES[row.board]} at {row.times:g}×",
                "table": row.source.partition(",")[0],
                "theirs": views.number(row.theirs, "+.3f"),
                "ours": views.number(row.ours, "+.3f"),
            }
            for row in own.itertuples()
        ]
        title = f"Pairs that disagree, on {setting}"
        found.append(views.of_rows(title, rows, 4, note=DIFFERENCES))
    return found


def tables(pairs: pd.DataFrame) -> list[View]:
    return [_shares(pairs), *_disagreements(pairs)] if len(pairs) else []


def in_words(pairs: pd.DataFrame) -> str:
    """Over all the sizes."""
    shares = [
        f"{own['agrees'].sum()} of {len(own)} by {MEASURES[board]} ({own['agrees'].mean():.0%}; a "
        f"trivial rule gets {own['rule_agrees'].mean():.0%})"
        for board, own in pairs.groupby("board", sort=False)
    ]
    return (
        "Of the pairs that large models clearly separate, these runs agree on "
        f"{' and '.join(shares)}."
    )
