description: A Householder reflection of the key at each later token
_target_: posbench.schemes.path.Path
rank: 32 # of the projection that gives the reflections
