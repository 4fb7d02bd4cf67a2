description: Positions counted by gates on the attention logits
_target_: posbench.schemes.cope.Cope
max_position: 15
