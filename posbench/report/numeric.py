"""Numeric sweeps: the scores against a setting such as `scheme.fraction`."""

import pandas as pd

COLUMNS = ["setting", "value", "series"]
SCORES = [
    *("task", "train_length", "task_setting", "variant", "scheme", "assisted"),
    *("seeds", "seeds_learned", "seeds_diverged", "seen", "unseen", "unseen_low", "unseen_high"),
    *("seen_loss", "seen_loss_low", "seen_loss_high"),
    *("unseen_loss", "unseen_loss_low", "unseen_loss_high", "rotated", "table_bytes"),
]


def sweeps(summary: pd.DataFrame) -> pd.DataFrame:
    """A series is the variants of one task that are alike but for one number."""
    points = [
        (index, key, value, variant.without(key))
        for index, variant in summary["variant"].items()
        for key, value in variant.settings
        if type(value) in (int, float) and not key.endswith(("version", "trainer"))
    ]
    table = pd.DataFrame(points, columns=["index", *COLUMNS]).set_index("index")
    table = table.join(summary[SCORES]).reset_index(drop=True)
    series = ["setting", "task_setting", "series"]
    table = table[table.groupby(series)["value"].transform("nunique") > 1]
    return table.sort_values([*series, "value"], ignore_index=True)
