"""Of the pairs that a large model's table clearly separates, which are ordered alike here?"""

from collections.abc import Iterator
from functools import cache
from itertools import permutations
from math import log
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from posbench.analysis import references
from posbench.analysis.study import Study
from posbench.config.claims import Reference
from posbench.validation import Settings

PAIR = ["source", "board", "times", "variant", "against"]
COLUMNS = [*PAIR, "theirs", "ours", "agrees", "rule_agrees", "setting", "split"]
CLEAR_RETRIEVAL = 0.1  # as a difference in the share of facts
CLEAR_PERPLEXITY = 0.1  # as a share of the lower one


class Rule(Settings):
    words: str
    schemes: list[str]

    def credit(self, better: str, worse: str) -> float:
        """1 if it orders the two so and 0 if otherwise. Where it cannot tell, it tosses a coin."""
        return (1 + (better in self.schemes) - (worse in self.schemes)) / 2


class LargeModels(Settings):
    rules: dict[str, Rule]  # by board
    fitted: list[Reference]  # in view when needle's recipe was chosen
    held_out: list[Reference]


@cache
def large_models() -> LargeModels:
    text = Path(__file__).with_name("large_models.yaml").read_text(encoding="utf-8")
    return LargeModels.parse(yaml.safe_load(text))


def _beside_large_models(study: Study) -> Iterator[dict[str, Any]]:
    """Rows of the `references` table's form, each with its `split`."""
    main = study.main()
    on_text = references.with_sizes(main, main.frame["retrieval"] & ~main.frame["sees_later"])
    if on_text.frame.empty:
        return
    splits = {"held-out": large_models().held_out, "fitted": large_models().fitted}
    for split, columns in splits.items():
        for column in columns:
            yield from ({**row, "split": split} for row in references.rows(on_text, column))


def _pairs(column: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Of one column of a table. `variant` is the one that does better in the large model.

    `theirs` and `ours` are its score minus that of `against`: on text in nats, so below 0.
    """
    task, size = column.iloc[0][["task_setting", "size"]]
    setting = f"{task.without('task.train_length')} {size}".strip()  # a size names the length
    # Where a scheme ran in several variants, nothing says which stands for the paper's.
    schemes = column.drop_duplicates("scheme", keep=False)
    for first, second in permutations(schemes.itertuples(), 2):
        if first.metric == "perplexity":
            board = "text"
            theirs, ours = log(first.reference / second.reference), log(first.mean / second.mean)
            is_clear = round(second.reference / first.reference - 1, 10) >= CLEAR_PERPLEXITY
        else:
            board = "retrieval"
            theirs, ours = first.reference - second.reference, first.mean - second.mean
            is_clear = round(theirs, 10) >= CLEAR_RETRIEVAL
        if is_clear:
            yield {
                "source": first.source,
                "board": board,
                "times": first.times,
                "variant": first.variant,
                "against": second.variant,
                "theirs": theirs,
                "ours": ours,
                "agrees": theirs * round(ours, 10) > 0,  # a tie does not
                "rule_agrees": large_models().rules[board].credit(first.scheme, second.scheme),
                "setting": setting,
                "split": first.split,
            }


def table(study: Study, stated: pd.DataFrame) -> pd.DataFrame:
    """`stated` is the `references` table, whose scores on text count beside the built-in ones.

    Nothing says whether those were seen before the runs, so they are a split of their own.
    """
    retrieval_tasks = study.frame["task_setting"][study.frame["retrieval"]]
    is_on_text = (stated["metric"] == "perplexity") | stated["task_setting"].isin(retrieval_tasks)
    own = stated[is_on_text].assign(split="stated")
    scores = pd.DataFrame(
        [*_beside_large_models(study), *own.to_dict("records")], columns=own.columns
    ).dropna(subset=["mean", "times"])
    keys = ["task_setting", "size", "source", "metric", "times"]
    rows: list[dict[str, Any]] = []
    for _, column in scores.drop_duplicates([*keys, "variant"]).groupby(keys, sort=False):
        rows += _pairs(column)
    return pd.DataFrame(rows, columns=COLUMNS)


def shares(pairs: pd.DataFrame) -> pd.DataFrame:
    """A row for each board of each split, at each task setting and size."""
    groups = pairs.groupby(["setting", "split", "board"], sort=False)
    return groups.agg(
        pairs=("agrees", "size"),
        agreeing=("agrees", "sum"),
        share=("agrees", "mean"),
        rule_share=("rule_agrees", "mean"),
    ).reset_index()
