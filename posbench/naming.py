"""Names for task settings and variants: a base name, plus whatever tells it from the others."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from posbench.records import digest

Flat = dict[str, Any]

# Values that go without saying. When one of these keys differs, only the other values are named.
UNSPOKEN = {
    "positions": "sequential",
    "eval.extension": "none",
    "eval.test_set": "default",
    "eval.lengths": "default",
    "model.kind": "transformer",
    "model.qk_norm": False,
    "model.parallel": False,
    "model.tie_embeddings": False,
}
# These usually follow from another key, and then go unnamed.
DERIVED = ("model.head_size", "model.kv_heads", "model.attention_every", "eval.scale")
MARKS = {"_version_": "version", "_source_": "source", "_data_": "data", "_class_": "class"}


def spell(value: Any) -> str:
    if isinstance(value, dict):
        inside = ",".join(f"{k}:{spell(v)}" for k, v in value.items())
        return f"{{{inside}}}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spell, value))}]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return {None: "null", True: "true", False: "false"}[value] if _is_flag(value) else str(value)


def _is_flag(value: Any) -> bool:
    return value is None or isinstance(value, bool)


def spell_lengths(lengths: Sequence[int]) -> str:
    """1-20,40,80"""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(lengths), lambda p: p[1] - p[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _flatten(key: str, value: Any, flat: Flat) -> None:
    if isinstance(value, dict):
        for name, item in value.items():
            inner = key if name == "_name_" else f"{key}.{MARKS.get(name, name)}".lstrip(".")
            _flatten(inner, item, flat)
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        for index, item in enumerate(value):
            _flatten(f"{key}.{index}", item, flat)
        flat[key] = spell([flat.pop(f"{key}.{index}", "?") for index in range(len(value))])
    else:
        flat[key] = spell(value) if isinstance(value, list | tuple) else value


def flatten(settings: dict[str, Any], evaluation: dict[str, Any] | None = None) -> Flat:
    """Stored settings under dotted keys, with hashable values."""
    flat: Flat = {}
    _flatten("", settings, flat)
    if evaluation:
        _flatten("eval", evaluation | {"lengths": spell_lengths(evaluation["lengths"])}, flat)
    return flat


def is_protocol_key(key: str) -> bool:
    """Whether a fair comparison holds this setting equal among the schemes."""
    return key.partition(".")[0] in ("model", "train", "trainer", "eval")


def differing(rows: Sequence[Flat], groups: Sequence[Any], keys: Sequence[str]) -> list[str]:
    """The keys that take more than one value within some group."""
    return [
        key
        for key in keys
        if len({(group, row.get(key)) for group, row in zip(groups, rows, strict=True)})
        > len(set(groups))
    ]


def _telling(rows: Sequence[Flat], groups: Sequence[Any], keys: Sequence[str]) -> list[str]:
    """Those of `keys` that tell apart the rows of a group, less any that follow from the others."""
    needed, finer = [], groups
    for key in differing(rows, groups, keys):
        if key in UNSPOKEN or differing(rows, finer, [key]):
            needed.append(key)
            finer = [(group, row.get(key)) for group, row in zip(finer, rows, strict=True)]
    return needed


def all_keys(rows: Sequence[Flat]) -> list[str]:
    def place(key: str) -> tuple[bool, bool, str]:
        return key not in UNSPOKEN, key in DERIVED or key.rpartition(".")[2] in MARKS.values(), key

    return sorted({key for row in rows for key in row}, key=place)


def words(row: Flat, keys: Sequence[str]) -> list[str]:
    spoken = []
    for key in keys:
        value = row.get(key)
        if value is not None and value != UNSPOKEN.get(key):
            spoken.append(f"{key.partition('.')[2] or key}={spell(value)}")
            if key == "scheme.fraction" and "rotated" in row:
                spoken.append(f"(r={row['rotated']})")
    return spoken


def _by_name(rows: Sequence[Flat], group: str, within: Sequence[Any]) -> dict[str, list[str]]:
    """For each scheme or task name, the options that tell its own settings apart."""
    members = defaultdict(list)
    for index, row in enumerate(rows):
        members[row[group]].append(index)
    return {
        name: _telling(
            own := [rows[i] for i in indices],
            [within[i] for i in indices],
            [key for key in all_keys(own) if key.startswith(f"{group}.")],
        )
        for name, indices in members.items()
    }


def task_names(rows: Sequence[Flat]) -> list[str]:
    options = _by_name(rows, "task", [None] * len(rows))
    return [" ".join([row["task"], *words(row, options[row["task"]])]) for row in rows]


def shared_keys(rows: Sequence[Flat]) -> list[str]:
    """The settings outside the scheme that variants are named by.

    One that differs only from task to task, such as more steps for addition, names nothing.
    """
    keys = [key for key in all_keys(rows) if is_protocol_key(key) or key.startswith("positions")]
    return _telling(rows, task_names(rows), keys)


def _compared_values(rows: Sequence[Flat], tasks: Sequence[str], key: str) -> set[Any]:
    """The values that stand beside another on some task."""
    by_task = defaultdict(set)
    for row, task in zip(rows, tasks, strict=True):
        by_task[task].add(row.get(key))
    return {value for values in by_task.values() if len(values) > 1 for value in values}


def variant_keys(rows: Sequence[Flat]) -> list[list[str]]:
    """For each row, the keys that it is named by.

    Sweeping the steps on one task leaves the other tasks' own steps unnamed, or no variant would
    have the same name on two tasks.
    """
    tasks = task_names(rows)
    options = _by_name(rows, "scheme", tasks)
    shared = {key: _compared_values(rows, tasks, key) for key in shared_keys(rows)}
    return [
        options[row["scheme"]]
        + [key for key, values in shared.items() if key in UNSPOKEN or row.get(key) in values]
        for row in rows
    ]


def name(row: Flat, keys: Sequence[str]) -> str:
    return " ".join([row["scheme"], *words(row, keys)])


def variant_names(rows: Sequence[Flat]) -> list[str]:
    """Rows of one task setting share a name only if they differ in nothing but the seed."""
    tasks, names = task_names(rows), list(map(name, rows, variant_keys(rows)))

    # Two settings can be spelled alike, such as 1 and "1" in a plug-in's option.
    keys = [key for key in all_keys(rows) if key != "seed"]
    settings = [tuple(row.get(key) for key in keys) for row in rows]
    meanings = defaultdict(set)
    for task, variant, setting in zip(tasks, names, settings, strict=True):
        meanings[task, variant].add(setting)
    return [
        variant if len(meanings[task, variant]) == 1 else f"{variant} #{digest(setting)[:6]}"
        for task, variant, setting in zip(tasks, names, settings, strict=True)
    ]
