description: Rotary encoding of a fraction of each head
_target_: posbench.schemes.rope.PartialRope
fraction: 0.25
base: 10000
layout: interleaved # or half
