"""A search: the candidates for one choice, their runs, and what those come to.

Every candidate has its trials. The best of them is then confirmed at the full training length,
and so is each next one in turn, until one learns there.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from posbench import records
from posbench.analysis import choice
from posbench.analysis.measures import measure
from posbench.config.point import Point
from posbench.config.settings import TuneSettings
from posbench.config.yaml_files import Values
from posbench.errors import BadInput
from posbench.records import flat
from posbench.records.earlier import without_earlier_values
from posbench.records.flat import TUNED, Flat, format_value
from posbench.sweep import trials
from posbench.sweep.checks import Checker
from posbench.sweep.trials import FIRST_SEED
from posbench.training.job import Job

Grid = dict[str, list[Any]]
# Takes a point and whether it is one of tuning's. None is for one that does not apply.
JobFor = Callable[[Point, bool], Job | None]


@dataclass
class Candidate:
    values: Values
    example: Job  # one of the reported runs, should it be chosen
    trial_points: list[Point] = field(default_factory=list)  # one for each task
    confirmations: list[Job] = field(default_factory=list)  # likewise, if it needs any
    trials: list[Job] = field(default_factory=list)  # each of those points on each seed


def _results(jobs: Sequence[Job], metric: str) -> list[records.Trial]:
    """Empty until all of them have ended."""
    found = []
    for job in jobs:
        if not (scored := job.scored()):
            return []
        run, evaluation = scored[0]
        measures = measure(run, evaluation)
        found.append(
            records.Trial(
                run=run.run,
                seed=job.settings.seed,
                seconds=run.seconds,
                learned=measures["learned"],
                score=measures[metric],
                seen_loss=measures["seen_loss"],
            )
        )
    return found


class Search:
    """For one variant on one task, or with `tune.tasks`, on all its tasks."""

    def __init__(
        self,
        grid: Grid,
        tune: TuneSettings,
        points: list[Point],
        tried_on: list[Point],
        job_for: JobFor,
        checker: Checker,
    ) -> None:
        """`points` are the reported runs'. `tried_on` has one for each task of the trials."""
        self.grid, self.tune, self.points, self.tried_on = grid, tune, points, tried_on
        self.job_for, self.checker = job_for, checker
        task = checker.task(checker.settings(tried_on[0]).task)
        self.by = trials.chooses_by(task, tune)
        unseen = "unseen" if task.scored_by == "exact_match" else "unseen_loss"
        self.metric = "seen_loss" if self.by == "seen" else unseen
        self.candidates = self._candidates()
        self.seeds = range(0)  # the trials', once `spend` has been told the budget
        self.earlier: records.Search | None = None  # its outcome, if other results hold that

    def _tuning_job(self, point: Point) -> Job | None:
        try:
            return self.job_for(point, True)
        except BadInput as error:
            raise BadInput(f"In the trials for tuning: {error}") from None

    def _candidate(self, values: Values) -> Candidate | None:
        """None if these values apply to none of the reported runs."""
        first_seed = self.points[0].values["seed"]
        one_seed = (point for point in self.points if point.values["seed"] == first_seed)
        reported = (self.job_for(point.with_values(values), False) for point in one_seed)
        if not (example := next(filter(None, reported), None)):
            return None
        candidate = Candidate(values, example)
        for point in (each.with_values(values) for each in self.tried_on):
            run = self.checker.settings(point)
            task = self.checker.task(run.task)
            trial = point.with_values(trials.trial(run.task.name, task, run.train, self.tune))
            if not self._tuning_job(trial):
                continue
            if trials.needs_confirming(task, self.tune):
                if not (job := self._tuning_job(point.with_values(trials.confirmation(task)))):
                    continue
                candidate.confirmations.append(job)
            candidate.trial_points.append(trial)
        return candidate if candidate.trial_points else None

    def _candidates(self) -> list[Candidate]:
        """One that applies to fewer tasks than the others cannot be compared with them."""
        combinations = (
            dict(zip(self.grid, values, strict=True)) for values in product(*self.grid.values())
        )
        found = list(filter(None, map(self._candidate, combinations)))
        tasks = max((len(each.trial_points) for each in found), default=0)
        return [each for each in found if len(each.trial_points) == tasks]

    def spend(self, budget: int) -> None:
        """Make this many trials on each task, with the same seeds for every candidate."""
        self.seeds = range(FIRST_SEED, FIRST_SEED + budget // len(self.candidates))
        for candidate in self.candidates:
            for point, seed in product(candidate.trial_points, self.seeds):
                if job := self._tuning_job(point.with_values({"seed": seed})):
                    candidate.trials.append(job)

    def trials(self) -> list[Job]:
        return [job for candidate in self.candidates for job in candidate.trials]

    def reported(self, chosen: int) -> list[Job]:
        marks, values = self._marks(), self.candidates[chosen].values
        points = (point.with_values(values) for point in self.points)
        jobs = [job for point in points if (job := self.job_for(point, False))]
        for job in jobs:
            job.tuned = marks
            if job.settings.seed in self.seeds or (job.settings.train.data_seed or 0) in self.seeds:
                first, last = self.seeds[0], self.seeds[-1]
                raise BadInput(f"Seeds {first} to {last} are tuning's own. Report on others.")
        return jobs

    def _marks(self) -> Flat:
        """A tuned value belongs to the protocol, so variants are keyed by its grid instead."""
        rows = [flat.flatten(each.example.stored) for each in self.candidates]
        following = flat.differing(rows, [0] * len(rows), flat.all_keys(rows))
        marks: Flat = dict.fromkeys(following, TUNED)
        marks |= grid_marks(self.grid, self.tune)
        if len({each.example.rotated for each in self.candidates}) > 1:
            marks["rotated"] = None
        return marks

    def progress(self) -> tuple[records.Search | None, list[Job]]:
        """Its outcome, if it has ended, and the confirmations that it has asked for so far."""
        if self.earlier:
            return self.earlier, []
        tried = [
            records.Candidate(values=each.values, trials=_results(each.trials, self.metric))
            for each in self.candidates
        ]
        if not all(each.trials for each in tried):
            return None, []
        asked: list[Job] = []
        for place in choice.ranked(tried, self.metric):
            jobs = self.candidates[place].confirmations
            asked += jobs
            results = _results(jobs, "seen")
            if jobs and not results:
                return None, asked
            tried[place] = tried[place].model_copy(update={"confirmations": results})
            if choice.is_confirmed(tried[place]):
                break
        return self._outcome(tried), asked

    def _outcome(self, tried: list[records.Candidate]) -> records.Search:
        chosen, why = choice.best(tried, self.metric)
        runs = [job.stored for job in self.trials()]
        return records.Search(
            by=self.by,
            metric=self.metric,
            tasks=self.tune.tasks or [],
            train_length=max(run["task"]["train_length"] for run in runs),
            steps=max(run["train"]["steps"] for run in runs),
            candidates=tried,
            chosen=chosen,
            why=why,
        )


def grid_marks(grid: Grid, tune: TuneSettings) -> dict[str, str]:
    """For each tuned setting, its candidates and how they are tried: tuned(1,8,seeds:1)."""
    but_for_grid = tune.model_dump(exclude={"lr", "scheme", "own_keys"})
    unusual = without_earlier_values("tune", but_for_grid)
    method = "".join(f",{key}:{format_value(value)}" for key, value in unusual.items())
    return {key: f"{TUNED}({format_value(values)[1:-1]}{method})" for key, values in grid.items()}
