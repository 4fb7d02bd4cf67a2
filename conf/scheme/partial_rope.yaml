description: Rotary encoding of a fraction of each head
label: Partial RoPE
paper: https://arxiv.org/abs/2603.11611
_target_: posbench.schemes.rope.PartialRope
fraction: 0.25
base: 10000
layout: interleaved # or half
candidates: {base: [100, 10000, 1000000]}
