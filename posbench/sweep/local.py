"""The local launcher: a process for each run, so that a crash or a leak ends with its run.

A CUDA context takes seconds to make, so a GPU's worker stays for further runs until one fails.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

from posbench.config.settings import LauncherSettings
from posbench.sweep import order, processes, resources, worker
from posbench.sweep.progress import Progress
from posbench.training.job import Job
from posbench.training.run import Stopped, Watcher

GRACE_SECONDS = 10  # for a stopped worker to save its checkpoint
TICK_SECONDS = 0.25


class _PipeWatcher(Watcher):
    def __init__(self, pipe: Connection, fail_fast: bool) -> None:
        self.pipe, self.fail_fast, self.has_failed = pipe, fail_fast, False
        self.sending = threading.Lock()  # a stall is named by another thread

    def send(self, kind: str, job: Job, value: Any = None) -> None:
        self.has_failed |= kind == "failed"
        # If the parent is gone, `_follow_parent` has noticed.
        with self.sending, suppress(ConnectionError):
            self.pipe.send((kind, job.identity, value))


def _follow_parent(watcher: Watcher) -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        watcher.stopping = True
        time.sleep(GRACE_SECONDS)
        os._exit(1)


def stays(device: str) -> bool:
    return device != "cpu"


def _work(
    jobs: list[Job],
    device: str,
    launcher: LauncherSettings,
    pipe: Connection,
    stay: bool,
    fail_fast: bool,
) -> None:
    watcher = _PipeWatcher(pipe, fail_fast)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, lambda *_: setattr(watcher, "stopping", True))
    # A hang-up ends the parent, and so the worker, unless it runs under nohup.
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    threading.Thread(target=_follow_parent, args=[watcher], daemon=True).start()
    with suppress(Stopped, EOFError, ConnectionError):
        worker.execute(jobs, device, launcher, watcher)
        while stay and not watcher.has_failed:
            watcher.send("idle", jobs[0])
            while not (watcher.stopping or pipe.poll(TICK_SECONDS)):
                pass
            if watcher.stopping:
                break
            worker.execute(jobs := pipe.recv(), device, launcher, watcher)


@dataclass
class _Running:
    process: Any
    device: str
    jobs: dict[str, Job]  # those without an outcome yet
    memory: float = 0  # about the bytes that they take


def _memory(jobs: list[Job]) -> float:
    together = sum(job.stacked_memory for job in jobs) if len(jobs) > 1 else 0
    return max(together, jobs[0].memory) + resources.WORKER_BYTES


class Workers:
    def __init__(
        self,
        slots: list[str],
        room: float,
        launcher: LauncherSettings,
        progress: Progress,
        fail_fast: bool,
    ) -> None:
        """`slots` has a device for each worker, and `room` is the bytes of one device."""
        self.room, self.fail_fast = room, fail_fast
        self.free, self.launcher, self.progress = deque(slots), launcher, progress
        self.waiting: deque[list[Job]] = deque()
        self.running: dict[Any, _Running] = {}  # by the pipe that each reports through
        self.idle: deque[Any] = deque()  # the pipes of those that wait for more

    def _hand_over(self, jobs: list[Job]) -> _Running:
        if self.idle:
            with suppress(OSError):  # if it has just died, `_reap` will say so
                (pipe := self.idle.popleft()).send(jobs)
            return self.running[pipe]
        context, device = processes.context(), self.free.popleft()
        pipe, theirs = context.Pipe()
        arguments = (jobs, device, self.launcher, theirs, stays(device), self.fail_fast)
        processes.start(process := context.Process(target=_work, args=arguments))
        theirs.close()
        return self.running.setdefault(pipe, _Running(process, device, {}))

    def _has_room(self, jobs: list[Job]) -> bool:
        """On the device of the next worker. Alone there, a run is always started."""
        device = self.running[self.idle[0]].device if self.idle else self.free[0]
        beside = [each for each in self.running.values() if each.device == device and each.jobs]
        return not beside or sum(each.memory for each in beside) + _memory(jobs) <= self.room

    def _start_workers(self) -> None:
        elsewhere = []
        while (self.idle or self.free) and self.waiting:
            if not self._has_room(self.waiting[0]):
                self.progress.handle("notice", self.waiting[0][0], "waiting for memory")
                break
            jobs = self.waiting.popleft()
            if busy := [job for job in jobs if worker.is_busy(job)]:
                self.progress.handle("busy", busy[0])
                elsewhere.append(jobs)
                continue
            running = self._hand_over(jobs)
            running.jobs, running.memory = {job.identity: job for job in jobs}, _memory(jobs)
            for job in jobs:
                self.progress.handle("started", job)
        self.waiting += elsewhere

    def _receive(self, pipe: Any, stopping: bool) -> None:
        running = self.running[pipe]
        try:
            kind, identity, value = pipe.recv()
        except (EOFError, OSError):
            self._reap(pipe, stopping)
            return
        if kind == "idle":
            self.idle.append(pipe)
            return
        if not (job := running.jobs.get(identity)):  # it ended just as it was found stalled
            return
        if kind in ("done", "failed", "busy"):
            del running.jobs[identity]
        if kind == "busy":
            self.waiting.append([job])
        self.progress.handle(kind, job, value)

    def _reap(self, pipe: Any, stopping: bool) -> None:
        running = self.running.pop(pipe)
        self.idle = deque(each for each in self.idle if each is not pipe)
        running.process.join()
        pipe.close()
        self.free.append(running.device)
        code = running.process.exitcode
        running.process.close()
        if code < 0:
            error = f"its worker was killed by {signal.Signals(-code).name}"
        else:
            error = f"its worker exited with status {code}" if code else "its worker was stopped"
        for job in [] if stopping else running.jobs.values():
            worker.record_failure(job, error, f"No traceback: {error}.\n")
            self.progress.handle("failed", job, error)

    def _listen(self, stopping: bool = False) -> None:
        for pipe in wait(list(self.running), TICK_SECONDS):
            self._receive(pipe, stopping)
        self.progress.refresh()

    def _stop(self) -> None:
        """Ask the workers to checkpoint and leave, and kill any that do not."""
        for running in self.running.values():
            running.process.terminate()
        deadline = time.monotonic() + GRACE_SECONDS
        try:
            while self.running and time.monotonic() < deadline:
                self._listen(stopping=True)
        finally:
            for running in self.running.values():
                running.process.kill()

    def run(self, jobs: list[Job]) -> None:
        self.waiting += order.queue(jobs, self.launcher.stack, self.room - resources.WORKER_BYTES)
        try:
            while (
                self.waiting or len(self.running) > len(self.idle)
            ) and not self.progress.is_over(self.fail_fast):
                self._start_workers()
                self._listen()
        finally:
            self._stop()
