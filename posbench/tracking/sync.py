"""`posbench sync`: replay stored records to W&B. Nothing but the records is needed."""

from pathlib import Path

from rich.console import Console

from posbench.errors import BadInput
from posbench.records import published
from posbench.records import results as stored
from posbench.terminal import say
from posbench.tracking import dashboard, workspace


def sync(folder: Path, console: Console) -> bool:
    """Whether everything arrived."""
    results = stored.load([folder])
    for problem in results.problems:
        say(console, problem, "yellow")
    if not (scored := results.scored()):
        raise BadInput(f"{folder} holds no finished run.")
    settings = dashboard.settings_for(results, mode="online")
    if settings.mode == "disabled":
        raise BadInput("WANDB_MODE=disabled leaves nothing to sync to. Unset it.")

    name = published.name_of(folder)
    folder = folder if folder.is_dir() else published.REPORTS / name
    with dashboard.Dashboard(folder, settings, console, or_offline=False) as board:
        pairs = [(run.settings, evaluation.settings) for run, evaluation in scored]
        board.expect(pairs, dashboard.file_names_in(results))
        for run, evaluation in scored:
            board.replay(run, evaluation, results.steps(evaluation))
        board.replay_tuning(results)
        board.save_workspace(name, workspace.of_runs(results))

    arrived = not board.count("warning")
    where = f"project {settings.project}" if settings.mode == "online" else folder / "wandb"
    if arrived or board.count("skipped"):
        counts = f"{board.count('logged')} sent to {where}, {board.count('present')} already there"
        say(console, f"{counts}." if arrived else f"{counts}, {board.count('skipped')} skipped.")
    if not arrived:
        say(console, "Not everything was sent. The same command tries the rest again.", "bold")
    return arrived
