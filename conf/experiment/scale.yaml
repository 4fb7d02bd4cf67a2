# @package _global_
description: Eight schemes at three sizes
question: Do ALiBi and KERPLE lead far past the context in a tiny model, as in large ones?

model: {layers: 6}
train: {steps: 1400}

hydra:
  sweeper:
    params:
      task: needle
      scheme: alibi,kerple,fire,t5,rope,sinusoidal,nope,swan
      seed: range(2)

# The leaderboard's size, twice its width, and four times its context. All read as many tokens.
grids:
  - {seed: range(3)}
  - {model.width: 128}
  - {task.train_length: 256, train.batch_size: 4, eval.examples: 32}

claims:
  - claim: At 8 times the context, ALiBi and KERPLE have a lower loss than FIRE, T5, RoPE and sinusoids.
    source: &cable CABLE, arXiv 2503.08067
    metric: unseen_loss
    group: {scheme: [alibi, kerple]}
    against: {scheme: [fire, t5, rope, sinusoidal]}
    <<: &smallest {where: {model.width: 64, task.train_length: 64}, between: [512, 512]}
    direction: lower
  - claim: ALiBi keeps its loss, where RoPE's and NoPE's rise.
    source: &large SWAN-GPT, arXiv 2504.08719, and RNoPE, arXiv 2501.18795
    metric: loss_rise
    group: {scheme: alibi}
    against: {scheme: [rope, nope]}
    <<: *smallest
    direction: lower
  - claim: Global NoPE between windowed RoPE layers keeps its loss, where RoPE's and NoPE's rise.
    source: *large
    metric: loss_rise
    group: {scheme: swan}
    against: {scheme: [rope, nope]}
    <<: *smallest
    direction: lower
  - claim: That layout retrieves more than RoPE.
    source: *large
    metric: unseen
    group: {scheme: swan}
    against: {scheme: rope}
    <<: *smallest
    direction: higher
  - claim: That layout retrieves more than ALiBi.
    source: *large
    metric: unseen
    group: {scheme: swan}
    against: {scheme: alibi}
    <<: *smallest
    direction: higher

# Its models of 334M weights that were trained on 1,024 tokens, at 2, 4 and 8 times that.
references:
  - &twice {source: *cable, metric: perplexity, where: {task.train_length: 64}, between: [128, 128],
    scores: {alibi: 16.56, kerple: 16.28, fire: 19.60, t5: 38.32, rope: 38.95, sinusoidal: 219.80}}
  - &four {source: *cable, metric: perplexity, where: {task.train_length: 64}, between: [256, 256],
    scores: {alibi: 16.67, kerple: 16.78, fire: 101.98, t5: 243.69, rope: 146.72, sinusoidal: 1058.84}}
  - &eight {source: *cable, metric: perplexity, where: {task.train_length: 64}, between: [512, 512],
    scores: {alibi: 17.23, kerple: 20.32, fire: 383.08, t5: 799.53, rope: 361.26, sinusoidal: 2485.84}}
  - {<<: *twice, where: {task.train_length: 256}, between: [512, 512]}
  - {<<: *four, where: {task.train_length: 256}, between: [1024, 1024]}
  - {<<: *eight, where: {task.train_length: 256}, between: [2048, 2048]}
