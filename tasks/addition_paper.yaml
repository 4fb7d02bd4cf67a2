description: Add two numbers as usually written, unpadded
_target_: posbench.tasks.addition.Addition
train_length: 8
format: paper
