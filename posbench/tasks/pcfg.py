"""PCFG: Hupkes et al.'s nested string edits in prefix form. The length counts functions."""

import random
from collections.abc import Callable

from numpy.random import Generator

from posbench.tasks.base import Examples, Task, symbol_names
from posbench.validation import Length

String = list[str]

UNARY: dict[str, Callable[[String], String]] = {
    "copy": lambda x: x,
    "reverse": lambda x: x[::-1],
    "shift": lambda x: x[1:] + x[:1],
    "echo": lambda x: x + x[-1:],
    "swap": lambda x: x[-1:] + x[1:-1] + x[:1],
    "repeat": lambda x: x + x,
}
BINARY: dict[str, Callable[[String, String], String]] = {
    "append": lambda x, y: x + y,
    "prepend": lambda x, y: y + x,
    "remove_first": lambda x, y: y,
    "remove_second": lambda x, y: x,
}
FUNCTIONS = (*UNARY, *BINARY)
SHORTEST, LONGEST = 2, 5  # symbols in a string


class Pcfg(Task):
    def __init__(self, train_length: Length = 8, symbols: Length = 20) -> None:
        super().__init__(train_length)
        self.symbols = symbol_names(symbols)
        self.vocabulary = [*FUNCTIONS, ",", *self.symbols]

    def longest(self, length: int) -> tuple[int, int]:
        return 2 * length + LONGEST * (length + 1), LONGEST * (length + 1)

    def _expression(self, rng: random.Random, functions: int) -> tuple[String, String]:
        """The tokens and the value of an expression with this many functions."""
        if not functions:
            string = rng.choices(self.symbols, k=rng.randint(SHORTEST, LONGEST))
            return string, string
        name = rng.choice(FUNCTIONS)
        if name in BINARY:
            on_left = rng.randrange(functions)
            left, x = self._expression(rng, on_left)
            right, y = self._expression(rng, functions - 1 - on_left)
            return [name, *left, ",", *right], BINARY[name](x, y)
        tokens, x = self._expression(rng, functions - 1)
        # Nested repeats grow exponentially, so one that would pass the bound is drawn again.
        while len(value := UNARY[name](x)) > self.longest(functions)[1]:
            name = rng.choice(list(UNARY))
        return [name, *tokens], value

    def sample(self, rng: Generator, count: int, length: int) -> Examples:
        scalars = random.Random(int(rng.integers(2**63)))  # far quicker for one draw at a time
        pairs = [self._expression(scalars, length) for _ in range(count)]
        return self.encode(tokens for tokens, _ in pairs), self.encode(value for _, value in pairs)
