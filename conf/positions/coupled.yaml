description: Tokens that belong together share an id (task-assisted)
_target_: posbench.schemes.positions.Coupled
range: null # ids that training's random starts cover; those of the default evaluation
