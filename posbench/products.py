"""Which library multiplies float32 matrices on the CPU.

On AMD's AVX-512 cores, oneDNN is twice as fast as torch's default.
"""

from typing import Any

import torch

SWITCH: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]


def use_onednn(wanted: bool) -> None:
    """torch's one switch for oneDNN also permits rounding to bfloat16, which some CPUs then do.

    So it stays on only if a product keeps its last bits.
    """
    SWITCH.fp32_precision = "bf16" if wanted else "ieee"
    fine = torch.full((256, 256), 1 + 2**-20)
    if not torch.equal(fine @ torch.eye(256), fine):
        SWITCH.fp32_precision = "ieee"


def uses_onednn() -> bool:
    return bool(SWITCH.fp32_precision == "bf16")
