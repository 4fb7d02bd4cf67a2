"""`posbench show`: a task's examples as the model reads them, and a scheme's cost and layers."""

from dataclasses import replace

import torch
from rich.console import Console

from posbench.config import plugins
from posbench.config.request import Request
from posbench.config.settings import ShowSettings
from posbench.errors import BadInput, choose
from posbench.model.decoder import Decoder
from posbench.sweep.plan import Plan
from posbench.tasks.base import Task
from posbench.terminal import say
from posbench.training.job import Job
from posbench.training.run import cost
from posbench.training.sequences import UNSCORED, held_out

# nvfp4 is 4 bits a value, and an 8-bit scale for each block of 16.
BITS = {"float32": 32, "bfloat16": 16, "float16": 16, "fp8": 8, "nvfp4": 4.5}
LABELS = ("token", "id", "target")


def _size(count: float) -> str:
    power = min(4, max(0, (int(count).bit_length() - 1) // 10))
    return f"{count / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def _columns(console: Console, columns: list[tuple[str, ...]]) -> None:
    """Tokens side by side, folded at the terminal's width."""
    lines = start = [f"  {label:7}" for label in LABELS]
    for column in columns:
        width = max(map(len, column))
        if len(lines[0]) + width >= console.width and lines != start:
            say(console, "\n".join(line.rstrip() for line in lines) + "\n")
            lines = start
        lines = [f"{line}{cell:>{width}} " for line, cell in zip(lines, column, strict=True)]
    say(console, "\n".join(line.rstrip() for line in lines))


def _examples(run: Job, task: Task, settings: ShowSettings, console: Console) -> None:
    names = task.names
    test_set = choose("eval.test_set", run.evaluations[0].test_set, task.test_sets)
    ids = run.settings.positions.build(task)
    short = [n for n in task.train_lengths if n <= 3][-1:]
    for length in [settings.length] if settings.length else sorted({*short, task.train_length}):
        if not task.has_length(length):
            raise task.no_such_length("show.length", length)
        sequences = held_out(task, ids, run.settings.seed, settings.examples, length, test_set)
        if sequences is None:
            raise BadInput(f"show.length={length} takes more ids than positions.range has.")
        for row, size in enumerate(sequences.sizes):
            say(console, f"\nLength {length}, {size} tokens; those with a target are scored:")
            fields = (sequences.tokens[row], sequences.ids[row], sequences.targets[row])
            columns: list[tuple[str, ...]] = [
                (names[token], str(position), "" if target == UNSCORED else names[target])
                for token, position, target in zip(*fields, strict=True)
            ]
            _columns(console, columns[:size])


def _cost(run: Job, task: Task, settings: ShowSettings, console: Console) -> None:
    context, shape = settings.context or run.setup.eval_ids, run.settings.model
    vocabulary = settings.vocabulary or len(task.names)
    with torch.device("meta"):  # shapes without memory
        scheme = run.settings.scheme.build(replace(run.setup, eval_ids=context))
        counted = cost(Decoder(shape, vocabulary, scheme))

    def memory(values: int) -> str:
        return _size(values * BITS[settings.precision] / 8)

    values, share = scheme.table_values(context), counted.scheme_weights / counted.weights
    lines = [
        f"model             width {shape.width}, {shape.layers} layers, {shape.heads} heads of "
        f"{shape.head_width}, {vocabulary:,} tokens",
        f"weights           {counted.scheme_weights:,} of {counted.weights:,} ({share:.2%})",
        f"rotated features  {scheme.rotated} of {shape.head_width}",
        f"tables            {memory(values)} at context {context:,} in {settings.precision}",
    ]
    if scheme.rotated and (saved := context * shape.head_width - values) > 0:
        lines.append(f"                  {memory(saved)} less than rotating the whole head")
    layers = iter(range(scheme.setup.layers))
    for number, attends in enumerate(shape.attends, 1):
        summary = scheme.layer_summary(next(layers)) if attends else "mLSTM"
        lines.append(f"layer {number:<11} {summary}")
    if left_out := run.settings.scheme.options.get("left_out"):
        lines.append(f"not reproduced    {'; '.join(left_out)}")
    say(console, "\n".join(f"  {line}" for line in lines))


@plugins.no_exit()
def show(request: Request, console: Console) -> None:
    plan, examples, costs = Plan(request), {}, {}
    for run, task, variant in plan.subjects(console):
        examples[f"Task {task}, with {run.settings.positions.name} ids"] = run
        costs[f"Scheme {variant}, on {task}"] = run
    for title, run in examples.items():
        say(console, title, "bold")
        _examples(run, plan.checker.task(run.settings.task), plan.settings.show, console)
        say(console, "")
    for title, run in costs.items():
        say(console, title, "bold")
        _cost(run, plan.checker.task(run.settings.task), plan.settings.show, console)
