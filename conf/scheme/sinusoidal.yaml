description: Fixed sines and cosines added to the embeddings
_target_: posbench.schemes.absolute.Sinusoidal
base: 10000
