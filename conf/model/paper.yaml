description: The NoPE paper's width 768, 12 layers and 12 heads
width: 768
layers: 12
heads: 12
activation: gelu
dropout: 0.1
