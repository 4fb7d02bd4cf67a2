"""Which entries a live sweep holds, so that nothing removes them from under it.

A command writes down what it holds beside a lock, which the system releases however the command
ends. Jobs on Slurm outlive their command, so they hold their runs while they are in the queue.
"""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from posbench import records
from posbench.errors import BadInput
from posbench.records import states
from posbench.records.entries import Entry, entries_of
from posbench.records.results import Results

PREFIX = ".hold-"
HELD = "held.json"
SLURM_JOB = ".slurm-job"  # in a run's folder, the id of the last job that was submitted for it


class Hold(BaseModel):
    runs: set[str]
    entries: set[tuple[str, int]]  # by settings and seed, since tuning may not have chosen the run


def editing(folder: Path) -> FileLock:
    """The lock of whoever changes the folder's sweeps, or takes hold of some of its runs."""
    return FileLock(folder / ".edit.lock")


@contextmanager
def holding(folder: Path, sweep: records.Sweep, runs: set[str]) -> Iterator[None]:
    entries = {(entry.settings_digest, entry.seed) for entry in entries_of(sweep)}
    with ExitStack() as until_the_end:
        with editing(folder):
            for killed in set(folder.glob(f"{PREFIX}*")) - set(_live(folder)):
                shutil.rmtree(killed, ignore_errors=True)
            own = folder / f"{PREFIX}{os.urandom(4).hex()}"
            own.mkdir()
            until_the_end.callback(shutil.rmtree, own, ignore_errors=True)
            until_the_end.enter_context(FileLock(own / records.LOCK))
            hold = Hold(runs=runs, entries=entries)
            records.write_bytes(own / HELD, hold.model_dump_json().encode())
        yield


def _live(folder: Path) -> list[Path]:
    return [place for place in folder.glob(f"{PREFIX}*") if states.is_locked(place)]


def slurm_queue() -> set[str] | None:
    """The user's pending and running jobs, or None if the controller does not answer."""
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
    answer = subprocess.run(command, capture_output=True, text=True)
    return None if answer.returncode else set(answer.stdout.split())


def required_slurm_queue() -> set[str]:
    if (queue := slurm_queue()) is None:
        raise BadInput("squeue failed, so it is not known which runs are queued. Try again.")
    return queue


def slurm_job(run_folder: Path) -> str | None:
    path = run_folder / SLURM_JOB
    return path.read_text() if path.exists() else None


def queued(results: Results, entries: Sequence[Entry]) -> set[str]:
    """The ids of the Slurm jobs that are still to work on these entries' runs."""
    folders = (results.folders.get(entry.run or "") for entry in entries)
    jobs = {job for folder in folders if folder and (job := slurm_job(folder))}
    if not jobs or not shutil.which("squeue"):
        return set()
    return jobs & required_slurm_queue()


def held(folder: Path, results: Results, entries: Sequence[Entry]) -> list[Entry]:
    """Those whose run a command is working on, or will. `results` are the folder's."""
    runs: set[str] = set()
    planned: set[tuple[str, int]] = set()
    for place in _live(folder):
        with suppress(FileNotFoundError):  # its command has just ended
            hold = Hold.model_validate_json((place / HELD).read_bytes())
            runs |= hold.runs
            planned |= hold.entries
    listed = {each for each in results.entries if (each.settings_digest, each.seed) in planned}
    runs |= {entry.run for entry in listed if entry.run}
    return [
        entry
        for entry in entries
        if entry in listed or entry.run in runs or states.is_running(results, entry.run)
    ]
