description: Any schemes by layer, with sliding-window or global layers
_target_: posbench.schemes.mix.Mix
inner: [rope, nope] # repeated down the layers
windows: [8, null] # likewise; null is a global layer
