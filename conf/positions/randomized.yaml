description: Sorted random ids from a long range
_target_: posbench.schemes.positions.Randomized
range: null # four times the tokens of the default evaluation
