"""`--reuse`: taking tuning's choices and finished runs from other results."""

from posbench import records
from posbench.records import flat, outdated
from posbench.records.results import Results
from posbench.sweep.search import Search
from posbench.sweep.trials import FIRST_SEED
from posbench.training.job import Job


class Elsewhere:
    def __init__(self, results: Results) -> None:
        self.searches = {records.digest(settings): found for settings, found in results.searches()}
        self.finished = set()
        for entry in results.entries:
            result = results.result(entry)
            if result and not outdated.of_run(result[0]) and not outdated.of_evaluation(*result):
                self.finished.add((records.digest(entry.training), entry.run, entry.evaluation))

    def outcome(self, search: Search) -> records.Search | None:
        """That of the same trials, if they chose for any of its reported runs.

        The first seed's trials tell, since the number of seeds follows from the other schemes.
        """
        if not self.searches:
            return None
        wanted = {job.identity for job in search.trials() if job.settings.seed == FIRST_SEED}
        reported = search.reported(chosen=0)
        for found in filter(None, (self.searches.get(_training(job)) for job in reported)):
            stored = [trial for each in found.candidates for trial in each.trials]
            if {trial.run for trial in stored if trial.seed == FIRST_SEED} == wanted:
                return found
        return None

    def has(self, job: Job) -> bool:
        if not self.finished:
            return False
        wanted = [records.digest(evaluation.stored()) for evaluation in job.evaluations]
        return all((_training(job), job.identity, each) in self.finished for each in wanted)


def _training(job: Job) -> str:
    return records.digest(flat.seedless(job.flat()))
