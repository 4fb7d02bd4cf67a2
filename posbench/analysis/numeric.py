"""Numeric sweeps: the scores against a setting such as `scheme.fraction`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import pandas as pd

from posbench.analysis.variants import Key
from posbench.records import flat

COLUMNS = ["setting", "value", "series"]
SCORES = [
    *("task", "train_length", "task_setting", "variant", "scheme", "assisted"),
    *("seeds", "seeds_learned", "seeds_diverged", "seen", "unseen", "unseen_low", "unseen_high"),
    *("seen_loss", "seen_loss_low", "seen_loss_high"),
    *("unseen_loss", "unseen_loss_low", "unseen_loss_high", "rotated", "table_bytes"),
]


def _numbers(variant: Key) -> Iterator[tuple[str, float, Key]]:
    """Each with its series: the variants that are alike but for that number."""
    for key, value in variant.settings:
        if type(value) in (int, float) and not flat.is_version(key):
            yield key, value, variant.without(key)


def series(variants: Iterable[Key]) -> list[tuple[str, list[Key]]]:
    """Each series' setting and its variants from the lowest value up, the longest series first.

    A variant is in one at most.
    """
    found, taken, kept = defaultdict(list), set[Key](), []
    for variant in variants:
        for key, value, rest in _numbers(variant):
            found[key, rest].append((value, variant))
    for (key, _), points in sorted(found.items(), key=lambda item: -len(item[1])):
        if len(free := [variant for _, variant in sorted(points) if variant not in taken]) > 1:
            kept.append((key, free))
            taken.update(free)
    return kept


def sweeps(summary: pd.DataFrame) -> pd.DataFrame:
    points = [
        (index, *point) for index, each in summary["variant"].items() for point in _numbers(each)
    ]
    table = pd.DataFrame(points, columns=["index", *COLUMNS]).set_index("index")
    table = table.join(summary[SCORES]).reset_index(drop=True)
    together = ["setting", "task_setting", "series"]
    table = table[table.groupby(together)["value"].transform("nunique") > 1]
    return table.sort_values([*together, "value"], ignore_index=True)
