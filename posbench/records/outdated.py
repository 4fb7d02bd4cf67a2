"""Stored results that a later fix showed to be wrong. `run` makes them again."""

import re
from collections.abc import Iterator
from typing import Any

from posbench.records import Evaluation, Run

# The built-ins that size themselves by the trained token count.
SIZED_BY_TRAINING = {"Fire", "Inkling", "LogitScaling"}


def _schemes(stored: Any) -> Iterator[dict[str, Any]]:
    """A stored scheme, and those inside it."""
    for scheme in stored if isinstance(stored, list) else [stored]:
        yield scheme
        yield from _schemes(scheme.get("inner", []))


def _overcounted_scan(run: Run, record_format: int) -> bool:
    return record_format < 3 and run.settings["task"]["_class_"] == "Scan"


def of_run(run: Run) -> str | None:
    """What is wrong with its weights, if anything."""
    task = run.settings["task"]
    if task["_class_"] == "Needle" and task["_version_"] < 2 and "_source_" not in task:
        return "facts of one token are far easier to retrieve than those of large models"
    if run.format >= 3:
        return None
    schemes = list(_schemes(run.settings["scheme"]))
    classes = {scheme["_class_"] for scheme in schemes}
    torch_version = [int(part) for part in re.findall(r"\d+", run.versions.get("torch", ""))[:2]]
    if "Pope" in classes and torch_version >= [2, 14]:
        return "PoPE's phase did not train"
    reads_token_count = (
        classes & SIZED_BY_TRAINING
        or any("_source_" in scheme for scheme in schemes)
        or run.settings["positions"]["_class_"] != "Sequential"
        or "extension" in run.settings["train"]
    )
    if _overcounted_scan(run, run.format) and reads_token_count:
        return "SCAN's trained tokens were overcounted"
    return None


def of_evaluation(run: Run, evaluation: Evaluation) -> str | None:
    """What is wrong with its scores, if the weights are right."""
    is_partly_in_range = {"ok", "out_of_range"} <= {score.status for score in evaluation.scores}
    if evaluation.scorer < 2 and run.language_model and is_partly_in_range:
        return "it was scored on other text than the rest"
    if run.settings["task"]["_class_"] == "File" and evaluation.scores[0].guessing is None:
        return "a file's rows were counted more than once"
    if _overcounted_scan(run, evaluation.format) and evaluation.settings["extension"] != "none":
        return "SCAN's trained tokens were overcounted"
    return None
