description: Emit the items backwards
_target_: posbench.tasks.copy.Copy
train_length: 10
symbols: 20
passes: [backward]
