"""Tasks that reduce the whole prompt to one token: summation, polynomial and parity."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from posbench.tasks.base import DIGITS, Array, Examples, Task, join


def _chances_of_sum(terms: Array, count: int) -> NDArray[np.float64]:
    """Of each last digit, for a sum of `count` draws from `terms`."""
    one_term = np.bincount(terms.ravel() % 10, minlength=10) / terms.size
    return np.fft.ifft(np.fft.fft(one_term) ** count).real


class Summation(Task):
    """Digits from 1 to 9 joined by plus signs; the answer is their sum modulo 10."""

    vocabulary = (*DIGITS, "+")

    def guessing_at(self, length: int, test_set: str) -> float:
        return float(_chances_of_sum(np.arange(1, 10), length).max())

    def sample(self, rng: Generator, count: int, length: int) -> Examples:
        terms = rng.integers(1, 10, size=(count, length))
        prompts = join(terms[..., None], self.vocabulary.index("+")).reshape(count, -1)[:, :-1]
        return prompts, terms.sum(axis=1, keepdims=True) % 10


class Polynomial(Task):
    """`x : c x^d + c x^d ...` with x in −2..2, c in −3..3 and d in 0..3; the value modulo 10."""

    vocabulary = ("-3", "-2", "-1", *DIGITS, "x^0", "x^1", "x^2", "x^3", "+", ":")

    def guessing_at(self, length: int, test_set: str) -> float:
        terms_by_x = (np.outer(np.arange(-3, 4), x ** np.arange(4)) for x in range(-2, 3))
        return float(np.mean([_chances_of_sum(terms, length) for terms in terms_by_x], 0).max())

    def sample(self, rng: Generator, count: int, length: int) -> Examples:
        zero, power, plus, colon = map(self.vocabulary.index, ("0", "x^0", "+", ":"))
        x = rng.integers(-2, 3, size=(count, 1))
        coefficients = rng.integers(-3, 4, size=(count, length))
        degrees = rng.integers(4, size=(count, length))
        terms = join(np.stack([zero + coefficients, power + degrees], axis=-1), plus)
        value = (coefficients * x**degrees).sum(axis=1, keepdims=True)
        return join(zero + x, colon, terms.reshape(count, -1)[:, :-1]), zero + value % 10


class Parity(Task):
    """Bits; the answer says whether the count of ones is even."""

    vocabulary = ("0", "1", "even", "odd")
    guessing = 0.5

    def sample(self, rng: Generator, count: int, length: int) -> Examples:
        bits = rng.integers(2, size=(count, length))
        return bits, 2 + bits.sum(axis=1, keepdims=True) % 2
