"""What a worker does with its jobs, under any launcher: lock, run, and record what went wrong."""

import sys
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import torch
from filelock import FileLock, Timeout

from posbench import records
from posbench.config import plugin_files, plugins
from posbench.config.settings import LauncherSettings, RunSettings
from posbench.errors import BadInput
from posbench.probes import agreement, behaviour, faults
from posbench.probes.needs import needs
from posbench.records.privacy import without_paths
from posbench.training import machine, run
from posbench.training.assemble import assemble
from posbench.training.job import Job
from posbench.training.run import Stopped, Watcher
from posbench.training.stacked import CannotStack


def _lock(job: Job) -> FileLock:
    """The system releases it when its holder dies, so a killed sweep leaves no stale lock."""
    job.folder.mkdir(parents=True, exist_ok=True)
    return FileLock(job.folder / records.LOCK, blocking=False)


def is_busy(job: Job) -> bool:
    """Whether another sweep is working on this run."""
    try:
        with _lock(job):
            return False
    except Timeout:
        return True
    except OSError:  # the worker will meet the same error, and report it
        return False


def record_failure(job: Job, error: str, details: str) -> None:
    error, details = without_paths(error), without_paths(details)
    with suppress(OSError):  # a full disk is itself a common cause
        records.write_bytes(job.folder / records.TRACEBACK, details.encode(errors="replace"))
        records.write(job.folder, records.Failure(run=job.identity, label=job.label, error=error))


def clear_failure(job: Job) -> None:
    for name in (records.FAILURE, records.TRACEBACK):
        (job.folder / name).unlink(missing_ok=True)


@contextmanager
def _failing(jobs: Sequence[Job], live: list[Job], watcher: Watcher) -> Iterator[None]:
    """An error ends these jobs and spares the rest."""
    try:
        yield
    except (Stopped, CannotStack):
        raise
    except plugins.FAILURES as error:
        if isinstance(error, agreement.DeviceDiffers):
            watcher.send("halt", jobs[0])
        reason = plugins.describe(error)
        for job in jobs:
            record_failure(job, reason, traceback.format_exc())
            watcher.send("failed", job, reason)
            live.remove(job)


@contextmanager
def _naming_stalls(live: list[Job], seconds: float, watcher: Watcher) -> Iterator[None]:
    """It only names them, since a large model's step may take any time."""
    ended, worker = threading.Event(), threading.get_ident()

    def watch() -> None:
        patience = seconds
        while not ended.wait(min(1, seconds / 4)):
            if time.monotonic() - watcher.last_progress > patience:
                where = plugins.place(traceback.extract_stack(sys._current_frames()[worker]))
                for job in live[:1]:
                    watcher.send("stalled", job, f"no progress for {patience:g} s{where}")
                patience *= 2

    watcher.tick()
    (thread := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _check_plug_ins(jobs: list[Job], watcher: Watcher) -> None:
    """The jobs differ only in the seed. The checks call every hook, and so show what those read."""
    settings = jobs[0].settings
    components = [settings.scheme, settings.positions, settings.task]
    if any(bool(behaviour.digest(each)) != bool(each.behaviour) for each in components):
        raise BadInput("posbench's own code changed during the sweep.")
    sources = [path for each in components for path in each.source_files()]
    settings.task.build()  # so that its corpus, which has a digest, is not among what is read below
    with plugin_files.watching() as read:
        found = faults.of_plug_ins(settings)
    if found and watcher.fail_fast:
        raise BadInput(f"it fails `posbench check`: {'; '.join(found.values())}")
    if found:
        watcher.send("faulty", jobs[0], found)
    task_accounts_for_files = settings.task.source and settings.task.data
    for job in jobs:
        job.faults, job.needs = found, scheme_needs(settings)
        if sources and not task_accounts_for_files:
            job.note_files_read(plugin_files.data_files(sources, read))


def scheme_needs(settings: RunSettings) -> records.Needs | None:
    """None where the scheme alone does not decide, or where a plug-in fails on two tokens."""
    model = settings.model
    if model.kind != "transformer" or model.attention != "softmax":
        return None
    try:
        return records.Needs(**needs(assemble(settings).model.scheme)._asdict())
    except plugins.FAILURES:
        return None


def _train(
    live: list[Job], device: torch.device, launcher: LauncherSettings, watcher: Watcher
) -> None:
    untrained = list(filter(run.needs_training, live))
    if untrained:
        with _failing(untrained, live, watcher):
            _check_plug_ins(untrained, watcher)
    by_step = defaultdict(list)
    for job in (job for job in untrained if job in live):
        run.clear_for_training(job, watcher)
        by_step[run.resume_point(job)[0]].append(job)
    groups = list(by_step.values())
    for group in groups:  # grows when a stack is split
        try:
            with _failing(group, live, watcher):
                run.train(group, device, launcher, watcher)
        except CannotStack as reason:
            watcher.send("notice", group[0], f"one seed at a time, since {reason}")
            groups += [[job] for job in group]


def execute(
    jobs: Sequence[Job], device_name: str, launcher: LauncherSettings, watcher: Watcher
) -> None:
    """Sends one of "done", "failed" or "busy" for each job, unless it raises `Stopped`."""
    device, live = machine.prepare(device_name, jobs[0].settings.model.width), list(jobs)
    with ExitStack() as locks, _naming_stalls(live, launcher.stall_seconds, watcher):
        for job in jobs:
            with _failing([job], live, watcher):
                try:
                    locks.enter_context(_lock(job))
                except Timeout:
                    watcher.send("busy", job)
                    live.remove(job)
                    continue
                clear_failure(job)
                for partial in job.folder.glob(".*.partial"):
                    partial.unlink()
        with _failing(list(live), live, watcher):
            for job in live[:1]:  # the others differ only in the seed
                agreement.require(job.settings, device)
        _train(live, device, launcher, watcher)
        for job in list(live):
            with _failing([job], live, watcher):
                run.score(job, device, watcher)
                watcher.send("done", job)
                live.remove(job)
