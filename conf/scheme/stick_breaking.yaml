description: Recent keys take their share first; no softmax
_target_: posbench.schemes.stick_breaking.StickBreaking
