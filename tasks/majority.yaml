description: Name the most frequent item
_target_: posbench.tasks.majority.Majority
train_length: 10
symbols: 26
