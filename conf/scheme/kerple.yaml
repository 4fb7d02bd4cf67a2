description: A trained penalty, logarithmic in distance
_target_: posbench.schemes.kerple.Kerple
