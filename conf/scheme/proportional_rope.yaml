description: Only the fastest of full RoPE's frequencies
label: p-RoPE
paper: https://arxiv.org/abs/2410.06205
_target_: posbench.schemes.rope.ProportionalRope
fraction: 0.25
base: 10000
layout: interleaved # or half
candidates: {base: [100, 10000, 1000000]}
