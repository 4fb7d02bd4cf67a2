"""Flip-flop (Liu et al. 2023, arXiv 2306.00946): pairs of an instruction and a bit.

`w` writes its bit, `i` ignores its own, and the bit after `r` is the last one written. Only that
bit is scored. The first instruction is `w` and the last `r`. Any other is `i` with the chance
`ignore`, and else `w` or `r` alike.
"""

import math
from functools import cache

import numpy as np
from numpy.random import Generator

from posbench.tasks.base import BLANK, Examples, TokenTask
from posbench.validation import Fraction, Length

WRITE, READ, IGNORE = 2, 3, 4
TEST_IGNORE = {"sparse": 0.98, "dense": 0.1}


@cache
def _commonest_bit_is_right(length: int, ignore: float) -> float:
    """The chance that every read gives the bit that the row writes most often."""
    read, write = (1 - ignore) / 2, (1 - ignore) / 4  # `write` is of one given bit
    # The chances that every read so far gave 1, by the last bit and by the ones' lead in writes.
    # Leads past the grid's end are too unlikely to count.
    most = min(length, 6 * math.isqrt(length) + 6)
    lead = np.arange(-most, most + 1)
    last_one, last_zero = 0.5 * (lead == 1), 0.5 * (lead == -1)
    for _ in range(length - 2):
        either = last_one + last_zero
        last_one = (ignore + read) * last_one + write * np.roll(either, 1)
        last_zero = ignore * last_zero + write * np.roll(either, -1)
    # Reads of 0 are as likely. A tie is guessed right half of the time.
    return float(2 * last_one[lead > 0].sum() + last_one[lead == 0].sum())


class FlipFlop(TokenTask):
    vocabulary = ("0", "1", "w", "r", "i")
    test_sets = ("default", *TEST_IGNORE)

    def __init__(self, train_length: Length = 32, ignore: Fraction = 0.8) -> None:
        super().__init__(train_length)
        self.ignore = ignore

    def has_length(self, length: int) -> bool:
        return length >= 2

    def guessing_at(self, length: int, test_set: str) -> float:
        return _commonest_bit_is_right(length, TEST_IGNORE.get(test_set, self.ignore))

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
