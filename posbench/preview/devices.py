"""`posbench check device=cuda`: a step of each scheme on the GPU against the CPU's, as a table."""

import torch
from rich.console import Console

from posbench.config import plugins
from posbench.probes import agreement
from posbench.sweep.plan import Plan
from posbench.terminal import say
from posbench.training import machine


def compare(plan: Plan, console: Console) -> bool:
    """The table is Markdown, to be pasted into a bug report."""
    from posbench.report.export import markdown_text  # it loads pandas, which a plain check spares

    device = torch.device(machine.devices("cuda")[0])
    machine.use_full_precision()
    versions = machine.versions() | {"CUDA": str(torch.version.cuda)}
    subjects = plan.subjects(console)
    say(console, ", ".join([machine.hardware(device), *map(" ".join, versions.items())]))
    say(console, f"One step may differ from the CPU's, as a share: {agreement.LIMITS}.\n")

    def row(*cells: object) -> None:
        say(console, "| " + " | ".join(markdown_text(str(cell)) for cell in cells) + " |")

    row("scheme", "task", *agreement.Gaps._fields, "result")
    row(*["---"] * 6)
    passed = True
    for (task, variant), run in {(t, v): run for run, t, v in subjects}.items():
        try:
            gaps = agreement.gaps(run.settings, device)
            cells = [*(f"{gap:.1e}" for gap in gaps), "ok" if gaps.agree() else "DIFFERS"]
        except plugins.FAILURES as error:  # a crash on the device is a finding
            cells = ["", "", "", f"FAILS: {plugins.describe(error)}"]
        row(variant, task, *cells)
        passed &= cells[-1] == "ok"
    return passed
