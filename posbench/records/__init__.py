"""The stored format: what a record holds, how it is named, and how it is written and read.

Local files are the record. They are JSON and safetensors, so reading them runs no one's code.
"""

# ruff: noqa: F401
from posbench.records.base import (
    CHECKPOINT,
    FAILURE,
    FORMAT,
    LOCK,
    PACKED,
    RUN,
    RUN_ID,
    SCORER_VERSION,
    SEES_LATER,
    TRACEBACK,
    TRIALS,
    WEIGHTS,
    digest,
)
from posbench.records.evaluation import (
    Attention,
    AttentionView,
    Evaluation,
    History,
    Mistake,
    Score,
    ScoredStep,
    attention_file,
    evaluation_file,
    history_file,
)
from posbench.records.files import (
    Damaged,
    Record,
    TooNew,
    parse,
    read_if_whole,
    require_writable,
    run_folder,
    set_aside,
    write,
    write_bytes,
)
from posbench.records.run import Cost, Curve, Failure, Needs, Run, Source
from posbench.records.search import Candidate, Search, Trial
from posbench.records.sweep import About, Question, StoredEntry, Sweep
