"""A search: the candidates for one choice, their jobs, and what those come to.

Every candidate has its trials. The best of them is then confirmed at the full training length,
and so is each next one in turn, until one learns there. The *reported runs*, which are the
sweep's results, then train with it. `analysis/choice.py` has the rule for "best", and `trials.py`
the settings of a trial and of a confirmation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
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
from posbench.sweep.jobs import JobMaker
from posbench.sweep.trials import FIRST_SEED
from posbench.training.job import Job

TunedGrid = dict[str, list[Any]]  # the values to try, by dotted setting


def grid_marks(grid: TunedGrid, tune: TuneSettings) -> dict[str, str]:
    """For each tuned setting, its values and how they are tried: tuned(1,8,seeds:1)."""
    method_settings = tune.model_dump(exclude={"lr", "scheme", "own_keys"})
    non_default = without_earlier_values("tune", method_settings)
    method = "".join(f",{key}:{format_value(value)}" for key, value in non_default.items())
    return {
        key: f"{TUNED}({','.join(map(format_value, values))}{method})"
        for key, values in grid.items()
    }


@dataclass
class CandidateJobs:
    """What is run for one candidate. `records.Candidate` holds what came of it."""

    values: Values  # one for each setting of the grid
    sample_run: Job  # one of the reported runs, should it be chosen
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
        self, grid: TunedGrid, tune: TuneSettings, tried_on: list[Point], maker: JobMaker
    ) -> None:
        """`tried_on` has a point for each task of the trials."""
        self.grid, self.tune, self.tried_on, self.maker = grid, tune, tried_on, maker
        task = maker.checker.task(maker.checker.settings(tried_on[0]).task)
        self.by = trials.chooses_by(task, tune)  # on which lengths the trials are scored
        self.metric = trials.metric(task, tune)  # the score that ranks them
        self.points: list[Point] = []  # the reported runs that take its choice
        self.seeds = range(0)  # the trials'
        self.earlier: records.Search | None = None  # its outcome, if `--reuse` found one

    def _reported_with(self, values: Values) -> Job | None:
        first_seed = self.points[0].values["seed"]
        for point in self.points:
            is_first_seed = point.values["seed"] == first_seed
            if is_first_seed and (job := self.maker.reported(point.with_values(values))):
                return job
        return None

    def _try_on(self, point: Point, candidate: CandidateJobs) -> None:
        """Give it a trial and a confirmation on this point's task, if both apply."""
        point = point.with_values(candidate.values)
        run = self.maker.checker.settings(point)
        task = self.maker.checker.task(run.task)
        trial = point.with_values(trials.trial_values(run, task, self.tune))
        if not self.maker.for_tuning(trial):
            return
        if trials.needs_confirming(task, self.tune):
            at_full_length = point.with_values(trials.confirmation_values(task))
            if not (confirmation := self.maker.for_tuning(at_full_length)):
                return
            candidate.confirmations.append(confirmation)
        candidate.trial_points.append(trial)

    @cached_property
    def candidates(self) -> list[CandidateJobs]:
        """Those that apply to a reported run. It is cached, so add all `points` first."""
        found = []
        for combination in product(*self.grid.values()):
            values = dict(zip(self.grid, combination, strict=True))
            if run := self._reported_with(values):
                found.append(candidate := CandidateJobs(values, run))
                for point in self.tried_on:
                    self._try_on(point, candidate)
        # One that is tried on fewer tasks than the others cannot be compared with them.
        most_tasks = max((len(each.trial_points) for each in found), default=0)
        return [each for each in found if most_tasks and len(each.trial_points) == most_tasks]

    def add_trials(self, seeds: int) -> None:
        """Every candidate gets the same seeds on each task."""
        self.seeds = range(FIRST_SEED, FIRST_SEED + seeds)
        for candidate in self.candidates:
            for point, seed in product(candidate.trial_points, self.seeds):
                if job := self.maker.for_tuning(point.with_values({"seed": seed})):
                    candidate.trials.append(job)

    def trials(self) -> list[Job]:
        return [job for candidate in self.candidates for job in candidate.trials]

    def reported(self, chosen: int) -> list[Job]:
        """The reported runs, with the values of the candidate at this place."""
        placeholders, values = self._placeholders(), self.candidates[chosen].values
        points = (point.with_values(values) for point in self.points)
        jobs = [job for point in points if (job := self.maker.reported(point))]
        for job in jobs:
            job.tuned = placeholders
            if {job.settings.seed, job.settings.train.data_seed} & set(self.seeds):
                first, last = self.seeds[0], self.seeds[-1]
                raise BadInput(f"Seeds {first} to {last} are tuning's own. Report on others.")
        return jobs

    def _placeholders(self) -> Flat:
        """What a reported run's entry holds in place of each setting that depends on the choice.

        So runs that were tuned in the same way are one variant, whatever was chosen on each task.
        """
        rows = [flat.flatten(each.sample_run.stored) for each in self.candidates]
        one_group = [None] * len(rows)
        depending = flat.differing(rows, one_group, flat.all_keys(rows))
        placeholders: Flat = dict.fromkeys(depending, TUNED)
        placeholders |= grid_marks(self.grid, self.tune)
        if len({each.sample_run.rotated for each in self.candidates}) > 1:
            placeholders["rotated"] = None  # the count of rotated features, shown in names
        return placeholders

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
