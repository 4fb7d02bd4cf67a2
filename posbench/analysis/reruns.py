"""Whether a run that was trained again gave the stored result.

On the same kind of CPU it gives the same bits. Another kind rounds differently, and training
magnifies that, so there the first steps must agree closely and the scores only roughly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posbench.records import Evaluation, Run
from posbench.records.measures import LOSS, measure, metric_of

Result = tuple[Run, Evaluation]

# docs/packs.md has the gaps that were measured.
FIRST_LOSS_WITHIN = 0.01  # nats, at the first point of the training curve
SEEN_WITHIN, UNSEEN_WITHIN = 0.15, 0.6
EXACT_WITHIN = 1e-4


class Rerun(NamedTuple):
    is_identical: bool  # whether training took the very same course
    stored: float  # the score, or for text the unseen loss
    again: float
    differs_in: list[str]


def _are_near(stored: object, again: object, within: float) -> bool:
    a, b = (np.array(each, dtype=float) for each in (stored, again))
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=within, equal_nan=True)


def _every_score(evaluation: Evaluation) -> list[list[float | None]]:
    return [[s.exact_match, s.token_accuracy, s.loss, s.text_loss] for s in evaluation.scores]


def _text_losses(evaluation: Evaluation) -> list[float | None]:
    return [score.text_loss for score in evaluation.scores]


def compare(stored: Result, again: Result) -> Rerun:
    (run, evaluation), (rerun, rescored) = stored, again
    theirs, ours = measure(*stored), measure(*again)
    seen = metric_of(rerun).seen
    unseen = LOSS.unseen if metric_of(rerun) is LOSS else "score"
    has_same_weights = run.weights_sha256 and run.weights_sha256 == rerun.weights_sha256
    is_identical = bool(has_same_weights or run.curve == rerun.curve)
    seen_within = EXACT_WITHIN if is_identical else SEEN_WITHIN
    within = EXACT_WITHIN if is_identical else UNSEEN_WITHIN
    agreement = {
        "faults": rerun.faults.keys() <= run.faults.keys() and run.assisted == rerun.assisted,
        "first steps": _are_near(run.curve.loss[:1], rerun.curve.loss[:1], FIRST_LOSS_WITHIN),
        "seen score": _are_near(theirs[seen], ours[seen], seen_within),
        "unseen score": _are_near(theirs[unseen], ours[unseen], within),
        "text loss": _are_near(_text_losses(evaluation), _text_losses(rescored), within),
        "scores by length": not is_identical
        or _are_near(_every_score(evaluation), _every_score(rescored), EXACT_WITHIN),
    }
    differs_in = [what for what, agrees in agreement.items() if not agrees]
    stored_value, value = (np.nan if m[unseen] is None else m[unseen] for m in (theirs, ours))
    return Rerun(is_identical, stored_value, value, differs_in)


def is_biased(found: Sequence[Rerun]) -> bool:
    """Rounding moves scores both ways, so the mean of many gaps is smaller than any one may be."""
    gaps = np.nan_to_num([each.stored - each.again for each in found])
    return abs(gaps.sum()) > UNSEEN_WITHIN * len(gaps) ** 0.5
