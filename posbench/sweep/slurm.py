"""The Slurm launcher: unfinished runs as a job array, through submitit.

The state is read from `squeue` and from the records, so the cluster needs no accounting database.
"""

import shutil
import signal
import subprocess
import time
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock

from posbench import records, terminal
from posbench.config.settings import SlurmSettings, SweepSettings
from posbench.errors import BadInput
from posbench.sweep import worker
from posbench.sweep.progress import Progress, log
from posbench.tracking.dashboard import Dashboard
from posbench.training.job import Job
from posbench.training.run import Stopped, Watcher

ARRAY_SIZE = 1000  # under Slurm's default MaxArraySize
POLL_SECONDS = (1, 30)  # from the first look at the queue to the steady pace
REQUEUES = 100  # for running out of time; pre-emptions are not counted
JOB_ID = ".slurm-job"


def require_slurm() -> None:
    if not find_spec("submitit"):
        raise BadInput('launcher=slurm needs submitit: pip install ".[slurm]" in the checkout.')
    if not shutil.which("sbatch"):
        raise BadInput("launcher=slurm needs sbatch, which is not on the PATH. Use a login node.")


class _LogWatcher(Watcher):
    def __init__(self, dashboard: Dashboard) -> None:
        self.dashboard = dashboard
        self.outcomes: dict[str, str] = {}

    def send(self, kind: str, job: Job, value: Any = None) -> None:
        if kind != "progress":
            self.outcomes[job.identity] = kind
            print(f"{job.label}: {kind} {value or ''}", flush=True)
        log(self.dashboard, kind, job, value)


@dataclass
class ArrayTask:
    """What one Slurm job runs."""

    jobs: list[Job]
    folder: Path
    settings: SweepSettings

    def __call__(self) -> None:
        with Dashboard(self.folder, self.settings.wandb, terminal.stderr()) as dashboard:
            dashboard.expect([pair for job in self.jobs for pair in job.expected()])
            watcher, caught = _LogWatcher(dashboard), []

            def stop(number: int, _: object) -> None:
                watcher.stopping = True
                caught.append(number)

            # SIGTERM comes with a pre-emption, which Slurm requeues. USR2 warns of the time
            # limit, and submitit's handler requeues; it is put off until the checkpoint is saved.
            signal.signal(signal.SIGTERM, stop)
            requeue = signal.signal(signal.SIGUSR2, stop)
            try:
                self._finish(watcher)
            except Stopped:
                if signal.SIGTERM not in caught and callable(requeue):
                    requeue(signal.SIGUSR2, None)
                raise SystemExit(1) from None
        if "failed" in watcher.outcomes.values():
            raise SystemExit(1)

    def _finish(self, watcher: _LogWatcher) -> None:
        jobs = self.jobs
        while jobs:
            worker.execute(jobs, self.settings.device, self.settings.launcher, watcher)
            if jobs := [job for job in jobs if watcher.outcomes[job.identity] == "busy"]:
                time.sleep(POLL_SECONDS[0])
                if watcher.stopping:
                    raise Stopped

    def checkpoint(self) -> Any:
        """Tells submitit that running the same task again continues it."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def _queue() -> set[str] | None:
    """The user's pending and running jobs, or None if the controller does not answer."""
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
    answer = subprocess.run(command, capture_output=True, text=True)
    return None if answer.returncode else set(answer.stdout.split())


def _job_id(job: Job) -> str | None:
    path = job.folder / JOB_ID
    return path.read_text() if path.exists() else None


def _absolute(job: Job) -> Job:
    reference = job.reference and _absolute(job.reference)
    return replace(job, folder=job.folder.resolve(), reference=reference)


def _submit(folder: Path, sweep: SweepSettings, settings: SlurmSettings, jobs: list[Job]) -> None:
    import submitit

    executor = submitit.SlurmExecutor(folder / "slurm", max_num_timeout=REQUEUES)
    executor.update_parameters(
        job_name="posbench",
        partition=settings.partition,
        account=settings.account,
        time=settings.minutes,
        gpus_per_node=settings.gpus or None,
        cpus_per_task=settings.cpus,
        mem=f"{round(settings.memory_gb * 1024)}M" if settings.memory_gb else None,
        array_parallelism=settings.parallelism,
        signal_delay_s=min(90, 10 * settings.minutes),
        stderr_to_stdout=True,
        additional_parameters={"requeue": True},
    )
    groups = worker.stacks(jobs, settings.stack)
    for start in range(0, len(groups), ARRAY_SIZE):
        array = groups[start : start + ARRAY_SIZE]
        tasks = [ArrayTask(list(map(_absolute, group)), folder.resolve(), sweep) for group in array]
        try:
            submitted = executor.submit_array(tasks)
        except submitit.core.utils.FailedJobError as error:
            raise BadInput(f"Slurm refused the jobs. {str(error).splitlines()[0]}") from None
        for group, slurm_job in zip(array, submitted, strict=True):
            for job in group:
                records.write_bytes(job.folder / JOB_ID, slurm_job.job_id.encode())


def _watch(jobs: list[Job], progress: Progress, fail_fast: bool) -> None:
    pause: float = POLL_SECONDS[0]
    while jobs:
        time.sleep(pause)
        pause = min(POLL_SECONDS[1], pause * 1.1)
        if (queue := _queue()) is None:
            continue
        left = {job.identity: job for job in jobs if _job_id(job) not in queue}
        jobs = [job for job in jobs if job.identity not in left]
        for job in left.values():
            if job.is_done():
                progress.handle("done", job)
            elif failure := records.read_if_whole(job.folder / records.FAILURE):
                progress.handle("failed", job, failure.error)
            else:
                error = f"Slurm job {_job_id(job)} ended without a result; its log is in slurm/"
                worker.record_failure(job, error, f"No traceback: {error}.\n")
                progress.handle("failed", job, error)
        progress.refresh()
        if fail_fast and progress.failed and jobs:
            subprocess.run(["scancel", *{_job_id(job) or "" for job in jobs}], check=False)
            return


def run(
    folder: Path, sweep: SweepSettings, settings: SlurmSettings, progress: Progress, fail_fast: bool
) -> None:
    with FileLock(folder / ".submit.lock"):
        if (queue := _queue()) is None:
            raise BadInput("squeue failed, so it is not known which runs are queued. Try again.")
        new = [job for job in progress.jobs if _job_id(job) not in queue and not job.is_done()]
        for job in new:
            worker.clear_failure(job)
        if new:
            _submit(folder, sweep, settings, new)
    terminal.say(
        progress.console,
        f"Submitted {len(new)} run(s) to Slurm; {len(progress.jobs) - len(new)} already queued. "
        "They go on if this command ends.",
    )
    if settings.wait:
        _watch(progress.jobs, progress, fail_fast)
