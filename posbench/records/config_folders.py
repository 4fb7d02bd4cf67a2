"""The config folders that runs were trained from, as far as their results or their pack hold them.

One set of results can need several, since two versions of a plug-in have the same name.
"""

import shlex
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath, PureWindowsPath

from posbench.errors import BadInput
from posbench.records import privacy, published
from posbench.records.results import Results

FIRST = "conf"  # in a pack. The others are conf-2 and so on

Files = dict[str, bytes]  # by their place in a config folder


@dataclass
class ConfigFolder:
    files: Files = field(default_factory=dict)
    runs: list[str] = field(default_factory=list)

    def admits(self, files: Files) -> bool:
        return all(self.files.get(name, content) == content for name, content in files.items())


def name_of(place_in_list: int) -> str:
    return f"{FIRST}-{place_in_list + 1}" if place_in_list else FIRST


def _packed(place: Path, results: Results) -> list[ConfigFolder]:
    """A pack from before format 4 has one, for all its runs."""
    listed = {FIRST: sorted(results.runs)} if results.part is None else results.part.conf
    found = {name: ConfigFolder({}, runs) for name, runs in listed.items()}
    for member, content in published.members(published.locate(place)).items():
        folder, _, name = member.partition("/")
        if ".." in PurePosixPath(name).parts or PureWindowsPath(name).anchor or "\\" in name:
            raise BadInput(f"{place} holds a file named {name}, which lies outside its folder.")
        if folder in found and name:
            found[folder].files[name] = content
    return list(found.values())


def _source(results: Results, run: str) -> tuple[privacy.Files, privacy.Files]:
    """Its Python files, and why any of them is withheld."""
    if (source := results.sources.get(run)) is None:
        return {}, {}
    return (
        privacy.uncut_files(source.files) if source.format < 4 else (source.files, source.withheld)
    )


def _stored(place: Path, results: Results) -> list[ConfigFolder]:
    """The first holds the latest version of each file."""
    current = {entry.run for entry in results.entries if not entry.is_superseded}
    listed = defaultdict(set)
    for entry in results.entries:
        for name in entry.sweeps:
            listed[name].add(entry.run)
    latest = {run: sweep for name, sweep in results.sweeps.items() for run in listed[name]}

    def recency(run: str) -> tuple[bool, str, str]:
        return run in current, latest[run].planned_at if run in latest else "", run

    found: list[ConfigFolder] = []
    for run in sorted(results.runs, key=recency, reverse=True):
        texts, withheld = _source(results, run)
        if sweep := latest.get(run):
            texts, withheld = sweep.files | texts, sweep.withheld | withheld
        if withheld and run in current:
            name, why = min(withheld.items())
            command = shlex.join(["posbench", *(sweep.command if sweep else ["run"])])
            raise BadInput(f"{name}, {why}, and repeat `{command}` for {place}.")
        files = {name: text.encode() for name, text in texts.items()}
        folder = next((each for each in found if each.admits(files)), None)
        if folder is None:
            found.append(folder := ConfigFolder())
        folder.files |= files
        folder.runs.append(run)
    return found


def of(place: Path, results: Results) -> list[ConfigFolder]:
    """`results` is a folder's, or one part of a pack."""
    is_packed = published.is_packed(published.locate(place))
    return _packed(place, results) if is_packed else _stored(place, results)
