"""SCAN: every command of Lake and Baroni's grammar, grouped by how many actions it means."""

from collections import defaultdict
from functools import cached_property

from numpy.random import Generator

from posbench.tasks.base import Examples, Task
from posbench.validation import Length

VERBS = {"walk": ["WALK"], "look": ["LOOK"], "run": ["RUN"], "jump": ["JUMP"], "turn": []}
TURNS = {"left": ["LEFT"], "right": ["RIGHT"]}
MODIFIERS = ("opposite", "around", "twice", "thrice", "and", "after")
MOST_WORDS, MOST_ACTIONS = 9, 48

Command = tuple[list[str], list[str]]


def _clauses() -> list[Command]:
    phrases = [([verb], action) for verb, action in VERBS.items() if action]
    for verb, action in VERBS.items():
        for side, turn in TURNS.items():
            phrases += [
                ([verb, side], turn + action),
                ([verb, "opposite", side], turn * 2 + action),
                ([verb, "around", side], (turn + action) * 4),
            ]
    repeats = [([], 1), (["twice"], 2), (["thrice"], 3)]
    return [(words + tail, actions * n) for words, actions in phrases for tail, n in repeats]


class Scan(Task):
    vocabulary = (*VERBS, *TURNS, *MODIFIERS, "WALK", "LOOK", "RUN", "JUMP", "LEFT", "RIGHT")

    def __init__(self, train_length: Length = 25) -> None:
        super().__init__(train_length)

    @cached_property
    def commands(self) -> dict[int, list[Command]]:
        clauses = _clauses()
        commands = list(clauses)
        for first, before in clauses:
            for second, after in clauses:
                commands.append(([*first, "and", *second], before + after))
                commands.append(([*first, "after", *second], after + before))
        by_length = defaultdict(list)
        for command in commands:
            by_length[len(command[1])].append(command)
        return dict(by_length)

    def has_length(self, length: int) -> bool:
        return length in self.commands

    def longest(self, length: int) -> tuple[int, int]:
        return MOST_WORDS, MOST_ACTIONS  # the length itself would give away the answer's size

    def sample(self, rng: Generator, count: int, length: int) -> Examples:
        pool = self.commands[length]
        words, actions = zip(*(pool[i] for i in rng.integers(len(pool), size=count)), strict=True)
        return self.encode(words), self.encode(actions)
