"""Means, intervals and ranks over seeds. Pure functions of a table of seeds by tasks.

A seed's luck on one task says nothing of its luck on another. So each task gives a variance of its
own, and their weighted sum gets Student's t with Satterthwaite's degrees of freedom. A percentile
bootstrap would cover far less than it states at three or five seeds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from posbench.analysis.measures import FEWEST_SEEDS

LEVEL = 0.95
# At 95%, Student's t gives all-or-nothing runs a false winner a little over one time in twenty.
BOUNDED_LEVEL = 0.965
MOST_ROOM = 0.2  # how far off a missed run is taken to lie, as a share of the score's range
DECIMALS = 10  # differences below this are rounding, not evidence

Floats = NDArray[np.float64]
Bounds = tuple[float, float]


class Estimate(NamedTuple):
    mean: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def within(self, lowest: float, highest: float) -> "Estimate":
        return Estimate(*np.clip(self, lowest, highest).tolist())

    def widened(self, factor: float) -> "Estimate":
        below, above = self.mean - self.low, self.high - self.mean
        return Estimate(self.mean, self.mean - factor * below, self.mean + factor * above)

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.mean, f"{name}_low": self.low, f"{name}_high": self.high}


@dataclass(frozen=True)
class Sample:
    """What an interval is made from. The arrays have a value for each task."""

    weights: Floats  # they sum to 1
    means: Floats
    variances: Floats  # over seeds
    counts: Floats  # of seeds
    level: float = LEVEL
    # A few seeds can all miss a rare kind of run, such as one that fails.
    room: Bounds = (0, 0)  # how far below and above the mean such a run could lie
    chance_of_a_miss: float = 1 - LEVEL

    @property
    def mean(self) -> float:
        return float(self.weights @ self.means) if self.seeds else math.nan

    @property
    def seeds(self) -> int:
        """On the task that has the fewest."""
        return int(self.counts.min()) if len(self.counts) else 0

    def with_seeds(self, seeds: int) -> "Sample":
        """As it would be if that many had these means and variances."""
        return replace(self, counts=np.maximum(self.counts, seeds))

    def _students_margin(self) -> float:
        parts = self.weights**2 * self.variances / self.counts
        variance = parts.sum()
        if not variance:
            return 0
        freedom = variance**2 / (parts**2 / (self.counts - 1)).sum()
        return float(stdtrit(freedom, (1 + self.level) / 2)) * math.sqrt(variance)

    def interval(self) -> Estimate:
        """There is none with fewer than three seeds, nor with identical unbounded ones."""
        mean = self.mean
        if self.seeds < FEWEST_SEEDS or not (self.variances.any() or any(self.room)):
            return Estimate(mean)
        margin = self._students_margin()
        # The largest share of runs that all of these could have missed.
        missed = 1 - self.chance_of_a_miss ** (1 / self.counts.sum())
        down, up = (math.hypot(margin, missed * room) for room in self.room)
        return Estimate(mean, mean - down, mean + up)


def family_weights(families: Sequence[str]) -> Floats:
    """Each task's share of a mean in which the families weigh equally."""
    return np.array([1 / len(set(families)) / families.count(each) for each in families])


def sample(values: ArrayLike, weights: Floats | None = None) -> Sample:
    """From (seeds,) or (seeds, tasks), with NaN where there is no run.

    Without `weights`, tasks weigh equally. One that has no run is left out.
    """
    table = np.asarray(values, dtype=float)
    table = table[:, None] if table.ndim == 1 else table
    counts = np.isfinite(table).sum(axis=0).astype(float)
    has_runs = counts > 0
    table, counts = table[:, has_runs], counts[has_runs]
    shares = np.ones(len(counts)) if weights is None else weights[has_runs]
    means = np.nansum(table, axis=0) / counts
    squares = np.nansum((table - means).round(DECIMALS) ** 2, axis=0)
    return Sample(shares / shares.sum(), means, squares / np.maximum(counts - 1, 1), counts)


def _room(mean: float, bounds: Bounds) -> Bounds:
    lowest, highest = bounds
    most = MOST_ROOM * (highest - lowest)
    return min(max(mean - lowest, 0), most), min(max(highest - mean, 0), most)


def difference(
    a: ArrayLike, b: ArrayLike, bounds: Bounds | None = None, weights: Floats | None = None
) -> Sample:
    """Paired by place. It falls if a run of `a` fails, or if one of `b` succeeds."""
    found = sample(np.subtract(a, b), weights)
    if not bounds:
        return found
    a_mean = sample(a, weights).mean
    a_down, a_up = _room(a_mean, bounds)
    b_down, b_up = _room(a_mean - found.mean, bounds)
    return replace(found, level=BOUNDED_LEVEL, room=(max(a_down, b_up), max(a_up, b_down)))


def rank_difference(a: ArrayLike, b: ArrayLike, bounds: Bounds) -> Sample:
    """The smallest change in a score can move a rank to either end, and the rival's with it.

    Two variants that are alike then separate as rarely as in a two-sided sign test.
    """
    found, span = sample(np.subtract(a, b)), bounds[1] - bounds[0]
    room = span + found.mean, span - found.mean
    return replace(found, room=room, chance_of_a_miss=(1 - LEVEL) / 2)


def estimate(
    values: ArrayLike, bounds: Bounds | None = None, weights: Floats | None = None
) -> Estimate:
    """A score that is worse than guessing lies below its bounds, and is left there."""
    found = sample(values, weights)
    if not bounds or not found.seeds:
        return found.interval()
    found = replace(found, level=BOUNDED_LEVEL, room=_room(found.mean, bounds))
    lowest = bounds[0] if np.nanmin(np.asarray(values, dtype=float)) >= bounds[0] else -math.inf
    return found.interval().within(lowest, bounds[1])


def rank_estimate(ranks: ArrayLike, bounds: Bounds) -> Estimate:
    found = sample(ranks)
    room = found.mean - bounds[0], bounds[1] - found.mean
    return replace(found, room=room).interval().within(*bounds)


def over_families(found: Sample, families: Sequence[str]) -> Estimate:
    """The interval if the tasks' families were a sample of others like them. It needs two.

    It is never narrower than the one over seeds.
    """
    names, family_of = np.unique(families, return_inverse=True)
    count, over_seeds = len(names), found.interval()
    mean = over_seeds.mean
    if count < 2:
        return Estimate(mean)
    # A family's pull on the mean. If families weigh equally, it is its own mean minus the overall.
    pulls = count * np.bincount(family_of, (found.means - mean) * found.weights)
    margin = stdtrit(count - 1, (1 + LEVEL) / 2) * pulls.std(ddof=1) / math.sqrt(count)
    return Estimate(
        mean, np.fmin(mean - margin, over_seeds.low), np.fmax(mean + margin, over_seeds.high)
    )


def reciprocal_ranks(scores: ArrayLike) -> Floats:
    """1/rank along the last axis, highest first. Ties share the mean over their places."""
    values = np.round(np.asarray(scores, dtype=float), DECIMALS)
    above = (values[..., None, :] > values[..., :, None]).sum(axis=-1)
    tied = (values[..., None, :] == values[..., :, None]).sum(axis=-1)
    harmonic = np.concatenate([[0], np.cumsum(1 / np.arange(1, values.shape[-1] + 1))])
    return (harmonic[above + tied] - harmonic[above]) / tied
