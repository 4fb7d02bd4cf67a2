description: A trained row per position, as in GPT-2
_target_: posbench.schemes.absolute.Learned
size: null # rows; by default enough for the default evaluation
