description: Gated recurrent layers, with attention in every second
kind: hybrid
attention_every: 2
