description: Consecutive ids, from a random start in training
_target_: posbench.schemes.positions.Offset
range: null # ids that training's random starts cover; those of the default evaluation
