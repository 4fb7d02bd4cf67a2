description: p-RoPE whose logits fall and spread with distance
label: Scale-invariant
paper: https://arxiv.org/abs/2505.17083
_target_: posbench.schemes.scale_invariant.ScaleInvariant
tau: 10 # nearer keys than this are barely changed
fraction: 0.25
base: 10000
layout: interleaved # or half
candidates: {tau: [1, 10, 100]}
