description: Gated DeltaNet, a recurrence in place of attention
_target_: posbench.schemes.deltanet.DeltaNet
negative_eigenvalues: false
