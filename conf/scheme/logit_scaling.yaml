description: Logits times the log of the key count, around any scheme
_target_: posbench.schemes.mix.LogitScaling
inner: nope
