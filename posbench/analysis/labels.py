"""The names that papers use, such as "RoPE 25% + YaRN". Everything that people read shows these.

Commands and the CSV files use the names that commands take.
"""

from typing import Any

from posbench.records import flat

# What a variant adds to its scheme, by the setting's value or, for a switch, its key.
ADDITIONS = {
    "model.canon": "Canon",
    "model.qk_norm": "QK-Norm",
    "model.parallel": "parallel blocks",
    "adaptive_entmax": "adaptive entmax",
    "yarn": "YaRN",
    "ntk": "NTK",
    "dynamic": "dynamic NTK",
    "linear": "linear scaling",
    "rerope": "ReRoPE",
    "abacus": "Abacus",
}


def _setting(key: str, value: Any, is_short: bool) -> str:
    if value is True and key in ADDITIONS:
        return f"+ {ADDITIONS[key]}"
    if key in ("eval.extension", "model.attention"):
        return f"+ {ADDITIONS.get(value, value)}"
    if key == "positions":
        return f"+ {ADDITIONS.get(value, value)} ids"
    if is_short and flat.is_tuned(value):
        return " ".join([key.rpartition(".")[2], flat.TUNED, *flat.tuning_method(value)])
    return f"{key.partition('.')[2] or key}={flat.format_value(value)}"


def usual(title: str, settings: dict[str, Any], is_short: bool = True) -> str:
    """`title` is the scheme's own label. The short form leaves out a tuning grid."""
    fraction = settings.get("scheme.fraction")
    if title == "Partial RoPE" and isinstance(fraction, int | float):
        title = f"RoPE {100 * fraction:.4g}%"
        settings = {key: value for key, value in settings.items() if key != "scheme.fraction"}
    return " ".join([title, *(_setting(*pair, is_short) for pair in settings.items())])
