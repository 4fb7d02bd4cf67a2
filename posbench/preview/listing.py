"""`posbench list`: everything that can be named, a line each."""

from pathlib import Path

from rich.console import Console

from posbench.config import yaml_files
from posbench.config.catalog import GROUPS, Catalog
from posbench.records import published
from posbench.terminal import say


def show(config_dir: Path | None, config_name: str | None, console: Console) -> None:
    catalog = Catalog(config_dir, config_name)
    for group in GROUPS:
        say(console, f"{group}=", "bold")
        for name, path in sorted(catalog.files(group).items()):
            description = " ".join(str(yaml_files.read(path)[0].get("description") or "").split())
            mark = "(yours) " if catalog.is_users(f"{group}/{name}") else ""
            say(console, f"  {name:19} {mark}{description}".rstrip())
    say(console, "Published results, for `posbench report`:", "bold")
    say(console, "\n".join(f"  {published.PREFIX}{name}" for name in published.names()))
