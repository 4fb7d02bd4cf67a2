"""Typed settings, and the checks on them that need no scheme or task. Defaults live in conf/."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

from pydantic import Field

from posbench.components import Component
from posbench.errors import BadInput, unknown
from posbench.validation import Count, Fraction, Length, NonNegative, Positive, Seed, checked

MAX_RUNS = 20_000
MAX_TOKENS = 32_768  # in one sequence
MAX_BATCH_TOKENS = 2**24
MAX_WEIGHTS = 2_000_000_000

# Raise this when a change to the model, batches or optimizer changes trained weights.
TRAINER_VERSION = 1

# Settings added after the first release, each with the value that gives the earlier behaviour.
# At that value a setting is left out of the record, so earlier runs keep their identity.
ADDED_SETTINGS: dict[str, Any] = {}


@dataclass(frozen=True)
class ModelSettings:
    kind: Literal["transformer", "hybrid", "recurrent"]
    width: Count
    layers: Annotated[Count, Field(le=1024)]
    heads: Annotated[Count, Field(le=1024)]
    head_size: Count | None
    kv_heads: Count | None
    mlp_ratio: Count
    activation: Literal["relu", "gelu"]
    qk_norm: bool
    parallel: bool
    tie_embeddings: bool
    dropout: Annotated[Fraction, Field(lt=1)]
    attention_every: Count | None

    def __post_init__(self) -> None:
        if self.head_size is None and self.width % self.heads:
            raise BadInput(
                f"model.heads={self.heads} does not divide model.width={self.width}. "
                "Change one of them, or set model.head_size."
            )
        if self.heads % self.key_heads:
            raise BadInput(
                f"model.kv_heads={self.kv_heads} does not divide model.heads={self.heads}."
            )
        if self.kind != "hybrid" and self.attention_every is not None:
            raise BadInput("model.attention_every applies to model=hybrid only.")
        if self.kind == "hybrid" and not 0 < sum(self.attends) < self.layers:
            raise BadInput(
                f"model=hybrid needs both kinds of layer: model.attention_every="
                f"{self.attention_every} should be from 2 to model.layers={self.layers}."
            )
        if self.block_weights > MAX_WEIGHTS:
            raise BadInput(
                f"model.width={self.width} and model.layers={self.layers} make about "
                f"{self.block_weights:,} weights; the limit is {MAX_WEIGHTS:,}."
            )

    @property
    def head_width(self) -> int:
        return self.head_size or self.width // self.heads

    @property
    def key_heads(self) -> int:
        return self.kv_heads or self.heads

    @property
    def attends(self) -> list[bool]:
        """For each layer, whether it is softmax attention rather than a recurrence."""
        if self.kind == "hybrid":
            every = self.attention_every or 2
            return [(layer + 1) % every == 0 for layer in range(self.layers)]
        return [self.kind == "transformer"] * self.layers

    @property
    def block_weights(self) -> int:
        mixing = 2 * (self.heads + self.key_heads) * self.head_width
        return self.layers * self.width * (mixing + 2 * self.mlp_ratio * self.width)

    def canonical(self) -> "ModelSettings":
        """One spelling per model, whether a size was given or left to its default."""
        return replace(self, head_size=self.head_width, kv_heads=self.key_heads)


@dataclass(frozen=True)
class TrainSettings:
    steps: Count
    batch_size: Annotated[Count, Field(le=65_536)]
    lr: Positive
    optimizer: Literal["muon", "adamw"]
    muon_ratio: Positive
    weight_decay: NonNegative
    warmup: Fraction
    clip: Positive
    precision: Literal["float32", "bfloat16"]


@dataclass(frozen=True)
class EvalSettings:
    lengths: Annotated[tuple[Length, ...], Field(min_length=1)] | None
    examples: Annotated[Count, Field(le=100_000)]
    extension: Literal["none", "linear", "ntk", "dynamic", "yarn"]
    scale: Annotated[Positive, Field(ge=1)] | None
    test_set: str

    def stored(self) -> dict[str, Any]:
        return _without_added("eval", vars(self) | {"lengths": list(self.lengths or ())})


@dataclass(frozen=True)
class LauncherSettings:
    kind: Literal["local", "slurm"]
    checkpoint_seconds: Positive
    stack: Count
    cuda_graphs: bool


@dataclass(frozen=True)
class SlurmSettings(LauncherSettings):
    partition: str | None
    account: str | None
    minutes: Count
    gpus: Annotated[int, Field(ge=0)]
    cpus: Count
    memory_gb: Positive | None
    parallelism: Count
    wait: bool


@dataclass(frozen=True)
class WandbSettings:
    mode: Literal["offline", "online", "disabled"]
    project: str
    entity: str | None

    def __post_init__(self) -> None:
        if not self.project or set(self.project) & set("/\\#?%:"):
            raise BadInput(f"wandb.project='{self.project}' must be a name without / \\ # ? % :")


@dataclass(frozen=True)
class ShowSettings:
    length: Length | None
    examples: Annotated[Count, Field(le=100)]
    context: Annotated[int, Field(ge=1, le=2**40)] | None
    precision: Literal["float32", "bfloat16", "float16", "fp8", "nvfp4"]
    vocabulary: Count | None


@dataclass(frozen=True)
class RunSettings:
    """Everything that determines a run's weights."""

    scheme: Component
    positions: Component
    task: Component
    model: ModelSettings
    train: TrainSettings
    seed: Seed

    def stored(self) -> dict[str, Any]:
        groups = {
            "scheme": self.scheme.stored(),
            "positions": self.positions.stored(),
            "task": self.task.stored(),
            "model": dict(vars(self.model)),
            "train": dict(vars(self.train)),
        }
        kept = {group: _without_added(group, values) for group, values in groups.items()}
        return kept | {"seed": self.seed, "trainer": TRAINER_VERSION}


def _without_added(group: str, values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in values.items()
        if ADDED_SETTINGS.get(f"{group}.{key}", ...) != value
    }


Settings = TypeVar("Settings")


@cache
def _annotations(kind: type) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


def parse(kind: type[Settings], group: str, values: dict[str, Any]) -> Settings:
    """One group's plain values as its dataclass."""
    hints = _annotations(kind)  # type: ignore[arg-type]
    if extra := sorted(values.keys() - hints.keys()):
        raise unknown("key", f"{group}.{extra[0]}", [f"{group}.{key}" for key in hints])
    return kind(**{key: checked(f"{group}.{key}", values.get(key), hints[key]) for key in hints})
