"""Parse, call, print. Heavy imports happen inside the commands, so that --help is quick."""

import gc
import shlex
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from posbench.errors import BadInput

if TYPE_CHECKING:
    from posbench.sweep.grid import Request
    from posbench.sweep.plan import Plan

EXAMPLES = """\b
Examples:
  posbench run                        the quick comparison, a few minutes
  posbench report                     its tables, figures and page
  posbench run scheme=nope,rope task=copy,sort 'seed=range(5)'
  posbench eval results/quick 'eval.lengths=[40,80]' eval.extension=none,yarn
  posbench show task=addition scheme=rope positions=coupled
  posbench check scheme=mine --config-dir my_conf
"""

app = typer.Typer(
    help="Which positional scheme still works on inputs longer than it was trained on?",
    epilog=EXAMPLES,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[OVERRIDE]...", help="Hydra overrides, such as scheme=nope,rope."),
]
ConfigDir = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="A folder with your own scheme/, task/ or experiment/ files."),
]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a sweep.")]
Jobs = Annotated[
    int | None,
    typer.Option(min=1, max=4096, metavar="N", help="Runs at once; by default one per core."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List the runs, and which are done.")]
FailFast = Annotated[bool, typer.Option("--fail-fast", help="Stop at the first failed run.")]


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"posbench {version('posbench')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def _request(overrides: list[str] | None, config_dir: Path | None) -> "Request":
    from posbench.sweep import grid
    from posbench.sweep.catalog import Catalog

    return grid.read(overrides or [], Catalog(config_dir))


def _carry_out(
    plan: "Plan", request: "Request", command: str, jobs: int | None, dry_run: bool, fail_fast: bool
) -> None:
    from posbench import terminal
    from posbench.sweep import launch
    from posbench.sweep.plan import manifest

    console = terminal.stdout()
    if dry_run:
        launch.dry_run(plan, console)
        return
    words = [command, *request.texts]
    outcome = launch.launch(plan, manifest(plan, request, words), console, jobs, fail_fast)

    from posbench.report import screen

    screen.show_runs(console, [(job.folder, job.evaluation_files()) for job in plan.jobs])
    if outcome.failed or outcome.unfinished:
        counts = f"{outcome.failed} failed and {outcome.unfinished} unfinished"
        terminal.say(console, f"\n{counts}. The same command takes them up again.", "bold")
    terminal.say(console, f"\nNext: posbench report {shlex.quote(str(plan.folder))}")
    raise typer.Exit(1 if outcome.failed else 0)


@app.command()
def run(
    overrides: Overrides = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default results/<experiment>.")
    ] = None,
    jobs: Jobs = None,
    config_dir: ConfigDir = None,
    dry_run: DryRun = False,
    fail_fast: FailFast = False,
) -> None:
    """Train and score a grid of runs, skipping finished ones.

    With no overrides it runs experiment=quick.
    """
    from posbench.sweep import processes

    request = _request(overrides or ["experiment=quick"], config_dir)
    if not dry_run:
        processes.warm_up()

    from posbench.sweep import plan

    made = plan.make(request, out or Path("results", request.name))
    _carry_out(made, request, "run", jobs, dry_run, fail_fast)


@app.command()
def report(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR]...", help="By default the newest sweep under results/."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default report/ in the last folder.")
    ] = None,
    focus: Annotated[
        str | None,
        typer.Option(metavar="VARIANT", help="Compare this one with each of the others."),
    ] = None,
) -> None:
    """Turn runs into verdicts, tables, figures and a page."""
    from posbench import terminal
    from posbench.report import command

    command.report(folders or [], out, focus, terminal.stdout())


@app.command("eval")
def evaluate(
    folder: Folder,
    overrides: Overrides = None,
    attention: Annotated[
        bool, typer.Option("--attention", help="Record what each model attends to.")
    ] = False,
    jobs: Jobs = None,
    config_dir: ConfigDir = None,
    dry_run: DryRun = False,
    fail_fast: FailFast = False,
) -> None:
    """Score saved weights again, without training.

    Earlier scores are kept. scheme=, task=, positions= and seed= choose among the runs.
    """
    from posbench.sweep import processes

    request = _request(overrides, config_dir)
    if not dry_run:
        processes.warm_up()

    from posbench.sweep import rescore

    request.texts.extend(["--attention"] * attention)
    _carry_out(rescore.make(request, folder, attention), request, "eval", jobs, dry_run, fail_fast)


@app.command("list")
def list_choices(config_dir: ConfigDir = None) -> None:
    """List schemes, position ids, tasks, models and experiments."""
    from posbench import terminal
    from posbench.probes import listing
    from posbench.sweep.catalog import Catalog

    listing.show(Catalog(config_dir), terminal.stdout())


@app.command()
def show(overrides: Overrides = None, config_dir: ConfigDir = None) -> None:
    """Show a task's examples and ids, and what a scheme costs."""
    request = _request(overrides, config_dir)

    from posbench import terminal
    from posbench.probes import showing

    showing.show(request, terminal.stdout())


@app.command()
def check(overrides: Overrides = None, config_dir: ConfigDir = None) -> None:
    """Test a scheme or task for faults that spoil a comparison."""
    request = _request(overrides, config_dir)

    from posbench import terminal
    from posbench.probes import checking

    raise typer.Exit(0 if checking.check(request, terminal.stdout()) else 1)


@app.command()
def sync(folder: Folder) -> None:
    """Send finished results to Weights & Biases.

    It goes online unless WANDB_MODE says otherwise, and never sends a run twice.
    """
    from posbench import syncing, terminal

    raise typer.Exit(0 if syncing.sync(folder, terminal.stdout()) else 1)


def _interrupt(*_: Any) -> None:
    # Only the first signal interrupts: a second would cut short the workers' checkpoints.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    print("\nInterrupted. The same command continues where this one stopped.", file=sys.stderr)
    raise KeyboardInterrupt


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    # The imports and a large sweep's records are all long-lived, and collecting is costly here.
    gc.set_threshold(200_000)
    try:
        app(prog_name="posbench")
    except (BadInput, OSError) as error:
        from posbench import terminal

        terminal.say(terminal.stderr(), f"Error: {error}", "red")
        sys.exit(2 if isinstance(error, BadInput) else 1)
