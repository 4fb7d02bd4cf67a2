description: A trained bias per head and distance bucket
_target_: posbench.schemes.t5.T5
buckets: 32
max_distance: 128 # buckets past the trained distances stay untrained
gain: null # the square root of the head size
