"""The distinct settings that a command line names, for commands that train nothing."""

from rich.console import Console

from posbench.errors import BadInput, NotApplicable
from posbench.sweep import grid, plan
from posbench.sweep.grid import Point, Request
from posbench.sweep.preflight import Checked, Preflight
from posbench.terminal import say


def subjects(request: Request, console: Console) -> list[tuple[Point, Checked]]:
    preflight, found, skipped = Preflight(), {}, {}
    for point in grid.expand(request):
        settings = plan.run_settings(point, request.catalog, preflight)
        try:
            found[repr(settings)] = point, preflight.run(settings)
        except NotApplicable as reason:
            skipped[plan.combination(settings)] = reason
    if not found:
        raise BadInput(f"{next(iter(skipped.values()))}.")
    for what, why in skipped.items():
        say(console, f"Skipped {what}: {why}", "yellow")
    return list(found.values())
