"""A corpus of text files, and its split into a part to train on and a part to hold out."""

import hashlib
import os
import sysconfig
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property, lru_cache
from importlib import metadata
from itertools import accumulate
from pathlib import Path

from posbench.errors import BadInput
from posbench.tasks import repeats

MAX_BYTES = 2**30
HELD_OUT = 10  # one part in this many
IN_BULK = 0.05  # the share of the held-out text that may repeat the training text
MARKED_BYTES = 64  # of a line
# Left out of the standard library because they differ between installations of one Python.
NOT_LIBRARY = ("site-packages", "dist-packages", "test", "tests", "idle*", "config-*", "_syscon*")
# What posbench writes: in a results folder, beside those, and in an unzipped pack.
RECORDS = (f"sweeps/{'[0-9a-f]' * 12}*.json", f"runs/*-{'[0-9a-f]' * 12}")
LOGS = ("wandb", "slurm")
PACK_CHECKSUM, PACKED = "records.sha256", ("records.jsonl", "conf")
REPORT_LISTING = ".written"  # each line starts with a file's name and a tab

PINNED_PACKAGE = "fissix"  # a copy of CPython's lib2to3, under the PSF licence

Documents = tuple[bytes, ...]


def _written_by_posbench(folder: Path) -> set[Path]:
    """Not the whole folder: `--out` may name one that has the user's text too."""
    found = {path for pattern in RECORDS for path in folder.glob(pattern)}
    if (listing := folder / REPORT_LISTING).is_file():
        lines = listing.read_text(errors="replace").splitlines()
        found.update(folder / line.partition("\t")[0] for line in lines)
    if found:
        found.update(folder / name for name in LOGS)
    if (folder / PACK_CHECKSUM).is_file():
        found.update(folder / name for name in (PACK_CHECKSUM, *PACKED))
    return found


def _walk(
    folder: Path, pattern: str, excluded: tuple[str, ...], skipped: set[Path]
) -> Iterator[Path]:
    """Links are followed, except back to a folder above."""
    real = folder.resolve()
    if real in skipped:
        return
    skipped = skipped | {real} | _written_by_posbench(real)
    for path in folder.iterdir():
        is_excluded = any(fnmatch(path.name, rule) for rule in (".*", "__pycache__", *excluded))
        if is_excluded or real / path.name in skipped:
            continue
        if path.is_dir():
            yield from _walk(path, pattern, excluded, skipped)
        elif not path.exists():
            raise BadInput(f"{path} is a link to {path.readlink()}, which does not exist.")
        elif path.is_file() and fnmatch(path.name.lower(), pattern.lower()):
            yield path


def _files(path: str | None, pattern: str) -> list[Path]:
    if path is None:
        library = _walk(Path(sysconfig.get_path("stdlib")), pattern, NOT_LIBRARY, set())
        return [file for file in library if file.suffix == ".py"]
    if not path.strip():
        raise BadInput("task.path is empty. Name a file or a folder.")
    root = Path(path).expanduser()
    if not root.exists():
        raise BadInput(f"task.path={path} does not exist.")
    return list(_walk(root, pattern, (), set())) if root.is_dir() else [root]


def _read(path: Path) -> bytes:
    """A file's bytes without a byte-order mark and with LF line ends."""
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise BadInput(
            f"{path} is binary or UTF-16. Save it as UTF-8, or pick files with task.pattern."
        )
    return text.encode(errors="surrogateescape")


@lru_cache(4)
def _read_all(files: tuple[Path, ...], sizes_and_times: object) -> Documents:
    """An edit changes `sizes_and_times`, and so the files are read again."""
    return tuple(document for document in dict.fromkeys(map(_read, files)) if document.strip())


def pinned() -> Documents:
    """The same bytes on every machine: the Python files of one release of one package.

    They are read as text and never imported.
    """
    package = metadata.distribution(PINNED_PACKAGE)
    folder = Path(str(package.locate_file(PINNED_PACKAGE)))
    return _documents(_walk(folder, "*.py", ("tests",), set()))


def read(path: str | None, pattern: str) -> Documents:
    return _documents(_files(path, pattern))


def _documents(paths: Iterable[Path]) -> Documents:
    files = sorted(paths, key=Path.as_posix)
    sizes_and_times = tuple((state.st_size, state.st_mtime_ns) for state in map(os.stat, files))
    if sum(size for size, _ in sizes_and_times) > MAX_BYTES:
        raise BadInput(f"task.path holds more than the limit of {MAX_BYTES:,} bytes.")
    return _read_all(tuple(map(Path.absolute, files)), sizes_and_times)


def _mark(line: bytes) -> str:
    return hashlib.sha256(line[:MARKED_BYTES]).hexdigest()[:12]


def _is_marked(document: bytes, marks: Collection[str]) -> bool:
    return any(_mark(line) in marks for line in document.splitlines())


@dataclass(frozen=True)
class Split:
    train: bytes
    held_out: bytes
    # A document that the cut runs through is in both of these.
    train_documents: Documents
    held_out_documents: Documents

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.train + b"\0" + self.held_out).hexdigest()[:12]

    def marks(self) -> list[str]:
        """What each training document is known by, even after a new name or a small edit.

        It is the digest of its longest line, but for lines that other documents have too, such
        as a licence's.
        """
        documents = {*self.train_documents, *self.held_out_documents}
        counts = Counter(
            start for each in documents for start in {s[:MARKED_BYTES] for s in each.splitlines()}
        )

        def distinctness(line: bytes) -> tuple[bool, int]:
            return counts[line[:MARKED_BYTES]] == 1, len(line)

        longest = (max(each.splitlines(), key=distinctness) for each in self.train_documents)
        return sorted(set(map(_mark, longest)))


def _cut(documents: Documents, held_out_bytes: int) -> Split:
    """The end of the text is held out."""
    text = b"\n".join(documents)
    cut = len(text) - held_out_bytes
    ends = accumulate(len(document) + 1 for document in documents)
    placed = list(zip(documents, ends, strict=True))
    before = tuple(document for document, end in placed if end - len(document) <= cut)
    after = tuple(document for document, end in placed if end - 1 > cut)
    return Split(text[:cut], text[cut:], before, after)


def _size(documents: Documents) -> int:
    return len(b"\n".join(documents))


def _every_tenth(documents: Documents) -> Split:
    """Every tenth document is held out. Of fewer than ten, the last tenth of the text is."""
    if len(documents) < HELD_OUT:
        return _cut(documents, _size(documents) // HELD_OUT)
    held_out = documents[HELD_OUT - 1 :: HELD_OUT]
    train = tuple(each for number, each in enumerate(documents, 1) if number % HELD_OUT)
    return Split(b"\n".join(train), b"\n".join(held_out), train, held_out)


def _without_repeats(documents: Documents) -> Documents:
    return tuple(document for document in repeats.removed(documents) if document.strip())


@lru_cache(4)
def split(documents: Documents) -> Split:
    """If the held-out text would repeat the training text, each passage is kept only once."""
    usual = _every_tenth(documents)
    if repeats.share(usual.held_out, usual.train) <= IN_BULK:
        return usual
    return _every_tenth(_without_repeats(documents))


def validation_split(whole: Split) -> Split:
    """The training part alone, split in the same way."""
    was_cut = b"\n".join(whole.train_documents) != whole.train
    return split((whole.train,) if was_cut else whole.train_documents)


def split_avoiding(documents: Documents, marks: Collection[str]) -> Split:
    """The usual split, unless that would hold out a marked document or the text of one.

    Then the end of the unmarked text is held out: a tenth of the corpus, or half of that text if
    this is less.
    """
    usual = split(documents)
    marked = tuple(each for each in documents if _is_marked(each, marks))
    holds_out_marked = any(_is_marked(each, marks) for each in usual.held_out_documents)
    if not holds_out_marked and repeats.share(usual.held_out, b"\n".join(marked)) <= IN_BULK:
        return usual
    others = tuple(each for each in documents if each not in marked)
    unmarked = tuple(filter(bytes.strip, repeats.removed(marked + others)[len(marked) :]))
    if not unmarked:
        raise BadInput(
            "the text has changed since the parent run, which trained on some of every file, so "
            "none can be held out. Put new text in a file of its own."
        )
    return _cut(marked + unmarked, min(_size(documents) // HELD_OUT, _size(unmarked) // 2))
