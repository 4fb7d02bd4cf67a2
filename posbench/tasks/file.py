"""A user's own prompts and answers.

At each trained length a tenth of the rows is held out for scoring. At longer ones, all are.
"""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cached_property
from statistics import fmean
from typing import Annotated, Any

from numpy.random import Generator
from pydantic import Field

from posbench.errors import BadInput, NotApplicable
from posbench.tasks import pairs
from posbench.tasks.base import Examples, Task
from posbench.tasks.pairs import Pair, Tokens
from posbench.validation import Fraction, Length, Settings

HELD_OUT = 10  # one row in this many
MAX_VOCABULARY = 2**15
OUTLYING = 0.05  # so many of the longest rows have no say in the default training length
ENOUGH_ROWS = 100  # to train or to score on; of a small file, that share of its rows is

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


def _default_train_length(rows: list[Pair]) -> int:
    """Half of the longest, as if the few longest rows and the thin lengths were not there."""
    lengths = sorted(row.length for row in rows)
    counts, outlying = Counter(lengths), int(OUTLYING * len(lengths))
    enough = min(ENOUGH_ROWS, outlying)
    shortest, half = lengths[enough], math.ceil(lengths[-1 - outlying] / 2)
    thin = max(1, len(lengths) / len(counts) / 10)  # a tenth of an average length's rows
    fitting = (n for n, count in counts.items() if shortest <= n <= half and count > thin)
    chosen = max(fitting, default=shortest)
    unseen = sum(length > chosen for length in lengths)
    if 0 < unseen < enough:
        raise BadInput(
            f"task=file: lengths above {chosen} have only {unseen} of the {len(lengths):,} rows, "
            "too few to score. Add longer rows, or set task.train_length."
        )
    return chosen


class File(Task):
    version = 2
    location_options = ("path",)
    has_fixed_examples = False

    @classmethod
    def completed_options(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("train_length") is not None or given.get("path") is None:
            return given
        reading = _Reading.parse(
            {key: given[key] for key in given.keys() & {"path", "tokens"}}, "task"
        )
        rows = pairs.read(reading.path, reading.tokens)
        return given | {"train_length": _default_train_length(rows)}

    def __init__(
        self,
        train_length: Length | None = None,
        path: str | None = None,
        tokens: Tokens = "words",
        guessing: Annotated[Fraction, Field(lt=1)] | None = None,
    ) -> None:
        if path is None or train_length is None:
            raise NotApplicable("task=file needs task.path, a file of prompts and answers")
        super().__init__(train_length)
        rows = pairs.read(path, tokens)
        self.stated_guessing = guessing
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

    @cached_property
    def commonest_answer(self) -> tuple[str, ...]:
        answers = Counter(row.answer for n in self.train_lengths for row in self.train[n])
        return answers.most_common(1)[0][0]

    def guessing_at(self, length: int, test_set: str) -> float:
        if self.stated_guessing is not None:
            return self.stated_guessing
        return fmean(row.answer == self.commonest_answer for row in self.test[length])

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
        """No row comes twice."""
        rows = self.test[length]
        return self._encoded(rows, rng.permutation(len(rows))[:count])
