description: Emit the items backwards, twice
_target_: posbench.tasks.copy.Copy
train_length: 10
symbols: 20
passes: [backward, backward]
