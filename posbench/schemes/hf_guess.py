"""What the keys of an untested family suggest. It is printed for the user to check, never run."""

from posbench.schemes import hf_families as rules
from posbench.schemes.hf_families import Config, Rule

# The rule that a key calls for, in the order in which they override each other.
RULE_OF_KEY: dict[str, Rule] = {
    "rope_parameters": rules.partial,
    "qk_nope_head_dim": rules.latent,
    "layer_rope_theta": rules.base_by_layer,
    "no_rope_layers": rules.listed_nope,
    "mla_use_nope": rules.always(**rules.NOPE),
    "alibi": rules.always(scheme="alibi"),
    "sliding_window": rules.windows,
    "attention_chunk_size": rules.chunks,
}


def _layer_types(config: Config) -> list[str]:
    """Every n-th layer is global, or those marked G in a text such as LLLG."""
    if not config.get("sliding_window") or not config.get("use_sliding_window", True):
        return config["layer_types"]
    pattern = config.get("sliding_window_pattern") or "L"
    if isinstance(pattern, int):
        pattern = "L" * (pattern - 1) + "G"
    marks = (pattern[layer % len(pattern)] for layer in range(len(config["layer_types"])))
    return ["full_attention" if mark == "G" else "sliding_attention" for mark in marks]


def _rope_parameters(config: Config, layer_type: str) -> Config:
    older = {
        "rope_theta": config.get("rope_theta"),
        "partial_rotary_factor": config.get("partial_rotary_factor") or config.get("rotary_pct"),
        **(config.get("rope_scaling") or {}),
    }
    given = {key: value for key, value in older.items() if value}
    return given | rules.rope_parameters(config, layer_type)


def guessed(config: Config) -> tuple[Config, tuple[Rule, ...]]:
    """The config with the keys that a class in `transformers` would fill in, and rules for it."""
    config = dict(config)
    if set(config["layer_types"]) == {"full_attention"}:
        config["layer_types"] = _layer_types(config)
    if not config.get("no_rope_layers") and (every := config.get("no_rope_layer_interval")):
        config["no_rope_layers"] = [(n + 1) % every for n in range(len(config["layer_types"]))]
    config["rope_parameters"] = {
        layer_type: _rope_parameters(config, layer_type)
        for layer_type in {*config["layer_types"], "full_attention"}
    }
    called_for = [rule for key, rule in RULE_OF_KEY.items() if config.get(key)]
    recurrence = rules.recurrence("mamba2" if config.get("mamba_d_conv") else "deltanet")
    return config, (rules.rope, *called_for, recurrence)
