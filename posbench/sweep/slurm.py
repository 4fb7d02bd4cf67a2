"""The Slurm launcher: unfinished runs as a job array, through submitit.

The state is read from `squeue` and from the records, so the cluster needs no accounting database.
"""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock

from posbench import records, terminal
from posbench.config.settings import SlurmSettings, SweepSettings
from posbench.errors import BadInput
from posbench.sweep import holds, order, resources, worker
from posbench.sweep.progress import Progress, announce, log
from posbench.tracking.dashboard import Dashboard
from posbench.training.job import Job
from posbench.training.run import Stopped, Watcher

ARRAY_SIZE = 1000  # under Slurm's default MaxArraySize
POLL_SECONDS = (1, 30)  # from the first look at the queue to the steady pace
REQUEUES = 100  # for running out of time; pre-emptions are not counted
# Of Slurm's variables, these say how to reach the cluster. The rest describe the caller's own job.
KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")
# sbatch lets an exported SBATCH_NAME beat the script's own options.
ALWAYS_SET = (
    *("TIMELIMIT", "JOB_NAME", "ARRAY_INX", "SIGNAL", "REQUEUE", "NO_REQUEUE"),
    *("OUTPUT", "ERROR", "OPEN_MODE", "WAIT"),
)
SET_BY_LAUNCHER = {
    "partition": ["PARTITION"],
    "account": ["ACCOUNT"],
    "gpus": ["GPUS", "GPUS_PER_NODE", "GPUS_PER_SOCKET", "GPUS_PER_TASK", "GRES", "CPUS_PER_GPU"],
    "memory_gb": ["MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU"],
}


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
        if kind in ("done", "failed", "busy"):
            self.outcomes[job.identity] = kind
        if kind != "progress":
            print(f"{job.label}: {kind} {value or ''}", flush=True)
        log(self.dashboard, kind, job, value)


@dataclass
class ArrayTask:
    """What one Slurm job runs."""

    jobs: list[Job]
    folder: Path
    settings: SweepSettings
    fail_fast: bool = False
    path: list[str] = field(default_factory=lambda: list(sys.path))  # where plug-ins were found

    def __call__(self) -> None:
        sys.path += [entry for entry in self.path if entry not in sys.path]
        with Dashboard(self.folder, self.settings.wandb, terminal.stderr()) as dashboard:
            announce(dashboard, self.jobs)
            watcher, caught = _LogWatcher(dashboard), []
            watcher.fail_fast = self.fail_fast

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


def _absolute(job: Job) -> Job:
    reference = job.reference and _absolute(job.reference)
    return replace(job, folder=job.folder.resolve(), reference=reference)


def _overriding_variables(settings: SlurmSettings) -> list[str]:
    """Those of the caller's own job, and those that sbatch would let beat the script."""
    beaten = [*ALWAYS_SET]
    for key, names in SET_BY_LAUNCHER.items():
        if getattr(settings, key):
            beaten += names
    inherited = [name for name in os.environ if name.startswith(("SLURM_", "SLURMD_", "SRUN_CPU"))]
    return [name for name in inherited if name not in KEPT] + [f"SBATCH_{name}" for name in beaten]


@contextmanager
def _without_variables(names: list[str]) -> Iterator[None]:
    dropped = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(dropped)


def _log_folder(folder: Path) -> Path:
    """A % in it would be read as a pattern, and a line break would end its #SBATCH line.

    Such a folder is reached through a link.
    """
    (logs := (folder / "slurm").resolve()).mkdir(exist_ok=True)
    if str(logs).isprintable() and not set(str(logs)) & set("%\\"):
        return logs
    link = Path.home() / ".cache" / "posbench" / "slurm" / records.digest(str(logs))
    if not link.is_symlink():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(logs)
    return link


def _submit(task: ArrayTask, settings: SlurmSettings) -> None:
    """Each Slurm job gets a share of the task's runs."""
    import submitit

    python = f"{shlex.quote(sys.executable)} -P"  # which leaves the working folder off its path
    executor = submitit.SlurmExecutor(
        _log_folder(task.folder), max_num_timeout=REQUEUES, python=python
    )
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
    groups = order.queue(task.jobs, settings.stack, resources.shared_memory(task.settings))
    for start in range(0, len(groups), ARRAY_SIZE):
        array = groups[start : start + ARRAY_SIZE]
        tasks = [replace(task, jobs=list(map(_absolute, group))) for group in array]
        try:
            with _without_variables(_overriding_variables(settings)):
                submitted = executor.submit_array(tasks)
        except submitit.core.utils.FailedJobError as error:
            raise BadInput(f"Slurm refused the jobs. {str(error).splitlines()[0]}") from None
        for group, slurm_job in zip(array, submitted, strict=True):
            for job in group:
                records.write_bytes(job.folder / holds.SLURM_JOB, slurm_job.job_id.encode())


def _watch(jobs: list[Job], progress: Progress, fail_fast: bool) -> None:
    pause: float = POLL_SECONDS[0]
    while jobs:
        time.sleep(pause)
        pause = min(POLL_SECONDS[1], pause * 1.1)
        if (queue := holds.slurm_queue()) is None:
            continue
        left = {job.identity: job for job in jobs if holds.slurm_job(job.folder) not in queue}
        jobs = [job for job in jobs if job.identity not in left]
        for job in left.values():
            if job.is_done():
                progress.handle("done", job)
            elif failure := records.read_if_whole(job.folder / records.FAILURE):
                progress.handle("failed", job, failure.error)
            else:
                job_id = holds.slurm_job(job.folder)
                error = f"Slurm job {job_id} ended without a result; its log is in slurm/"
                worker.record_failure(job, error, f"No traceback: {error}.\n")
                progress.handle("failed", job, error)
        progress.refresh()
        if fail_fast and progress.failed and jobs:
            job_ids = {holds.slurm_job(job.folder) or "" for job in jobs}
            subprocess.run(["scancel", *job_ids], check=False)
            return


def run(
    folder: Path, sweep: SweepSettings, settings: SlurmSettings, progress: Progress, fail_fast: bool
) -> None:
    with FileLock(folder / ".submit.lock"):
        queue = holds.required_slurm_queue()
        new = [
            job
            for job in progress.jobs
            if holds.slurm_job(job.folder) not in queue and not job.is_done()
        ]
        for job in new:
            worker.clear_failure(job)
        if new:
            _submit(ArrayTask(new, folder.resolve(), sweep, fail_fast), settings)
    terminal.say(
        progress.console,
        f"Submitted {len(new)} run(s) to Slurm; {len(progress.jobs) - len(new)} already queued. "
        "They go on if this command ends.",
    )
    if settings.wait:
        _watch(progress.jobs, progress, fail_fast)
