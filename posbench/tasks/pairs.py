"""Reading prompts and answers from a CSV, TSV, JSON or JSON Lines file. Every cell stays text."""

import csv
import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from io import StringIO
from pathlib import Path
from typing import Any, Literal, NamedTuple

from posbench.errors import BadInput
from posbench.validation import MAX_LENGTH

MAX_BYTES = 2**25
COLUMNS = ("prompt", "answer", "length")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SEPARATORS = ",;\t"
ABOUT_QUOTES = 'Is a quote left open? A cell with a " in it needs quotes, and "" for that one.'

Tokens = Literal["words", "characters"]
Rows = Iterator[tuple[int, dict[str, str]]]  # each row's number, and its cells in COLUMNS


class Pair(NamedTuple):
    prompt: tuple[str, ...]
    answer: tuple[str, ...]
    length: int


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _is_header(cells: list[str]) -> bool:
    return {"prompt", "answer"} <= set(_names(cells))


def _places(names: list[str], number: int) -> dict[str, int]:
    """Where each of COLUMNS is, among the names that this row gives."""
    for name in COLUMNS:
        if names.count(name) > 1:
            raise BadInput(f"row {number} has two columns named {name}.")
        if name not in names and name != "length":
            raise BadInput(
                f"row {number} has no {name}: there is no column named {name} among "
                f"{', '.join(names)[:80]}."
            )
    return {name: names.index(name) for name in COLUMNS if name in names}


def _separator(text: str) -> str:
    """That of the header, which must be the first line with anything in it."""
    lines = text.split("\n")
    filled = ((n, line) for n, line in enumerate(lines, 1) if line.strip(SEPARATORS + " "))
    first_number, first = next(filled)

    def is_header(line: str) -> bool:
        return _is_header(re.split(f'[{SEPARATORS}"]', line))

    if first.strip('" ').lower().startswith("sep="):
        raise BadInput(f"row {first_number} is a spreadsheet's sep= line. Delete it.")
    if not is_header(first) and (header := next((n for n, line in filled if is_header(line)), 0)):
        raise BadInput(
            f"row {first_number} is a title or a comment above the header in row {header}. "
            "Delete what stands above the header."
        )
    return max(SEPARATORS, key=first.count)


def _cells(text: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, numbered as a spreadsheet shows them."""
    separator, number = _separator(text), 0
    csv.field_size_limit(MAX_BYTES)
    reader = csv.reader(StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for number, cells in enumerate(reader, 1):
            # Two stray quotes make one cell of all the rows between them.
            if any("\n" in cell and separator in cell for cell in cells):
                raise BadInput(
                    f"row {number} has a line break and a separator in one cell. {ABOUT_QUOTES}"
                )
            if "".join(cells).strip():
                yield number, cells
    except csv.Error:
        raise BadInput(
            f"row {number + 1} has a line break or a stray quote in a quoted cell. {ABOUT_QUOTES}"
        ) from None


def _delimited(text: str) -> Rows:
    rows = _cells(text)
    number, cells = next(rows, (1, []))
    header = _names(cells)
    places = _places(header, number)
    for number, cells in rows:
        if _names(cells) == header:  # of files that were joined
            continue
        if "".join(cells[len(header) :]).strip():
            raise BadInput(
                f"line {number} has more cells than the header. A cell with a separator needs "
                "quotes."
            )
        if _is_header(cells):
            raise BadInput(f"row {number} is a second header, with other columns than the first.")
        cells += [""] * (len(header) - len(cells))
        row = {name: cells[place] for name, place in places.items()}
        if any("\n" in cell.strip() for cell in row.values()):
            raise BadInput(f"row {number} has a line break in a cell. {ABOUT_QUOTES}")
        if "".join(row.values()).strip():
            yield number, row


def _json(text: str) -> Any:
    """Numbers stay as they are written, and an object is a tuple of its keys and values."""
    return json.loads(
        text, parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=tuple
    )


def _json_values(text: str) -> Iterator[tuple[int, Any]]:
    """The items of one array, or else a value on each line."""
    if text.lstrip().startswith("["):
        try:
            yield from enumerate(_json(text), 1)
        except (ValueError, RecursionError) as error:
            raise BadInput(f"it is not one JSON array. {error}.") from None
        return
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            yield number, _json(line)
        except (ValueError, RecursionError):
            yield number, None


def _json_rows(text: str) -> Rows:
    for number, value in _json_values(text):
        if not isinstance(value, tuple):
            raise BadInput(
                f"row {number} is not one JSON object. Give one on each line, or an array of them."
            )
        row = {}
        for name, place in _places(_names([key for key, _ in value]), number).items():
            cell = value[place][1]
            if isinstance(cell, list | tuple):
                raise BadInput(
                    f"row {number}: its {name} should be text, with spaces between tokens."
                )
            row[name] = json.dumps(cell) if isinstance(cell, bool) else cell or ""
        yield number, row


def _split(cell: str, tokens: Tokens) -> tuple[str, ...]:
    cell = unicodedata.normalize("NFC", cell)  # macOS may save é as two characters
    if tokens == "words":
        return tuple(cell.split())
    return tuple(f"\\x{ord(each):02x}" if each.isspace() else each for each in cell.strip())


def _length(cell: str) -> int:
    if re.fullmatch(r"\d+[.,]\d{3}", cell):  # 1.000 is one, or a thousand
        raise BadInput(f"has the length {cell[:20]}. Write it in digits alone.")
    with suppress(ValueError):
        length = float(cell.replace(",", "."))
        if length.is_integer() and 1 <= length <= MAX_LENGTH:
            return int(length)
    raise BadInput(f"has the length {cell[:20]}, not a whole number from 1 to {MAX_LENGTH:,}.")


def _pair(row: dict[str, str], tokens: Tokens, has_lengths: bool) -> Pair:
    for name in COLUMNS if has_lengths else row:
        if not row.get(name, "").strip():
            raise BadInput(f"has no {name}.")
    prompt = _split(row["prompt"], tokens)
    length = _length(row.get("length", str(len(prompt))).strip())
    return Pair(prompt, _split(row["answer"], tokens), length)


@lru_cache(4)
def _pairs(text: str, is_json: bool, tokens: Tokens) -> list[Pair]:
    if not text.strip(SEPARATORS + " \n"):
        raise BadInput("it is empty.")
    rows = dict(_json_rows(text) if is_json else _delimited(text))
    if not rows:
        raise BadInput("it has no rows of prompts and answers.")
    has_lengths = any("length" in row for row in rows.values())
    first_rows: dict[tuple[str, ...], tuple[int, Pair]] = {}
    for number, row in rows.items():
        try:
            pair = _pair(row, tokens, has_lengths)
        except BadInput as error:
            raise BadInput(f"row {number} {error}") from None
        first_number, first = first_rows.setdefault(pair.prompt, (number, pair))
        if first != pair:
            what = "answers" if first.answer != pair.answer else "lengths"
            raise BadInput(f"rows {first_number} and {number} give one prompt two {what}.")
    return [pair for _, pair in first_rows.values()]


def read(path: str, tokens: Tokens) -> list[Pair]:
    """A row that is there twice counts once."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise BadInput(
            f"task.path={path} {'is not a file' if file.exists() else 'does not exist'}."
        )
    if file.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    text = file.read_text(encoding="utf-8", errors="surrogateescape")
    if "\0" in text:
        raise BadInput(f"{path} is UTF-16 or binary. Save it as CSV or JSON in UTF-8.")
    if other := re.search("[\udc80-\udcff]", text):
        line = text.count("\n", 0, other.start()) + 1
        raise BadInput(f"{path}: line {line} is not UTF-8 text. Save the file in UTF-8.")
    text = text.replace("\ufeff", "")  # files that were joined have a byte-order mark each
    try:
        return _pairs(text, file.suffix.lower() in JSON_SUFFIXES, tokens)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
