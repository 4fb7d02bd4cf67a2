"""The guessing level and the family of a stored run's task."""

from posbench.records import Run

# By class:
GUESSING = {"Parity": 0.5, "BinaryMajority": 0.5, "Lego": 0.5, "Summation": 0.1, "Polynomial": 0.1}
FAMILIES = {  # of the built-in tasks, by name
    **dict.fromkeys(["addition_paper", "addition_scratchpad"], "addition"),
    **dict.fromkeys(["copy_twice", "copy_distinct"], "copy"),
    **dict.fromkeys(["repeat_twice", "repeat_replaced"], "repeat"),
    **dict.fromkeys(["reverse_twice", "reverse_then_copy"], "reverse"),
    **dict.fromkeys(["sort_distinct", "sort_numbers"], "sort"),
    "binary_majority": "majority",
}


def guessing_and_family(run: Run) -> tuple[float, str]:
    """Its task's. For a record that lacks them, they are what the built-in tasks state."""
    if run.guessing is not None and run.family is not None:
        return run.guessing, run.family
    task = run.settings["task"]
    guessing = GUESSING.get(task["_class_"], 0)
    if task["_class_"] == "Majority" and task.get("symbols", 0) > 1:
        guessing = 1 / task["symbols"]
    return 0 if "_source_" in task else guessing, FAMILIES.get(task["_name_"], task["_name_"])
