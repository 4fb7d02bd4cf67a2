"""The plan for `posbench eval`: stored runs, rebuilt from their records, and new evaluations.

A record's classes are looked up by name among the files at hand. Nothing that a record names is
imported, so someone else's results run none of their code.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from posbench import config, records
from posbench.config import ModelSettings, RunSettings, TrainSettings, parse
from posbench.errors import BadInput, NotApplicable
from posbench.sweep import grid, plan
from posbench.sweep.catalog import BASES, Catalog, Values
from posbench.sweep.grid import UNSWEPT, Request
from posbench.sweep.overrides import Axis
from posbench.sweep.preflight import Checked, Preflight
from posbench.training.job import Job
from posbench.training.storage import has_weights

FILTERS = (*BASES, "seed")
LOCATIONS = ("task.path", "task.pattern")


def _options(stored: Values, group: str, catalog: Catalog) -> Values:
    """A stored component's options, in the form that its YAML would give them."""
    name = stored["_name_"]
    if name not in catalog.files[group]:
        raise NotApplicable(f"{group}={name} is a plug-in; name its folder with --config-dir")

    def inner(entry: Any) -> Any:
        if isinstance(entry, list):
            return [inner(item) for item in entry]
        return {"name": entry["_name_"]} | _options(entry, "scheme", catalog)

    options = getattr(catalog.bare(group, name).kind, "added_options", {}) | {
        key: value for key, value in stored.items() if not key.startswith("_")
    }
    return options | ({"inner": inner(options["inner"])} if "inner" in options else {})


def _with_added(group: str, stored: Values) -> Values:
    added = [(*key.split("."), value) for key, value in config.ADDED_SETTINGS.items()]
    return {key: value for section, key, value in added if section == group} | stored[group]


def _rebuilt(run: records.Run, moved: Values, catalog: Catalog, preflight: Preflight) -> Checked:
    stored, parts = run.settings, {}
    for group in BASES:
        name, options = stored[group]["_name_"], _options(stored[group], group, catalog)
        if group == "task":
            accepted = catalog.bare(group, name).kind.location_options
            options |= {k: v for k, v in (run.locations | moved).items() if k in accepted}
        try:
            parts[group] = catalog.component(group, name, options)
        except BadInput:
            raise NotApplicable(f"the options of {group}={name} changed after training") from None
    settings = RunSettings(
        **parts,
        model=parse(ModelSettings, "model", _with_added("model", stored)),
        train=parse(TrainSettings, "train", _with_added("train", stored)),
        seed=stored["seed"],
    )
    rebuilt = preflight.run(settings)
    for group, now in rebuilt.settings.stored().items():
        if group in BASES and now != stored[group]:
            same_data = now.get("_data_") == stored[group].get("_data_")
            what = "code" if same_data else "text (give it with task.path)"
            raise NotApplicable(f"{group}={now['_name_']} was trained with other {what}")
    return rebuilt


def _is_chosen(run: records.Run, filters: list[Axis]) -> bool:
    names = {group: run.settings[group]["_name_"] for group in BASES}
    return all((names | {"seed": run.settings["seed"]})[f.key] in f.values for f in filters)


def _reference(job: Job, candidates: list[Job]) -> Job | None:
    """NoPE on the same task and backbone, from the next seed.

    Runs of one seed start from the same weights, which would make any two schemes look alike.
    """
    own = job.settings
    alike = [
        other
        for other in candidates
        if (other.settings.task, other.settings.model, other.settings.train)
        == (own.task, own.model, own.train)
        and other.settings.seed != own.seed
    ]
    return min(alike, key=lambda o: (o.settings.seed < own.seed, o.settings.seed), default=None)


def make(request: Request, folder: Path, attention: bool) -> plan.Plan:
    filters = [axis for axis in request.axes if axis.key in FILTERS]
    moved = {a.key.partition(".")[2]: a.values[0] for a in request.axes if a.key in LOCATIONS}
    axes = [axis for axis in request.axes if axis.key not in FILTERS + LOCATIONS]
    refused = [a.key for a in axes if a.key.partition(".")[0] not in ("eval", *UNSWEPT)]
    if refused or request.experiments:
        raise BadInput(
            f"{(refused or ['experiment'])[0]} cannot change after training. `eval` takes eval.* "
            "keys, and scheme, task, positions or seed to choose among the runs."
        )
    points = grid.expand(replace(request, axes=axes))
    wanted, made, preflight = (
        plan.eval_settings(points),
        plan.empty_plan(points[0], folder),
        Preflight(),
    )

    results, rotated, nope = records.load([folder]), {}, []
    for problem in results.problems:
        made.skip("one record", problem.rstrip("."))
    for identity, run in results.runs.items():
        chosen, place = _is_chosen(run, filters), results.folders[identity]
        is_reference = attention and run.settings["scheme"]["_name_"] == "nope"
        if not (chosen or is_reference):
            continue
        what = f"{run.settings['scheme']['_name_']} on {run.settings['task']['_name_']}"
        try:
            if run.status == "ok" and not has_weights(place):
                raise NotApplicable("there are no saved weights; published sweeps have none")
            rebuilt = _rebuilt(run, moved, request.catalog, preflight)
        except NotApplicable as reason:
            made.skip(what, reason)
            continue
        job = replace(plan.new_job(rebuilt, identity, place), may_train=False)
        job.attention = attention and run.status == "ok" and rebuilt.setup.layers > 0
        nope += [replace(job)] if is_reference and job.attention else []
        for settings in wanted if chosen else []:
            try:
                if (evaluation := preflight.evaluation(rebuilt, settings)) not in job.evaluations:
                    job.evaluations.append(evaluation)
            except NotApplicable as reason:
                made.skip(what, reason)
        if job.evaluations:
            if attention and not any(axis.key.startswith("eval.") for axis in axes):
                job.evaluations = []  # --attention alone scores nothing new
            made.jobs.append(job)
            rotated[identity] = rebuilt.rotated
    made.require_jobs()
    for job in made.jobs:
        job.reference = _reference(job, nope)
    plan.label(made.jobs, rotated)
    return made
