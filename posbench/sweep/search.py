"""A search: its candidates' trials, on seeds and lengths that no report shows, and its choice."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from posbench import records
from posbench.config.point import Point
from posbench.config.settings import RunSettings, TuneSettings
from posbench.config.yaml_files import Values
from posbench.errors import BadInput
from posbench.records import choice, flat
from posbench.records.earlier import without_earlier_values
from posbench.records.flat import TUNED, Flat, format_value
from posbench.records.measures import measure
from posbench.sweep.checks import Checker
from posbench.tasks.base import Task
from posbench.training.job import Job

SHORTEST_HALF = 2  # at length 1 there is no order to learn
TRIAL_SCORING = {
    "examples": 128,
    "extension": "none",
    "scale": None,
    "test_set": "default",
    "every": None,
}

Grid = dict[str, list[Any]]
# Takes a point and whether it is a trial. None is for one that does not apply.
JobFor = Callable[[Point, bool], Job | None]


def _by(task: Task, tune: TuneSettings) -> str:
    return tune.by or ("shorter" if task.scored_by == "exact_match" else "seen")


def _trial_values(run: RunSettings, task: Task, tune: TuneSettings) -> Values:
    """What turns a reported run's config into its trials', but for their seeds."""
    train, whole = run.train, task.train_length
    if train.folder:
        raise BadInput("tune cannot go with train.from: no parent has the trials' seeds.")
    values: Values = {"train.data_seed": None, "train.steps": math.ceil(train.steps * tune.steps)}
    if _by(task, tune) == "shorter":
        half = next(filter(task.has_length, range(math.ceil(whole / 2), 0, -1)), 0)
        if half < SHORTEST_HALF:
            raise BadInput(
                f"task.train_length={whole} of task={run.task.name} is too short to "
                "halve for tuning. Raise it, or use tune.by=seen."
            )
        values["task.train_length"], whole = half, min(whole, 2 * half)
        if task.shortest_trained > 1:
            values["task.min_length"] = min(half, math.ceil(task.shortest_trained / 2))
    lengths = list(filter(task.has_length, range(1, whole + 1)))
    return (
        values
        | {f"eval.{key}": value for key, value in TRIAL_SCORING.items()}
        | {"eval.lengths": lengths}
    )


@dataclass
class Candidate:
    values: Values
    trials: list[Job]
    example: Job  # one of the reported runs, should it be chosen


@dataclass
class Search:
    """For one variant on one task, or with `tune.tasks`, on all its tasks."""

    grid: Grid
    tune: TuneSettings
    seeds: range  # the trials'
    points: list[Point]  # of the reported runs
    by: str = ""  # this and the candidates are filled in by `add_candidates`
    candidates: list[Candidate] = field(default_factory=list)
    earlier: records.Search | None = None  # its outcome, if other results hold that

    def reported(self, chosen: int, job_for: JobFor) -> list[Job]:
        marks, values = self.marks(), self.candidates[chosen].values
        jobs = list(
            filter(None, (job_for(each.with_values(values), False) for each in self.points))
        )
        for job in jobs:
            job.tuned = marks
            if job.settings.seed in self.seeds or (job.settings.train.data_seed or 0) in self.seeds:
                first, last = self.seeds[0], self.seeds[-1]
                raise BadInput(f"Seeds {first} to {last} are tuning's own. Report on others.")
        return jobs

    def trials(self) -> list[Job]:
        return [job for candidate in self.candidates for job in candidate.trials]

    def marks(self) -> Flat:
        """A tuned value belongs to the protocol, so variants are keyed by its grid instead."""
        rows = [flat.flatten(each.example.stored) for each in self.candidates]
        following = flat.differing(rows, [0] * len(rows), flat.all_keys(rows))
        but_for_grid = self.tune.model_dump(exclude={"lr", "scheme", "own_keys"})
        unusual = without_earlier_values("tune", but_for_grid)
        method = "".join(f",{key}:{format_value(value)}" for key, value in unusual.items())
        grids = {
            key: f"{TUNED}({format_value(values)[1:-1]}{method})"
            for key, values in self.grid.items()
        }
        rotated = {each.example.rotated for each in self.candidates}
        return (
            dict.fromkeys(following, TUNED)
            | grids
            | ({"rotated": None} if len(rotated) > 1 else {})
        )

    def outcome(self) -> records.Search | None:
        """None until every trial has ended. Only the trials' own records are read."""
        if self.earlier:
            return self.earlier
        scored = {job: job.scored() for job in self.trials()}
        if not all(scored.values()):
            return None
        runs = [evaluated[0][0] for evaluated in scored.values()]
        unseen = "unseen_loss" if runs[0].language_model else "unseen"
        metric = "seen_loss" if self.by == "seen" else unseen

        def trial(job: Job) -> records.Trial:
            run, measures = scored[job][0][0], measure(*scored[job][0])
            return records.Trial(
                run=run.run,
                seed=job.settings.seed,
                seconds=run.seconds,
                learned=measures["learned"],
                score=measures[metric],
                seen_loss=measures["seen_loss"],
            )

        candidates = [
            records.Candidate(values=each.values, trials=list(map(trial, each.trials)))
            for each in self.candidates
        ]
        chosen, why = choice.best(candidates, metric)
        return records.Search(
            by=self.by,
            metric=metric,
            tasks=self.tune.tasks or [],
            train_length=max(run.settings["task"]["train_length"] for run in runs),
            steps=max(run.settings["train"]["steps"] for run in runs),
            candidates=candidates,
            chosen=chosen,
            why=why,
        )


def _trials(point: Point, search: Search, job_for: JobFor, checker: Checker) -> list[Job]:
    """Those of one candidate on one task."""
    settings = checker.settings(point)
    trial = point.with_values(_trial_values(settings, checker.task(settings.task), search.tune))
    try:
        jobs = [job_for(trial.with_values({"seed": seed}), True) for seed in search.seeds]
    except BadInput as error:
        raise BadInput(f"In the trials for tuning: {error}") from None
    return list(filter(None, jobs))


def add_candidates(
    search: Search, tried_on: list[Point], job_for: JobFor, checker: Checker
) -> None:
    """`tried_on` has a point for each task that the trials run on."""
    search.by = _by(checker.task(checker.settings(tried_on[0]).task), search.tune)
    first_seed = search.points[0].values["seed"]
    one_seed = [point for point in search.points if point.values["seed"] == first_seed]
    for combination in product(*search.grid.values()):
        values = dict(zip(search.grid, combination, strict=True))
        applying = filter(None, (job_for(point.with_values(values), False) for point in one_seed))
        if not (example := next(applying, None)):
            continue
        trials = []
        for point in tried_on:
            trials += _trials(point.with_values(values), search, job_for, checker)
        if trials:
            search.candidates.append(Candidate(values, trials, example))
