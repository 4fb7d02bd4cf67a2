"""Whether a run that was trained again confirms the stored result.

Nothing that is stored has a say in how close the two must be.
"""

from math import nan
from typing import Any

from posbench.analysis.measures import LOSS, measure, metric_of
from posbench.records import Evaluation, Run
from posbench.records.guessing import family_of, with_guessing

Result = tuple[Run, Evaluation]

EXACT_WITHIN = 1e-4  # the same kind of CPU gives the same bits
BY_LENGTH = ("exact_match", "token_accuracy", "loss", "text_loss", "by_depth")


def _are_near(stored: Any, again: Any, within: float) -> bool:
    """Numbers, None, or lists of these."""
    if isinstance(stored, list) and isinstance(again, list):
        pairs = zip(stored, again, strict=False)
        return len(stored) == len(again) and all(_are_near(*pair, within) for pair in pairs)
    if isinstance(stored, int | float) and isinstance(again, int | float):
        return abs(stored - again) <= within
    return stored is None and again is None


def _facts(run: Run, evaluation: Evaluation) -> dict[str, Any]:
    """What no machine's rounding changes."""
    return {
        "settings": run.run,
        "task": (run.language_model, run.assisted, run.seen_lengths, family_of(run)),
        "cost": run.cost,
        "status": (run.status, [score.status for score in evaluation.scores]),
        "lengths": (evaluation.default_lengths, evaluation.settings["lengths"]),
        "examples": [score.examples for score in evaluation.scores],
    }


def _guessing(run: Run, evaluation: Evaluation) -> list[float | None]:
    return [] if run.language_model else [each.guessing for each in with_guessing(run, evaluation)]


def _means(run: Run, evaluation: Evaluation) -> dict[str, Any]:
    measures, metric = measure(run, evaluation), metric_of(run)
    return {
        "seen score": measures[metric.seen],
        "unseen score": [measures[name] for name in (metric.unseen, "score", "token_accuracy")],
        "text loss": [score.text_loss for score in evaluation.scores],
    }


def _details(run: Run, evaluation: Evaluation) -> dict[str, Any]:
    by_length = [[getattr(score, name) for name in BY_LENGTH] for score in evaluation.scores]
    return {"scores by length": by_length, "training loss": [run.curve.loss, run.curve.peak]}


def headline(run: Run, evaluation: Evaluation) -> float:
    """The score, or for text the unseen loss."""
    value = measure(run, evaluation)[LOSS.unseen if run.language_model else "score"]
    return nan if value is None else float(value)


def differences(stored: Result, again: Result, tolerance: float | None = None) -> list[str]:
    """What the rerun does not confirm. A `tolerance` applies to the mean scores, and no others."""
    theirs, ours = _facts(*stored), _facts(*again)
    found = [name for name in ours if theirs[name] != ours[name]]
    if again[0].faults.keys() - stored[0].faults.keys():
        found.append("faults")
    if not _are_near(_guessing(*stored), _guessing(*again), EXACT_WITHIN):
        found.append("guessing level")
    theirs, ours = _means(*stored), _means(*again)
    if tolerance is None:
        theirs, ours = theirs | _details(*stored), ours | _details(*again)
    within = EXACT_WITHIN if tolerance is None else tolerance
    return found + [name for name in ours if not _are_near(theirs[name], ours[name], within)]
