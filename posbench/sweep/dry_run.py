"""`--dry-run`: a plan's runs, which of them are done, and how long the rest would take."""

from collections import defaultdict

from rich.console import Console
from rich.text import Text

from posbench import terminal
from posbench.sweep import memory, resources, summary, timing
from posbench.sweep.plan import Plan
from posbench.terminal import printable, say
from posbench.training.job import Job

MOST_LISTED = 40


def _list_runs(plan: Plan, done: set[Job], console: Console) -> None:
    for job in plan.tuning_jobs + plan.jobs:
        say(console, f"{'done' if job in done else 'to do':6}{job.identity}  {job.label}")
    for job in plan.waiting:
        say(console, f"to do after tuning  {job.label}")


def _count_runs(plan: Plan, done: set[Job], console: Console) -> None:
    """The reported ones, by task."""
    by_task = defaultdict(list)
    for job in plan.jobs + plan.waiting:
        by_task[job.settings.task.name].append(job)
    table = terminal.table()
    table.add_column("task", overflow="fold")
    for column in ("schemes", "seeds", "done", "to do"):
        table.add_column(column, justify="right")
    for task, jobs in sorted(by_task.items()):
        schemes = {job.settings.scheme.name for job in jobs}
        seeds = {job.settings.seed for job in jobs}
        finished = len(done.intersection(jobs))
        counts = len(schemes), len(seeds), finished, len(jobs) - finished
        table.add_row(Text(printable(task)), *map(str, counts))
    console.print(table)
    names = sorted({job.settings.scheme.name for job in plan.jobs + plan.waiting})
    say(console, f"\nSchemes: {', '.join(names)}.\n", wrap=True)


def _duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes < 2:
        return "under a minute" if seconds < 45 else "about a minute"
    return f"about {minutes} minutes" if minutes < 120 else f"about {minutes / 60:,.0f} hours"


def _fits_this_machine(plan: Plan, job: Job) -> bool:
    """The plan has checked only the machine that the runs are meant for."""
    room = resources.USABLE_SHARE * resources.cpu_memory()
    memory.estimate(job, plan.checker.task(job.settings.task), room, stack=1)
    return job.memory <= room


def _time_in_words(plan: Plan, pending: list[Job], workers: int | None) -> str:
    if not all(_fits_this_machine(plan, job) for job in pending):
        return "The time is not known: the runs are too large to time in this machine's memory."
    cores = min(workers or resources.cores(), resources.cores(), len(pending))
    try:
        duration = _duration(timing.seconds(pending, cores))
    except timing.NotTimed as reason:
        return f"The time is not known: {reason}."
    here = f"{duration} on {cores} CPU {'core' if cores == 1 else 'cores'} of this machine"
    if plan.settings.launcher.kind == "slurm":
        return f"The time on the cluster is not known. It would be {here}."
    if resources.uses_gpus(plan.settings):
        return f"The time on a GPU is not known. It would be {here}."
    return f"That takes {here}."


def show(plan: Plan, workers: int | None, console: Console) -> None:
    ready = plan.tuning_jobs + plan.jobs
    done = {job for job in ready if job.is_done()}
    if len(ready) + len(plan.waiting) <= MOST_LISTED:
        _list_runs(plan, done, console)
    else:
        _count_runs(plan, done, console)
    plan.say_skipped(console)
    if plan.trials and plan.planned:
        summary.say_tuning(plan, console)
    summary.say_runs(plan, len(set(plan.jobs) - done), console)

    later = plan.fewest_confirmations() + plan.waiting if plan.waiting else []
    pending = {job.folder: job for job in ready + later if job not in done and not job.is_done()}
    if pending:
        say(console, _time_in_words(plan, list(pending.values()), workers), "bold")
