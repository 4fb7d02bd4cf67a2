"""report.html: one self-contained page, with a methods paragraph written from the records."""

import base64
import shlex
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from posbench.records import intent
from posbench.records import variants as keyed
from posbench.records.measures import THRESHOLD
from posbench.report import views
from posbench.report.canvas import Picture
from posbench.report.contents import Report
from posbench.report.study import Study

MISTAKES_PER_TASK = 4


def _either(values: Iterable[Any]) -> str:
    distinct = sorted(set(values), key=keyed.in_order)
    spelled = [f"{v:,}" if type(v) is int else keyed.spell(v) for v in distinct]
    return " or ".join(spelled) if len(spelled) <= 4 else f"{spelled[0]} to {spelled[-1]}"


def _protocols(study: Study) -> str:
    keys = (
        "model.attention",
        "model.canon",
        "task.min_length",
        "train.length_sampling",
        "train.data_seed",
        "train.from",
        "train.extension",
    )
    used = [
        f"{key} {_either(keyed.spell_setting(row, key) for row in study.settings)}"
        for key in keys
        if any(key in row for row in study.settings)
    ]
    text = f" Training used {', '.join(used)}." * bool(used)
    if searches := [search for _, _, search, _ in intent.searches(study.results)]:
        trials = _either(sum(len(each.trials) for each in s.candidates) for s in searches)
        text += (
            f" Tuned settings were chosen for each scheme and task from {trials} trials on other "
            f"seeds, trained for {_either(s.steps for s in searches)} steps to length "
            f"{_either(s.train_length for s in searches)} and scored on no length past the "
            "reported runs' training length."
        )
    return text


def methods(study: Study) -> str:
    frame, runs = study.frame, [run for run, _ in study.records]

    def setting(key: str) -> str:
        return _either(row.get(key) for row in study.settings)

    optimizers = {"muon": "Muon on the block matrices and AdamW elsewhere", "adamw": "AdamW"}
    optimizer = _either(optimizers.get(r["train.optimizer"], "another") for r in study.settings)
    tasks = "; ".join(
        views.task_title(row.task_setting, row.train_length)
        for row in frame.drop_duplicates("task_setting").itertuples()
    )
    lengths = _either(keyed.spell_lengths(each.settings["lengths"]) for _, each in study.records)
    seeds = keyed.spell_lengths(sorted(set(frame["seed"])))
    return (
        f"{frame['run'].nunique():,} runs of {frame['variant'].nunique()} variant(s), with seed(s) "
        f"{seeds}, on: {tasks}. Each is a pre-norm decoder ({setting('model.kind')}) of width "
        f"{setting('model.width')} with {setting('model.layers')} layers and "
        f"{setting('model.heads')} heads of size {setting('model.head_size')} "
        f"({_either(run.cost.weights for run in runs)} weights). It trained in "
        f"{setting('train.precision')} for {setting('train.steps')} steps of "
        f"{setting('train.batch_size')} examples, using {optimizer}, at a peak rate of "
        f"{setting('train.lr')} with linear warm-up and decay, and weight decay "
        f"{setting('train.weight_decay')}. For one seed and protocol, every scheme had the same "
        f"batches, test examples and initial backbone.{_protocols(study)} "
        "The final weights were scored on "
        f"{setting('eval.examples')} fresh examples at each of the lengths {lengths}. Exact match "
        "includes the end token. Seen and unseen scores are means over the lengths up to and past "
        f"the training length, and a run has learned when it reaches {THRESHOLD} at the training "
        "length and over the seen lengths. Intervals are Student's t at 95% over seeds, widened "
        "for accuracies and ranks by the share of unlike runs that so few could have missed, and "
        f"differences are paired by seed. Run with posbench "
        f"{_either(run.versions.get('posbench') for run in runs)} and torch "
        f"{_either(run.versions.get('torch') for run in runs)} on "
        f"{_either(run.hardware for run in runs)}."
    )


def commands(study: Study) -> list[str]:
    """Training comes before evaluating."""
    sweeps = sorted(
        study.results.sweeps.values(), key=lambda s: (s.command[:1] != ["run"], s.command)
    )
    lines = []
    for sweep in sweeps:
        verb, overrides = sweep.command[:1], sweep.command[1:]
        words = (
            [*verb, *overrides, "--out", "DIR"] if verb == ["run"] else [*verb, "DIR", *overrides]
        )
        words += ["--config-dir", "CONFIG_DIR"] * sweep.uses_config_dir
        lines.append(shlex.join(["posbench", *words]))
    return list(dict.fromkeys(lines))


def mistakes(study: Study) -> list[dict[str, Any]]:
    """For each task, the first few variants' first mistakes, from runs that learned if any did."""
    found = []
    frame = study.frame[[bool(study.records[i][1].mistakes) for i in study.frame.index]]
    for task, runs in frame.groupby("task_setting", sort=False):
        ordered = runs.sort_values("learned", ascending=False, kind="stable")
        for index, row in ordered.drop_duplicates("scheme").head(MISTAKES_PER_TASK).iterrows():
            mistake = study.records[index][1].mistakes[-1]
            pairs = zip_longest(mistake.produced, mistake.expected)
            found.append(
                {
                    "title": f"{row.variant} on {task}, length {mistake.length}, seed {row.seed}",
                    "prompt": mistake.prompt,
                    "expected": mistake.expected,
                    "produced": [(own, own == right) for own, right in pairs if own is not None],
                }
            )
    return found


def render(report: Report, pictures: list[Picture], report_command: str) -> str:
    templates = Environment(
        loader=PackageLoader("posbench.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return templates.get_template("page.html").render(
        report=report,
        claims=[(row, views.evidence(row)) for row in report.tables["claims"].itertuples()],
        choices=views.choices(report.tables["tuning"]) if "tuning" in report.tables else [],
        pictures=pictures,
        mistakes=mistakes(report.study),
        methods=methods(report.study),
        commands=[*commands(report.study), report_command],
    )
