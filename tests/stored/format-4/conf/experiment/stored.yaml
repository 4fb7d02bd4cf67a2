description: One record of every kind
device: cpu
model: {width: 16, layers: 1, heads: 2}
task: {train_length: 4, min_length: 2, symbols: 4}
train: {steps: 120, batch_size: 16}
eval: {examples: 8, every: 60}

grids:
  - {scheme: "nope,rope", seed: range(3), tune.lr: [1e-2, 1000], tune.seeds: 1}
  - {scheme: failing}

claims:
  - claim: NoPE beats RoPE.
    metric: unseen
    group: {scheme: nope}
    against: {scheme: rope}
    direction: higher
