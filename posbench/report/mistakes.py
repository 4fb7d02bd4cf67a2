"""Real wrong answers, each with its first wrong token."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from posbench.analysis.study import Study
from posbench.analysis.variants import Key
from posbench.records import Mistake

PER_TASK = 4  # variants, where there is no focus


@dataclass(frozen=True)
class Shown:
    title: str
    task: Key
    mistake: Mistake

    @property
    def first_wrong(self) -> int:
        pairs = zip(self.mistake.produced, self.mistake.expected, strict=False)
        return next((place for place, (own, right) in enumerate(pairs) if own != right), -1)

    @property
    def marked(self) -> str:
        """What was produced, as plain text."""
        tokens = enumerate(self.mistake.produced)
        return " ".join(f"[{token}]" if i == self.first_wrong else token for i, token in tokens)


def chosen(study: Study, focus: Sequence[Key], best_first: Sequence[Key]) -> list[Shown]:
    """On each task, the focus's or else the best variants', from runs that learned if any did."""
    has_mistakes = [bool(evaluation.mistakes) for evaluation in study.frame["evaluation"]]
    frame = study.frame.loc[has_mistakes]
    if focus:
        frame = frame[frame["variant"].isin(focus)]
    places = {variant: place for place, variant in enumerate(best_first)}
    frame, found = frame.assign(place=frame["variant"].map(places)), []
    for task, runs in frame.groupby("task_setting", sort=False):
        ordered = runs.sort_values(["place", "learned"], ascending=[True, False])
        for row in ordered.drop_duplicates("variant").head(PER_TASK).itertuples():
            mistake = row.evaluation.mistakes[-1]
            title = f"{row.variant.label} on {task}, length {mistake.length}, seed {row.seed}"
            found.append(Shown(title, task, mistake))
    return found


def shareable(study: Study, focus: Sequence[Key], best_first: Sequence[Key]) -> list[Shown]:
    """For a file, which must not quote the user's own data."""
    is_public = [not record.has_own_data for record in study.frame["record"]]
    return chosen(replace(study, frame=study.frame.loc[is_public]), focus, best_first)
