"""`posbench remove`: delete the runs that match some settings, and their entries."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rich.console import Console

from posbench import records
from posbench.errors import BadInput, choose
from posbench.records import flat, naming, published, states
from posbench.records import results as stored
from posbench.records.earlier import EARLIER_VALUES
from posbench.records.entries import Entry, entries_of, with_entries
from posbench.records.flat import Flat
from posbench.records.results import Results
from posbench.terminal import say


def _values(text: str) -> list[Any]:
    """Commas list alternatives, unless they belong to the value. 1e-3 also stands for 0.001."""
    values: list[Any] = [text]
    for part in text.split(","):
        values.append(part.strip().removeprefix(records.RUN_ID))
        with suppress(ValueError):
            values.append(float(part))
    return values


def _selector(typed: Sequence[str], rows: list[Flat]) -> dict[str, list[Any]]:
    if not typed:
        raise BadInput("Name the runs to remove, as in scheme=mine or state=superseded.")
    selector = {}
    for text in typed:
        key, _, value = text.partition("=")
        if not value.strip():
            raise BadInput(f"'{text}' should be SETTING=VALUE, such as scheme=mine.")
        key = choose("setting", key, {*flat.all_keys(rows), *EARLIER_VALUES})
        if key in selector:
            raise BadInput(f"{key} is given twice. List its values with commas.")
        selector[key] = _values(value)
    return selector


def _matching(results: Results, typed: Sequence[str]) -> dict[Entry, str]:
    """Each with its label."""
    names = naming.run_names(results.entries)
    rows = {
        entry: entry.row
        | {"run": entry.run, "variant": str(variant), "state": states.state(results, entry)}
        for entry, (_, variant) in names.items()
    }
    selector = _selector(typed, list(rows.values()))
    return {
        entry: f"{rows[entry]['state']:11}{task} / {variant} / seed {entry.seed}"
        for entry, (task, variant) in names.items()
        if flat.matches(rows[entry], selector)
    }


def _rewrite_sweeps(folder: Path, results: Results, removed: Sequence[Entry]) -> None:
    """In today's format. A sweep that is left with no entry goes too."""
    gone = {(e.settings_digest, e.seed, run) for e in removed for run in (e.run, None)}
    readable = [path for path in folder.glob("sweeps/*.json") if records.read_if_whole(path)]
    kept = set()
    for sweep in results.sweeps.values():
        entries = [e for e in entries_of(sweep) if (e.settings_digest, e.seed, e.run) not in gone]
        if entries or not sweep.entries:
            rest = with_entries(sweep, entries)
            records.write(folder / "sweeps", rest)
            kept.add(rest.file_name)
    for path in readable:
        if path.name not in kept:
            path.unlink()


def _delete_files(results: Results, removed: Sequence[Entry]) -> None:
    """A run stays as long as some entry has it, and so does an evaluation."""
    kept = set(results.entries) - set(removed)
    runs, evaluations = {e.run for e in kept}, {(e.run, e.evaluation) for e in kept}
    for entry in removed:
        folder = results.folders.get(entry.run or "")
        if folder is None or not folder.exists():
            continue
        if entry.run not in runs:
            shutil.rmtree(folder)
        elif (entry.run, entry.evaluation) not in evaluations:
            (folder / f"eval-{entry.evaluation}.json").unlink(missing_ok=True)


def remove(
    folder: Path, typed: Sequence[str], confirm: Callable[[str], bool], console: Console
) -> bool:
    """Whether they were removed."""
    if published.outputs(folder):
        raise BadInput(f"{folder} is a pack or a published sweep, which is never changed.")
    results = stored.load([folder])
    if results.problems:
        raise BadInput(f"Nothing was removed. {results.problems[0]} Mend or delete it first.")
    matching = _matching(results, typed)
    if not matching:
        raise BadInput(f"No run in {folder} has {' '.join(typed)}. `posbench status` lists them.")
    staying = {entry.run for entry in results.entries if entry not in matching}
    lines = [
        f"{label} (only this entry; its run stays)" if entry.run and entry.run in staying else label
        for entry, label in matching.items()
    ]
    say(console, "\n".join(sorted(set(lines))))
    count = len(set(lines))
    if not confirm(f"Remove {'this run' if count == 1 else f'these {count} runs'} for good?"):
        return False
    if any(states.is_running(results, entry.run) for entry in matching):
        raise BadInput("Some of these are running. Stop their sweep first.")
    _rewrite_sweeps(folder, results, list(matching))
    _delete_files(results, list(matching))
    say(console, f"Removed {count} from {folder}.")
    return True
