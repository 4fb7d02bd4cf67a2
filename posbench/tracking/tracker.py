"""The process that talks to Weights & Biases, and the only module that imports it.

It reads JSON lines from `dashboard.py`: first the settings, then one message per line.
"""

import json
import os
import queue
import re
import sys
import threading
import time
from pathlib import Path
from typing import Any

import wandb
from filelock import FileLock

from posbench import records

CONNECT_SECONDS = 5
ORPHAN_SECONDS = 15  # how long it goes on after the sweep that started it was killed
METRICS = ("exact_match", "token_accuracy", "loss")

Message = dict[str, Any]


def _metric(task: str, name: str) -> str:
    """Keyed by task, since a workspace's sections cannot filter runs."""
    return f"{re.sub(r'[^A-Za-z0-9_]', '_', task)}/{name}"


def _unreachable() -> str | None:
    """Why the service cannot be used, if it cannot. Its client would retry for minutes."""
    answer: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    def ask() -> None:
        try:
            wandb.Api(timeout=CONNECT_SECONDS).viewer  # noqa: B018 (the request is the point)
            answer.put(None)
        except Exception as error:
            answer.put(str(error).partition("\n")[0].rstrip("."))

    threading.Thread(target=ask, daemon=True).start()
    try:
        return answer.get(timeout=CONNECT_SECONDS)
    except queue.Empty:
        return f"no answer in {CONNECT_SECONDS} s"


class Tracker:
    def __init__(self, settings: Message) -> None:
        self.folder, self.mode = Path(settings["folder"]), settings["mode"]
        self.project, self.entity = settings["project"], settings["entity"]
        self.open: dict[str, tuple[Any, int]] = {}  # each run, and the last step it has
        # The client reads these too, and would reject a bad WANDB_MODE that a setting overrides.
        os.environ["WANDB_MODE"] = self.mode
        os.environ["WANDB_DIR"] = str(self.folder)

    def go_offline(self) -> None:
        self.mode = os.environ["WANDB_MODE"] = "offline"

    def _init(self, message: Message, job_type: str) -> Any:
        return wandb.init(
            id=message["id"],
            name=message["name"],
            group=message.get("group"),
            config=message.get("config"),
            job_type=job_type,
            project=self.project,
            entity=self.entity,
            dir=self.folder,
            mode=self.mode,
            resume="allow" if self.mode == "online" else None,
            reinit="create_new",
            settings=wandb.Settings(
                silent=True,
                console="off",
                disable_git=True,
                save_code=False,
                init_timeout=3 * CONNECT_SECONDS,
                x_disable_stats=True,
                x_disable_meta=True,
                x_save_requirements=False,
            ),
        )

    def _train_curve(self, message: Message) -> Any:
        """The run, opened if need be, with the points that it lacks added."""
        name = _metric(message["task"], "train_loss")
        if message["id"] not in self.open:
            run = self._init(message, "run")
            run.define_metric(name, step_metric="step")
            for metric in METRICS:
                run.define_metric(_metric(message["task"], metric), step_metric="length")
            self.open[message["id"]] = run, run.summary.get("step", 0) if run.resumed else 0
        run, last = self.open[message["id"]]
        for step, loss in message["curve"]:
            if step > last:
                run.log({"step": step, name: loss})
                self.open[message["id"]] = run, step
        return run

    def stream(self, message: Message) -> Message:
        if self.mode == "online":
            self._train_curve(message)
        return {}

    def fail(self, message: Message) -> Message:
        if message["id"] in self.open:
            self.open.pop(message["id"])[0].finish(exit_code=1)
        return {}

    def _once(self, message: Message, start: Any, fill: Any) -> Message:
        """Online, the server knows what is complete. Offline, a marker beside the run does."""
        logged = self.folder / "wandb" / "logged"
        logged.mkdir(parents=True, exist_ok=True)
        marker = logged / message["id"]
        with FileLock(f"{marker}.lock"):
            if self.mode == "offline" and marker.exists():
                return {"present": message["id"]}
            run = start()
            present = run.resumed and run.summary.get("complete")
            if not present:
                fill(run)
                run.summary["complete"] = True
            self.open.pop(message["id"], None)
            run.finish()
            if self.mode == "offline":
                marker.touch()
        return {"present" if present else "logged": message["id"]}

    def finish(self, message: Message) -> Message:
        def fill(run: Any) -> None:
            for score in message["scores"]:
                values = {_metric(message["task"], name): score[name] for name in METRICS}
                present = {name: value for name, value in values.items() if value is not None}
                run.log({"length": score["length"], **present})
            run.summary.update(message["summary"])

        return self._once(message, lambda: self._train_curve(message), fill)

    def report(self, message: Message) -> Message:
        def fill(run: Any) -> None:
            tables = {
                name: wandb.Table(columns=table["columns"], data=table["data"])
                for name, table in message["tables"].items()
            }
            figures = {f"figures/{Path(p).stem}": wandb.Image(p) for p in message["figures"]}
            run.log(tables | figures)

        return self._once(message, lambda: self._init(message, "report"), fill)

    def workspace(self, message: Message) -> Message:
        if self.mode != "online":
            return {}
        # Saving always makes a new view, so the link to an equal one is remembered.
        entity = self.entity or wandb.Api().default_entity
        which = records.digest([wandb.setup().settings.base_url, entity, self.project, message])
        saved = self.folder / "wandb" / f"workspace-{which}.txt"
        if not saved.exists():
            records.write_bytes(saved, workspace(entity, self.project, message).save().url.encode())
        return {"link": saved.read_text()}


def workspace(entity: Any, project: str, message: Message) -> Any:
    """A section per task, with a line per scheme setting and its seeds as a band."""
    from wandb_workspaces import workspaces
    from wandb_workspaces.reports.v2 import LinePlot

    def section(task: str, score: str) -> Any:
        axes = {score: "length", "loss": "length", "train_loss": "step"}
        panels: list[Any] = [LinePlot(title=y, x=x, y=[_metric(task, y)]) for y, x in axes.items()]
        return workspaces.Section(name=task, panels=panels, is_open=True)

    return workspaces.Workspace(
        entity=entity,
        project=project,
        name=message["name"],
        sections=[section(task, score) for task, score in message["tasks"].items()],
        runset_settings=workspaces.RunsetSettings(groupby=[workspaces.Metric("Group")]),
    )


def _follow_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    time.sleep(ORPHAN_SECONDS)
    os._exit(1)


def main() -> None:
    threading.Thread(target=_follow_parent, args=[os.getppid()], daemon=True).start()
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever the client prints must not be taken for a reply

    def reply(message: Message) -> None:
        print(json.dumps(message), file=replies, flush=True)

    tracker = Tracker(settings := json.loads(sys.stdin.readline()))
    if tracker.mode == "online" and (reason := _unreachable()):
        if not settings["or_offline"]:
            reply({"warning": f"cannot go online: {reason}."})
            os._exit(0)  # an orderly exit would wait for the unanswered request
        reply({"warning": f"cannot go online: {reason}. Logging offline instead."})
        tracker.go_offline()
    for message in map(json.loads, sys.stdin):
        try:
            reply(getattr(tracker, message["do"])(message))
        except Exception as error:  # the client's errors are many, and none may cost a result
            reason = str(error).partition("\n")[0] or type(error).__name__
            reply({"warning": f"{message['name']} was not logged: {reason}"})
            sys.exit(1)
    for run, _ in tracker.open.values():
        run.finish(exit_code=1)


if __name__ == "__main__":
    main()
