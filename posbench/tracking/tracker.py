"""The process that talks to Weights & Biases, and the only module that imports it.

It reads JSON lines from `dashboard.py`: first the settings, then one message per line.
"""

import json
import os
import queue
import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import wandb
from filelock import FileLock

from posbench import records
from posbench.records import privacy
from posbench.tracking import copies
from posbench.tracking.workspace import metric

CONNECT_SECONDS = 5
ORPHAN_SECONDS = 15  # how long it goes on after the sweep that started it was killed
NEUTRAL_FOLDER = "/tmp" if os.access("/tmp", os.W_OK) else None
# The client would take these over what it is told, as under a sweep's agent.
NOT_OURS = [
    *("SWEEP_ID", "SWEEP_PARAM_PATH", "RUN_ID", "RESUME", "RESUME_FROM", "FORK_FROM"),
    *("SERVICE", "LAUNCH", "PROJECT", "ENTITY", "HOST", "USERNAME", "USER_EMAIL"),
]

Message = dict[str, Any]


def _log(run: Any, task: str, axis: str, rows: list[Message]) -> None:
    """Each row holds its place on the axis, and the values there."""
    for name in dict.fromkeys(name for row in rows for name in row if name != axis):
        run.define_metric(metric(task, name), step_metric=axis)
    for row in rows:
        values = {metric(task, k): v for k, v in row.items() if k != axis and v is not None}
        run.log({axis: row[axis], **values})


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
        for name, value in list(os.environ.items()):
            if name.startswith("WANDB_") and (not value or name.partition("_")[2] in NOT_OURS):
                del os.environ[name]
        # The client reads these too, and would reject a bad WANDB_MODE that a setting overrides.
        os.environ["WANDB_MODE"] = self.mode
        # Its debug logs and staged tables name their own paths, so it works in a folder that names
        # no user. That also keeps it from reading any settings file in someone else's results.
        self.scratch = Path(tempfile.mkdtemp(prefix="posbench-", dir=NEUTRAL_FOLDER))
        for name in ("WANDB_DIR", "WANDB_DATA_DIR", "TMPDIR"):
            os.environ[name] = str(self.scratch)

    def go_offline(self) -> None:
        self.mode = os.environ["WANDB_MODE"] = "offline"

    def _init(self, message: Message, job_type: str) -> Any:
        run = wandb.init(
            id=message["id"],
            name=message["name"],
            group=message.get("group"),
            config=message.get("config"),
            notes=message.get("notes"),
            job_type=job_type,
            project=self.project,
            entity=self.entity if self.mode == "online" else None,
            dir=self.scratch,
            mode=self.mode,
            resume="allow" if self.mode == "online" else None,
            reinit="create_new",
            settings=wandb.Settings(
                host="",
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
        if self.mode == "online":
            records.write_bytes(copies.sent(self.folder) / message["id"], self.project.encode())
        return run

    def _train_curve(self, message: Message) -> Any:
        """The run, opened if need be, with the points that it lacks added."""
        if message["id"] not in self.open:
            run = self._init(message, "run")
            self.open[message["id"]] = run, run.summary.get("step", 0) if run.resumed else 0
        run, last = self.open[message["id"]]
        rows = [
            {"step": step, "train_loss": loss} for step, loss in message["curve"] if step > last
        ]
        _log(run, message["task"], "step", rows)
        self.open[message["id"]] = run, rows[-1]["step"] if rows else last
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
        logged = copies.logged(self.folder)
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
                self._keep(Path(run.dir).parent)
                marker.touch()
        return {"present" if present else "logged": message["id"]}

    def _keep(self, written: Path) -> None:
        """Moves an offline run into the sweep's folder, without its debug logs."""
        without_logs = shutil.ignore_patterns("logs", "tmp")
        shutil.copytree(written, self.folder / "wandb" / written.name, ignore=without_logs)

    def finish(self, message: Message) -> Message:
        def fill(run: Any) -> None:
            _log(run, message["task"], "step", message["steps"])
            _log(run, message["task"], "length", message["scores"])
            run.summary.update(message["summary"])

        return self._once(message, lambda: self._train_curve(message), fill)

    def tuning(self, message: Message) -> Message:
        def fill(run: Any) -> None:
            _log(run, message["task"], "candidate", message["scores"])
            run.summary.update(message["summary"])

        return self._once(message, lambda: self._init(message, "tuning"), fill)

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
        saved = privacy.cache_folder() / "workspaces" / which  # the link names the entity
        if not saved.exists():
            records.write_bytes(saved, workspace(entity, self.project, message).save().url.encode())
        return {"link": saved.read_text()}


ACTIONS = {
    "stream": Tracker.stream,
    "fail": Tracker.fail,
    "finish": Tracker.finish,
    "tuning": Tracker.tuning,
    "report": Tracker.report,
    "workspace": Tracker.workspace,
}


def workspace(entity: Any, project: str, message: Message) -> Any:
    """A line for each group of seeds, with their range as a band."""
    from wandb_workspaces import workspaces
    from wandb_workspaces.reports import v2

    def panel(shown: Message) -> Any:
        if "table" in shown:
            return v2.WeavePanelSummaryTable(table_name=shown["table"])
        if "image" in shown:
            return v2.MediaBrowser(media_keys=[shown["image"]])
        axes = {"title": shown["title"], "x": shown["x"], "y": [shown["y"]]}
        return v2.LinePlot(**axes, max_runs_to_show=shown["lines"], groupby_rangefunc="minmax")

    lines = [shown.get("lines", 1) for own in message["sections"].values() for shown in own]
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name=message["name"],
        sections=[
            workspaces.Section(name=name, panels=list(map(panel, own)), is_open=True)
            for name, own in message["sections"].items()
        ],
        settings=workspaces.WorkspaceSettings(max_runs=max(lines)),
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
            shutil.rmtree(tracker.scratch, ignore_errors=True)
            os._exit(0)  # an orderly exit would wait for the unanswered request
        reply({"warning": f"cannot go online: {reason}. Logging offline instead."})
        tracker.go_offline()
    skipped = set()  # runs such as one that was deleted on the server
    for message in map(json.loads, sys.stdin):
        if "id" in message and message["id"] in skipped:
            continue
        try:
            reply(ACTIONS[message["do"]](tracker, message))
        except Exception as error:  # the client's errors are many, and none may cost a result
            reason = str(error).partition("\n")[0] or type(error).__name__
            reply({"warning": f"{message['name']} is skipped: {reason}", "skipped": True})
            skipped.add(message.get("id"))
            if tracker.mode == "online" and _unreachable():  # every other would wait and fail too
                sys.exit(1)
    for run, _ in tracker.open.values():
        run.finish(exit_code=1)
    wandb.teardown()
    shutil.rmtree(tracker.scratch, ignore_errors=True)


if __name__ == "__main__":
    main()
