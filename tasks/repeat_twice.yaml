description: Emit a repeated symbol twice as often
_target_: posbench.tasks.copy.Repeat
train_length: 10
symbols: 20
times: 2
