"""A run to be carried out: what is wanted of it, and what its folder already holds."""

from dataclasses import dataclass, field
from pathlib import Path

from posbench import records
from posbench.config import EvalSettings, RunSettings


@dataclass(eq=False)
class Job:
    identity: str
    folder: Path
    settings: RunSettings
    work: float = 1  # a rough count of operations, to order runs and estimate the time left
    label: str = ""
    evaluations: list[EvalSettings] = field(default_factory=list)
    attention: bool = False
    reference: "Job | None" = None  # for the attention divergence
    may_train: bool = True

    def record(self) -> records.Run | None:
        return records.read_if_whole(self.folder / records.RUN)

    def evaluation_record(self, settings: EvalSettings) -> records.Evaluation | None:
        return records.read_if_whole(self.folder / records.evaluation_file(settings.stored()))

    def evaluation_files(self) -> list[str]:
        return [records.evaluation_file(each.stored()) for each in self.evaluations]

    def missing_evaluations(self) -> list[EvalSettings]:
        return [each for each in self.evaluations if not self.evaluation_record(each)]

    def misses_attention(self) -> bool:
        name = records.attention_file(self.reference.identity if self.reference else None)
        return self.attention and not records.read_if_whole(self.folder / name)

    def is_done(self) -> bool:
        return bool(self.record()) and not (self.missing_evaluations() or self.misses_attention())
