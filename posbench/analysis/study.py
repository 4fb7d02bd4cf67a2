"""Entries as one frame: a row for each that has a result, named and measured."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from posbench.analysis import naming
from posbench.analysis.measures import EXACT_MATCH, Metric, measure, metric_of
from posbench.analysis.variants import Key
from posbench.errors import BadInput, choose
from posbench.records import SEES_LATER, Evaluation, Run, digest, flat
from posbench.records import results as stored
from posbench.records.earlier import EARLIER_VALUES
from posbench.records.entries import Entry, actual_settings
from posbench.records.flat import Flat
from posbench.records.guessing import family_of
from posbench.records.results import Results

CELL = ["task_setting", "variant"]  # the rows that may be averaged: they differ only in the seed
RANKED_APART = ["role", "assisted", "test", "retrieval"]  # runs are rivals only if alike in these
RANKED_BY = ["score", "token_accuracy"]  # the measures that a report can rank by
METRICS = [*RANKED_BY, "seen", "unseen", "seen_loss", "unseen_loss", "reach"]
DIVERGENCES = ["divergence", "example_divergence"]
# Settings that the tables carry under a name of their own.
OWN_COLUMNS = ("task", "task.train_length", "scheme", "positions", "eval.extension", "rotated")


@dataclass(frozen=True)
class Study:
    results: Results
    frame: pd.DataFrame  # its index is a place in the next three
    entries: list[Entry]
    settings: list[Flat]  # a tuned one as its grid
    records: list[tuple[Run, Evaluation]]
    added: list[str]  # the further columns that the tables carry, such as a swept setting
    ranked_by: str = RANKED_BY[0]
    whole: "Study | None" = None  # what this was chosen from
    chosen: tuple[str, ...] = ()  # the flags that chose it

    def rows(self) -> list[Flat]:
        """The settings, in the frame's order."""
        return [self.settings[index] for index in self.frame.index]

    def _named(self, column: str, key: str, typed: Sequence[str]) -> pd.Series:
        """Which rows have one of these names: in `column`, or else as their `key` or its label."""
        names, keys = self.frame[column], self.frame[key]
        forms = keys.map(lambda each: {str(each), each.label, each.title} - {""})
        known, wanted = set(names).union(*forms), []
        for text in typed:
            # A comma parts names, unless it is within one, as in a list-valued setting.
            for part in [text] if text in known else text.split(","):
                if part.strip():
                    wanted.append(choose(f"{column} in this report:", part.strip(), known))
        others = set(wanted) - set(names)
        return names.isin(wanted) | ~forms.map(others.isdisjoint).astype(bool) | (not wanted)

    def only(self, schemes: Sequence[str], tasks: Sequence[str]) -> "Study":
        """Each name is a scheme's or a variant's, or a task's or a task setting's."""
        if not schemes and not tasks:
            return self
        kept = self._named("scheme", "variant", schemes) & self._named(
            "task", "task_setting", tasks
        )
        if not kept.any():
            raise BadInput("None of these schemes ran on any of these tasks.")
        flags = [word for text in schemes for word in ("--scheme", text)]
        flags += [word for text in tasks for word in ("--task", text)]
        return replace(self, frame=self.frame[kept], whole=self, chosen=tuple(flags))

    def by(self, measure: str) -> "Study":
        return replace(self, ranked_by=choose("measure to rank by:", measure, RANKED_BY))

    def main(self) -> "Study":
        """Without trials and later evaluations, unless there is nothing else."""
        is_main = self.frame["role"] == "main"
        return replace(self, frame=self.frame[is_main]) if is_main.any() else self

    def cells(self) -> pd.DataFrame:
        """The first row of each task setting and variant."""
        return self.frame.drop_duplicates(CELL)

    def having(self, selector: dict[str, Any]) -> pd.Series:
        return pd.Series([flat.matches(row, selector) for row in self.rows()], self.frame.index)

    def listed_by(self, sweeps: set[str]) -> pd.Series:
        listed = [bool(self.entries[index].sweeps & sweeps) for index in self.frame.index]
        return pd.Series(listed, self.frame.index)

    def sizes(self) -> pd.Series:
        """Each row's size, such as "width=128", by the settings that vary on its task."""
        rows, tasks = self.rows(), list(self.frame["task"])
        keys = flat.distinguishing_keys(rows, tasks, ["task.train_length", *flat.BUDGET])
        return pd.Series([str(Key.of("", row, keys)) for row in rows], self.frame.index)

    def metric(self, task: Key) -> Metric:
        return self.frame["metric"][self.frame["task_setting"] == task].iloc[0]

    def plain_runs(self) -> pd.DataFrame:
        """One row per run, named after its plainest evaluation."""
        frame = self.frame
        unusual = frame.assign(
            is_rescored=frame["role"] == "rescored",
            is_extended=frame["extension"] != "none",
            has_own_test=frame["test"] != Key(""),
        )
        plainest = unusual.sort_values(["is_rescored", "is_extended", "has_own_test"])
        return frame[frame.index.isin(plainest.drop_duplicates(["run", "training"]).index)]


def _varied_settings(rows: list[Flat]) -> list[str]:
    """Those that differ between runs, and have no column of their own."""
    varied = []
    for key in flat.all_keys(rows):
        # A class, a version or a pattern is worth a column only where one name has several.
        is_implied = flat.is_mark(key) or key.startswith("scheme.pattern")
        owner = key.partition(".")[0] if is_implied else ""
        if key.startswith("train.from."):
            owner = "train.from"
        if key not in OWN_COLUMNS and flat.differing(rows, [r.get(owner) for r in rows], [key]):
            varied.append(key)
    return sorted(varied)


def _divergences(results: Results, run: Run) -> dict[str, float | None]:
    layers = {name: getattr(results.attention_of(run.run), name, None) for name in DIVERGENCES}
    return {name: fmean(values) if values else None for name, values in layers.items()}


def _standing(run: Run, evaluation: Evaluation, unseen: float | None) -> float | None:
    """What a run is ranked by. One that diverged takes the last place."""
    beyond = [score for score in evaluation.scores if score.length > run.seen_lengths[-1]]
    diverged = any(score.status == "diverged" for score in beyond)
    return -inf if diverged and metric_of(run) is EXACT_MATCH else unseen


def _is_plain(settings: dict[str, Any]) -> bool:
    return settings["extension"] == "none" and settings["test_set"] == "default"


def _measures(entries: list[Entry], records: list[tuple[Run, Evaluation]]) -> list[dict[str, Any]]:
    """Whether a run learned is settled by its fullest plain evaluation, the sweep's own first.

    A plain evaluation of unseen lengths alone takes its seen scores from there too.
    """

    def fullness(place: int) -> tuple[bool, bool, int]:
        evaluation, is_own = records[place][1], entries[place].role != "rescored"
        return is_own, evaluation.default_lengths, evaluation.settings["examples"]

    measured = [measure(*pair) for pair in records]
    fullest: dict[str, dict[str, Any]] = {}
    for place in sorted(range(len(records)), key=fullness):
        run, evaluation = records[place]
        if _is_plain(evaluation.settings) and measured[place]["seen_loss"] is not None:
            fullest[run.run] = dict(measured[place])
    for (run, evaluation), measures in zip(records, measured, strict=True):
        if (settled := fullest.get(run.run)) is None:
            continue
        if settled["learned"] is not None:
            measures["learned"] = settled["learned"]
        if _is_plain(evaluation.settings) and measures["seen_loss"] is None:
            measures |= {key: settled[key] for key in ("seen", "seen_loss")}
    return measured


def _is_retrieval(records: list[tuple[Run, Evaluation]], frame: pd.DataFrame) -> pd.Series:
    """Whether each row's task is one of facts in text. A run that diverged does not tell."""
    with_facts = {run.run for run, each in records if any(s.by_depth for s in each.scores)}
    return frame["task"].isin(frame["task"][frame["run"].isin(with_facts)])


def _row(entry: Entry, names: naming.Names, run: Run) -> dict[str, Any]:
    return {
        "run": run.run,
        "task": entry.settings["task"],
        "train_length": entry.settings["task.train_length"],
        "task_setting": names.task,
        "variant": names.variant,
        "test": names.test,
        "family": family_of(run),
        "scheme": entry.settings["scheme"],
        "positions": entry.settings["positions"],
        "extension": entry.settings["eval.extension"],
        "seed": entry.seed,
        "training": digest(entry.training),
        "role": entry.role,
        "departs": entry.departs,
        "superseded": entry.is_superseded,
        "assisted": run.assisted,
        "metric": metric_of(run),
        "diverged": run.status == "diverged",
        "shortest_trained": run.shortest_trained,
        "parent": run.parent,
        "faults": "; ".join(run.faults.values()) or None,
        "sees_later": SEES_LATER in run.faults,
        "seconds": run.seconds,
        **run.cost.model_dump(),
    }


def build(results: Results, with_superseded: bool = False) -> Study:
    entries, records = [], []
    for entry in sorted(results.entries, key=lambda e: (e.run or "", e.settings_digest)):
        if (result := results.result(entry)) and (with_superseded or not entry.is_superseded):
            entries.append(entry)
            records.append(result)
    settings, rows = naming.settings_of(entries), []
    described = entries, naming.names(entries, settings), records, _measures(entries, records)
    for entry, names, (run, evaluation), measures in zip(*described, strict=True):
        standing = {"standing": _standing(run, evaluation, measures["unseen"])}
        rows.append(_row(entry, names, run) | _divergences(results, run) | measures | standing)
    frame = pd.DataFrame(rows).astype(dict.fromkeys([*METRICS, "standing", *DIVERGENCES], float))
    frame = frame.astype({"learned": "boolean", "reach_capped": "boolean"})
    frame["retrieval"] = _is_retrieval(records, frame)
    frame["loss_rise"] = frame["unseen_loss"] - frame["seen_loss"]
    # A check may catch it on some seeds alone.
    frame["sees_later"] = frame.groupby(CELL, sort=False)["sees_later"].transform("any")
    for column in ("standing", *RANKED_BY):
        frame[column] = frame[column].mask(frame["sees_later"])
    frame["variant"] = naming.with_labels(list(frame["variant"]), results.about)

    actual = [actual_settings(*pair) for pair in records]
    added = _varied_settings(actual)
    values = [[row.get(key, EARLIER_VALUES.get(key)) for key in added] for row in actual]
    frame = frame.join(pd.DataFrame(values, columns=added, dtype=object))
    is_telling = {
        "parent": frame["parent"].notna(),
        "faults": frame["faults"].notna(),
        "role": frame["role"] != "main",
        "superseded": frame["superseded"],
    }
    added += [column for column, tells in is_telling.items() if tells.any()]
    order = ["task", "train_length", "task_setting", "role", "assisted", "variant", "seed"]
    return Study(results, frame.sort_values(order), entries, settings, records, added)


def load(folders: list[Path], with_superseded: bool = False) -> Study:
    results = stored.load(folders)
    finished = [entry for entry in results.entries if results.result(entry)]
    if any(with_superseded or not entry.is_superseded for entry in finished):
        return build(results, with_superseded)
    said = [f"No finished run in {', '.join(map(str, folders))}."]
    if finished:
        said = [f"Every finished run in {folders[-1]} is superseded. Add --all to see them."]
    if results.failures:
        said.append(f"{len(results.failures)} failed.")
    raise BadInput(" ".join(said + results.problems[:1]))
