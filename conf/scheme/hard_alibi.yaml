description: Some heads see only the latest few tokens
label: Hard-ALiBi
paper: https://arxiv.org/abs/2402.01032
_target_: posbench.schemes.alibi.HardAlibi
windowed_heads: null # half of the heads
candidates: {windowed_heads: [1, 2, 3]}
