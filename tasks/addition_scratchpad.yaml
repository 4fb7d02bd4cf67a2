description: Add two numbers, spelling out each column first
_target_: posbench.tasks.addition.Addition
train_length: 8
format: paper
scratchpad: true
