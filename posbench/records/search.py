"""What a sweep's record holds of its tuning."""

from typing import Any

from posbench.records.base import Digest, Fields


class Trial(Fields):
    run: Digest
    seed: int
    seconds: float
    learned: bool | None
    score: float | None  # None if it diverged
    seen_loss: float | None


class Candidate(Fields):
    values: dict[str, Any]  # by dotted setting
    trials: list[Trial]
    # At the full training length, one for each task. Their score is the seen exact match.
    confirmations: list[Trial] = []


class Search(Fields):
    """The tuning of one variant on one task, or on all, once it has ended."""

    by: str
    metric: str
    tasks: list[str] = []  # those of the trials, if their one choice is for every task
    train_length: int  # the most of any trial
    steps: int  # likewise
    candidates: list[Candidate]
    chosen: int
    why: str

    @property
    def pool(self) -> str:
        """Such as "copy+sort". It is empty for a choice on one task."""
        return "+".join(self.tasks)
