description: Resolve a shuffled chain of signed assignments
_target_: posbench.tasks.lego.Lego
train_length: 8
variables: 52
