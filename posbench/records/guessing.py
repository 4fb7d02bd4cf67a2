"""The guessing levels, family and boards of a run's task, also for records that lack them."""

import inspect
from pkgutil import resolve_name

from posbench.records import Evaluation, Run, Score

# The built-in classes that make their own examples and have a level, each with its module.
GUESSABLE = {
    "BinaryMajority": "majority",
    "FlipFlop": "flip_flop",
    "Lego": "lego",
    "Majority": "majority",
    "Parity": "reductions",
    "Polynomial": "reductions",
    "Recall": "recall",
    "Summation": "reductions",
}
FAMILIES = {  # of the built-in tasks, by name
    **dict.fromkeys(["addition_paper", "addition_scratchpad"], "addition"),
    **dict.fromkeys(["copy_twice", "copy_distinct"], "copy"),
    **dict.fromkeys(["repeat_twice", "repeat_replaced"], "repeat"),
    **dict.fromkeys(["reverse_twice", "reverse_then_copy"], "reverse"),
    **dict.fromkeys(["sort_distinct", "sort_numbers"], "sort"),
    "binary_majority": "majority",
}


def family_of(run: Run) -> str:
    name = run.settings["task"]["_name_"]
    return run.family or FAMILIES.get(name, name)


def boards_of(run: Run) -> list[str]:
    if run.boards:
        return run.boards
    if run.settings["task"]["_class_"] == "Needle":
        return ["text", "retrieval"]
    return ["text"] if run.language_model else ["algorithms"]


def _levels_before_format_4(run: Run, lengths: list[int], test_set: str) -> list[float | None]:
    """A built-in task is asked now. Any other keeps the one level that its run stored."""
    stored = run.settings["task"]
    name, is_built_in = stored["_class_"], "_source_" not in stored
    if is_built_in and name == "File" and not run.guessing:
        return [None] * len(lengths)  # its rows would tell, and they are not stored
    if not is_built_in or name not in GUESSABLE:
        return [run.guessing or 0] * len(lengths)
    kind = resolve_name(f"posbench.tasks.{GUESSABLE[name]}:{name}")
    options = stored.keys() & inspect.signature(kind).parameters.keys()
    task = kind(**{option: stored[option] for option in options})
    return [task.guessing_at(length, test_set) for length in lengths]


def with_guessing(run: Run, evaluation: Evaluation) -> list[Score]:
    """Its scores, each with its level where that can be known."""
    if evaluation.scores[0].guessing is not None:
        return evaluation.scores
    settings = evaluation.settings
    levels = _levels_before_format_4(run, settings["lengths"], settings["test_set"])
    return [
        score.model_copy(update={"guessing": level})
        for score, level in zip(evaluation.scores, levels, strict=True)
    ]
