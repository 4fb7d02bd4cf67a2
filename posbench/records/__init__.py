"""The stored format: what a record holds, how it is named, and how it is written and read.

Local files are the record. They are JSON and safetensors, so reading them runs no one's code.
"""

import hashlib
import json
import os
import re
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from posbench.errors import BadInput

# Raise this whenever an earlier release would misread a record. See docs/development.md.
FORMAT = 3
# Raise this when a change to scoring changes scores, and say in outdated.py which ones.
SCORER_VERSION = 2

RUN = "run.json"
FAILURE = "failure.json"
SOURCE = "source.json"
LOCK = ".lock"
TRIALS = "tuning"  # the folder inside a sweep's that holds tuning's trials
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
TRACEBACK = "traceback.txt"
PACKED = "records.jsonl"
SEES_LATER = "is_causal"  # the check whose fault makes a run's scores worthless
RUN_ID = "run-"  # before an identity, which such as 42157e369563 would be read as a number

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{12}$")]


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


class _Fields(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="allow")


class _Record(_Fields):
    format: int = FORMAT


class Curve(_Fields):
    step: list[int]
    loss: list[float]  # the mean since the previous point
    peak: list[float]  # the highest single step since the previous point


class Cost(_Fields):
    weights: int
    scheme_weights: int
    rotated: int
    table_bytes: int  # float32, over the ids of the default evaluation


class Run(_Record):
    kind: Literal["run"] = "run"
    run: Digest
    settings: dict[str, Any]
    locations: dict[str, Any]  # where the task's data was; not part of the identity
    status: Literal["ok", "diverged"]
    assisted: bool
    language_model: bool  # whether its task is scored by loss, and not by exact match
    cost: Cost
    curve: Curve
    seconds: float
    versions: dict[str, str]
    hardware: str
    shortest_trained: int = 1
    # These two are its task's. Earlier formats lack them.
    guessing: float | None = None
    family: str | None = None
    weights_sha256: str | None = None
    faults: dict[str, str] = {}  # what each check of a plug-in found
    files_read: dict[str, str] = {}  # by a plug-in's hooks, each with the digest of its contents
    parent_sha256: str | None = None  # of the weights that it started from
    # Marks of the documents that it trained on, and that the runs before it did.
    trained_on: list[str] | None = None
    trained_on_before: list[str] = []

    @model_validator(mode="after")
    def _is_intact(self) -> Self:
        if digest(self.settings) != self.run:
            raise ValueError("its settings do not match its identity")
        return self

    @property
    def seen_lengths(self) -> range:
        return range(self.shortest_trained, self.settings["task"]["train_length"] + 1)

    @property
    def parent(self) -> str | None:
        """The identity of the run that this one continues."""
        stored = dict(self.settings["train"].get("from", {}))
        return stored.pop("_name_", None) and digest(stored | {"seed": self.settings["seed"]})

    @property
    def file_name(self) -> str:
        return RUN


class Score(_Fields):
    length: int
    status: Literal["ok", "out_of_range", "diverged"]
    examples: int = 0
    exact_match: Annotated[float, Field(ge=0, le=1)] | None = None
    token_accuracy: Annotated[float, Field(ge=0, le=1)] | None = None
    loss: float | None = None
    # Means over the wrong answers: the place of the first wrong token, from 1, and their size.
    first_error: float | None = None
    answer_tokens: float | None = None
    # For facts in text: the loss on the text, and the share retrieved from each part of a row.
    text_loss: float | None = None
    by_depth: list[Annotated[float, Field(ge=0, le=1)]] | None = None
    untrained_rows: bool = False  # whether rows of a table that training never reached were read


class Mistake(_Fields):
    length: int
    prompt: list[str]
    expected: list[str]
    produced: list[str]


class Evaluation(_Record):
    kind: Literal["evaluation"] = "evaluation"
    scorer: int = 1
    run: Digest
    settings: dict[str, Any]
    default_lengths: bool
    scores: Annotated[list[Score], Field(min_length=1)]
    mistakes: list[Mistake]
    seconds: float

    @model_validator(mode="after")
    def _is_intact(self) -> Self:
        if [score.length for score in self.scores] != self.settings.get("lengths"):
            raise ValueError("its scores do not match its lengths")
        if not {"examples", "extension", "test_set"} <= self.settings.keys():
            raise ValueError("some of its settings are missing")
        return self

    @property
    def file_name(self) -> str:
        return evaluation_file(self.settings)


class ScoredStep(_Fields):
    step: int
    seen: float | None
    unseen: float | None
    seen_loss: float | None
    unseen_loss: float | None


class History(_Record):
    """One evaluation, repeated every so many steps of training."""

    kind: Literal["history"] = "history"
    run: Digest
    settings: dict[str, Any]  # the evaluation's
    every: int
    steps: list[ScoredStep]

    @property
    def file_name(self) -> str:
        return history_file(self.settings, self.every)


class AttentionView(_Fields):
    length: int
    maps: list[list[list[int]]]  # per layer: its sharpest head on one example, rows in percent
    distances: list[float]  # the answer tokens' attention by distance, over all layers and heads
    tokens: list[str] = []  # of that example
    answer_start: int | None = None  # the first of them that has a target


class Attention(_Record):
    kind: Literal["attention"] = "attention"
    run: Digest
    reference: Digest | None  # the NoPE run of another seed that `divergence` is measured from
    divergence: list[float]  # per layer, in nats
    example_divergence: list[float] | None = None  # likewise; None if it has yet to be measured
    views: list[AttentionView]

    @property
    def file_name(self) -> str:
        return attention_file(self.reference)


class Failure(_Record):
    kind: Literal["failure"] = "failure"
    run: Digest
    label: str
    error: str

    @property
    def file_name(self) -> str:
        return FAILURE


class Trial(_Fields):
    run: Digest
    seed: int
    seconds: float
    learned: bool | None
    score: float | None  # None if it diverged
    seen_loss: float | None


class Candidate(_Fields):
    values: dict[str, Any]  # by dotted setting
    trials: list[Trial]


class Search(_Fields):
    """The tuning of one variant on one task, or on all, once all its trials have ended."""

    by: str
    metric: str
    tasks: list[str] = []  # those of the trials, if their one choice is for every task
    train_length: int  # the most of any trial
    steps: int  # likewise
    candidates: list[Candidate]
    chosen: int
    why: str

    @property
    def pool(self) -> str:
        """Such as "copy+sort". It is empty for a choice on one task."""
        return "+".join(self.tasks)


class StoredEntry(_Fields):
    task: str
    variant: dict[str, Any]  # its dotted settings that the task's protocol does not hold
    seed: int
    run: Digest | None  # None until tuning has chosen
    evaluation: Digest | None
    search: int | None = None  # its place in the sweep's `searches`


class Question(_Fields):
    text: str
    claim: str | None  # the one whose verdict answers it; without one, the ranking does


class About(_Fields):
    """What a scheme's or task's file says of it, for readers."""

    label: str = ""
    description: str = ""
    paper: str = ""


class Sweep(_Record):
    """The comparison that a command asked for. It is stored before anything trains."""

    kind: Literal["sweep"] = "sweep"
    command: list[str]  # without the folders, which are particular to one machine
    uses_config_dir: bool = False
    config_dir: str | None = None  # in a form that names no user
    experiment: str | None = None
    planned_at: str = ""  # in UTC
    has_ended: bool = False  # whether every entry got its result
    protocol: dict[str, dict[str, Any]] = {}  # by task, the dotted settings that its entries share
    entries: list[StoredEntry] = []
    searches: list[Search] = []
    question: Question | None = None
    claims: list[dict[str, Any]] = []
    # For each claim's digest, whether it was stated before any of these runs had ended.
    stated_first: dict[str, bool] = {}
    paper_ranking: dict[str, Any] | None = None
    references: list[dict[str, Any]] = []
    about: dict[str, About] = {}  # the plug-ins, under keys such as "scheme/mine"
    # The YAML of the experiment and the plug-ins, by its place in a config folder.
    files: dict[str, str] = {}
    wandb: dict[str, Any] = {}

    @model_validator(mode="after")
    def _is_intact(self) -> Self:
        for entry in self.entries:
            if entry.task not in self.protocol or (entry.search or -1) >= len(self.searches):
                raise ValueError("an entry's protocol or search is missing")
        return self

    @property
    def request(self) -> str:
        """A digest of what was asked, whatever came of it."""
        progress = ("planned_at", "has_ended", "searches", "stated_first", "wandb")
        left_out: Any = dict.fromkeys([*progress, "config_dir", "about", "files"], True)
        left_out["entries"] = {"__all__": {"run", "search"}}
        return digest(self.model_dump(exclude=left_out))

    @property
    def file_name(self) -> str:
        return f"{self.request}-{digest([entry.run for entry in self.entries])[:6]}.json"


class Source(_Record):
    """The code of a run's plug-ins, for people to read. Only `verify` runs it, after asking."""

    kind: Literal["source"] = "source"
    run: Digest
    files: dict[str, str]  # each file's text, by its place in a config folder

    @property
    def file_name(self) -> str:
        return SOURCE


Record = Run | Evaluation | History | Attention | Failure | Source | Sweep
_RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="kind")])


class Damaged(Exception):
    pass


class TooNew(BadInput):
    pass


def evaluation_file(settings: dict[str, Any]) -> str:
    return f"eval-{digest(settings)}.json"


def history_file(settings: dict[str, Any], every: int) -> str:
    return f"steps-{every}-{digest(settings)}.json"


def attention_file(reference: str | None) -> str:
    return f"attention-{reference or 'alone'}.json"


def run_folder(sweep: Path, settings: dict[str, Any]) -> Path:
    names = [settings["task"]["_name_"], settings["scheme"]["_name_"]]
    slug = "-".join(re.sub(r"[^a-z0-9_]+", "_", name.lower())[:24] for name in names)
    return sweep / "runs" / f"{slug}-s{settings['seed']}-{digest(settings)}"


def require_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise BadInput(f"Cannot write to {folder}: {reason}. Choose another folder.") from None


def write_bytes(path: Path, content: bytes) -> None:
    """The file appears whole or not at all, also after a crash or on a full disk."""
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:  # which names no file, or the partial one
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def set_aside(path: Path) -> None:
    """A record that no longer holds is kept, under a name that nothing reads."""
    names = (path.with_suffix(f".{n}.replaced" if n > 1 else ".replaced") for n in count(1))
    path.replace(next(name for name in names if not name.exists()))


def write(folder: Path, record: Record) -> None:
    write_bytes(folder / record.file_name, record.model_dump_json().encode() + b"\n")


def parse(content: bytes, where: str) -> Record:
    try:
        values = json.loads(content)
    except ValueError:
        raise Damaged(f"{where} is damaged: it is not complete JSON.") from None
    version = values.get("format") if isinstance(values, dict) else None
    if not isinstance(version, int):
        raise Damaged(f"{where} is damaged: it has no format version.")
    if version > FORMAT:
        raise TooNew(
            f"{where} has record format {version}, newer than this posbench's {FORMAT}. "
            "Upgrade posbench to read it."
        )
    try:
        return _RECORD.validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        field_name = ".".join(map(str, first["loc"][1:]))
        reason = f"{field_name} {first['msg'].removeprefix('Value error, ')}".strip()
        raise Damaged(f"{where} is damaged: {reason}.") from None


def read_if_whole(path: Path) -> Any:
    """The record, or None if it is missing or damaged and so has to be made again."""
    try:
        return parse(path.read_bytes(), str(path))
    except (OSError, Damaged):
        return None
