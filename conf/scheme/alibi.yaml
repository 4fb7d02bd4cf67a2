description: A fixed penalty, linear in distance
_target_: posbench.schemes.alibi.Alibi
