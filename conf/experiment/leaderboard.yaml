# @package _global_
description: Every scheme, on algorithms and text
question: Which scheme does best past the training length, on algorithms and on text?
answered_by: ranking

model: {layers: 3}
train: {batch_size: 32, muon_ratio: 3}
task: {train_length: 8}
eval: {examples: 64, lengths: [2, 4, 6, 8, 10, 12, 14, 16, 20, 24, 28, 32]}
tune: {lr: [3e-3, 6e-3], seeds: 1}

# Sized on seen lengths, with seed 100.
per_task:
  copy: {train.steps: 550}
  reverse: {train.steps: 700}
  sort: {train.steps: 700}
  repeat: {train.steps: 150}
  majority: {train.steps: 200}
  flip_flop: {train.steps: 400}
  # Text is ranked apart. It has the depth and steps of `layouts`, so that every layout fits.
  needle:
    model.layers: 6
    task.train_length: 64
    train.steps: 1400
    train.batch_size: 16
    train.muon_ratio: 1.3
    tune.lr: null
    eval.examples: 128
    eval.lengths: null

hydra:
  sweeper:
    params:
      task: copy,reverse,sort,repeat,majority,flip_flop,needle
      seed: range(3)

grids:
  - scheme: [alibi, cope, deltanet, fire, forget_gate, hard_alibi, inkling, kerple, logit_scaling,
      nape, nope, partial_rope, path, pope, proportional_rope, rope, rope_nope, sinusoidal,
      stick_breaking, t5, windowed_bias]
  - {scheme: mix, scheme.windows: "[8,null]"}
  # A row for every scored position.
  - {scheme: learned, scheme.size: 67, task: &algorithms [copy, reverse, sort, repeat, majority, flip_flop]}
  - task: needle
    scheme: [learned, lerope, path_fox, cohere2, gemma3, gpt_oss, llama4, qwen3_next,
      sliding_window, smollm3, swan]

claims:
  - claim: NAPE, half ALiBi's heads and half NoPE's, beats both.
    source: &ours A posbench hypothesis
    metric: unseen
    group: {scheme: nape}
    against: {scheme: [nope, alibi]}
    where: {task: *algorithms}
    direction: higher
  - claim: Scaling the logits with the length helps NoPE.
    source: *ours
    metric: unseen
    group: {scheme: logit_scaling}
    against: {scheme: nope}
    where: {task: *algorithms}
    direction: higher
  - claim: On text, windows in every layer keep their loss, where RoPE's rises.
    source: &large SWAN-GPT, arXiv 2504.08719
    metric: loss_rise
    group: {scheme: sliding_window}
    against: {scheme: rope}
    where: {task: needle}
    direction: lower
  - claim: On text, a global NoPE layer between the windows retrieves more.
    source: *large
    metric: unseen
    group: {scheme: swan}
    against: {scheme: sliding_window}
    where: {task: needle}
    direction: higher
