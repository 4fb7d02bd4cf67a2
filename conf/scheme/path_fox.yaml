description: PaTH and forget gates in one layer
label: PaTH-FoX
paper: https://arxiv.org/abs/2505.16381
_target_: posbench.schemes.combined.Combined
inner: [path, forget_gate]
