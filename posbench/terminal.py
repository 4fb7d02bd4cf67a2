"""Writing to the terminal. Names that users chose are printed as text, never as markup."""

import re

from rich.console import Console
from rich.text import Text

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def stdout() -> Console:
    return Console(highlight=False, markup=False, emoji=False)


def stderr() -> Console:
    return Console(stderr=True, highlight=False, markup=False, emoji=False)


def printable(text: object) -> str:
    return CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", str(text))


def say(console: Console, text: object, style: str = "", wrap: bool = False) -> None:
    """Unwrapped by default, so that a path or a command can be copied whole."""
    console.print(Text(printable(text), style), soft_wrap=not wrap)
