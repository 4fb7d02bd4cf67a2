"""What goes to Weights & Biases, and the process that it goes through.

W&B runs in a process of its own (`tracker.py`), fed JSON lines, so nothing that it does can hang
a sweep or cost a result. Each evaluation of a run is one W&B run, whose id follows from both.
"""

import json
import math
import os
import queue
import re
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from rich.console import Console

from posbench import records
from posbench.analysis import choice, variants
from posbench.analysis.measures import measure, metric_of
from posbench.config.settings import WANDB_DEFAULTS, WandbSettings
from posbench.records import flat
from posbench.records.results import Results
from posbench.terminal import say
from posbench.tracking import copies
from posbench.tracking.workspace import Sections

PATIENCE_SECONDS = 20  # without a sign of life from the tracker, once the sweep is over

BY_LENGTH = {"length", "exact_match", "token_accuracy", "loss", "text_loss"}

Message = dict[str, Any]
Settings = dict[str, Any]
FileNames = dict[str, flat.Flat]  # such as {"task.path": "a.csv"}, by the digest of a task's data


def settings_for(results: Results, mode: str | None = None) -> WandbSettings:
    """The environment's choices. A folder may be someone else's, so it cannot send anything.

    It only names the project, or turns logging off.
    """
    values = dict(WANDB_DEFAULTS)
    for sweep in results.sweeps.values():
        values["project"] = sweep.wandb.get("project", values["project"])
        values["mode"] = "disabled" if sweep.wandb.get("mode") == "disabled" else "offline"
    values["mode"] = mode or values["mode"]
    values |= {key: value for key in values if (value := os.environ.get(f"WANDB_{key.upper()}"))}
    return WandbSettings.parse(values, "wandb")


def file_names_in(results: Results) -> FileNames:
    return {e.settings[flat.DATA]: e.file_names for e in results.entries if e.file_names}


def _with_file_names(rows: list[flat.Flat], file_names: FileNames) -> list[flat.Flat]:
    return [row | file_names.get(row.get(flat.DATA, ""), {}) for row in rows]


def _identity(settings: Settings, evaluation: Settings) -> str:
    return copies.identity(records.digest(settings), records.digest(evaluation))


def _curve(curve: records.Curve) -> list[tuple[int, float]]:
    return list(zip(curve.step, curve.loss, strict=True))


def _header(identity: str, name: str, row: flat.Flat, family: str) -> Message:
    return {
        "id": identity,
        "name": name[:128],
        "group": f"{row['task'][:48]}-{row['scheme'][:48]}-{family[:6]}",
        "task": row["task"],
        # W&B reads a dot as nesting, so `scheme` and `scheme.base` cannot both be keys.
        "config": {key.replace(".", "/"): value for key, value in row.items()},
    }


class Dashboard:
    def __init__(
        self, folder: Path, settings: WandbSettings, console: Console, or_offline: bool = True
    ) -> None:
        self.console = console
        self.headers: dict[str, Message] = {}
        self.outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self.replies: list[Message] = []
        self.streams = settings.mode == "online"
        self.heard = time.monotonic()
        self.process: subprocess.Popen[str] | None = None
        if settings.mode == "disabled":
            return
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "posbench.tracking.tracker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # out of Ctrl-C's reach; it ends when its input does
        )
        self.send(vars(settings) | {"folder": str(folder.resolve()), "or_offline": or_offline})
        threading.Thread(target=self._write, args=[self.process.stdin], daemon=True).start()
        self.reader = threading.Thread(target=self._read, args=[self.process.stdout], daemon=True)
        self.reader.start()

    def _write(self, pipe: Any) -> None:
        with suppress(OSError), pipe:
            while (message := self.outbox.get()) is not None:
                print(json.dumps(message), file=pipe, flush=True)

    def _read(self, pipe: Any) -> None:
        with pipe:
            for line in pipe:
                self.heard = time.monotonic()
                self.replies.append(reply := json.loads(line))
                if "warning" in reply:
                    say(self.console, f"W&B: {reply['warning']}", "yellow")
                if "link" in reply:
                    say(self.console, f"Workspace: {reply['link']}")

    def send(self, message: Message) -> None:
        if self.process and self.process.poll() is None:
            self.outbox.put(message)

    def expect(self, pairs: Sequence[tuple[Settings, Settings]], file_names: FileNames) -> None:
        """Gives each (run, evaluation) its name, group and flat config."""
        rows = [flat.flatten(*pair) for pair in pairs if self.process]
        labels = variants.labels(_with_file_names(rows, file_names))
        for pair, row, label in zip(pairs, rows, labels, strict=False):
            # From the settings, not the name, so that seeds added by a later sweep join the group.
            family = records.digest(row | {"seed": None})
            self.headers[_identity(*pair)] = _header(_identity(*pair), label, row, family)

    def replay(
        self, run: records.Run, evaluation: records.Evaluation, steps: Sequence[records.ScoredStep]
    ) -> None:
        scores = {"step", metric_of(run).seen, metric_of(run).unseen}
        identity = _identity(run.settings, evaluation.settings)
        summary = measure(run, evaluation) | {"status": run.status, "seconds": run.seconds}
        message = {
            "do": "finish",
            "curve": _curve(run.curve),
            "steps": [point.model_dump(include=scores) for point in steps],
            "scores": [
                s.model_dump(include=BY_LENGTH) for s in evaluation.scores if s.status == "ok"
            ],
            "summary": {key: value for key, value in summary.items() if value is not None},
        }
        self.send(self.headers.get(identity, {}) | message)

    def replay_tuning(self, results: Results) -> None:
        """Each search is one W&B run, with a point for each candidate."""
        searches = results.searches()
        rows = [row for row, _ in searches]
        named = variants.keys_of(_with_file_names(rows, file_names_in(results)))
        for (row, search), (task, variant) in zip(searches, named, strict=True):
            digest = records.digest(row)
            scores = [choice.score(each, search.metric) for each in search.candidates]
            names = [choice.name(each) for each in search.candidates]
            message = _header(f"tuning-{digest}", f"{task} / {variant} / tuning", row, digest)
            self.send(
                message
                | {
                    "do": "tuning",
                    "scores": [
                        {"candidate": place, "trial_score": score}
                        for place, score in enumerate(scores)
                        if math.isfinite(score)
                    ],
                    "summary": {
                        "candidates": names,
                        "chosen": names[search.chosen],
                        "why": search.why,
                    },
                }
            )

    def save_workspace(self, title: str, sections: Sections) -> None:
        # W&B refuses symbols such as + and = in the name.
        name = re.sub(r"[^\w.,-]+", " ", f"posbench {title}").strip()
        self.send({"do": "workspace", "name": name, "sections": sections})

    def stream(self, run: Settings, evaluation: Settings, curve: records.Curve | None) -> None:
        """The curve so far, whose last point is still being averaged, or None for a failed run."""
        if self.streams:
            message = {"do": "stream", "curve": _curve(curve)[:-1]} if curve else {"do": "fail"}
            self.send(self.headers[_identity(run, evaluation)] | message)

    def count(self, kind: str) -> int:
        return sum(kind in reply for reply in self.replies)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if not self.process:
            return
        self.outbox.put(None)
        self.heard = time.monotonic()
        patience = PATIENCE_SECONDS if error is None else 3
        try:
            while self.reader.is_alive() and time.monotonic() - self.heard < patience:
                self.reader.join(0.1)
        finally:
            if self.reader.is_alive():
                self.process.kill()
            if self.process.wait() and error is None:
                self.replies.append({"warning": "ended early"})
                advice = "The results are stored, and `posbench sync` sends them later."
                say(self.console, f"W&B: logging did not finish. {advice}", "yellow")
