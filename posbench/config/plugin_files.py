"""The files that a plug-in is made of: its code, and the data that it reads."""

import ast
import hashlib
import os
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec, source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

POSBENCH = str(Path(__file__).parents[1]) + os.sep
NOT_USERS = (POSBENCH, sysconfig.get_path("stdlib"), "<", "/proc/", "/sys/", "/dev/", "/etc/")

_known: set[Path] = set()  # every file found so far
_read_on_import: dict[Path, set[Path]] = defaultdict(set)  # by the module that read them
_watches: list[tuple[set[Path], set[Path]]] = []  # the files read, and those written


def is_users(file: object) -> bool:
    """Not posbench's, Python's, an installed package's or the system's."""
    is_installed = {"site-packages", "dist-packages"} & set(str(file).split(os.sep))  # noqa: PTH206
    return not is_installed and not str(file).startswith(NOT_USERS)


def _drop_packages(files: set[str]) -> None:
    packages = {
        name.partition(".")[0]
        for name, module in list(sys.modules.items())
        if name != "__main__" and getattr(module, "__dict__", {}).get("__file__") in files
    }
    for name in list(sys.modules):
        if name.partition(".")[0] in packages:
            del sys.modules[name]


def forget() -> None:
    """Make the next use read these files anew, and import their packages again."""
    if known := {str(path) for path in _known if is_users(path)}:
        _drop_packages(known)
    _known.clear()
    _read_on_import.clear()
    for cached in (text, source_files, content_digest):
        cached.cache_clear()


@cache
def text(path: Path) -> str:
    """Cached, so that a process hashes and runs the same text even if the file is edited."""
    return path.read_text(encoding="utf-8-sig")


def find(module: str, folders: Iterable[Path]) -> Path | None:
    relative = Path(*module.split("."))
    for folder in folders:
        for path in (folder / f"{relative}.py", folder / relative / "__init__.py"):
            if path.is_file():
                return path
    return None


def _folders_on_path(module: str) -> list[Path]:
    """The folders on Python's path that hold this module's top-level package."""
    try:
        spec = find_spec(module.partition(".")[0])
    except (ImportError, ValueError):
        return []
    places = spec and (spec.submodule_search_locations or [spec.origin or ""])
    return [Path(place).parent for place in places or [] if Path(place).is_absolute()]


def _imports(path: Path) -> Iterator[tuple[str, int]]:
    """Each module that the file may import, and the number of dots before its name."""
    for node in ast.walk(ast.parse(text(path))):
        if isinstance(node, ast.Import):
            yield from ((alias.name, 0) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = [node.module] if node.module else []
            yield ".".join(package) or "__init__", node.level
            yield from ((".".join([*package, alias.name]), node.level) for alias in node.names)


def _files_run_by(module: str, folders: list[Path]) -> list[Path]:
    """A module's own file, then the `__init__.py` of each package around it."""
    parts = module.split(".")
    around = (find(".".join(parts[:count]), folders) for count in range(1, len(parts)))
    own = find(module, folders)
    files = [own] if own else []
    return files + [path for path in around if path and text(path).strip()]


@cache
def source_files(module: str, folders: tuple[Path, ...]) -> list[Path]:
    """A plug-in's file, and the user's own files that it imports, wherever they are."""
    package = module.partition(".")[0]
    home = [*folders, *_folders_on_path(package)]
    files = _files_run_by(module, home)
    for path in files:  # grows as imports are found
        for name, dots in _imports(path):
            if dots:
                places = [path.parents[dots - 1]]
            elif name.partition(".")[0] == package:
                places = [path.parent, *home]
            else:
                elsewhere = [] if name.partition(".")[0] == "posbench" else _folders_on_path(name)
                places = [path.parent, *folders, *filter(is_users, elsewhere)]
            for found in _files_run_by(name, places):
                is_empty_package = name == "__init__" and not text(found).strip()
                if found not in files and not is_empty_package:
                    files.append(found)
    _known.update(files)
    return files


def _importer(frame: FrameType | None) -> str | None:
    """The module whose import is running, if posbench started that import."""
    while frame and not frame.f_code.co_filename.startswith(POSBENCH):
        if frame.f_code.co_name == "<module>":
            return frame.f_code.co_filename
        frame = frame.f_back
    return None


def _note_opening(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _watches or isinstance(arguments[0], int):
        return
    path, (read, written) = Path(os.fsdecode(arguments[0])).absolute(), _watches[-1]
    if path.suffix == ".pyc":
        with suppress(ValueError):
            path = Path(source_from_cache(str(path)))
    if not is_users(path):
        return
    importer = _importer(sys._getframe(1))
    if arguments[2] & (os.O_WRONLY | os.O_RDWR):
        written.add(path)
    elif importer is None:
        read.add(path)
    elif is_users(importer):
        _read_on_import[Path(importer)].add(path)
    _known.add(path)


@cache
def _start_listening() -> None:
    sys.addaudithook(_note_opening)


@contextmanager
def watching() -> Iterator[set[Path]]:
    """Afterwards, the set holds the user's files that were read and not written meanwhile."""
    _start_listening()
    read, written = set[Path](), set[Path]()
    _watches.append((read, written))
    try:
        yield read
    finally:
        _watches.pop()
        read -= written


def data_files(sources: list[Path], read: set[Path]) -> list[Path]:
    """The files in `read` and those that `sources` read on import, but for the sources."""
    importers = [*sources, *read]
    found = set(read)
    for path in importers:  # grows, since a module may be imported by a computed name
        new = _read_on_import[path] - found
        found |= new
        importers += new
    return sorted(path for path in found - set(sources) if path.is_file() and path.stat().st_size)


@cache
def content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]
