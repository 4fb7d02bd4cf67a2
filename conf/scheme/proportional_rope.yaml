description: Only the fastest of full RoPE's frequencies
_target_: posbench.schemes.rope.ProportionalRope
fraction: 0.25
base: 10000
layout: interleaved # or half
