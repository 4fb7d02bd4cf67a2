"""Means, intervals, ranks and verdicts over seeds. Pure functions: no files and no printing.

The unit of uncertainty is the run. Intervals are Student's t, because a percentile bootstrap
covers far less than it states at three or five seeds. A few seeds may agree by chance, so the
interval of a bounded score also allows for runs that lie a little way off and were all missed.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from posbench.analysis.measures import FEWEST_SEEDS

LEVEL = 0.95
MOST_ROOM = 0.2  # how far off a missed run is taken to lie, as a share of the score's range
# At 95%, Student's t gives all-or-nothing runs a false winner a little over one time in twenty.
# So for bounded scores its tails are cut to this share, which makes it 96.5%.
TAIL_SHARE = 0.7
MOST_SEEDS = 10**6
DECIMALS = 10  # differences below this are rounding, not evidence

Floats = NDArray[np.float64]
Bounds = tuple[float, float]


class Estimate(NamedTuple):
    mean: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def within(self, lowest: float, highest: float) -> "Estimate":
        return Estimate(*np.clip(self, lowest, highest).tolist())

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.mean, f"{name}_low": self.low, f"{name}_high": self.high}


class Sample(NamedTuple):
    """What an interval is made from."""

    mean: float = math.nan
    spread: float = 0  # the standard deviation over seeds
    seeds: int = 0
    tasks: int = 0
    room: Bounds = (0, 0)  # how far below and above the mean one more run could lie
    sides: int = 1  # 2 where missing either kind of run would name a false winner
    tail_share: float = 1

    def interval(self, level: float = LEVEL, seeds: int | None = None) -> Estimate:
        """With `seeds`, what it would be if that many had this mean and spread."""
        seeds = seeds or self.seeds
        if seeds < FEWEST_SEEDS or not (self.spread or any(self.room)):
            return Estimate(self.mean)
        tail = self.tail_share * (1 - level) / 2
        half = float(stdtrit(seeds - 1, 1 - tail)) * self.spread / math.sqrt(seeds)
        # The largest share of runs that this many could all have missed, at this level.
        missed = 1 - ((1 - level) / self.sides) ** (1 / (seeds * self.tasks))
        down, up = (math.hypot(half, missed * room) for room in self.room)
        return Estimate(self.mean, self.mean - down, self.mean + up)


def sample(values: ArrayLike, bounds: Bounds | None = None) -> Sample:
    """From (seeds,) or (seeds, tasks), with NaN where there is no run. Tasks weigh equally."""
    table = np.asarray(values, dtype=float)
    found = _sample(table.tobytes(), len(table))
    if not bounds or not found.seeds:
        return found
    most = MOST_ROOM * (bounds[1] - bounds[0])
    down, up = np.clip([found.mean - bounds[0], bounds[1] - found.mean], 0, most).tolist()
    return found._replace(room=(down, up), tail_share=TAIL_SHARE)


def rank_sample(ranks: ArrayLike, bounds: Bounds) -> Sample:
    """The smallest change in a score can move its rank to either end."""
    found = sample(ranks)
    return found._replace(room=(found.mean - bounds[0], bounds[1] - found.mean))


@lru_cache(4096)  # a claim sets each variant's scores against those of every rival
def _sample(content: bytes, rows: int) -> Sample:
    table = np.frombuffer(content).reshape(rows, -1) if content else np.empty((0, 0))
    if not (known := ~np.isnan(table)).any():
        return Sample()
    table = table[known.any(axis=1)][:, known.any(axis=0)]
    seeds, counts = len(table), (~np.isnan(table)).sum(axis=0)
    means = np.nanmean(table, axis=0)
    mean, fewest = float(means.mean()), int(counts.min())
    # A seed's pull on the mean; with no run missing, its own mean minus the overall one.
    pulls = (np.nan_to_num(table - means) * seeds / counts).mean(axis=1)
    spread = pulls.std(ddof=1) * math.sqrt(fewest / seeds) if pulls.round(DECIMALS).any() else 0
    return Sample(mean, float(spread), fewest, len(counts))


def difference(a: ArrayLike, b: ArrayLike, bounds: Bounds | None = None) -> Sample:
    """Paired by place. It falls if a run of `a` fails, or if one of `b` succeeds."""
    first, second = sample(a, bounds), sample(b, bounds)
    (a_down, a_up), (b_down, b_up) = first.room, second.room
    room = max(a_down, b_up), max(a_up, b_down)
    return sample(np.subtract(a, b))._replace(room=room, tail_share=first.tail_share)


def rank_difference(a: ArrayLike, b: ArrayLike, bounds: Bounds | None) -> Sample:
    """Ranks are coupled: when `a` falls, `b` rises with it, so both moves count at once.

    Two variants that are alike then separate as rarely as in a two-sided sign test.
    """
    (a_down, a_up), (b_down, b_up) = (rank_sample(each, bounds or (0, 1)).room for each in (a, b))
    return sample(np.subtract(a, b))._replace(room=(a_down + b_up, a_up + b_down), sides=2)


def estimate(values: ArrayLike, bounds: Bounds | None = None) -> Estimate:
    """There is no interval with fewer than three seeds, nor with identical unbounded ones."""
    return sample(values, bounds).interval().within(*bounds or (-math.inf, math.inf))


def family_weights(families: Sequence[str]) -> Floats:
    """For each task, the factor that makes the families weigh equally in a mean over tasks."""
    _, family_of, sizes = np.unique(families, return_inverse=True, return_counts=True)
    return len(families) / len(sizes) / sizes[family_of]


def score_estimate(scores: ArrayLike, families: Sequence[str]) -> Estimate:
    """From (seeds, tasks). A score is at most 1, and below 0 only if worse than guessing."""
    table = np.asarray(scores, dtype=float)
    found = sample(table * family_weights(families), (0, 1)).interval()
    return found.within(-math.inf if np.nanmin(table) < 0 else 0, 1)


def over_families(
    differences: Floats, families: Sequence[str], weights: Floats, over_seeds: Estimate
) -> Estimate:
    """The interval if the families were a sample of others like them. It needs two of them.

    `differences` is (seeds, tasks), and `weights` has a mean of 1 over the tasks. The interval is
    never narrower than the one over seeds.
    """
    names, family_of = np.unique(families, return_inverse=True)
    count, mean = len(names), over_seeds.mean
    if count < 2:
        return Estimate(mean)
    # A family's pull on the mean. If families weigh equally, it is its own mean minus the overall.
    deviations = (np.nanmean(differences, axis=0) - mean) * weights
    pulls = np.bincount(family_of, deviations) * count / len(families)
    half = stdtrit(count - 1, (1 + LEVEL) / 2) * pulls.std(ddof=1) / math.sqrt(count)
    return Estimate(
        mean, np.fmin(mean - half, over_seeds.low), np.fmax(mean + half, over_seeds.high)
    )


def holding_together(differences: Sequence[Sample]) -> list[bool]:
    """Which of them stay apart from 0 under Benjamini and Hochberg's rule for many comparisons."""
    count = len(differences)
    while count:
        level = 1 - (1 - LEVEL) * count / len(differences)
        holding = [each.interval(level).excludes_zero for each in differences]
        if sum(holding) >= count:
            return holding
        count = sum(holding)
    return [False] * len(differences)


def seeds_to_settle(difference: Sample) -> int | None:
    """With this many, a gap like the measured one is found about four times in five."""
    smaller = difference._replace(mean=0.7 * difference.mean)  # 1.96 / (1.96 + 0.84)
    counts = range(difference.seeds + 1, MOST_SEEDS)
    place = bisect_left(counts, True, key=lambda n: smaller.interval(seeds=n).excludes_zero)
    return counts[place] if place < len(counts) else None


def reciprocal_ranks(scores: ArrayLike) -> Floats:
    """1/rank along the last axis, highest first. Ties share the mean over their places."""
    values = np.round(np.asarray(scores, dtype=float), DECIMALS)
    above = (values[..., None, :] > values[..., :, None]).sum(axis=-1)
    tied = (values[..., None, :] == values[..., :, None]).sum(axis=-1)
    harmonic = np.concatenate([[0], np.cumsum(1 / np.arange(1, values.shape[-1] + 1))])
    return (harmonic[above + tied] - harmonic[above]) / tied


def verdict(effect: Estimate, direction: str | None, margin: float | None) -> str:
    """For a direction, or else for equivalence within a margin. No interval is inconclusive."""
    if math.isnan(effect.mean):
        return "not_tested"
    if margin is None:
        holds, fails = effect.low > 0, effect.high < 0
        if direction == "lower":
            holds, fails = fails, holds
    else:
        holds = -margin < effect.low and effect.high < margin
        fails = effect.low > margin or effect.high < -margin
    return "supported" if holds else "contradicted" if fails else "inconclusive"
