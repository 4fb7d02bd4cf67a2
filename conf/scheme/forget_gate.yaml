description: Decay set by a gate on each token in between
_target_: posbench.schemes.forget_gate.ForgetGate
initial_bias: 5
