"""Errors that a user can mend. They print as a line or two, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class BadInput(ValueError):
    """The request is wrong. Exit status 2."""


class NotApplicable(BadInput):
    """Each setting is valid but the combination is not. A grid skips it and goes on."""


class RunsFailed(RuntimeError):
    """Some runs of a sweep raised an error. Exit status 1."""

    def __init__(self, message: str, table: object = None) -> None:
        super().__init__(message)
        self.table = table  # by_length, of the runs that ended well


def unknown(kind: str, name: object, choices: Iterable[str]) -> BadInput:
    """The error for a mistyped name, with the nearest valid one or else all of them."""
    choices = sorted(choices)
    # Keys of one group share a prefix, which would make any two of them look close.
    leaves = {choice.rpartition(".")[2].lower(): choice for choice in choices[::-1]}
    typed = str(name).lower()
    nearest = get_close_matches(typed, choices, n=1, cutoff=0.85) or [
        leaves[leaf] for leaf in get_close_matches(typed.rpartition(".")[2], leaves, n=1)
    ]
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."
    return BadInput(f"Unknown {kind} '{name}'. {hint}")


def choose(kind: str, name: object, choices: Iterable[str]) -> str:
    """The choice that `name` spells, in any letter case."""
    choices = list(choices)
    if name in choices:
        return str(name)
    for choice in choices:
        if choice.lower() == str(name).lower():
            return choice
    raise unknown(kind, name, choices)
