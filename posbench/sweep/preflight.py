"""Every check that needs a scheme or task to be built, made before anything trains."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from posbench import plugins
from posbench.components import Component
from posbench.config import (
    MAX_BATCH_TOKENS,
    MAX_TOKENS,
    EvalSettings,
    ModelSettings,
    RunSettings,
)
from posbench.errors import BadInput, NotApplicable, choose
from posbench.schemes.base import Scheme, Setup
from posbench.schemes.positions import Sequential
from posbench.tasks.base import BLANK, Task
from posbench.training.assemble import scheme_setup

Value = TypeVar("Value")


def _check_examples(task: Task, length: int) -> None:
    examples = task.sample(np.random.default_rng(0), 3, length)
    if not isinstance(examples, tuple) or len(examples) != 2:
        raise BadInput("sample() should return the pair (prompts, answers).")
    for name, part in zip(("prompts", "answers"), map(np.asarray, examples), strict=True):
        if part.ndim != 2 or len(part) != 3 or (part.size and part.dtype.kind not in "iu"):
            raise BadInput(f"sample() should return {name} as integers of shape (count, tokens).")
        if ((part < BLANK) | (part >= len(task.vocabulary))).any():
            raise BadInput(f"{name} hold ids outside its {len(task.vocabulary)}-token vocabulary.")


def _check_tokens(task: Task, key: str, length: int, count_key: str, count: int) -> int:
    tokens = task.most_tokens([length])
    if tokens > MAX_TOKENS:
        raise BadInput(
            f"{key}: length {length:,} takes {tokens:,} tokens; the limit is {MAX_TOKENS:,}."
        )
    if tokens * count > MAX_BATCH_TOKENS:
        raise BadInput(
            f"{count_key}={count} at length {length:,} takes {tokens * count:,} tokens; "
            f"the limit is {MAX_BATCH_TOKENS:,}."
        )
    return tokens


def _sound_task(component: Component) -> Task:
    task = component.build()
    try:
        if getattr(task, "train_length", None) != component.options.get("train_length", 0):
            raise BadInput("its constructor should take train_length and pass it to Task's.")
        _check_examples(task, task.train_lengths[0])
    except Exception as error:  # a plug-in may raise anything
        reason = error if isinstance(error, BadInput) else plugins.describe(error)
        raise BadInput(f"task={component.name}: {reason}") from error
    return task


def _fitting_scheme(settings: RunSettings, setup: Setup) -> Scheme:
    name, hooks = settings.scheme.name, ("rotate", "bias", "attend")
    kind = settings.scheme.kind
    if not setup.layers and any(getattr(kind, hook) is not getattr(Scheme, hook) for hook in hooks):
        raise NotApplicable(f"model=recurrent has no attention for scheme={name} to act on")
    scheme = settings.scheme.build(setup)
    if not hasattr(scheme, "setup"):
        raise BadInput(f"scheme={name}: its constructor should call super().__init__(setup).")
    if settings.positions.kind is not Sequential and not scheme.uses_ids:
        raise NotApplicable(f"positions={settings.positions.name} needs a scheme that reads ids")
    if scheme.id_limit is not None and scheme.id_limit < setup.train_ids:
        raise BadInput(
            f"scheme={name} has {scheme.id_limit} rows, and training on task={settings.task.name} "
            f"needs {setup.train_ids}. Raise scheme.size."
        )
    return scheme


@dataclass(frozen=True)
class Checked:
    settings: RunSettings  # with the digest of the task's data
    task: Task
    setup: Setup
    rotated: int


class Preflight:
    """Builds each distinct part once, however many runs share it."""

    def __init__(self) -> None:
        self._outcomes: dict[str, Any] = {}

    def once(self, key: object, compute: Callable[[], Value]) -> Value:
        """The value, or the refusal, that `compute` gave the first time."""
        if (text := repr(key)) not in self._outcomes:
            try:
                self._outcomes[text] = compute()
            except NotApplicable as refusal:
                self._outcomes[text] = refusal
        if isinstance(outcome := self._outcomes[text], NotApplicable):
            raise outcome.with_traceback(None)
        return outcome

    def task(self, component: Component) -> Task:
        return self.once(("task", component), lambda: _sound_task(component))

    def _setup(self, settings: RunSettings, task: Task, model: ModelSettings) -> Setup:
        ids = self.once((settings.task, settings.positions), lambda: settings.positions.build(task))
        return scheme_setup(model, task, ids)

    def run(self, settings: RunSettings) -> Checked:
        task, batch_size = self.task(settings.task), settings.train.batch_size
        _check_tokens(task, "task.train_length", task.train_length, "train.batch_size", batch_size)
        setup = self._setup(settings, task, settings.model)
        rotated = self.once(
            (settings.scheme, settings.positions, setup),
            lambda: _fitting_scheme(settings, setup).rotated,
        )
        with_data = replace(settings, task=replace(settings.task, data=task.digest))
        return Checked(with_data, task, setup, rotated)

    def evaluation(self, run: Checked, settings: EvalSettings) -> EvalSettings:
        """With its lengths and scale filled in."""
        settings = self.once((run.settings.task, settings), lambda: self._on_task(run, settings))
        if settings.extension != "none":
            scheme = run.settings.scheme
            self.once(
                (scheme, run.setup, settings.extension),
                lambda: scheme.build(run.setup).extend(settings.extension, settings.scale),
            )
        return settings

    def _on_task(self, run: Checked, settings: EvalSettings) -> EvalSettings:
        task, name = run.task, run.settings.task.name
        try:
            test_set = choose(f"eval.test_set for task={name}:", settings.test_set, task.test_sets)
        except BadInput as error:
            raise NotApplicable(str(error).rstrip(".")) from None
        lengths = sorted(set(settings.lengths or task.default_lengths))
        if missing := [length for length in lengths if not task.has_length(length)]:
            reason = task.no_such_length(f"eval.lengths on task={name}", missing[0])
            raise NotApplicable(str(reason).rstrip("."))
        key = "eval.lengths" if settings.lengths else "task.train_length, doubled to evaluate"
        tokens = _check_tokens(task, key, lengths[-1], "eval.examples", settings.examples)
        scale = settings.scale or round(max(1.0, tokens / run.setup.train_tokens), 6)
        return replace(
            settings,
            lengths=tuple(lengths),
            scale=None if settings.extension == "none" else scale,
            test_set=test_set,
        )
