description: One record of every kind
model: {width: 16, layers: 1, heads: 2}
task: {train_length: 3, symbols: 4}
train: {steps: 200, batch_size: 16}
eval: {examples: 8}

grids:
  - {scheme: "nope,rope", seed: range(3)}
  - {scheme: learned}
  - {scheme: failing}
  - {scheme: alibi, train.lr: 1000}

claims:
  - claim: NoPE beats RoPE.
    metric: unseen
    group: {scheme: nope}
    against: {scheme: rope}
    direction: higher

paper_ranking:
  source: An example
  mrr: {nope: 0.7, rope: 0.3}
