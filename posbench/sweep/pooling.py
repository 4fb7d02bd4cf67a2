"""`tune.tasks`: one choice for a variant on all its tasks, from trials on the listed ones.

Those need not be in the sweep, so the sweep is expanded again on them. A reported point is then
matched to the points there that have its scheme and its swept values.
"""

from collections import defaultdict
from collections.abc import Sequence

from posbench.config.grid import expand_on_tasks
from posbench.config.point import Point
from posbench.config.request import Request
from posbench.errors import BadInput
from posbench.records import flat
from posbench.records.flat import Flat
from posbench.sweep.checks import Checker

# Points that differ only in these sections are the same variant.
NOT_OF_A_VARIANT = ("seed", "eval", "task", "tune")


def _row(point: Point) -> Flat:
    """Its files and its swept values, as far as they could make it another variant."""
    return {
        key: flat.format_value(value)
        for key, value in (point.files | point.varied).items()
        if key.partition(".")[0] not in NOT_OF_A_VARIANT
    }


def varied_keys(points: Sequence[Point]) -> list[str]:
    """Those that tell apart two points of one scheme on one task.

    One that only differs from task to task, such as more steps for addition, is not among them.
    """
    rows = list(map(_row, points))
    cells = [(point.files["scheme"], point.files["task"]) for point in points]
    return flat.differing(rows, cells, flat.all_keys(rows))


class Pool:
    """The sweep as it would be on these tasks. So a choice is the same whichever tasks are run."""

    def __init__(
        self, request: Request, points: Sequence[Point], tasks: Sequence[str], checker: Checker
    ) -> None:
        """`points` are the sweep's own."""
        pooled = expand_on_tasks(request, list(tasks))
        by_task = {point.files["task"]: point for point in pooled}
        built = [checker.task(checker.settings(point).task) for point in by_task.values()]
        if len({task.scored_by for task in built}) > 1:
            raise BadInput("tune.tasks mixes text with other tasks, and their scores have no mean.")
        self.tasks = set(by_task)
        self.keys = ["scheme", *varied_keys([*points, *pooled])]  # what makes a variant
        self.by_variant = defaultdict(list)
        for point in pooled:
            self.by_variant[self._variant(point)].append(point)

    def _variant(self, point: Point) -> tuple[str | None, ...]:
        return tuple(map(_row(point).get, self.keys))

    def points_like(self, point: Point) -> list[Point]:
        """The point's variant on each of the tasks."""
        found = self.by_variant[self._variant(point)]
        if lacking := sorted(self.tasks - {each.files["task"] for each in found}):
            row = _row(point)
            settings = " ".join(f"{key}={row[key]}" for key in self.keys if key in row)
            raise BadInput(
                f"tune.tasks lists {lacking[0]}, where the sweep has no {settings}. "
                f"Give it to {lacking[0]} too, or set tune.tasks=null."
            )
        return found
