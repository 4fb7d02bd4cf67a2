description: Add two numbers, digits reversed and zero-padded
_target_: posbench.tasks.addition.Addition
train_length: 5
format: reversed
