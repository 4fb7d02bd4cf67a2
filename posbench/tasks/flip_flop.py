"""Flip-flop (Liu et al. 2023, arXiv 2306.00946): pairs of an instruction and a bit.

`w` writes its bit, `i` ignores its own, and the bit after `r` is the last one written. Only that
bit is scored. The first instruction is `w` and the last `r`. Any other is `i` with the chance
`ignore`, and else `w` or `r` alike.
"""

import numpy as np
from numpy.random import Generator

from posbench.tasks.base import BLANK, Examples, TokenTask
from posbench.validation import Fraction, Length

WRITE, READ, IGNORE = 2, 3, 4
TEST_IGNORE = {"sparse": 0.98, "dense": 0.1}


class FlipFlop(TokenTask):
    vocabulary = ("0", "1", "w", "r", "i")
    test_sets = ("default", *TEST_IGNORE)

    def __init__(self, train_length: Length = 32, ignore: Fraction = 0.8) -> None:
        super().__init__(train_length)
        self.ignore = ignore

    def has_length(self, length: int) -> bool:
        return length >= 2

    def sample(self, rng: Generator, count: int, length: int) -> Examples:
        return self.sample_test(rng, count, length, "default")

    def sample_test(self, rng: Generator, count: int, length: int, test_set: str) -> Examples:
        ignore = TEST_IGNORE.get(test_set, self.ignore)
        chances = [(1 - ignore) / 2, (1 - ignore) / 2, ignore]
        steps = rng.choice([WRITE, READ, IGNORE], size=(count, length), p=chances)
        steps[:, 0], steps[:, -1] = WRITE, READ
        bits = rng.integers(2, size=(count, length))
        last_write = np.maximum.accumulate((steps == WRITE) * np.arange(length), axis=1)
        bits = np.where(steps == READ, np.take_along_axis(bits, last_write, axis=1), bits)
        targets = np.full((count, 2 * length), BLANK)
        targets[:, ::2] = np.where(steps == READ, bits, BLANK)
        return np.stack([steps, bits], axis=-1).reshape(count, -1), targets
