description: Several schemes in every layer
label: Combined
_target_: posbench.schemes.combined.Combined
inner: [rope, alibi] # the first does the attention; the others rotate and add their biases
