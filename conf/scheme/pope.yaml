description: In polar form, content sets sizes and position angles
_target_: posbench.schemes.pope.Pope
base: 10000
