# @package _global_
description: Four tiny runs that show everything works, in seconds
defaults:
  - override /model: tiny

task:
  train_length: 4
  symbols: 8
train:
  steps: 150
  batch_size: 32
eval:
  examples: 32

hydra:
  sweeper:
    params:
      scheme: nope,rope
      task: copy,sort
