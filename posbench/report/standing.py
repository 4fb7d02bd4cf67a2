"""Where a variant stands among its rivals, in words. It says no more than `head_to_head` does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from posbench.analysis.measures import FEWEST_SEEDS, LEVEL_WITHIN, LOSS
from posbench.analysis.study import RANKED_APART, Study
from posbench.analysis.variants import Key
from posbench.report.views import METRICS, interval
from posbench.report.words import counted, listed

RELATIONS = {
    "better": "better than",
    "level": "level with",
    "worse": "worse than",
    "unsettled": "unsettled against",
}
MOST_NAMES = 24  # in one list


@dataclass(frozen=True)
class Standing:
    subject: Key
    pairs: pd.DataFrame  # its rows of `head_to_head`, the best rival first
    names: dict[Key, str]
    value: float  # of the measure that the report ranks by; NaN for text, or if it lacks a task
    place: int
    count: int  # of the variants that have a value
    every_rival: set[Key]  # in any of its rankings

    @classmethod
    def of(
        cls, tables: dict[str, pd.DataFrame], focus: Sequence[Key], names: dict[Key, str], by: str
    ) -> "Standing | None":
        """Of the focus, or else of the leader. `names` runs from the best variant down."""
        if "head_to_head" not in tables:
            return None
        pairs = tables["head_to_head"]
        compared = set(pairs["variant"])
        wanted = (each for each in names if each in compared and (each in focus or not focus))
        if (subject := next(wanted, None)) is None:
            return None
        group = pairs.loc[pairs["variant"] == subject, RANKED_APART].head(1)
        own = pairs[pairs["variant"] == subject].merge(group)
        places = {variant: place for place, variant in enumerate(names)}
        own = own.sort_values("against", key=lambda rivals: rivals.map(places))
        values = tables["ranking"].merge(group).set_index("variant")[by]
        place = 1 + int((values > values[subject]).sum())
        every_rival = set(pairs["against"][pairs["variant"] == subject])
        return cls(subject, own, names, values[subject], place, values.count(), every_rival)

    @property
    def name(self) -> str:
        return self.names[self.subject]

    @property
    def measure(self) -> str:
        return METRICS[self.pairs["metric"].iloc[0]]

    @property
    def is_by_loss(self) -> bool:
        return self.pairs["metric"].iloc[0] == LOSS.unseen

    def rivals(self, rows: pd.DataFrame, most: int = 3) -> str:
        return listed((self.names[each] for each in rows["against"]), most)

    def against(self, pair: Any) -> str:
        """Such as "worse than T5 bias, by 0.51 [0.20, 0.67]"."""
        text = f"{RELATIONS[pair.verdict]} {self.names[pair.against]}"
        if pair.verdict in ("better", "worse"):
            ends = sorted(map(abs, (pair.effect_low, pair.effect_high)))
            return f"{text}, by {abs(pair.effect):.2f} {interval(*ends)}"
        text += f": the difference is {pair.effect:+.2f}"
        if pd.isna(pair.effect_low):
            return f"{text}, on {counted(pair.seeds, 'seed')}"
        return f"{text} {interval(pair.effect_low, pair.effect_high, '+.2f')}"

    def lists(self) -> list[str]:
        """A line for each verdict that it has against some rival."""
        lines = []
        for verdict, relation in RELATIONS.items():
            if len(rows := self.pairs[self.pairs["verdict"] == verdict]):
                lines.append(f"{relation.capitalize()}: {self.rivals(rows, MOST_NAMES)}.")
        return lines if len(self.pairs) > 1 else []


def of_focus(found: Standing) -> str:
    best = next(found.pairs.itertuples())
    if len(found.pairs) == 1:
        return f"By its {found.measure}, {found.name} is {found.against(best)}."
    if pd.isna(found.value):
        shared = "" if found.is_by_loss else " on the tasks that they share"
        return f"By its {found.measure}{shared}, {found.name} is {found.against(best)}."
    return (
        f"The {found.measure} of {found.name} is {found.value:.2f}, which is number {found.place} "
        f"of {found.count}. Set against the best of the others, it is {found.against(best)}."
    )


def of_leader(found: Standing) -> str:
    pairs = found.pairs
    if not pairs["effect"].round(10).any():
        return "None does better than another beyond the training length."
    lead = f"{found.name} has the {'lowest' if found.is_by_loss else 'best'} {found.measure}"
    if pd.notna(found.value):
        lead += f", {found.value:.2f}"
    if (seeds := pairs["seeds"].max()) < FEWEST_SEEDS:
        return f"Not settled. {lead}, on {counted(seeds, 'seed')}. A test takes {FEWEST_SEEDS}."
    is_beaten = (pairs["verdict"] == "better") & pairs["holds_among_all"]
    if is_beaten.all():
        nearest = found.against(next(pairs.itertuples()))
        return f"{lead}, and beats every other. It is {nearest}."
    level = pairs[pairs["verdict"] == "level"]
    unsettled = pairs[~is_beaten & (pairs["verdict"] != "level")]
    sentences = ["Not settled." if len(unsettled) else "No single winner.", f"{lead}."]
    if is_beaten.any():
        sentences.append(f"It beats {is_beaten.sum()} of the other {len(pairs)}.")
    if len(level):
        sentences.append(f"It is level with {found.rivals(level)}, within {LEVEL_WITHIN}.")
    if len(unsettled):
        sentences.append(f"These seeds do not settle it against {found.rivals(unsettled)}.")
    return " ".join(sentences)


def unlearned(study: Study, subject: Key) -> str:
    own = study.frame[study.frame["variant"] == subject]
    if not (missed := (~own["learned"].dropna()).sum()):
        return ""
    return f" {missed} of its {counted(len(own), 'run')} did not learn the trained lengths."
