"""From a grid to jobs: checked, merged where they are the same run, and labelled."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console

from posbench import records
from posbench.config import grid
from posbench.config.preflight import Preflight, Runnable
from posbench.config.request import Request
from posbench.config.settings import EvalSettings, SweepSettings
from posbench.errors import BadInput, NotApplicable, unknown
from posbench.records import variants
from posbench.records.variants import Key
from posbench.terminal import say
from posbench.training.job import Job


class Plan:
    def __init__(self, request: Request, folder: Path = Path()) -> None:
        self.request, self.folder, self.command = request, folder, ["run", *request.words]
        self.points = grid.expand(request)
        self.settings = SweepSettings.parse({k: self.points[0].typed(k) for k in grid.UNSWEPT})
        self.preflight = Preflight(request.composer)
        self.jobs: list[Job] = []
        self.skipped: dict[str, dict[str, None]] = defaultdict(dict)  # what, by reason

    @contextmanager
    def skipping(self, what: str) -> Iterator[None]:
        try:
            yield
        except NotApplicable as reason:
            self.skipped[str(reason)][what] = None

    def say_skipped(self, console: Console) -> None:
        for reason, skipped in self.skipped.items():
            say(console, f"Skipped {', '.join(skipped)}: {reason}", "yellow")

    def runs(self, to_score: bool = True) -> Iterator[tuple[Runnable, EvalSettings]]:
        """Each point of the grid that applies."""
        for point, wanted in zip(self.points, self.evaluations(), strict=True):
            settings = self.preflight.settings(point)
            name = settings.positions.name
            ids = "" if name == "sequential" else f" with {name} ids"
            with self.skipping(f"{settings.scheme.name}{ids} on {settings.task.name}"):
                run = self.preflight.run(settings)
                yield run, self.preflight.evaluation(run, wanted) if to_score else wanted

    def subjects(self, console: Console) -> list[tuple[Runnable, EvalSettings, Key, Key]]:
        """The same with their task settings and variants, for commands that train nothing."""
        runs = list(self.runs(to_score=False))
        self.finish([new_job(run, self.folder) for run, _ in runs]).say_skipped(console)
        keys = variants.keys_of([job.flat() for job in self.jobs])
        return [(*run, *pair) for run, pair in zip(runs, keys, strict=True)]

    def evaluations(self) -> list[EvalSettings]:
        wanted = [self.preflight.typed(point, "eval") for point in self.points]
        if any(each.scale for each in wanted) and all(each.extension == "none" for each in wanted):
            raise BadInput("eval.scale has no effect without an eval.extension, such as yarn.")
        return wanted

    def finish(self, jobs: Sequence[Job]) -> "Plan":
        if not jobs:
            reason = next(iter(self.skipped), "no run matches")
            raise BadInput(f"Nothing to run: {reason}{'' if reason.endswith('?') else '.'}")
        self.jobs = list(jobs)
        for job, label in zip(jobs, variants.labels([job.flat() for job in jobs]), strict=True):
            job.label = label
        return self

    def manifest(self) -> records.Sweep:
        presets = [each.preset for each in self.request.experiments]
        rankings = [each.paper_ranking.model_dump() for each in presets if each.paper_ranking]
        return records.Sweep(
            command=self.command,
            uses_config_dir=self.request.composer.catalog.config_dir is not None,
            runs={job.identity: job.label for job in self.jobs},
            claims=[claim.model_dump() for each in presets for claim in each.claims],
            paper_ranking=rankings[0] if rankings else None,
            wandb=self.settings.wandb.model_dump(),
        )


def new_job(run: Runnable, folder: Path) -> Job:
    settings = run.settings
    tokens = settings.train.steps * settings.train.batch_size * run.setup.train_tokens
    work = tokens * settings.model.block_weights
    return Job(folder, settings, run.stored, run.task.default_lengths, run.rotated, work)


def _check_claims(request: Request, job: Job) -> None:
    """A mistyped key or name would otherwise surface only after the sweep, as `not_tested`."""
    keys = set(variants.flatten(job.stored, job.evaluations[0].stored()))
    for claim in (claim for each in request.experiments for claim in each.preset.claims):
        for key, value in [*claim.group.items(), *claim.against.items(), *claim.where.items()]:
            if key in ("scheme", "task", "positions"):
                for name in value if isinstance(value, list) else [value]:
                    request.composer.catalog.name(key, name)
            elif key not in keys and not key.startswith(("scheme.", "task.", "positions.")):
                raise unknown(f"key in the claim '{claim.claim}':", key, keys)


def make(request: Request, folder: Path) -> Plan:
    plan = Plan(request, folder)
    jobs: dict[Path, Job] = {}
    for run, evaluation in plan.runs():
        place = records.run_folder(folder, run.stored)
        if evaluation not in (job := jobs.setdefault(place, new_job(run, place))).evaluations:
            job.evaluations.append(evaluation)
    _check_claims(request, plan.finish(list(jobs.values())).jobs[0])
    return plan
