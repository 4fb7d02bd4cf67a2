"""Carrying out a plan: skip what is done, and hand the rest to its launcher. Trials go first."""

from dataclasses import dataclass
from typing import NamedTuple

from rich.console import Console

from posbench import records
from posbench.config.settings import SlurmSettings
from posbench.errors import BadInput
from posbench.records import TRIALS, published, results
from posbench.sweep import holds, local, manifest, memory, resources, slurm, summary
from posbench.sweep.plan import Plan
from posbench.sweep.progress import Progress
from posbench.tracking.dashboard import Dashboard
from posbench.training import sources
from posbench.training.job import Job


class Left(NamedTuple):
    """The runs and trials that are still to do."""

    failed: int
    unfinished: int
    is_over: bool = False  # whether the sweep must not go on


@dataclass
class Launch:
    plan: Plan
    console: Console
    slots: list[str]  # a device for each local worker
    fail_fast: bool

    def _carry_out(self, pending: list[Job], is_tuning: bool) -> Left:
        if not pending:
            return Left(0, 0)
        plan, launcher = self.plan, self.plan.settings.launcher
        folder, settings = plan.folder, plan.settings
        if is_tuning:
            unlogged = settings.wandb.model_copy(update={"mode": "disabled"})
            folder, settings = folder / TRIALS, settings.model_copy(update={"wandb": unlogged})
            records.require_writable(folder)
        progress, room = Progress(pending, self.console), resources.shared_memory(settings)
        for job in pending:
            task = plan.checker.task(job.settings.task)
            memory.estimate(job, task, room / (len(self.slots) or 1) / 2, launcher.stack)
        if isinstance(launcher, SlurmSettings):  # each Slurm job logs its own runs
            with progress:
                slurm.run(folder, settings, launcher, progress, self.fail_fast)
        else:
            with Dashboard(folder, settings.wandb, self.console) as progress.dashboard, progress:
                progress.dashboard.expect([pair for job in plan.jobs for pair in job.expected()])
                local.Pool(self.slots, room, launcher, progress, self.fail_fast).run(pending)
        failed = len(progress.failed)
        unfinished = len(pending) - len(progress.finished) - failed
        return Left(failed, unfinished, progress.is_over(self.fail_fast))

    def _tune(self) -> Left:
        """In rounds: the trials, and then whichever confirmations the last round asked for."""
        left, started = Left(0, 0), set[str]()
        while True:
            self.plan.settle()
            pending = [job for job in self.plan.tuning_jobs if not job.is_done()]
            pending = [job for job in pending if job.identity not in started]
            if left.is_over or not pending:
                return left
            if not started:
                summary.say_tuning(self.plan, self.console)
            started |= {job.identity for job in pending}
            last = self._carry_out(pending, is_tuning=True)
            left = Left(left.failed + last.failed, left.unfinished + last.unfinished, last.is_over)

    def run(self, sweep: records.Sweep) -> Left:
        plan, had_to_choose = self.plan, bool(self.plan.waiting)
        tuning = self._tune() if plan.trials else Left(0, 0)
        if had_to_choose:
            sweep = manifest.with_progress(sweep, plan)
            manifest.store(sweep, plan.folder)
            with Dashboard(plan.folder, plan.settings.wandb, self.console) as board:
                board.replay_tuning(results.of_records([sweep]))
        pending = [job for job in plan.jobs if not job.is_done()]
        summary.say_runs(plan, len(pending), self.console)
        if tuning.is_over:
            runs = Left(0, len(pending))
        else:
            runs = self._carry_out(pending, is_tuning=False)
        failed = tuning.failed + runs.failed
        unfinished = tuning.unfinished + runs.unfinished + len(plan.waiting)
        if not failed and not unfinished:
            manifest.store(sweep.model_copy(update={"has_ended": True}), plan.folder)
        return Left(failed, unfinished)


def launch(plan: Plan, console: Console, workers: int | None, fail_fast: bool) -> Left:
    slots = []
    if isinstance(plan.settings.launcher, SlurmSettings):
        slurm.require_slurm()
    else:
        slots = resources.slots(plan.settings.device, workers)
    if published.outputs(plan.folder):
        raise BadInput(f"{plan.folder} holds a published sweep. Choose another folder.")
    records.require_writable(plan.folder)
    sweep = manifest.of(plan)
    with holds.holding(plan.folder, sweep, {job.identity for job in plan.jobs}):
        manifest.store(sweep, plan.folder)
        for job in plan.jobs:
            sources.renew(job)
        plan.say_skipped(console)
        return Launch(plan, console, slots, fail_fast).run(sweep)
