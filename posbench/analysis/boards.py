"""A board is one measure on some tasks under one protocol, with the variants that have it.

Every ranking and verdict belongs to one.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from posbench.analysis import statistics
from posbench.analysis.statistics import Bounds, Estimate, Floats
from posbench.analysis.study import CELL, ROLES, Study
from posbench.analysis.variants import Key
from posbench.records.run import BOARD_KINDS


@dataclass(frozen=True)
class Measure:
    name: str  # of its column in the frame of runs
    level_within: float = 0  # a difference that is shown to be smaller than this is no win
    bounds: Bounds | None = None
    lower_is_better: bool = False
    weighs_families: bool = False  # if true, families weigh equally; if not, tasks do


ACCURACY_LEVEL, LOSS_LEVEL = 0.05, 0.02
MEASURES = {
    each.name: each
    for each in (
        Measure("score", ACCURACY_LEVEL, (0, 1), weighs_families=True),
        Measure("token_accuracy", ACCURACY_LEVEL, (0, 1), weighs_families=True),
        Measure("seen", ACCURACY_LEVEL, (0, 1)),
        Measure("unseen", ACCURACY_LEVEL, (0, 1)),
        Measure("seen_loss", LOSS_LEVEL, lower_is_better=True),
        Measure("unseen_loss", LOSS_LEVEL, lower_is_better=True),
        Measure("loss_rise", LOSS_LEVEL, lower_is_better=True),
    )
}


@dataclass(frozen=True)
class Board:
    measure: Measure
    runs: pd.DataFrame  # rows of the study's frame
    tasks: list[Key]
    families: list[str]  # of the tasks
    scores: dict[Key, Floats]  # (seeds, tasks) for each variant, with NaN where there is none
    kind: str = ""  # algorithms, text or retrieval
    protocol: str = ""  # what sets it apart from the main board of its kind

    @classmethod
    def of(
        cls, runs: pd.DataFrame, measure: Measure, kind: str = "", protocol: str = ""
    ) -> "Board":
        """If a run has no value, as when it diverged, its variant loses that whole task.

        The other seeds alone would flatter it.
        """
        families = runs.groupby("task_setting")["family"].first()
        is_whole = runs[measure.name].notna().groupby([runs[key] for key in CELL]).transform("all")
        values = runs.assign(value=runs[measure.name].where(is_whole & ~runs["sees_later"]))
        table = values.pivot(index=["variant", "seed"], columns="task_setting", values="value")
        seeds = sorted(set(runs["seed"]))
        scores = {
            variant: own.droplevel("variant").reindex(seeds).to_numpy(float)
            for variant, own in table[families.index].groupby("variant")
        }
        return cls(measure, runs, list(families.index), list(families), scores, kind, protocol)

    @property
    def name(self) -> str:
        return f"{self.kind} ({self.protocol})" if self.protocol else self.kind

    @property
    def is_main(self) -> bool:
        """Whether it is of the experiment itself, and not of trials or later evaluations."""
        return self.runs["role"].iloc[0] == "main"

    @property
    def stands_for_large_models(self) -> bool:
        """Those with facts in text, or with released models' layouts."""
        has_layouts = any("pattern" in run.settings["scheme"] for run in self.runs["record"])
        return has_layouts or self.runs["retrieval"].any()

    def on(self, tasks: list[Key]) -> "Board":
        """The same board, with the scores of these tasks alone. `runs` stays whole."""
        places = [self.tasks.index(task) for task in tasks]
        return replace(
            self,
            tasks=tasks,
            families=[self.families[place] for place in places],
            scores={variant: own[:, places] for variant, own in self.scores.items()},
        )

    def weights(self, counted: np.ndarray) -> Floats:
        """The weight of each task that the mask `counted` keeps."""
        families = [self.families[place] for place in np.flatnonzero(counted)]
        if self.measure.weighs_families:
            return statistics.family_weights(families)
        return np.ones(len(families))

    @cached_property
    def ranked_tasks(self) -> np.ndarray:
        """A mask of the tasks that a mean is over: the set that the most variants have.

        So an entrant with other tasks changes no mean on an established board. A tie goes to
        the larger set.
        """
        scored = [tuple(np.isfinite(own).sum(axis=0) > 0) for own in self.scores.values()]
        counts = Counter(tasks for tasks in scored if any(tasks))
        nothing = (False,) * len(self.tasks)
        return np.array(max(counts, key=lambda each: (counts[each], sum(each)), default=nothing))

    def mean(self, variant: Key) -> Estimate:
        """There is none for a variant that lacks a ranked task, since the rest might flatter it."""
        own = self.scores[variant][:, self.ranked_tasks]
        if not np.all(np.isfinite(own).any(axis=0)):
            return Estimate()
        return statistics.estimate(own, self.measure.bounds, self.weights(self.ranked_tasks))


def _sort_key(role: str, is_assisted: bool, protocol: str) -> tuple[int, bool, int, str]:
    """The shorter name comes first, so width=64 is before width=128."""
    return list(ROLES).index(role), is_assisted, len(protocol), protocol


def of(study: Study) -> list[Board]:
    """The main ones come first, and trials last."""
    found = []
    groups = study.frame.groupby(["role", "assisted", "protocol"])
    for (_, _, protocol), runs in sorted(groups, key=lambda group: _sort_key(*group[0])):
        for kind in BOARD_KINDS:
            measure = MEASURES["unseen_loss" if kind == "text" else study.ranked_by]
            counts_here = runs[kind]
            if counts_here.any():
                found.append(Board.of(runs[counts_here], measure, kind, protocol))
    return found
