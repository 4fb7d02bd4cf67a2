"""`tune.tasks`: finding a variant on the tasks whose trials make its one choice."""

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
SHARED = ("seed", "eval", "task", "tune")


def _row(point: Point) -> Flat:
    """What the sweep chose for this point, of all that could make it another variant."""
    return {
        key: flat.format_value(value)
        for key, value in (point.files | point.varied).items()
        if key.partition(".")[0] not in SHARED
    }


def varied_keys(points: Sequence[Point]) -> list[str]:
    """Those that tell apart two points of one scheme on one task."""
    rows = list(map(_row, points))
    cells = [(point.files["scheme"], point.files["task"]) for point in points]
    return flat.differing(rows, cells, flat.all_keys(rows))


class Pool:
    """The sweep as it would be on these tasks. So a choice is the same whichever tasks are run."""

    def __init__(
        self, request: Request, points: Sequence[Point], tasks: Sequence[str], checker: Checker
    ) -> None:
        pooled = expand_on_tasks(request, list(tasks))
        examples = {point.files["task"]: point for point in pooled}
        built = [checker.task(checker.settings(point).task) for point in examples.values()]
        if len({task.scored_by for task in built}) > 1:
            raise BadInput("tune.tasks mixes text with other tasks, and their scores have no mean.")
        self.tasks = set(examples)
        self.keys = ["scheme", *varied_keys([*points, *pooled])]
        self.by_variant = defaultdict(list)
        for point in pooled:
            self.by_variant[self.variant(point)].append(point)

    def variant(self, point: Point) -> tuple[str | None, ...]:
        return tuple(map(_row(point).get, self.keys))

    def points_like(self, point: Point) -> list[Point]:
        """The point's variant on each of the tasks."""
        found = self.by_variant[self.variant(point)]
        if lacking := sorted(self.tasks - {each.files["task"] for each in found}):
            row = _row(point)
            settings = " ".join(f"{key}={row[key]}" for key in self.keys if key in row)
            raise BadInput(
                f"tune.tasks lists {lacking[0]}, where the sweep has no {settings}. "
                f"Give it to {lacking[0]} too, or set tune.tasks=null."
            )
        return found
