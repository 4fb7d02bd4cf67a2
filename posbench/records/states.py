"""How far an entry has got."""

from pathlib import Path
from typing import Literal, get_args

from filelock import FileLock, Timeout

from posbench.records import LOCK
from posbench.records.entries import Entry
from posbench.records.results import Results

State = Literal["done", "running", "failed", "waiting", "superseded", "deleted"]
STATES: tuple[State, ...] = get_args(State)


def is_locked(folder: Path) -> bool:
    """The system releases a lock when its holder dies."""
    if not (folder / LOCK).exists():
        return False
    try:
        with FileLock(folder / LOCK, blocking=False):
            return False
    except Timeout:
        return True
    except OSError:  # someone else's folder
        return False


def is_running(results: Results, run: str | None) -> bool:
    """A worker holds its run's lock."""
    folder = results.folders.get(run or "")
    return folder is not None and is_locked(folder)


def state(results: Results, entry: Entry) -> State:
    if entry.is_superseded:
        return "superseded"
    if results.result(entry):
        return "done"
    if is_running(results, entry.run):
        return "running"
    if entry.run in results.failures:
        return "failed"
    had_ended = any(results.sweeps[name].has_ended for name in entry.sweeps)
    return "deleted" if had_ended and entry.run not in results.folders else "waiting"
