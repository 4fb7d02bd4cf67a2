"""Where `needle`'s facts stand in a row, before the text fills the rest.

A statement is a key and then its value. The first on a key is a fact. One that repeats a fact is an
ask, and only an ask's value is scored.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from posbench.tasks.base import BLANK, Array, Examples, distinct, join

# A key is read as two tokens, such as `a_ _c`, and other keys share each of them. The token `a_c`
# names it whole, and is only ever a target. All these follow the bytes in the vocabulary.
HALVES, KEY_TOKENS = "abcd", 2
KEYS = len(HALVES) ** 2
KEY_NAMES = (
    *(f"{first}_" for first in HALVES),
    *(f"_{second}" for second in HALVES),
    *(f"{first}_{second}" for first, second in product(HALVES, HALVES)),
)
FIRST_HALF = 256
SECOND_HALF, WHOLE_KEY = FIRST_HALF + len(HALVES), FIRST_HALF + 2 * len(HALVES)
# Values are spelled in the text's own bytes. Tokens of their own would stand out, and be found by
# models that have lost their place in the text.
LETTERS = np.frombuffer(b"etaoinsrlc", np.uint8).astype(np.int64)

DEPTHS = 4  # a test row has an asked fact in each of so many parts
DRILLED_KEYS = 3  # at most, in one row


def _answers(statements: Array, is_ask: NDArray[np.bool_]) -> Array:
    """The target of each token of the statements: in an ask, the next letter of its value."""
    letters = join(BLANK, statements[..., KEY_TOKENS:], BLANK)
    return np.where(is_ask[..., None], letters, BLANK)


@dataclass(frozen=True)
class Facts:
    value_tokens: int

    @property
    def size(self) -> int:
        """The tokens of a statement."""
        return KEY_TOKENS + self.value_tokens

    def asks(self, length: int) -> int:
        """In a test row. A short one has fewer, so that a quarter of it is still text."""
        return min(DEPTHS, 3 * length // (8 * self.size))

    def _statements(self, rng: Generator, keys: Array) -> Array:
        """(count, statements, size), each with a value of its own."""
        first, second = np.divmod(keys[..., None], len(HALVES))
        values = rng.choice(LETTERS, size=(*keys.shape, self.value_tokens))
        return join(FIRST_HALF + first, SECOND_HALF + second, values)

    def _rows(self, statements: Array, own_targets: Array, starts: Array, length: int) -> Examples:
        """Tokens and targets, which are BLANK where the text will be."""
        tokens, targets = np.full((2, len(statements), length), BLANK)
        rows = np.arange(len(statements))[:, None, None]
        places = starts[..., None] + np.arange(self.size)
        tokens[rows, places], targets[rows, places] = statements, own_targets
        return tokens, targets

    def drills(self, rng: Generator, count: int, length: int, stated: int) -> Examples:
        """Rows of `stated` statements, in which a few facts are asked for again and again.

        A letter that has no other target has its own key. That teaches a model to join a value to
        its key, which RoPE otherwise fails to learn on many seeds.
        """
        rows, most = np.arange(count)[:, None], min(DRILLED_KEYS, stated // 2)
        keys = distinct(rng, count, most, KEYS)
        used = rng.integers(min(2, most), most + 1, size=(count, 1))
        chosen = rng.permuted(np.arange(stated) % used, axis=1)
        statements = self._statements(rng, keys)[rows, chosen]

        is_ask = np.tril(chosen[:, :, None] == chosen[:, None, :], -1).any(axis=2)
        targets = _answers(statements, is_ask)
        is_idle_letter = (targets == BLANK) & (np.arange(self.size) >= KEY_TOKENS)
        targets = np.where(is_idle_letter, WHOLE_KEY + keys[rows, chosen, None], targets)

        text_before = rng.integers(length - stated * self.size + 1, size=chosen.shape)
        starts = np.sort(text_before, axis=1) + self.size * np.arange(stated)
        return self._rows(statements, targets, starts, length)

    def asked_at_the_end(
        self, rng: Generator, count: int, length: int, far: bool = False
    ) -> Examples:
        """A test's rows. The facts that are not asked for have other keys, which may recur.

        With `far`, all the facts come before the text, where few windows reach them.
        """
        asks, rows = self.asks(length), np.arange(count)[:, None]
        body = length - asks * self.size
        stated = max(asks, body // (2 * self.size + 1))  # as dense in a long row as in a short one

        parts = np.arange(asks + 1) * stated // asks
        asked = rng.integers(parts[:-1], parts[1:], size=(count, asks))
        asked = rng.permuted(asked, axis=1)  # so that the order of the asks tells nothing
        chosen = rng.integers(asks, KEYS, size=(count, stated))
        chosen[rows, asked] = np.arange(asks)
        facts = self._statements(rng, distinct(rng, count, KEYS, KEYS)[rows, chosen])
        statements = np.concatenate([facts, facts[rows, asked]], axis=1)
        targets = _answers(statements, np.arange(stated + asks) >= stated)

        edges = np.arange(stated + 1) * (stated * self.size if far else body) // stated
        fact_starts = rng.integers(edges[:-1], edges[1:] - self.size + 1, size=(count, stated))
        ask_starts = np.tile(body + self.size * np.arange(asks), (count, 1))
        return self._rows(statements, targets, join(fact_starts, ask_starts), length)

    def asks_by_depth(self, tokens: Array, length: int) -> Array:
        """(count, asks, value tokens) where test rows predict each value, earliest fact first."""
        starts = tokens.shape[1] - self.size * np.arange(1, self.asks(length) + 1)
        has_first = tokens[:, None, :-1] == tokens[:, starts, None]
        has_second = tokens[:, None, 1:] == tokens[:, starts + 1, None]
        stated_at = (has_first & has_second).argmax(axis=2)
        return starts[stated_at.argsort(axis=1), None] + np.arange(KEY_TOKENS - 1, self.size - 1)

    def is_text(self, tokens: Array) -> NDArray[np.bool_]:
        begins = (tokens >= FIRST_HALF) & (tokens < SECOND_HALF)
        is_stated = np.any([np.roll(begins, n, axis=1) for n in range(self.size)], axis=0)
        return (tokens < FIRST_HALF) & ~is_stated
