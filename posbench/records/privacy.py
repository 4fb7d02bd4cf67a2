"""Keeping this machine's paths, and so its user's name, out of files that get shared.

What a stored path stood for is kept in the user's own cache, outside every results folder.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from posbench.records import write_bytes

Files = dict[str, str]  # a text for each file's name

HIDDEN = ".../"
# The start of a path that leaves the working folder: /, C:\ or ../, but not the // of a URL.
OUTSIDE = re.compile(
    r"(?<![\w.~/\\)\]}<*-])(?<!http:)(?<!https:)(?<!pkg:)(?<!#!)"
    r"(?:/+|[A-Za-z]:[\\/]|(?:\.\.[\\/])+)(?=[\w.])"
)
FOLDERS = re.compile(r"(?:[^\s/\\'\",:]+[\\/])*")
# The first two names of an absolute path, and the start of anyone's home folder.
ABSOLUTE = re.compile(r"(?<![\w.~/)\]}])(?:file://)?((?:/|[A-Za-z]:[\\/]+)[\w.-]+[\\/]+[\w.-]+)")
HOMES = re.compile(r"/(home|Users)/|[A-Za-z]:[\\/]+Users[\\/]")
SYSTEM = ("/bin/", "/dev/", "/etc/", "/proc/", "/sys/", "/usr/")


def cache_folder() -> Path:
    return user_cache_path("posbench")


def _end_of_folders(line: str, path: re.Match[str]) -> int:
    """Where the last name of this path starts. The disk tells where a name with spaces ends."""
    end = path.end()
    for separator in re.finditer(r"[\\/]", line[end : end + 1000]):
        candidate = path.end() + separator.end()
        if not os.path.isdir(line[path.start() : candidate]):  # noqa: PTH112 (it never raises)
            break
        end = candidate
    folders = FOLDERS.match(line, end)
    return folders.end() if folders else end


def _line_without_paths(line: str) -> str:
    kept = ""
    while path := OUTSIDE.search(line):
        end = _end_of_folders(line, path)
        is_path = end > path.end() or ".." in path[0]  # and not a division
        kept += line[: path.start()] + HIDDEN if is_path else line[:end]
        line = line[end:]
    return kept + line


def _without_home(text: str) -> str:
    home = Path.home()
    if home == home.parent:
        return text
    return re.sub(rf"(?<![\w.]){re.escape(str(home))}(?![\w.-])", "~", text)


def without_paths(text: str) -> str:
    """Paths in the working folder become relative, and any other keeps only its last name."""
    working = Path.cwd()
    if working not in Path.home().parents:
        text = re.sub(rf"(?<![\w.]){re.escape(f'{working}{os.sep}')}", "", text)
    return "\n".join(map(_line_without_paths, _without_home(text).split("\n")))


def _holds_private_path(line: str) -> bool:
    """One into a home folder, or one that exists here. Hydra's `/experiment/smoke` is neither."""
    if _without_home(line) != line:
        return True
    paths = [path for path in ABSOLUTE.findall(line) if not path.startswith(SYSTEM)]
    return any(HOMES.match(path) or os.path.exists(path) for path in paths)  # noqa: PTH110


def _kept_and_withheld(
    texts: Files, is_faulty: Callable[[str], bool], why: str
) -> tuple[Files, Files]:
    kept, withheld = {}, {}
    for name, text in texts.items():
        numbered = enumerate(text.split("\n"), 1)
        if number := next((number for number, line in numbered if is_faulty(line)), None):
            withheld[name] = f"line {number}, {why}"
        else:
            kept[name] = text
    return kept, withheld


def shareable_files(texts: Files) -> tuple[Files, Files]:
    """Source is stored as it is, or not at all: the files to store, and why the rest are not."""
    why = "holds a path on your machine. Make it relative or start it with ~"
    return _kept_and_withheld(texts, _holds_private_path, why)


def uncut_files(texts: Files) -> tuple[Files, Files]:
    """Likewise for what format 3 stored, which went through `without_paths`."""
    why = "was cut short by an earlier posbench. Keep the file as it is"
    return _kept_and_withheld(texts, lambda line: HIDDEN in line, why)


def shareable_words(command: list[str]) -> list[str]:
    """Without paths, and without the settings that say whose account or cluster it ran on."""
    kept = [word for word in command if not re.match(r"\+*(wandb|launcher\.account)\b", word, re.I)]
    return list(map(without_paths, kept))


def is_private(value: object) -> bool:
    return isinstance(value, str) and bool(
        re.match(r"[\\/].*[\\/]|[A-Za-z]:[\\/]|\.\.[\\/]", value)
    )


def _note(stored: str) -> Path:
    return cache_folder() / "paths" / re.sub(r"\W", "_", stored)[-200:]


def last_name(path: str) -> str:
    """A file or folder, without the folders around it."""
    return "~" if Path(path) == Path.home() else Path(path).name or "."


def file_names(locations: dict[str, Any]) -> dict[str, str]:
    """What stands for a task's data in names and selectors, such as {"task.path": "a.csv"}."""
    return {f"task.{key}": last_name(str(place)) for key, place in locations.items() if place}


def concealed(path: str, mark: str) -> str:
    """What is stored in place of a path. `mark` tells it from others of the same name."""
    stored = f"{HIDDEN}{last_name(path)}#{mark}"
    with suppress(OSError):  # the user can still give the path again
        write_bytes(_note(stored), os.fsencode(Path(path).absolute()))
    return stored


def revealed(stored: str) -> str:
    """The path that `stored` stands for, if this user's cache knows it."""
    if stored.startswith(HIDDEN) and _note(stored).is_file():
        return os.fsdecode(_note(stored).read_bytes())
    return stored
