description: Emit the items again
_target_: posbench.tasks.copy.Copy
train_length: 10
symbols: 20
