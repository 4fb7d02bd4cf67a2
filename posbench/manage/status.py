"""`posbench status`: what a results folder holds."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console
from rich.filesize import decimal
from rich.text import Text

from posbench import terminal
from posbench.analysis import naming
from posbench.analysis.variants import Key
from posbench.records import TRIALS, published, states
from posbench.records import results as stored
from posbench.records.entries import Entry
from posbench.records.results import Results
from posbench.terminal import printable, say

Names = dict[Entry, tuple[Key, Key]]


def _counts(results: Results, entries: Iterable[Entry]) -> Counter[str]:
    """Of runs. One with several evaluations counts as done only once it has them all."""
    by_run: dict[object, str] = {}
    for entry in entries:
        run = entry.run or (repr(entry.training), entry.seed)
        if by_run.get(run, "done") == "done":
            by_run[run] = states.state(results, entry)
    return Counter(by_run.values())


def show_variants(console: Console, results: Results, names: Names, entries: list[Entry]) -> None:
    by_variant = defaultdict(list)
    for entry in entries:
        trial = " (trial)" if entry.role == "trial" else ""
        by_variant[f"{names[entry][1]}{trial}"].append(entry)
    counts = {variant: _counts(results, own) for variant, own in sorted(by_variant.items())}
    has_deleted = any(each["deleted"] for each in counts.values())
    columns = [state for state in states.STATES if state != "deleted" or has_deleted]
    table = terminal.table()
    table.add_column("variant", overflow="fold")
    for column in columns:
        table.add_column(column, justify="right", no_wrap=True)
    for variant, own in counts.items():
        table.add_row(Text(printable(variant)), *(str(own[state]) for state in columns))
    console.print(table)


def _show_tuning(folder: Path, console: Console) -> None:
    trials = stored.load([folder / TRIALS])
    running = sum(states.is_running(trials, run) for run in trials.folders)
    counts = f"{len(trials.scored())} done, {running} running, {len(trials.failures)} failed"
    say(console, f"Tuning's trials: {counts}.")


def show(place: Path, console: Console) -> None:
    results, folder = stored.load([place]), published.locate(place)
    entries = [entry for entry in results.entries if entry.role != "rescored"]
    names = naming.run_names(entries)
    for name, sweep in results.sweeps.items():
        when = f"  ({sweep.planned_at[:16].replace('T', ' ')} UTC)" if sweep.planned_at else ""
        say(console, shlex.join(["posbench", *sweep.command]) + when, "bold")
        if own := [entry for entry in entries if name in entry.sweeps]:
            tasks = sorted({str(names[entry][0]) for entry in own})
            say(console, f"on {', '.join(tasks)}", wrap=True)
            show_variants(console, results, names, own)
        say(console, "")
    if loose := [entry for entry in entries if not entry.sweeps]:
        say(console, "In no sweep", "bold")
        show_variants(console, results, names, loose)
        say(console, "")
    for problem in results.problems:
        say(console, problem, "yellow")
    if stored.is_sweep(folder / TRIALS):
        _show_tuning(folder, console)
    size = sum(path.lstat().st_size for path in [folder, *folder.rglob("*")] if not path.is_dir())
    say(console, f"{place} takes {decimal(size)} of disk.")
