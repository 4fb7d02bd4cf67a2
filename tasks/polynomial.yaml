description: Evaluate a polynomial, modulo 10
_target_: posbench.tasks.reductions.Polynomial
train_length: 8
