"""Writing records to files, and reading them back."""

import json
import os
import re
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from posbench.errors import BadInput
from posbench.records.base import FORMAT, digest
from posbench.records.evaluation import Attention, Evaluation, History
from posbench.records.run import Failure, Run, Source
from posbench.records.sweep import Part, Sweep

Record = Run | Evaluation | History | Attention | Failure | Source | Sweep | Part
_RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="kind")])


class Damaged(Exception):
    pass


class TooNew(BadInput):
    pass


def run_folder(sweep: Path, settings: dict[str, Any]) -> Path:
    names = [settings["task"]["_name_"], settings["scheme"]["_name_"]]
    slug = "-".join(re.sub(r"[^a-z0-9_]+", "_", name.lower())[:24] for name in names)
    return sweep / "runs" / f"{slug}-s{settings['seed']}-{digest(settings)}"


def require_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise BadInput(f"Cannot write to {folder}: {reason}. Choose another folder.") from None


def write_bytes(path: Path, content: bytes) -> None:
    """The file appears whole or not at all, also after a crash or on a full disk."""
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:  # which names no file, or the partial one
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def set_aside(path: Path) -> None:
    """A record that no longer holds is kept, under a name that nothing reads."""
    names = (path.with_suffix(f".{n}.replaced" if n > 1 else ".replaced") for n in count(1))
    path.replace(next(name for name in names if not name.exists()))


def write(folder: Path, record: Record) -> None:
    write_bytes(folder / record.file_name, record.model_dump_json().encode() + b"\n")


def parse(content: bytes, where: str) -> Record:
    try:
        values = json.loads(content)
    except ValueError:
        raise Damaged(f"{where} is damaged: it is not complete JSON.") from None
    version = values.get("format") if isinstance(values, dict) else None
    if not isinstance(version, int):
        raise Damaged(f"{where} is damaged: it has no format version.")
    if version > FORMAT:
        raise TooNew(
            f"{where} has record format {version}, newer than this posbench's {FORMAT}. "
            "Upgrade posbench to read it."
        )
    try:
        return _RECORD.validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        field_name = ".".join(map(str, first["loc"][1:]))
        reason = f"{field_name} {first['msg'].removeprefix('Value error, ')}".strip()
        raise Damaged(f"{where} is damaged: {reason}.") from None


def read_if_whole(path: Path) -> Any:
    """The record, or None if it is missing or damaged and so has to be made again."""
    try:
        return parse(path.read_bytes(), str(path))
    except (OSError, Damaged):
        return None
