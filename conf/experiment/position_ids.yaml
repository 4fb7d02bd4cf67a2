# @package _global_
description: Randomized, coupled and Abacus ids; 1,000-digit sums
question: What are other position ids worth on longer inputs?
answered_by: ranking

model: {layers: 3}
train: {batch_size: 32, lr: 4e-3, muon_ratio: 2}

per_task:
  copy: &items {task.train_length: 8, train.steps: 800,
    eval.lengths: [2, 4, 6, 8, 9, 10, 12, 14, 16, 20, 24, 32]}
  sort: *items
  addition: {task.train_length: 4, train.steps: 1600, eval.lengths: [1, 2, 3, 4, 5, 6, 7, 8, 12, 16]}

hydra:
  sweeper:
    params:
      task: copy,sort,addition
      seed: range(5)

grids:
  - scheme: nope
  - {scheme: rope, positions: randomized}
  - {scheme: learned, task: copy, positions: coupled, positions.range: 34}
  - {scheme: learned, task: addition, positions: [coupled, abacus], positions.range: 20}

  # Searched for on unseen lengths. Seeds 0 to 4 chose the steps, so these are others.
  - task: addition
    seed: [5, 6, 7, 8, 9]
    scheme: windowed_bias
    scheme.radius: 1
    positions: coupled
    task.train_length: 10
    model.layers: 2
    train.steps: 7000
    train.lr: 3e-3
    train.muon_ratio: 6
    eval.lengths: [1, 5, 10, 30, 100, 300, 1000]
    eval.examples: 100
    eval.test_set: [default, carries]

claims:
  - claim: Coupled ids add longer numbers better than Abacus ids.
    source: A posbench hypothesis
    metric: unseen
    group: {positions: coupled}
    against: {positions: abacus}
    where: {task: addition, scheme: learned}
    direction: higher
