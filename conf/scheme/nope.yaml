description: No positional encoding; only the causal mask
_target_: posbench.schemes.nope.Nope
