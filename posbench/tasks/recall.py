"""Multi-query associative recall (Arora et al. 2023, arXiv 2312.04927).

n pairs of a key and a value, all different, then `spacing`·n slots of two tokens. Each key opens
one slot, slot s with a chance in proportion to s^−0.99, and there its value is the target. Random
values fill the rest. The source's filler has keys too, which among few symbols would be queries.
"""

import math
from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from posbench.tasks.base import BLANK, Examples, TokenTask, distinct, join
from posbench.validation import Length


class Recall(TokenTask):
    def __init__(
        self,
        train_length: Length = 8,
        symbols: Length = 64,
        spacing: Annotated[Length, Field(le=64)] = 2,
    ) -> None:
        super().__init__(train_length)
        self.vocabulary = [f"{kind}{n}" for kind in "kv" for n in range(symbols)]
        self.symbols, self.spacing, self.bounded_by = symbols, spacing, ("symbols", symbols)

    def guessing_at(self, length: int, test_set: str) -> float:
        """The stated values, in any one order."""
        return 1 / math.factorial(length)

    def sample(self, rng: Generator, count: int, length: int) -> Examples:
        symbols, slots = self.symbols, self.spacing * length
        keys = distinct(rng, count, length, symbols)
        values = symbols + distinct(rng, count, length, symbols)
        # The first arrivals of exponential clocks are a weighted draw without replacement.
        arrivals = rng.exponential(size=(count, slots)) * np.arange(1, slots + 1) ** 0.99
        asked = np.arange(count)[:, None], 2 * arrivals.argsort(axis=1)[:, :length]
        queries = symbols + rng.integers(symbols, size=(count, 2 * slots))
        targets = np.full_like(queries, BLANK)
        queries[asked], targets[asked] = keys, values
        pairs = np.stack([keys, values], axis=-1).reshape(count, -1)
        return join(pairs, queries), join(np.full_like(pairs, BLANK), targets)
