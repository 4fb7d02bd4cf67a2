"""NoPE: the causal mask alone (Kazemnejad et al. 2023, arXiv 2305.19466)."""

from posbench.schemes.base import Scheme


class Nope(Scheme):
    uses_ids = False
