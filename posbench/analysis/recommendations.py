"""If you want this, use that: the leader among the variants that qualify, and how sure that is."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pandas as pd

from posbench.analysis.boards import Board
from posbench.analysis.compare import compare
from posbench.analysis.measures import THRESHOLD
from posbench.analysis.variants import Key

# The leaders differ in kind, so each group of task families has its own.
SKILLS = {
    "Copying": ("copy", "reverse"),
    "Arithmetic, counting and sorting": ("addition", "majority", "repeat", "sort"),
    "Tracking a state": ("flip_flop", "lego", "parity", "summation"),
}
LLM = "An LLM that keeps its loss and retrieves"
STANDARD_KERNELS = ("fused", "fused, windowed")
COLUMNS = [
    *("want", "variant", "board", "metric", "mean", "rivals", "beaten", "not_beaten"),
    *("extra_weights", "time_ratio", "kernel", "cache_grows", "tasks"),
]


def _leader(want: str, board: Board, variants: Collection[Key]) -> Iterator[dict[str, Any]]:
    """Nothing, where no variant qualifies."""
    means = pd.Series({each: board.mean(each).mean for each in board.scores if each in variants})
    means = means.dropna().sort_values(ascending=board.measure.lower_is_better, kind="stable")
    if means.empty:
        return
    leader, *rivals = means.index
    pairs = {rival: compare(board, leader, rival) for rival in rivals}
    not_beaten = [rival for rival, pair in pairs.items() if not pair or pair.verdict != "better"]
    yield {
        "want": want,
        "variant": leader,
        "board": board.name,
        "metric": board.measure.name,
        "mean": means[leader],
        "rivals": len(rivals),
        "beaten": len(rivals) - len(not_beaten),
        "not_beaten": "; ".join(each.label for each in not_beaten),
        "tasks": ", ".join(map(str, board.tasks)),
    }


def _for_an_llm(
    text: Board, retrieval: pd.DataFrame, costs: pd.DataFrame
) -> Iterator[dict[str, Any]]:
    """The lowest loss, of those that keep it and retrieve at the longest length of every task."""
    retrieval = retrieval[retrieval["task_setting"].isin(text.tasks)]
    if retrieval.empty:
        return
    does_both = retrieval["keeps_loss"] & (retrieval["retrieved"] >= THRESHOLD)
    qualified = set(retrieval["variant"]) - set(retrieval["variant"][~does_both])
    standard = set(costs["variant"][costs["kernel"].isin(STANDARD_KERNELS)])
    yield from _leader(f"{LLM}, on standard kernels", text, qualified & standard)
    yield from _leader(f"{LLM}, at any cost", text, qualified)


def _for_each_skill(algorithms: Board) -> Iterator[dict[str, Any]]:
    """Where the board has more than one."""
    families = dict(zip(algorithms.tasks, algorithms.families, strict=True))
    tasks = {
        skill: [task for task in algorithms.tasks if families[task] in own]
        for skill, own in SKILLS.items()
    }
    for skill, own in tasks.items():
        if 0 < len(own) < len(algorithms.tasks):
            yield from _leader(skill, algorithms.on(own), algorithms.scores)


def table(boards: Sequence[Board], retrieval: pd.DataFrame, costs: pd.DataFrame) -> pd.DataFrame:
    """From the first board of each kind that has rivals."""
    first: dict[str, Board] = {}
    for board in boards:
        if board.is_main and len(board.scores) > 1:
            first.setdefault(board.kind, board)
    rows: list[dict[str, Any]] = []
    if "text" in first:
        rows += _for_an_llm(first["text"], retrieval, costs)
    if "algorithms" in first:
        rows += _for_each_skill(first["algorithms"])
    by_variant = {row["variant"]: row for row in costs.to_dict("records")}
    return pd.DataFrame([by_variant[row["variant"]] | row for row in rows], columns=COLUMNS)
