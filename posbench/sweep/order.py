"""The order in which a launcher starts its jobs."""

from collections import defaultdict
from collections.abc import Sequence

from posbench.training.job import Job


def _stacks(jobs: Sequence[Job], most: int, room: float) -> list[list[Job]]:
    alike = defaultdict(list)
    for job in sorted(jobs, key=lambda job: job.settings.seed):
        alike[repr(job.stored | {"seed": None})].append(job)
    stacks = []
    for seeds in alike.values():
        size = max(1, int(min(most, room / max(1, seeds[0].stacked_memory))))
        stacks += [seeds[start : start + size] for start in range(0, len(seeds), size)]
    return stacks


def queue(jobs: Sequence[Job], most: int, room: float) -> list[list[Job]]:
    """Stacks, each of up to `most` jobs that differ only in the seed and fit in `room` bytes.

    They go seed by seed, so that a sweep that is stopped early has whole seeds. Within a seed the
    longest goes first, so that short ones fill the cores at the end. But the first seed's shortest
    goes before them all, for an early result.
    """
    stacks = _stacks(jobs, most, room)
    stacks.sort(key=lambda stack: (stack[0].settings.seed, -stack[0].work))
    quickest = min(stacks, key=lambda stack: (stack[0].settings.seed, stack[0].work))
    return [quickest, *(stack for stack in stacks if stack is not quickest)]
