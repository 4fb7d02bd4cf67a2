"""Which figures a report has, and which variants share each."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from posbench.analysis.variants import Key
from posbench.report import drawings, groups, overviews, retrieval_figures, style, views
from posbench.report.canvas import Sketch
from posbench.report.contents import Report
from posbench.report.curves import Curve, Shown

MOST_FIGURES, MOST_BY_LENGTH = 2, 5  # of each kind and task; drawing is most of a report's time
BANDS = "Lines are means over seeds, and bands span the seeds."


class Sketcher:
    """Makes the figures of one kind and task, one for each group of its variants."""

    def __init__(self, report: Report) -> None:
        self.report, pairs = report, report.tables.get("claim_pairs")
        claims = [] if pairs is None else pairs.groupby("claim", sort=False)
        self.compared = [{*rows["variant"], *rows["against"]} for _, rows in claims]

    def __call__(
        self,
        name: str,
        section: str,
        task: Key,
        texts: tuple[str, str],
        variants: Sequence[Key],
        draw: Callable[[Shown], Figure],
        most: int = MOST_FIGURES,
    ) -> Iterator[Sketch]:
        report, (title, caption), variants = self.report, texts, list(dict.fromkeys(variants))
        place = {variant: index for index, variant in enumerate(report.names)}
        variants.sort(key=lambda variant: place.get(variant, len(place)))
        parts = groups.together(variants, self.compared, report.focus)[:most]
        if (drawn := len({variant for part in parts for variant in part})) < len(variants):
            caption += f" {drawn} of {len(variants)} variants are drawn; --scheme chooses others."
        for number, part in enumerate(parts):
            count = f" ({number + 1} of {len(parts)})" if len(parts) > 1 else ""
            styles = style.styles(part, report.colours)
            shown = {v: Curve(report.names.get(v, v.label), look) for v, look in styles.items()}
            stem = overviews.numbered(name, number)
            yield Sketch(stem, section, title + count, caption, partial(draw, shown), task, part)


def _with_numbers_for(key: str, trials: pd.DataFrame) -> pd.DataFrame:
    """The variants whose candidates are all numbers. Null and true have no place on an axis."""
    numbers = pd.to_numeric(trials[key].map(str), "coerce")
    is_drawable = numbers.notna().groupby(trials["variant"], sort=False).transform("all")
    return trials.assign(**{key: numbers})[is_drawable]


def sketches(report: Report) -> Iterator[Sketch]:
    study, sketch = report.study, Sketcher(report)

    def each(name: str, by: Any = "task_setting") -> Any:
        return report.tables[name].groupby(by, sort=False) if name in report.tables else []

    yield from overviews.sketches(report)
    yield from retrieval_figures.sketches(
        report.table("retrieval"), report.table("by_depth"), report.names, report.colours
    )
    for task, scores in each("by_length"):
        metric, title = study.metric(task), views.task_title(task, scores["train_length"].iloc[0])
        texts = title, f"{metric.by_length} on {task}. {BANDS} Trained lengths are shaded."
        draw = partial(drawings.against_length, scores, metric)
        name, variants = f"length-{task}", scores["variant"]
        yield from sketch(name, "summary", task, texts, variants, draw, MOST_BY_LENGTH)
    for task, scores in each("by_length"):
        own = scores[scores["variant"].isin(report.focus)]
        if (
            own["answer_tokens"].max() > 2
        ):  # in one token and the end token, there is no place to tell
            caption = f"Where the first error comes in a wrong answer on {task}. {BANDS} "
            texts = (
                f"{task}: the first error",
                caption + "The grey line is the answer's last token.",
            )
            draw = partial(drawings.first_errors, own)
            yield from sketch(f"first-error-{task}", "errors", task, texts, own["variant"], draw)
    for task, runs in study.plain_runs().groupby("task_setting", sort=False):
        texts = f"{task}: training loss", f"Training loss on {task}. {BANDS}"
        draw = partial(drawings.training, runs)
        yield from sketch(f"training-{task}", "training", task, texts, runs["variant"], draw)
    for task, steps in each("by_step"):
        texts = f"{task}: scores during training", f"Scores on {task} during training. {BANDS}"
        draw = partial(drawings.against_step, steps, study.metric(task))
        yield from sketch(f"steps-{task}", "training", task, texts, steps["variant"], draw)
    for (key, task), points in each("sweeps", ["setting", "task_setting"]):
        texts = f"{task}, by {key}", f"Scores on {task} against {key}. Bars are 95% intervals."
        draw = partial(drawings.sweep, points, study.metric(task))
        yield from sketch(f"sweep-{key}-{task}", "sweeps", task, texts, points["series"], draw)
    for (task, _), trials in each("tuning", ["task_setting", "metric"]):
        for key in (column for column in trials if "." in column):
            tried = _with_numbers_for(key, trials)
            texts = f"{task}: tuning {key}", f"Tuning's trials on {task}. Its choices are ringed."
            draw = partial(drawings.tuning, tried, key)
            if len(tried):
                yield from sketch(
                    f"tuning-{key}-{task}", "tuning", task, texts, tried["variant"], draw
                )
