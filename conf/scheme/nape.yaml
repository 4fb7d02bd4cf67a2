description: Steep ALiBi on half of the heads, and NoPE on the rest
_target_: posbench.schemes.nape.Nape
alibi_heads: null # half of them
