"""`posbench check`: run every fault check on each scheme and task that the overrides name."""

from dataclasses import replace

import torch
from rich.console import Console

from posbench.config import overrides, plugins
from posbench.config.request import Request
from posbench.preview import devices
from posbench.probes.faults import SCHEME_CHECKS, TASK_CHECKS, Check
from posbench.sweep.plan import Plan
from posbench.terminal import say
from posbench.training.assemble import ModelOnTask, assemble
from posbench.training.packing import packs_soundly


def fault(check: Check, built: ModelOnTask) -> str | None:
    try:
        return check(built)
    except plugins.FAILURES as error:  # a crash in the code under test is a finding
        return plugins.describe(error)


def _passes(title: str, checks: list[Check], built: ModelOnTask, console: Console) -> bool:
    say(console, title, "bold")
    faults = []
    for check in checks:
        faults.append(found := fault(check, built))
        line = f"  FAIL  {check.__doc__}: {found}" if found else f"  ok    {check.__doc__}"
        say(console, line, "red" if found else "")
    return not any(faults)


@plugins.no_exit()
def check(request: Request, console: Console) -> bool:
    torch.set_num_threads(1)  # more only wait for each other while a sweep holds the cores
    outcomes: dict[str, bool] = {}
    if (plan := Plan(request)).settings.device == "cuda":
        on_device = request
        if not any(axis.key == "scheme" for axis in request.axes):
            every = overrides.axes(overrides.parse("scheme=glob(*)"), request.composer.catalog)
            on_device = replace(request, axes=[*every, *request.axes])
        outcomes["the GPU's steps"] = devices.compare(Plan(on_device), console)
        say(console, "")
    for run, task, variant in plan.subjects(console):
        for title, checks in {
            f"Scheme {variant}": SCHEME_CHECKS,
            f"Task {task}": TASK_CHECKS,
        }.items():
            if title not in outcomes:
                built = assemble(run.settings)
                outcomes[title] = _passes(title, checks, built, console)
                if checks is SCHEME_CHECKS and outcomes[title] and not packs_soundly(built):
                    note = "takes a row for one sequence, so it trains unpacked and slower"
                    say(console, f"  note  {note}", "yellow")
    failed = [title for title, passed in outcomes.items() if not passed]
    say(console, f"\nFaults in: {', '.join(failed)}." if failed else "\nNo fault found.", "bold")
    return not failed
