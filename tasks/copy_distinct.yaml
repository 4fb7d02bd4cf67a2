description: Emit the items again; none repeats
_target_: posbench.tasks.distinct.CopyDistinct
train_length: 10
symbols: 150 # no example has more items
