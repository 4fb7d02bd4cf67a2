"""How far the order of the schemes holds: from size to size, and beside others' results."""

from collections.abc import Iterator
from functools import reduce
from itertools import combinations
from typing import Any

import pandas as pd

from posbench.analysis.study import Study
from posbench.records.flat import BUDGET
from posbench.records.variants import Key

COLUMNS = ["task", "measure", "lengths", "size", "against", "schemes", "spearman"]
FEWEST_SCHEMES = 4
ANOTHER_SEED = "another seed"


def _agreement(first: pd.Series, second: pd.Series) -> dict[str, Any]:
    """Over the schemes that both have. There is none where either has them all level."""
    both = pd.concat([first, second], axis=1).dropna().round(10)
    return {"schemes": len(both), "spearman": both.corr("spearman").iloc[0, 1]}


def _with_references(references: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for _, own in references.groupby(["source", "metric", "task_setting", "size", "lengths"]):
        first = own.iloc[0]
        times = int(first["lengths"]) / first["train_length"] if first["lengths"].isdigit() else 0
        is_trained_length = 0 < times <= 1  # where the order is mostly noise at the ceiling
        if own["scheme"].is_unique and not is_trained_length:
            yield {
                "task": first["task"],
                "measure": "text_loss" if first["metric"] == "perplexity" else first["metric"],
                "lengths": f"{times:g}×" if times else first["lengths"],
                "size": first["size"],
                "against": first["source"],
                **_agreement(own["reference"], own["mean"]),
            }


def _at_multiples(study: Study, by_length: pd.DataFrame) -> pd.DataFrame:
    """A row for each run, measure and whole multiple of the training length."""
    frame = study.frame.assign(size=study.sizes())
    runs = frame[frame["role"] == "main"][["run", "variant", "size", "weights"]]
    scores = by_length.merge(runs, on=["run", "variant"])
    scores = scores.assign(
        task=[str(each.without("task.train_length")) for each in scores["task_setting"]],
        method=[str(reduce(Key.without, BUDGET, each)) for each in scores["variant"]],
        times=scores["length"] / scores["train_length"],
    )
    scores = scores[(scores["times"] > 1) & (scores["times"] % 1 == 0)]
    names = ["task", "times", "size", "method", "seed", "train_length", "weights"]
    return scores.melt(names, ["text_loss", "exact_match"], "measure").dropna(subset="value")


def _between_sizes(scores: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """The smallest size is also set against itself on other seeds, which shows the noise."""
    for (task, measure, times), own in scores.groupby(["task", "measure", "times"]):
        own = own.sort_values(["train_length", "weights"])
        tables = {
            size: runs.pivot_table("value", "method", "seed")
            for size, runs in own.groupby("size", sort=False)
        }
        if len(tables) < 2:
            continue
        row = {"task": task, "measure": measure, "lengths": f"{times:g}×"}
        smallest, seeds = next(iter(tables.items()))
        if pairs := [_agreement(seeds[a], seeds[b]) for a, b in combinations(seeds, 2)]:
            yield row | {"size": smallest, "against": ANOTHER_SEED, **pd.DataFrame(pairs).mean()}
        for smaller, larger in combinations(tables, 2):
            means = (tables[size].mean(axis=1) for size in (smaller, larger))
            yield row | {"size": larger, "against": smaller, **_agreement(*means)}


def table(study: Study, by_length: pd.DataFrame, references: pd.DataFrame) -> pd.DataFrame:
    rows = [*_with_references(references), *_between_sizes(_at_multiples(study, by_length))]
    found = pd.DataFrame(rows, columns=COLUMNS)
    return found[found["schemes"] >= FEWEST_SCHEMES].astype({"schemes": int})
