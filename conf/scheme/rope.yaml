description: Rotary encoding of the whole head
_target_: posbench.schemes.rope.Rope
base: 10000
layout: interleaved # or half
