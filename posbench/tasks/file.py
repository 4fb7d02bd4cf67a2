"""A user's own prompts and answers.

At each trained length a tenth of the rows is held out for scoring. At longer ones, all are.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Collection
from typing import Annotated, Any

import numpy as np
from numpy.random import Generator
from pydantic import Field

from posbench.errors import BadInput, NotApplicable
from posbench.tasks import pairs
from posbench.tasks.base import Examples, Task
from posbench.tasks.pairs import Pair, Tokens
from posbench.validation import Fraction, Length, Settings

HELD_OUT = 10  # one row in this many
MAX_VOCABULARY = 2**15

ByLength = dict[int, list[Pair]]


class _Reading(Settings):
    path: str
    tokens: Tokens = "words"


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]


def _by_length(rows: list[Pair]) -> ByLength:
    """Shuffled by their prompts' digests, so that the order of a file's rows changes nothing."""
    found = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.length, _digest(row.prompt))):
        found[row.length].append(row)
    return dict(found)


def _split(rows: list[Pair]) -> tuple[list[Pair], list[Pair]]:
    """Those to train on, and those to hold out."""
    held_out = math.ceil(len(rows) / HELD_OUT)
    return rows[held_out:], rows[:held_out]


class File(Task):
    location_options = ("path",)
    has_fixed_examples = False

    @classmethod
    def completed_options(cls, given: dict[str, Any]) -> dict[str, Any]:
        """By default it trains on the lengths up to half of the longest."""
        if given.get("train_length") is not None or given.get("path") is None:
            return given
        reading = _Reading.parse(
            {key: given[key] for key in given.keys() & {"path", "tokens"}}, "task"
        )
        lengths = {row.length for row in pairs.read(reading.path, reading.tokens)}
        shorter = [length for length in lengths if length <= math.ceil(max(lengths) / 2)]
        return given | {"train_length": max(shorter, default=min(lengths))}

    def __init__(
        self,
        train_length: Length | None = None,
        path: str | None = None,
        tokens: Tokens = "words",
        guessing: Annotated[Fraction, Field(lt=1)] = 0,
    ) -> None:
        if path is None or train_length is None:
            raise NotApplicable("task=file needs task.path, a file of prompts and answers")
        super().__init__(train_length)
        rows = pairs.read(path, tokens)
        self.guessing = guessing
        self.vocabulary = sorted({token for row in rows for token in row.prompt + row.answer})
        if len(self.vocabulary) > MAX_VOCABULARY:
            raise BadInput(
                f"{path} has {len(self.vocabulary):,} different tokens; the limit is "
                f"{MAX_VOCABULARY:,}. Put spaces between the tokens, or set task.tokens=characters."
            )
        self._use(_by_length(rows), train_length)

    def _use(self, rows: ByLength, split_up_to: int) -> None:
        self.rows, self.contents = rows, _digest(rows)
        self.digest = _digest([self.contents, split_up_to])
        self.train, self.test = ByLength(), dict(rows)
        for length in (each for each in rows if each <= split_up_to):
            self.train[length], self.test[length] = _split(rows[length])
        if self.train_length not in rows:
            raise self.no_such_length("task.train_length", self.train_length)
        if not self.train[self.train_length]:
            raise BadInput(
                f"task.train_length={self.train_length}: the file has too few rows of that length "
                "to train on some and score on others."
            )
        self.train_lengths = [n for n in self.train if self.train[n] and n <= self.train_length]
        self.default_lengths = list(rows)

    def use_validation(self) -> None:
        """The rows that any training length would hold out are dropped."""
        kept = {length: _split(rows)[0] for length, rows in self.rows.items()}
        self._use({length: rows for length, rows in kept.items() if rows}, self.train_length)

    def trained_on(self) -> list[str]:
        return [f"{self.contents}:{self.train_length}"]

    def never_test_on(self, marks: Collection[str]) -> None:
        digests, lengths = zip(*(mark.partition(":")[::2] for mark in marks), strict=True)
        if set(digests) != {self.contents}:
            raise BadInput(
                "the file is not the one that the parent run trained on, so its rows cannot be "
                "kept out of the test."
            )
        self._use(self.rows, max(self.train_length, *map(int, lengths)))

    def has_length(self, length: int) -> bool:
        return length in self.rows

    def longest(self, length: int) -> tuple[int, int]:
        """Over the shorter lengths too, since their rows may have more tokens."""
        rows = [row for each, own in self.rows.items() if each <= length for row in own]
        return max(len(row.prompt) for row in rows), max(len(row.answer) for row in rows)

    def _encoded(self, rows: list[Pair], places: Any) -> Examples:
        prompts, answers, _ = zip(*(rows[place] for place in places), strict=True)
        return self.encode(prompts), self.encode(answers)

    def sample(self, rng: Generator, count: int, length: int) -> Examples:
        rows = self.train.get(length) or self.test[length]  # `check` samples untrained lengths too
        return self._encoded(rows, rng.integers(len(rows), size=count))

    def sample_test(self, rng: Generator, count: int, length: int, test_set: str) -> Examples:
        """No row comes twice until all have come."""
        rows = self.test[length]
        return self._encoded(rows, np.resize(rng.permutation(len(rows)), count))
