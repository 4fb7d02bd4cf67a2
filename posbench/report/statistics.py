"""Means, intervals, ranks and verdicts over seeds. Pure functions: no files and no printing.

The unit of uncertainty is the run. Intervals are Student's t, because a percentile bootstrap
covers far less than it states at three or five seeds.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

LEVEL = 0.95
FEWEST_SEEDS = 3
DECIMALS = 10  # differences below this are rounding, not evidence

Floats = NDArray[np.float64]


class Estimate(NamedTuple):
    mean: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def within(self, lowest: float, highest: float) -> "Estimate":
        return Estimate(*np.clip(self, lowest, highest).tolist())


def estimate(values: ArrayLike, level: float = LEVEL) -> Estimate:
    """From (seeds,) or (seeds, tasks), with NaN where there is no run. Tasks weigh equally.

    There is no interval with fewer than three seeds, or identical ones.
    """
    table = np.asarray(values, dtype=float)
    table = table[:, None] if table.ndim == 1 else table
    known = ~np.isnan(table)
    if not known.any():
        return Estimate()
    table = table[known.any(axis=1)][:, known.any(axis=0)]
    seeds, counts = len(table), (~np.isnan(table)).sum(axis=0)
    means = np.nanmean(table, axis=0)
    mean = float(means.mean())
    # A seed's pull on the mean; with no run missing, its own mean less the overall one.
    pulls = (np.nan_to_num(table - means) * seeds / counts).mean(axis=1)
    if counts.min() < FEWEST_SEEDS or not pulls.round(DECIMALS).any():
        return Estimate(mean)
    half = float(stdtrit(counts.min() - 1, (1 + level) / 2) * pulls.std(ddof=1) / math.sqrt(seeds))
    return Estimate(mean, mean - half, mean + half)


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
