description: Sort single tokens, with repeats
_target_: posbench.tasks.sort.Sort
train_length: 10
symbols: 20
# fewest_symbols: 2 would train on subsets of the symbols, from so few to all
