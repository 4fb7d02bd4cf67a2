description: Apply nested string edits
_target_: posbench.tasks.pcfg.Pcfg
train_length: 8
symbols: 20
