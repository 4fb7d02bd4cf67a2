description: Name the more frequent bit
_target_: posbench.tasks.majority.BinaryMajority
train_length: 10
