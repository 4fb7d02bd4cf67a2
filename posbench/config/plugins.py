"""Finding the class that a `_target_` names: in a file beside the YAML, or in a package."""

import hashlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any

from posbench.config import plugin_files
from posbench.errors import BadInput, unknown

FAILURES = (Exception, SystemExit)  # what a plug-in's code may raise

_added_folders: list[str] = []  # to sys.path, so that a plug-in can import the files beside it


def forget() -> None:
    """Make the next use read plug-ins anew: in a notebook, one is edited between two calls."""
    for cached in (_run_file, load_class):
        cached.cache_clear()
    plugin_files.forget()
    sys.path[:] = [entry for entry in sys.path if entry not in _added_folders]
    _added_folders.clear()
    invalidate_caches()


def place(frames: traceback.StackSummary) -> str:
    """The innermost line of a user's code, if there is one."""
    ours = (str(Path(__file__).parents[1]), sys.prefix, sys.base_prefix, "<")
    frame = next((f for f in reversed(frames) if not f.filename.startswith(ours)), None)
    return f" ({Path(frame.filename).name}, line {frame.lineno})" if frame else ""


def describe(error: BaseException) -> str:
    """An exception from a user's code in one line, with the place that raised it."""
    if isinstance(error, SyntaxError):
        return f"SyntaxError: {error.msg} ({Path(error.filename or '').name}, line {error.lineno})"
    message = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {message}{place(traceback.extract_tb(error.__traceback__))}"


@contextmanager
def no_exit() -> Iterator[None]:
    """A plug-in's `sys.exit(0)` would otherwise pass for the command's success."""
    try:
        yield
    except SystemExit as error:
        if isinstance(error.__context__, BrokenPipeError):  # rich's own exit, as under `| head`
            raise
        raise BadInput(f"A plug-in called sys.exit. {describe(error)}") from error


@cache
def _run_file(name: str, path: Path, folders: tuple[Path, ...]) -> ModuleType:
    # Named by its path, because scheme/mine.py and task/mine.py are different modules.
    module = ModuleType(f"posbench_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    module.__package__ = name if path.name == "__init__.py" else name.rpartition(".")[0]
    sys.modules[module.__name__] = module
    new = [str(folder) for folder in folders if str(folder) not in sys.path]
    _added_folders.extend(new)
    sys.path.extend(new)
    exec(compile(plugin_files.text(path), path, "exec"), vars(module))
    return module


def is_built_in(target: str) -> bool:
    return target.startswith("posbench.")


def _import_plug_in(name: str, path: Path | None, folders: tuple[Path, ...]) -> ModuleType:
    # Cached bytecode is matched by size and whole seconds, so it can outlive a quick edit.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with plugin_files.watching():
            return _run_file(name, path, folders) if path else import_module(name)
    finally:
        sys.dont_write_bytecode = before


@cache
def load_class(target: str, folders: tuple[Path, ...]) -> Any:
    name, _, class_name = target.rpartition(".")
    if name in ("", "__main__"):  # a worker cannot import a script or a notebook
        raise BadInput(f"_target_: {target} should be file.Class, such as mine.{class_name}.")
    path = plugin_files.find(name, folders)
    try:
        module = (
            import_module(name) if is_built_in(target) else _import_plug_in(name, path, folders)
        )
    except Exception as error:  # importing runs the user's code
        is_missing = isinstance(error, ModuleNotFoundError) and name.startswith(error.name or "")
        if is_missing and not path and folders:
            raise BadInput(f"_target_: {target}: no {name}.py in {folders[0]}.") from None
        raise BadInput(f"_target_: {target} cannot be loaded. {describe(error)}") from error
    classes = {key: value for key, value in vars(module).items() if isinstance(value, type)}
    if class_name not in classes:
        raise unknown(f"class in {name}:", class_name, classes)
    return classes[class_name]


def source_files(target: str, folders: tuple[Path, ...]) -> list[Path]:
    """There are none for a built-in, which is known by its behaviour instead."""
    if is_built_in(target):
        return []
    load_class(target, folders)  # which may add to the path
    return plugin_files.source_files(target.rpartition(".")[0], folders)


def source_digest(target: str, folders: tuple[Path, ...]) -> str | None:
    texts = [plugin_files.text(path) for path in source_files(target, folders)]
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:12] if texts else None
