description: Sort the items; none repeats
_target_: posbench.tasks.distinct.SortDistinct
train_length: 10
symbols: 150 # no example has more items
