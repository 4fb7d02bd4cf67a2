description: Several schemes in every layer
label: Combined
_target_: posbench.schemes.combined.Combined
inner: [alibi, rope] # the first does the attention; the others rotate and add their biases
