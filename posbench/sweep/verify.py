"""`posbench verify`: train a sample of someone's runs again, and compare."""

import random
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

from posbench import records
from posbench.analysis import reruns
from posbench.analysis.reruns import Rerun, Result
from posbench.config import plugins, request
from posbench.config.components import BASES
from posbench.config.settings import EvalSettings
from posbench.config.yaml_files import Values
from posbench.errors import BadInput, NotApplicable
from posbench.records import flat, packs, results
from posbench.records.entries import actual_settings
from posbench.records.measures import measure
from posbench.records.results import Results
from posbench.sweep import launch, rebuild
from posbench.sweep.plan import Plan
from posbench.terminal import say
from posbench.training.job import Job


def _current(found: Results) -> dict[str, list[Result]]:
    """Each run's results, but for superseded ones."""
    current = {entry.run for entry in found.entries if not entry.is_superseded}
    by_run = defaultdict(list)
    for run, evaluation in found.scored():
        if run.run in current:
            by_run[run.run].append((run, evaluation))
    return by_run


def _edits(place: Path, found: Results) -> list[str]:
    """What shows without training that the records were changed."""
    edits = list(found.problems)
    if packs.was_edited(place):
        edits.append("The records were edited after they were packed.")
    for entry in found.entries:
        if result := found.result(entry):
            actual, listed = actual_settings(*result), entry.settings
            for key in (key for key in flat.BUDGET if listed.get(key) != actual.get(key)):
                edits.append(f"Run {entry.run} is listed with another {key} than it had.")
    return edits


def _unpack_plug_ins(place: Path, folder: Path) -> list[Path]:
    """Runs are rebuilt from their records, so the experiment's own files are not needed."""
    paths = []
    for name, content in packs.config_files(place).items():
        is_component = "/" in name and name.lower().startswith(tuple(BASES))
        if name.endswith(".py") or (is_component and name.lower().endswith((".yaml", ".yml"))):
            records.write_bytes(folder / name, content)
            paths.append(folder / name)
    return paths


def _job(plan: Plan, stored: list[Result], moved: Values) -> Job:
    run = stored[0][0]
    if run.parent:
        raise NotApplicable("it continues another run, whose weights are not packed")
    job = rebuild.untrained(run, plan.folder, moved, plan.checker)
    wanted = (EvalSettings.parse(evaluation.settings, "eval") for _, evaluation in stored)
    job.evaluations = [plan.checker.evaluation(job, each) for each in wanted]
    plan.require_memory(job)
    return job


def _sample(jobs: dict[Job, list[Result]], count: int) -> list[Job]:
    """The best score, where an edit would gain most, and others that no sender can foresee."""
    shuffled = random.SystemRandom().sample(list(jobs), len(jobs))
    best = max(shuffled, key=lambda job: max(measure(*each)["score"] or 0 for each in jobs[job]))
    return list(dict.fromkeys([best, *shuffled]))[:count]


def _compared(job: Job, stored: list[Result], console: Console) -> Rerun | None:
    """None if it failed. Of several evaluations, the one that differs most."""
    if len(again := job.scored()) < len(stored):
        say(console, f"failed   {job.label}", "red")
        return None
    found = max(map(reruns.compare, stored, again), key=lambda each: len(each.differs_in))
    scores = f"{job.label}: {found.stored:.3f} stored, {found.again:.3f} here"
    if found.differs_in:
        say(console, f"differs  {scores}; in its {', '.join(found.differs_in)}", "red")
    else:
        how = "exactly" if found.is_identical else "within another CPU's rounding"
        say(console, f"agrees   {scores}, {how}")
    return found


@plugins.no_exit()
def _train_again(
    stored: dict[str, list[Result]], count: int, plan: Plan, moved: Values, console: Console
) -> bool:
    jobs = {}
    for own in stored.values():
        names = (own[0][0].settings[group]["_name_"] for group in ("scheme", "task"))
        with plan.skipping(" on ".join(names)):
            jobs[_job(plan, own, moved)] = own
    if not jobs:
        raise BadInput(f"No run can be trained again: {next(iter(plan.skipped))}.")
    sample = _sample(jobs, count)
    launch.launch(plan.finish(sample), console, workers=None, fail_fast=False)
    say(console, "")
    found = [each for job in sample if (each := _compared(job, jobs[job], console))]
    agreeing = sum(not each.differs_in for each in found)
    say(console, f"\n{agreeing} of {len(sample)} runs agree, out of {len(stored)} in all.", "bold")
    if is_biased := reruns.is_biased(found):
        say(console, "Not verified, since the scores lean one way more than rounding does.", "red")
    if plan.skipped:
        say(console, "Not verified, since the skipped runs cannot be trained again.", "red")
    return agreeing == len(sample) and not is_biased and not plan.skipped


def verify(
    place: Path,
    count: int,
    config_dir: Path | None,
    moved: Values,
    confirm: Callable[[str], bool],
    console: Console,
) -> bool:
    """With a `config_dir`, its plug-ins run in place of the packed ones."""
    found = results.load([place])
    if edits := _edits(place, found):
        say(console, "\n".join(["Not verified.", *edits[:3]]), "red")
        return False
    if not (stored := _current(found)):
        raise BadInput(f"No finished run in {place}.")
    with TemporaryDirectory(prefix="posbench-verify-") as scratch:
        if not config_dir and (paths := _unpack_plug_ins(place, Path(scratch, "conf"))):
            say(console, "This runs the sender's code with all your rights. Read it first:", "bold")
            say(console, "\n".join(f"  {path}" for path in paths))
            if not confirm("Run it?"):
                say(console, "\nNothing was run. To run it without the question, add --yes.")
                return False
            config_dir = Path(scratch, "conf")
        asked = request.read(["wandb.mode=disabled"], config_dir)
        plan = Plan(asked.unswept(), Path(scratch, "runs"))
        return _train_again(stored, count, plan, moved, console)
