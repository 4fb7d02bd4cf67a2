description: Sort single tokens, with repeats
_target_: posbench.tasks.sort.Sort
train_length: 10
symbols: 20
