description: Some heads see only the latest few tokens
_target_: posbench.schemes.alibi.HardAlibi
windowed_heads: null # half of the heads
