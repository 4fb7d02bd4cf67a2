"""`eval.every`: scoring a copy of the model as it trains."""

from collections.abc import Callable

from posbench import records
from posbench.analysis.measures import means
from posbench.training.assemble import assemble, seen_lengths
from posbench.training.evaluation import evaluate
from posbench.training.job import Job
from posbench.training.loop import Trainer


class Histories:
    """Those that one job still lacks. Each is stored whenever it grows."""

    def __init__(self, job: Job) -> None:
        self.job, last = job, job.settings.train.steps
        self.scored = {each: job.history(each) for each in job.missing_histories()}
        self.due = {each: {*range(0, last, each.every or last), last} - {0} for each in self.scored}

    def reach(self, step: int) -> bool:
        """Whether training may continue from a checkpoint at this step and leave no gap."""
        return all(
            {due for due in self.due[each] if due <= step} <= {point.step for point in points}
            for each, points in self.scored.items()
        )

    def add(self, trainer: Trainer, tick: Callable[[], None]) -> None:
        job, step = self.job, trainer.step
        for each in (each for each in self.scored if step in self.due[each]):
            built = assemble(job.settings)
            built.model.to(trainer.device).load_state_dict(trainer.model.state_dict())
            scores = evaluate(built, job.settings.seed, each, tick)[0]
            averages = means(seen_lengths(job.settings, built.task), scores)
            point = records.ScoredStep(step=step, **averages)
            self.scored[each] = [*(old for old in self.scored[each] if old.step < step), point]
            record = records.History(
                run=job.identity,
                settings=each.stored(),
                every=each.every or 0,
                steps=self.scored[each],
            )
            records.write(job.folder, record)
