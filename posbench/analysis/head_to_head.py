"""Every variant against every rival on its board: over all their tasks, and on each."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from posbench.analysis.boards import Board
from posbench.analysis.compare import compare

COLUMNS = [
    *("variant", "against", "effect", "effect_low", "effect_high", "tasks_low", "tasks_high"),
    *("wins", "losses", "verdict", "metric", "cells", "seeds", "families", "seeds_to_settle"),
    *("board", "role", "assisted", "retrieval"),
]
BY_TASK = ["board", "task_setting", "variant", "against", *COLUMNS[2:5], "verdict"]
OPPOSITE = {"better": "worse", "worse": "better"}


def board_columns(board: Board) -> dict[str, Any]:
    first = board.runs.iloc[0]
    return {
        "board": board.name,
        "role": first["role"],
        "assisted": first["assisted"],
        "retrieval": board.kind == "retrieval",
    }


def _rows(board: Board) -> Iterator[dict[str, Any]]:
    shared = board_columns(board) | {"metric": board.measure.name}
    for variant, against in combinations(board.scores, 2):
        if found := compare(board, variant, against):
            leads = found.advantages
            yield {
                **shared,
                **found.on_like_tasks.columns("tasks"),
                **found.effect.columns("effect"),
                "variant": variant,
                "against": against,
                "wins": (leads > 0).sum(),
                "losses": (leads < 0).sum(),
                "verdict": found.verdict,
                "cells": np.isfinite(leads).sum(),
                "seeds": found.sample.seeds,
                "families": len(set(found.families)),
                "seeds_to_settle": found.seeds_to_settle,
            }


def _mirrored(pairs: pd.DataFrame) -> pd.DataFrame:
    """The same comparisons, as the other variant sees them."""
    return pairs.assign(
        variant=pairs["against"],
        against=pairs["variant"],
        effect=0 - pairs["effect"],
        effect_low=0 - pairs["effect_high"],
        effect_high=0 - pairs["effect_low"],
        tasks_low=0 - pairs["tasks_high"],
        tasks_high=0 - pairs["tasks_low"],
        wins=pairs["losses"],
        losses=pairs["wins"],
        verdict=pairs["verdict"].replace(OPPOSITE),
    )


def table(boards: Sequence[Board]) -> pd.DataFrame:
    pairs = pd.DataFrame([row for board in boards for row in _rows(board)], columns=COLUMNS)
    both_ways = pd.concat([pairs, _mirrored(pairs)]).astype({"seeds_to_settle": "Int64"})
    places = {board.name: place for place, board in enumerate(boards)}
    by_name = both_ways.sort_values(["variant", "against"])
    return by_name.sort_values(
        "board", key=lambda names: names.map(places), kind="stable", ignore_index=True
    )


def by_task(boards: Sequence[Board]) -> pd.DataFrame:
    """Each pair once, on each task of the boards that have several."""
    rows = []
    for board in boards:
        for task in board.tasks if len(board.tasks) > 1 else []:
            alone = board.on([task])
            for pair in combinations(board.scores, 2):
                if found := compare(alone, *pair):
                    rows.append([board.name, task, *pair, *found.effect, found.verdict])
    return pd.DataFrame(rows, columns=BY_TASK)
