description: Sum digits, modulo 10
_target_: posbench.tasks.reductions.Summation
train_length: 8
