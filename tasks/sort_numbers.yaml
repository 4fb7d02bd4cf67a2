description: Sort numbers from 10 to 9999, spelled in digits
_target_: posbench.tasks.sort.SortNumbers
train_length: 8
