"""What a saved W&B workspace shows, as plain data: sections of panels."""

import re
from typing import Any

from posbench.analysis.measures import metric_of
from posbench.records.results import Results

Sections = dict[str, list[dict[str, Any]]]


def metric(task: str, name: str) -> str:
    """Keyed by task, since a workspace's sections cannot filter runs."""
    return f"{re.sub(r'[^A-Za-z0-9_]', '_', task)}/{name}"


def of_runs(results: Results) -> Sections:
    """For each task, the report's curves: against length, step and tuning's candidates."""
    axes: dict[str, dict[str, str]] = {}
    for run, _ in results.scored():
        scored_by, own = metric_of(run), axes.setdefault(run.settings["task"]["_name_"], {})
        own |= {scored_by.score: "length", "loss": "length", "train_loss": "step"}
        if results.histories[run.run]:
            own |= {scored_by.seen: "step", scored_by.unseen: "step"}
    for settings, _ in results.searches():
        axes.setdefault(settings["task"], {})["trial_score"] = "candidate"
    # No panel has more lines than there are runs, and W&B would show only the first ten.
    lines = len(results.scored()) + len(results.searches())
    return {
        task: [{"title": y, "x": x, "y": metric(task, y), "lines": lines} for y, x in own.items()]
        for task, own in sorted(axes.items())
    }


def of_report(figures: list[str], tables: list[str]) -> Sections:
    return {
        "Report: tables": [{"table": name} for name in tables],
        "Report: figures": [{"image": f"figures/{stem}"} for stem in figures],
    }
