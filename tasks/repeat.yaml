description: Copy one symbol that is repeated
_target_: posbench.tasks.copy.Repeat
train_length: 10
symbols: 20
