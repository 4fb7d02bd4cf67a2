# Every model starts from these values.
kind: transformer # or hybrid, or recurrent
# t5 is T5's decoder, as in the NoPE paper: RMS norms, its initial weights, unscaled logits, and
# dropout also on the embeddings, the attention weights, the MLP's inside and the output.
backbone: plain # or t5
width: 64
layers: 4
heads: 4
head_size: null # width over heads
kv_heads: null # as many as heads; fewer gives grouped-query attention
mlp_ratio: 4
activation: relu # or gelu
# The weights of sparsemax and entmax (alpha 1.5) can be exactly 0. adaptive_entmax also scales each
# query by a trained function of its content and index; under nape, on the NoPE heads only.
attention: softmax # or sparsemax, entmax, adaptive_entmax
canon: false # causal convolutions over 4 tokens, before and inside the attention and the MLP
qk_norm: false # RMS-normalises q and k, before any rotation
parallel: false # attention and MLP side by side
tie_embeddings: false
dropout: 0 # on each block's outputs
attention_every: null # for kind hybrid: every so many layers is attention, which the scheme acts on
