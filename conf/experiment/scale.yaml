# @package _global_
description: Eight schemes at three sizes
question: Do ALiBi and KERPLE lead far past the context in a tiny model, as in large ones?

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
  - {task.train_length: 256, train.batch_size: 8, eval.examples: 32}

claims:
  - claim: At 8 times the context, ALiBi and KERPLE have a lower loss than FIRE, T5, RoPE and sinusoids.
    source: CABLE, arXiv 2503.08067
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
