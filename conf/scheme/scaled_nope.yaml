description: NoPE with SWAN's scale in every layer
label: Scaled NoPE
paper: https://arxiv.org/abs/2504.08719
_target_: posbench.schemes.layout.Layout
context: 1024
pattern:
  - {scheme: nope, temperature: 0.1, temperature_every: 1024}
