"""From a grid to jobs: checked, merged where they are the same run, and labelled."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from posbench import naming, records
from posbench.components import Component
from posbench.config import (
    EvalSettings,
    LauncherSettings,
    ModelSettings,
    RunSettings,
    SlurmSettings,
    TrainSettings,
    WandbSettings,
    parse,
)
from posbench.errors import BadInput, NotApplicable, unknown
from posbench.sweep import grid
from posbench.sweep.catalog import Catalog
from posbench.sweep.grid import Point, Request
from posbench.sweep.preflight import Checked, Preflight
from posbench.training.job import Job
from posbench.validation import Seed, checked


@dataclass
class Plan:
    folder: Path
    device: str
    launcher: LauncherSettings
    wandb: WandbSettings
    jobs: list[Job] = field(default_factory=list)
    skipped: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by reason

    def skip(self, what: str, reason: object) -> None:
        if what not in self.skipped[str(reason)]:
            self.skipped[str(reason)].append(what)

    def require_jobs(self) -> None:
        if not self.jobs:
            reason = next(iter(self.skipped), "no run matches")
            raise BadInput(f"Nothing to run: {reason}{'' if reason.endswith('?') else '.'}")


def empty_plan(point: Point, folder: Path) -> Plan:
    values = point.values
    is_slurm = values["launcher"]["kind"] == "slurm"
    return Plan(
        folder,
        checked("device", values["device"], Literal["auto", "cpu", "cuda"]),
        parse(SlurmSettings if is_slurm else LauncherSettings, "launcher", values["launcher"]),
        parse(WandbSettings, "wandb", values["wandb"]),
    )


def run_settings(point: Point, catalog: Catalog, preflight: Preflight) -> RunSettings:
    def component(group: str) -> Component:
        choice = (group, point.names[group], point.values[group])
        return preflight.once(choice, lambda: catalog.component(*choice))

    model, train = point.values["model"], point.values["train"]
    return RunSettings(
        scheme=component("scheme"),
        positions=component("positions"),
        task=component("task"),
        model=preflight.once(model, lambda: parse(ModelSettings, "model", model).canonical()),
        train=preflight.once(train, lambda: parse(TrainSettings, "train", train)),
        seed=checked("seed", point.values["seed"], Seed),
    )


def eval_settings(points: Sequence[Point]) -> list[EvalSettings]:
    settings = [parse(EvalSettings, "eval", point.values["eval"]) for point in points]
    if any(each.scale for each in settings) and all(each.extension == "none" for each in settings):
        raise BadInput("eval.scale has no effect without an eval.extension, such as yarn.")
    return settings


def combination(settings: RunSettings) -> str:
    ids = "" if settings.positions.name == "sequential" else f" with {settings.positions.name} ids"
    return f"{settings.scheme.name}{ids} on {settings.task.name}"


def new_job(run: Checked, identity: str, folder: Path) -> Job:
    settings = run.settings
    tokens = settings.train.steps * settings.train.batch_size * run.setup.train_tokens
    return Job(identity, folder, settings, work=tokens * settings.model.block_weights)


def label(jobs: Sequence[Job], rotated: dict[str, int]) -> None:
    rows = [naming.flatten(j.settings.stored()) | {"rotated": rotated[j.identity]} for j in jobs]
    names = zip(jobs, naming.task_names(rows), naming.variant_names(rows), strict=True)
    for job, task, variant in names:
        job.label = f"{task} / {variant} / seed {job.settings.seed}"


def _check_claims(request: Request, jobs: Sequence[Job]) -> None:
    """A mistyped key or name would otherwise surface only after the sweep, as `not_tested`."""
    catalog = request.catalog
    keys = set(naming.flatten(jobs[0].settings.stored(), jobs[0].evaluations[0].stored()))
    for experiment in request.experiments.values():
        for claim in experiment.claims:
            for selector in (claim.group, claim.against, claim.where):
                for key, value in selector.items():
                    if key in ("scheme", "task", "positions"):
                        for name in value if isinstance(value, list) else [value]:
                            catalog.name(key, name)
                    elif key not in keys and not key.startswith(("scheme.", "task.", "positions.")):
                        raise unknown(f"key in the claim '{claim.claim}':", key, keys)


def make(request: Request, folder: Path) -> Plan:
    points = grid.expand(request)
    plan, preflight = empty_plan(points[0], folder), Preflight()
    jobs: dict[str, Job] = {}
    rotated: dict[str, int] = {}
    for point, wanted in zip(points, eval_settings(points), strict=True):
        settings = run_settings(point, request.catalog, preflight)
        try:
            run = preflight.run(settings)
            evaluation = preflight.evaluation(run, wanted)
        except NotApplicable as reason:
            plan.skip(combination(settings), reason)
            continue
        stored = run.settings.stored()
        if (identity := records.digest(stored)) not in jobs:
            jobs[identity] = new_job(run, identity, records.run_folder(folder, stored))
            rotated[identity] = run.rotated
        if evaluation not in jobs[identity].evaluations:
            jobs[identity].evaluations.append(evaluation)
    plan.jobs = list(jobs.values())
    plan.require_jobs()
    _check_claims(request, plan.jobs)
    label(plan.jobs, rotated)
    return plan


def manifest(plan: Plan, request: Request, command: list[str]) -> records.Sweep:
    experiments = request.experiments.values()
    rankings = [each.paper_ranking.model_dump() for each in experiments if each.paper_ranking]
    return records.Sweep(
        command=command,
        uses_config_dir=request.catalog.config_dir is not None,
        runs={job.identity: job.label for job in plan.jobs},
        claims=[claim.model_dump() for each in experiments for claim in each.claims],
        paper_ranking=rankings[0] if rankings else None,
        wandb=vars(plan.wandb),
    )
