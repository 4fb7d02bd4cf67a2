"""The records of what was measured on a run: scores, their history, and attention."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from posbench.records.base import Digest, Fields, Versioned, digest


def evaluation_file(settings: dict[str, Any]) -> str:
    return f"eval-{digest(settings)}.json"


def history_file(settings: dict[str, Any], every: int) -> str:
    return f"steps-{every}-{digest(settings)}.json"


def attention_file(reference: str | None) -> str:
    return f"attention-{reference or 'alone'}.json"


class Score(Fields):
    length: int
    status: Literal["ok", "out_of_range", "diverged"]
    examples: int = 0  # that were scored; a task may have fewer than were asked for
    guessing: Annotated[float, Field(ge=0, le=1)] | None = None  # None before format 4
    exact_match: Annotated[float, Field(ge=0, le=1)] | None = None
    token_accuracy: Annotated[float, Field(ge=0, le=1)] | None = None
    loss: float | None = None
    # Means over the wrong answers: the place of the first wrong token, from 1, and their size.
    first_error: float | None = None
    answer_tokens: float | None = None
    # For facts in text: the loss on the text, and the share retrieved from each part of a row.
    text_loss: float | None = None
    by_depth: list[Annotated[float, Field(ge=0, le=1)]] | None = None
    untrained_rows: bool = False  # whether rows of a table that training never reached were read


class Mistake(Fields):
    length: int
    prompt: list[str]
    expected: list[str]
    produced: list[str]


class Evaluation(Versioned):
    kind: Literal["evaluation"] = "evaluation"
    scorer: int = 1
    run: Digest
    settings: dict[str, Any]
    default_lengths: bool
    scores: Annotated[list[Score], Field(min_length=1)]
    mistakes: list[Mistake]
    seconds: float

    @model_validator(mode="after")
    def _is_intact(self) -> Self:
        if [score.length for score in self.scores] != self.settings.get("lengths"):
            raise ValueError("its scores do not match its lengths")
        if not {"examples", "extension", "test_set"} <= self.settings.keys():
            raise ValueError("some of its settings are missing")
        return self

    @property
    def file_name(self) -> str:
        return evaluation_file(self.settings)


class ScoredStep(Fields):
    step: int
    seen: float | None
    unseen: float | None
    seen_loss: float | None
    unseen_loss: float | None


class History(Versioned):
    """One evaluation, repeated every so many steps of training."""

    kind: Literal["history"] = "history"
    run: Digest
    settings: dict[str, Any]  # the evaluation's
    every: int
    steps: list[ScoredStep]

    @property
    def file_name(self) -> str:
        return history_file(self.settings, self.every)


class AttentionView(Fields):
    length: int
    maps: list[list[list[int]]]  # per layer: its sharpest head on one example, rows in percent
    distances: list[float]  # the answer tokens' attention by distance, over all layers and heads
    tokens: list[str] = []  # of that example
    answer_start: int | None = None  # the first of them that has a target


class Attention(Versioned):
    kind: Literal["attention"] = "attention"
    run: Digest
    reference: Digest | None  # the NoPE run of another seed that `divergence` is measured from
    divergence: list[float]  # per layer, in nats
    example_divergence: list[float] | None = None  # likewise; None if it has yet to be measured
    views: list[AttentionView]

    @property
    def file_name(self) -> str:
        return attention_file(self.reference)
