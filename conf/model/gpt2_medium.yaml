description: GPT-2 Medium's shape, for `posbench show`
width: 1024
layers: 24
heads: 16
activation: gelu
tie_embeddings: true
