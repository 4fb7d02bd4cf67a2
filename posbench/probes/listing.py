"""`posbench list`: everything that can be named, a line each."""

from rich.console import Console

from posbench.sweep.catalog import Catalog
from posbench.terminal import say


def show(catalog: Catalog, console: Console) -> None:
    for group, files in catalog.files.items():
        say(console, f"{group}=", "bold")
        for name in sorted(files):
            description = " ".join(catalog.description(group, name).split())
            mark = "(yours) " if catalog.is_users(group, name) else ""
            say(console, f"  {name:19} {mark}{description}".rstrip())
