# @package _global_
description: The longest reaches with no task-specific position ids
question: Does the chosen recipe copy longer inputs better than NoPE?

# These recipes were chosen on the long lengths, with seeds 100 and 101.
model: {layers: 2, mlp_ratio: 2}
train: {batch_size: 32}

per_task:
  copy:
    task.train_length: 24
    task.min_length: 16 # with 24 alone, some seeds learn to count back a fixed distance
    train.steps: 4000
    train.weight_decay: 0.01
    eval.lengths: [8, 16, 24, 48, 96, 192, 384, 768, 1536]
  reverse:
    task.train_length: 20
    task.min_length: 8
    model.canon: true
    model.heads: 2
    model.mlp_ratio: 1
    model.dropout: 0.1
    train.steps: 6000
    train.weight_decay: 0.01
    eval.lengths: &lengths [4, 8, 20, 40, 60, 80, 100, 120, 160]
    eval.examples: 256
  sort:
    task.train_length: 20
    train.steps: 8000
    eval.lengths: *lengths
    eval.examples: 256
  recall:
    task.symbols: 512
    model.canon: true
    model.layers: 1
    model.heads: 1
    model.mlp_ratio: 1
    model.dropout: 0.2
    train.steps: 3000
    train.length_sampling: longest
    train.optimizer: adamw
    train.lr: 1e-2
    train.weight_decay: 0
    eval.lengths: [8, 32, 128, 256, 512]
    eval.examples: 64

hydra:
  sweeper:
    params:
      scheme: logit_scaling
      seed: range(5)

grids:
  # Each recipe, and the same without its subsets of the symbols.
  - {task: copy, task.fewest_symbols: [2, null], scheme.inner: "[{name:windowed_bias,radius:7},nope]"}
  - {task: reverse, task.fewest_symbols: [2, null]}
  - {task: sort, task.fewest_symbols: [2, null], model.qk_norm: true}
  - {task: recall, model.qk_norm: true, model.attention: entmax}
  # The baseline: plain NoPE, with the recipe's size, batches and training.
  - {scheme: nope, task: [copy, reverse, sort], task.fewest_symbols: 2}
  - {scheme: nope, task: recall}

claims:
  - &beats
    claim: The recipe copies longer inputs better than NoPE.
    source: A posbench hypothesis
    metric: unseen
    group: {scheme: logit_scaling}
    against: {scheme: nope}
    where: {task: copy, task.fewest_symbols: 2}
    direction: higher
  - <<: *beats
    claim: The recipe reverses longer inputs better than NoPE.
    where: {task: reverse, task.fewest_symbols: 2}
  - <<: *beats
    claim: The recipe sorts longer inputs better than NoPE.
    group: {scheme: logit_scaling, model.qk_norm: true}
    where: {task: sort, task.fewest_symbols: 2}
  - <<: *beats
    claim: The recipe recalls more pairs than NoPE.
    group: {scheme: logit_scaling, model.qk_norm: true, model.attention: entmax}
    where: {task: recall}
