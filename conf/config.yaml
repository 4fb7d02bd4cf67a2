# Every setting's default, with those in base/. docs/configuration.md explains them.
defaults:
  - base/model@model
  - base/launcher@launcher
  - _self_
  - scheme: nope
  - positions: sequential
  - task: copy
  - model: small
  - launcher: local
  - experiment: null

seed: 0
device: auto

train:
  steps: 1000
  batch_size: 64
  lr: 3e-3
  optimizer: muon # Muon on the blocks' matrices and AdamW on the rest; or adamw throughout
  muon_ratio: 6 # Muon's rate over train.lr
  weight_decay: 0.05
  warmup: 0.06 # share of the steps
  clip: 1.0 # null turns it off
  precision: float32

eval:
  lengths: null # every length up to twice the training length
  examples: 128 # at each length
  extension: none
  scale: null # the longest evaluated token count over the trained one
  test_set: default

wandb:
  mode: ${oc.env:WANDB_MODE,offline}
  project: ${oc.env:WANDB_PROJECT,posbench}
  entity: ${oc.env:WANDB_ENTITY,null}

show:
  length: null # a short length and the training length
  examples: 1
  context: null # the ids of the default evaluation
  precision: float32
  vocabulary: null # the task's
