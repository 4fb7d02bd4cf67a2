"""Carrying out a plan: skip what is done, and hand the rest to its launcher."""

from rich.console import Console

from posbench import records
from posbench.config.settings import SlurmSettings
from posbench.errors import BadInput
from posbench.sweep import local, resources, slurm
from posbench.sweep.plan import Plan
from posbench.sweep.progress import Progress
from posbench.terminal import say
from posbench.tracking.dashboard import Dashboard


def _say_counts(plan: Plan, pending: int, console: Console) -> None:
    plan.say_skipped(console)
    count = len(plan.jobs)
    say(console, f"{count} runs in {plan.folder}: {count - pending} done, {pending} to do.")


def dry_run(plan: Plan, console: Console) -> None:
    if not isinstance(plan.settings.launcher, SlurmSettings):
        resources.slots(plan.settings.device, 1)
    states = {job: "done" if job.is_done() else "to do" for job in plan.jobs}
    say(
        console, "\n".join(f"{state:6}{job.identity}  {job.label}" for job, state in states.items())
    )
    _say_counts(plan, list(states.values()).count("to do"), console)


def launch(plan: Plan, console: Console, workers: int | None, fail_fast: bool) -> Progress:
    launcher = plan.settings.launcher
    if isinstance(launcher, SlurmSettings):
        slurm.require_slurm()
    else:
        slots = resources.slots(plan.settings.device, workers)
    pending = [job for job in plan.jobs if not job.is_done()]
    if (plan.folder / records.PACKED).exists():
        raise BadInput(f"{plan.folder} holds a published sweep. Choose another folder.")
    records.require_writable(plan.folder)
    records.write(plan.folder / "sweeps", plan.manifest())

    _say_counts(plan, len(pending), console)
    progress = Progress(pending, console)
    if pending and isinstance(launcher, SlurmSettings):  # each Slurm job logs its own runs
        with progress:
            slurm.run(plan, launcher, progress, fail_fast)
    elif pending:
        with Dashboard(plan.folder, plan.settings.wandb, console) as progress.dashboard, progress:
            progress.dashboard.expect([pair for job in plan.jobs for pair in job.expected()])
            local.Pool(slots, launcher, progress).run(pending, fail_fast)
    return progress
