"""Where packed sweeps lie: in a zip file, or published, in a clone and in an installed package."""

import zipfile
import zlib
from pathlib import Path

from posbench.errors import BadInput, choose
from posbench.records import PACKED

PREFIX = "published:"
COMPRESSED = f"{PACKED}.gz"  # as the package ships them
ZIP = ".zip"
MAX_UNZIPPED = 2**28
REPORTS = Path("results", "reports")

_PACKAGE = Path(__file__).resolve().parents[1]
_SHIPPED = _PACKAGE / "_data" / "published"
ROOT = _SHIPPED if _SHIPPED.is_dir() else _PACKAGE.parent / "results" / "published"


def is_zip(place: Path) -> bool:
    return place.suffix.lower() == ZIP and place.is_file()


def is_packed(place: Path) -> bool:
    return is_zip(place) or any((place / name).is_file() for name in (PACKED, COMPRESSED))


def members(place: Path) -> dict[str, bytes]:
    """The files of a pack, zipped or not, by name."""
    if not is_zip(place):
        files = (
            path for path in sorted(place.rglob("*")) if path.is_file() and not path.is_symlink()
        )
        return {path.relative_to(place).as_posix(): path.read_bytes() for path in files}
    try:
        with zipfile.ZipFile(place) as archive:
            if PACKED not in archive.namelist():
                raise BadInput(f"{place} was not made by `posbench pack`. Unzip it first.")
            if sum(each.file_size for each in archive.infolist()) > MAX_UNZIPPED:
                raise BadInput(f"{place} holds more than the limit of {MAX_UNZIPPED // 2**20} MiB.")
            names = (each.filename for each in archive.infolist() if not each.is_dir())
            return {name: archive.read(name) for name in names}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise BadInput(f"{place} cannot be unzipped: {error}.") from None


def names() -> list[str]:
    return sorted(folder.name for folder in ROOT.glob("*") if is_packed(folder))


def is_named(place: Path) -> bool:
    """Whether it is `published:NAME`, and not a folder that happens to be called so."""
    return str(place).lower().startswith(PREFIX) and not place.exists()


def locate(place: Path) -> Path:
    if not is_named(place):
        return place
    return ROOT / choose("published sweep", str(place)[len(PREFIX) :], names())


def as_typed(place: Path) -> str:
    """As a command should name it."""
    folder = locate(place).resolve()
    return PREFIX + folder.name if folder.parent == ROOT else str(place)


def name_of(place: Path) -> str:
    folder = locate(place).resolve()
    return folder.stem if is_zip(folder) else folder.name


def outputs(place: Path) -> Path | None:
    """Where what is made from a published sweep goes, since its own folder is never written to."""
    return REPORTS / name_of(place) if is_packed(locate(place)) else None
