"""Carrying out a plan: skip what is done, and hand the rest to its launcher. Trials go first."""

from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from posbench import records
from posbench.config.settings import SlurmSettings, SweepSettings
from posbench.errors import BadInput
from posbench.records import TRIALS, choice, published, results
from posbench.sweep import local, manifest, memory, resources, slurm
from posbench.sweep.plan import Plan
from posbench.sweep.progress import Progress
from posbench.terminal import say
from posbench.tracking.dashboard import Dashboard
from posbench.training.job import Job


class Left(NamedTuple):
    """The runs and trials that are still to do."""

    failed: int
    unfinished: int
    is_over: bool = False  # whether the sweep must not go on


def _say_tuning(plan: Plan, pending: int, console: Console) -> None:
    count, reported = len(plan.trials), [*plan.jobs, *plan.waiting]
    cost = sum(job.work for job in plan.trials) / sum(job.work for job in reported)
    say(
        console,
        f"Tuning takes {count} trials, about {cost:.2g} times the work of the {len(reported)} "
        f"reported runs: {count - pending} done, {pending} to do.",
    )


def _say_runs(plan: Plan, pending: int, console: Console) -> None:
    choices = {}
    for planned in plan.planned:
        if search := planned.search:
            task, _, variant = planned.job.label.rpartition(" / ")[0].partition(" / ")
            choices[f"{search.pool or task} / {variant}"] = search
    for label, search in choices.items():
        say(console, f"{label}: chose {choice.name(choice.chosen(search))}, {search.why}")
    count, waiting = len(plan.jobs) + len(plan.waiting), len(plan.waiting)
    counts = f"{count - waiting - pending} done, {pending + waiting} to do"
    later = f", {waiting} of them after tuning" if waiting else ""
    reused = f" {plan.reused} more are reused." if plan.reused else ""
    say(console, f"{count} runs in {plan.folder}: {counts}{later}.{reused}")


def dry_run(plan: Plan, console: Console) -> None:
    if not isinstance(plan.settings.launcher, SlurmSettings):
        resources.slots(plan.settings.device, 1)
    done = {job: job.is_done() for job in plan.trials + plan.jobs}
    lines = [f"{'done' if done[job] else 'to do':6}{job.identity}  {job.label}" for job in done]
    lines += [f"to do after tuning  {job.label}" for job in plan.waiting]
    say(console, "\n".join(lines))
    plan.say_skipped(console)
    if plan.trials:
        _say_tuning(plan, sum(not done[job] for job in plan.trials), console)
    _say_runs(plan, sum(not done[job] for job in plan.jobs), console)


def launch(plan: Plan, console: Console, workers: int | None, fail_fast: bool) -> Left:
    launcher = plan.settings.launcher
    if isinstance(launcher, SlurmSettings):
        slurm.require_slurm()
    else:
        slots = resources.slots(plan.settings.device, workers)
    if published.outputs(plan.folder):
        raise BadInput(f"{plan.folder} holds a published sweep. Choose another folder.")
    records.require_writable(plan.folder)
    sweep = manifest.of(plan)
    manifest.store(sweep, plan.folder)
    plan.say_skipped(console)

    def carry_out(
        jobs: list[Job], pending: list[Job], folder: Path, settings: SweepSettings
    ) -> Left:
        progress, room = Progress(pending, console), resources.shared_memory(settings)
        workers = 1 if isinstance(launcher, SlurmSettings) else len(slots)
        for job in pending:
            task = plan.checker.task(job.settings.task)
            memory.estimate(job, task, room / workers / 2, launcher.stack)
        if pending and isinstance(launcher, SlurmSettings):  # each Slurm job logs its own runs
            with progress:
                slurm.run(folder, settings, launcher, progress, fail_fast)
        elif pending:
            with Dashboard(folder, settings.wandb, console) as progress.dashboard, progress:
                progress.dashboard.expect([pair for job in jobs for pair in job.expected()])
                local.Pool(slots, room, launcher, progress, fail_fast).run(pending)
        failed = len(progress.failed)
        return Left(
            failed, len(pending) - len(progress.finished) - failed, progress.is_over(fail_fast)
        )

    trials = Left(0, 0)
    if pending := [job for job in plan.trials if not job.is_done()]:
        _say_tuning(plan, len(pending), console)
        unlogged = plan.settings.wandb.model_copy(update={"mode": "disabled"})
        settings = plan.settings.model_copy(update={"wandb": unlogged})
        records.require_writable(plan.folder / TRIALS)
        trials = carry_out(plan.trials, pending, plan.folder / TRIALS, settings)
    if plan.waiting:
        plan.settle()
        sweep = manifest.with_progress(sweep, plan)
        manifest.store(sweep, plan.folder)
        with Dashboard(plan.folder, plan.settings.wandb, console) as board:
            board.replay_tuning(results.of_records([sweep]))
    pending = [job for job in plan.jobs if not job.is_done()]
    _say_runs(plan, len(pending), console)
    runs = (
        Left(0, len(pending))
        if trials.is_over
        else carry_out(plan.jobs, pending, plan.folder, plan.settings)
    )
    failed = trials.failed + runs.failed
    unfinished = trials.unfinished + runs.unfinished + len(plan.waiting)
    if not failed and not unfinished:
        manifest.store(sweep.model_copy(update={"has_ended": True}), plan.folder)
    return Left(failed, unfinished)
