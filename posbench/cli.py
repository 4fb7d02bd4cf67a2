"""Parse, call the API, print. Heavy imports happen inside the calls, so that --help is quick."""

import atexit
import gc
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from posbench import api, terminal
from posbench.errors import BadInput, RunsFailed

EXAMPLES = """\b
Examples:
  posbench run                        the quick comparison, a few minutes
  posbench report                     its tables, figures and page
  posbench status results             what is done, running and failed
  posbench report published:nope      a published sweep, with no training
  posbench run scheme=nope,rope task=copy,sort 'seed=range(5)'
  posbench eval results/quick 'eval.lengths=[40,80]' eval.extension=none,yarn
  posbench show task=addition scheme=rope positions=coupled
  posbench check scheme=mine --config-dir my_conf
  posbench run task=file task.path=pairs.csv scheme=nope,rope
  posbench pack results/quick --out entry.zip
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


def _folder(typed: str) -> Path:
    if not str(typed).strip():  # as an unset shell variable gives; a Path would mean "."
        raise typer.BadParameter("the folder's name is empty.")
    return Path(typed)


Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[OVERRIDE]...", help="Hydra overrides, such as scheme=nope,rope."),
]
ConfigDir = Annotated[
    Path | None,
    typer.Option(
        "--config-dir",
        "-cd",
        metavar="DIR",
        parser=_folder,
        help="A folder with your own YAML files.",
    ),
]
ConfigName = Annotated[
    str | None,
    typer.Option("--config-name", "-cn", metavar="NAME", help="The primary config in that folder."),
]
Folder = Annotated[
    Path, typer.Argument(metavar="DIR", parser=_folder, help="The folder of a sweep.")
]
Jobs = Annotated[
    int | None,
    typer.Option(
        min=1, max=api.MOST_JOBS, metavar="N", help="Runs at once; by default one per core."
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List the runs, and estimate the time.")]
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


@app.command()
def run(
    overrides: Overrides = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", parser=_folder, help="By default results/<experiment>."),
    ] = None,
    jobs: Jobs = None,
    config_dir: ConfigDir = None,
    config_name: ConfigName = None,
    dry_run: DryRun = False,
    fail_fast: FailFast = False,
    reuse: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Skip the tuning and the runs that these results hold."),
    ] = None,
    cfg: Annotated[
        str | None, typer.Option("--cfg", "-c", metavar="job", help="Only print the config.")
    ] = None,
    resolve: Annotated[bool, typer.Option("--resolve", help="With --cfg, fill in ${...}.")] = False,
    _: Annotated[
        bool, typer.Option("--multirun", "-m", help="Ignored: sweeps need no -m.")
    ] = False,
) -> None:
    """Train and score a grid of runs, skipping finished ones.

    With no overrides it runs experiment=quick.
    """
    if cfg == "job":
        typer.echo(api.config_text(overrides or [], config_dir, config_name, resolve), nl=False)
    elif cfg or resolve:
        raise BadInput(f"--cfg {cfg} does not apply: use --cfg job." if cfg else "Add --cfg job.")
    else:
        api.run(
            overrides or [],
            out,
            jobs,
            config_dir=config_dir,
            config_name=config_name,
            dry_run=dry_run,
            fail_fast=fail_fast,
            reuse=reuse or [],
        )


@app.command()
def report(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[DIR]...",
            help="Folders, packs or published:NAME. By default the newest sweep in results/.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", parser=_folder, help="By default report/ in the last folder."),
    ] = None,
    focus: Annotated[
        str | None,
        typer.Option(metavar="VARIANT", help="Compare this one with each of the others."),
    ] = None,
    schemes: Annotated[
        list[str] | None,
        typer.Option("--scheme", "--schemes", metavar="NAMES", help="Only these: nope,rope."),
    ] = None,
    tasks: Annotated[
        list[str] | None,
        typer.Option("--task", "--tasks", metavar="NAMES", help="Only these: copy,sort."),
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="Print every table, draw every figure.")
    ] = False,
    superseded: Annotated[bool, typer.Option("--all", help="Include superseded runs.")] = False,
    by: Annotated[
        str, typer.Option(metavar="MEASURE", help="Rank by score or token_accuracy.")
    ] = "score",
) -> None:
    """Turn runs into verdicts, tables, figures and a page."""
    choice: Any = {"schemes": schemes or [], "tasks": tasks or [], "superseded": superseded}
    api.report(folders or [], out, focus, full=full, by=by, **choice)


@app.command()
def status(
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DIR]",
            parser=_folder,
            help="A sweep's folder, or one above several. By default the newest sweep.",
        ),
    ] = None,
) -> None:
    """List a folder's sweeps, and how far their runs have got."""
    api.status(folder)


@app.command()
def remove(
    folder: Folder,
    settings: Annotated[
        list[str],
        typer.Argument(metavar="SETTING=VALUE...", help="Such as scheme=mine or state=superseded."),
    ],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Delete the matching runs and their entries, after asking."""
    if not api.remove(folder, settings, yes):
        typer.echo("\nNothing was removed. To remove them without the question, add --yes.")
        raise typer.Exit(1)


@app.command()
def pack(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", parser=_folder, help="Folders or packs.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.zip", parser=_folder, help="By default named after DIR."),
    ] = None,
) -> None:
    """Put records, experiment and plug-ins into one file to share."""
    api.pack(folders, out)


@app.command()
def verify(
    file: Annotated[Path, typer.Argument(metavar="FILE.zip", parser=_folder, help="A pack.")],
    runs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Train only the best run and N at random."),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="GAP", help="Accept mean scores this far off, as on another CPU."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Run its code without asking.")] = False,
    config_dir: ConfigDir = None,
    task_path: Annotated[
        Path | None,
        typer.Option(metavar="PATH", parser=_folder, help="The data that its runs read."),
    ] = None,
) -> None:
    """Train a pack's runs again, and compare their scores.

    It lists the pack's plug-ins, and asks before it runs them.
    """
    agrees = api.verify(
        file, runs, yes, config_dir=config_dir, task_path=task_path, tolerance=tolerance
    )
    raise typer.Exit(0 if agrees else 1)


@app.command("eval")
def evaluate(
    folder: Folder,
    overrides: Overrides = None,
    attention: Annotated[
        bool, typer.Option("--attention", help="Record what each model attends to.")
    ] = False,
    jobs: Jobs = None,
    config_dir: ConfigDir = None,
    config_name: ConfigName = None,
    dry_run: DryRun = False,
    fail_fast: FailFast = False,
) -> None:
    """Score saved weights again, without training.

    Unnamed settings stay as the sweep had them, and its own scores are kept.
    scheme=, task=, positions= and seed= choose among the runs.
    """
    api.evaluate(
        folder,
        overrides or [],
        jobs,
        attention=attention,
        config_dir=config_dir,
        config_name=config_name,
        dry_run=dry_run,
        fail_fast=fail_fast,
    )


@app.command("list")
def list_choices(config_dir: ConfigDir = None, config_name: ConfigName = None) -> None:
    """List schemes, position ids, tasks, models and experiments."""
    from posbench.preview import listing

    listing.show(config_dir, config_name, terminal.stdout())


@app.command()
def show(
    overrides: Overrides = None, config_dir: ConfigDir = None, config_name: ConfigName = None
) -> None:
    """Show a task's examples and ids, and what a scheme costs."""
    api.show(overrides or [], config_dir, config_name)


@app.command()
def check(
    overrides: Overrides = None, config_dir: ConfigDir = None, config_name: ConfigName = None
) -> None:
    """Test a scheme or task for faults that spoil a comparison.

    With device=cuda, it also compares a step of every scheme on the GPU with the CPU's.
    """
    raise typer.Exit(0 if api.check(overrides or [], config_dir, config_name) else 1)


@app.command()
def sync(folder: Folder) -> None:
    """Send finished results to Weights & Biases.

    It goes online unless WANDB_MODE says otherwise, and never sends a run twice.
    """
    raise typer.Exit(0 if api.sync(folder) else 1)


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
    atexit.register(gc.freeze)
    try:
        app(prog_name="posbench")
    except RunsFailed:
        sys.exit(1)
    except (BadInput, OSError) as error:
        terminal.say(terminal.stderr(), f"Error: {error}", "red")
        sys.exit(2 if isinstance(error, BadInput) else 1)
