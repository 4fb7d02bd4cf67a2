description: Say whether the count of ones is even
_target_: posbench.tasks.reductions.Parity
train_length: 8
