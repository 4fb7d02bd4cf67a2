description: A digit's place within its number (task-assisted)
_target_: posbench.schemes.positions.Abacus
range: null # ids that training's random offsets cover; those of the default evaluation
