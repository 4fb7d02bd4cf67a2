"""Reading prompts and answers from a CSV, TSV or JSON Lines file. Every cell stays text."""

import json
import re
import unicodedata
from functools import lru_cache
from io import StringIO
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd

from posbench.errors import BadInput
from posbench.validation import MAX_LENGTH

MAX_BYTES = 2**25
COLUMNS = ("prompt", "answer", "length")
JSON_LINES = (".jsonl", ".ndjson", ".json")

Tokens = Literal["words", "characters"]


class Pair(NamedTuple):
    prompt: tuple[str, ...]
    answer: tuple[str, ...]
    length: int


def _delimited(text: str) -> pd.DataFrame:
    """Rows are numbered as a spreadsheet shows them, so the header is usually row 1."""
    lines = text.split("\n")
    skipped = next(number for number, line in enumerate(lines) if line.strip(",;\t "))
    try:
        table = pd.read_csv(
            StringIO(text),
            sep=max(",;\t", key=lines[skipped].count),
            skiprows=skipped,
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        reason = str(error).rpartition("error: ")[2].strip()
        raise BadInput(
            f"{reason}. The header must come first, and a cell with a separator needs quotes."
        ) from None
    table.index += skipped + 1
    return table.iloc[1:].set_axis(table.iloc[0].str.strip().str.lower(), axis=1)


def _json_row(line: str, number: int) -> dict[str, str]:
    try:
        row: Any = json.loads(line, parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise BadInput(f"row {number} is not one JSON object.")
    cells = {}
    for key, value in row.items():
        name = key.strip().lower()
        if name in COLUMNS and isinstance(value, list | dict):
            raise BadInput(f"row {number}: its {name} should be text, with spaces between tokens.")
        cells[name] = json.dumps(value) if isinstance(value, bool) else str(value or "")
    return cells


def _json_lines(text: str) -> pd.DataFrame:
    """Not with `pd.read_json`, which would turn the number 1.50 into 1.5."""
    lines = enumerate(text.split("\n"), 1)
    rows = {number: _json_row(line, number) for number, line in lines if line.strip()}
    return pd.DataFrame(rows.values(), index=rows.keys()).fillna("")


def _own_columns(table: pd.DataFrame) -> pd.DataFrame:
    names = list(table.columns)
    for name in COLUMNS:
        if names.count(name) > 1:
            raise BadInput(f"it has two columns named {name}.")
        if name not in names and name != "length":
            raise BadInput(f"it has no column named {name}. It has: {', '.join(names)[:80]}.")
    return table[[name for name in COLUMNS if name in names]]


def _split(cell: str, tokens: Tokens) -> tuple[str, ...]:
    cell = unicodedata.normalize("NFC", cell)  # macOS may save é as two characters
    if tokens == "words":
        return tuple(cell.split())
    return tuple(f"\\x{ord(each):02x}" if each.isspace() else each for each in cell.strip())


def _pair(row: dict[str, str], tokens: Tokens) -> Pair:
    for name, cell in row.items():
        if not cell.strip():
            raise BadInput(f"has no {name}.")
        if "\n" in cell.strip():  # an unclosed quote swallows the rows after it
            raise BadInput(f"has a line break in its {name}. Is a quote left open?")
    prompt = _split(row["prompt"], tokens)
    length = row.get("length", str(len(prompt))).strip()
    whole = re.fullmatch(r"(\d{1,9})([.,]0*)?", length)
    if not whole or not 1 <= int(whole[1]) <= MAX_LENGTH:
        raise BadInput(
            f"has the length {length[:20]}, not a whole number from 1 to {MAX_LENGTH:,}."
        )
    return Pair(prompt, _split(row["answer"], tokens), int(whole[1]))


@lru_cache(4)
def _pairs(text: str, is_json: bool, tokens: Tokens) -> list[Pair]:
    if not text.strip(",;\t \n"):
        raise BadInput("it is empty.")
    table = _own_columns(_json_lines(text) if is_json else _delimited(text))
    first_rows: dict[tuple[str, ...], tuple[int, Pair]] = {}
    for number, row in table.to_dict("index").items():
        if not "".join(row.values()).strip():
            continue
        try:
            pair = _pair(row, tokens)
        except BadInput as error:
            raise BadInput(f"row {number} {error}") from None
        first_number, first = first_rows.setdefault(pair.prompt, (number, pair))
        if first != pair:
            what = "answers" if first.answer != pair.answer else "lengths"
            raise BadInput(f"rows {first_number} and {number} give one prompt two {what}.")
    if not first_rows:
        raise BadInput("it has no rows below its header.")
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
    try:
        text = file.read_text(encoding="utf-8-sig")
        return _pairs(text, file.suffix.lower() in JSON_LINES, tokens)
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
