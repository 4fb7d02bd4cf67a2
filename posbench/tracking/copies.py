"""What a sweep's `wandb/` folder holds of each W&B run: an offline copy, or a mark that it went."""

import shutil
from pathlib import Path


def identity(run: str, evaluation: str) -> str:
    """The W&B run's id, from the digests of the run and of the evaluation."""
    return f"{run}-{evaluation[:6]}"


def logged(folder: Path) -> Path:
    """It has a file for each id whose offline copy is complete."""
    return folder / "wandb" / "logged"


def sent(folder: Path) -> Path:
    """It has a file for each id that went online, which names the project."""
    return folder / "wandb" / "sent"


def delete(folder: Path, run: str, evaluation: str | None = None) -> dict[str, str]:
    """Of one evaluation, or of all the run's. Gives the project of each id that stays online."""
    pattern = identity(run, evaluation or "*")
    for copy in folder.glob(f"wandb/offline-run-*-{pattern}"):
        shutil.rmtree(copy)
    for mark in [*logged(folder).glob(pattern), *logged(folder).glob(f"{pattern}.lock")]:
        mark.unlink(missing_ok=True)
    online = {}
    for mark in sorted(sent(folder).glob(pattern)):
        online[mark.name] = mark.read_text(encoding="utf-8")
        mark.unlink()
    return online
