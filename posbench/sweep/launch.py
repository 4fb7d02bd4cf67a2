"""Carrying out a plan: skip what is done, and hand the rest to its launcher."""

from dataclasses import dataclass

from rich.console import Console

from posbench import records
from posbench.config import SlurmSettings
from posbench.dashboard import Dashboard
from posbench.errors import BadInput
from posbench.sweep import local, resources, slurm
from posbench.sweep.plan import Plan
from posbench.sweep.progress import Progress
from posbench.terminal import say


@dataclass(frozen=True)
class Outcome:
    failed: int
    unfinished: int  # neither done nor failed


def list_skipped(plan: Plan, console: Console) -> None:
    for reason, skipped in plan.skipped.items():
        say(console, f"Skipped {', '.join(skipped)}: {reason}", "yellow")


def dry_run(plan: Plan, console: Console) -> None:
    if not isinstance(plan.launcher, SlurmSettings):
        resources.slots(plan.device, 1)
    states = ["done" if job.is_done() else "to do" for job in plan.jobs]
    lines = [
        f"{state:6}{job.identity}  {job.label}"
        for state, job in zip(states, plan.jobs, strict=True)
    ]
    say(console, "\n".join(lines))
    list_skipped(plan, console)
    done = states.count("done")
    say(console, f"{len(states)} runs in {plan.folder}: {done} done, {len(states) - done} to do.")


def launch(
    plan: Plan,
    manifest: records.Sweep,
    console: Console,
    workers: int | None = None,
    fail_fast: bool = False,
) -> Outcome:
    launcher = plan.launcher
    if isinstance(launcher, SlurmSettings):
        slurm.require_slurm()
    else:
        slots = resources.slots(plan.device, workers)
    pending = [job for job in plan.jobs if not job.is_done()]
    if (plan.folder / records.PACKED).exists():
        raise BadInput(f"{plan.folder} holds a published sweep. Choose another folder.")
    records.require_writable(plan.folder)
    records.write(plan.folder / "sweeps", manifest)

    list_skipped(plan, console)
    done = len(plan.jobs) - len(pending)
    say(console, f"{len(plan.jobs)} runs in {plan.folder}: {done} done, {len(pending)} to do.")
    if not pending:
        return Outcome(0, 0)
    if isinstance(launcher, SlurmSettings):  # each Slurm job logs its own runs
        with Progress(pending, console, None) as progress:
            slurm.run(plan, launcher, progress, fail_fast)
    else:
        with Dashboard(plan.folder, plan.wandb, console) as dashboard:
            dashboard.expect(plan.jobs)
            with Progress(pending, console, dashboard) as progress:
                local.Pool(slots, launcher, progress).run(pending, fail_fast)
    failed = len(progress.failed)
    return Outcome(failed, len(pending) - len(progress.finished) - failed)
