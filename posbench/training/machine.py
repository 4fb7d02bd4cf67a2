"""Setting a process up for training, and describing what it trains on."""

import ctypes
import platform
import re
from importlib.metadata import version
from pathlib import Path

import torch

from posbench.ops.attention import CPU_MATMUL

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
ZEN_4 = "25"  # its CPU family, with Zen 3


def _cpu_info(field: str) -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(rf"{field}\s*:\s*(.+)", info.read_text()) if info.exists() else None
    return found[1] if found else ""


def use_onednn(wanted: bool) -> None:
    """oneDNN multiplies twice as fast as torch's default on Zen 5, and in wide models helps Zen 4.

    torch's one switch for it also permits rounding to bfloat16, which some CPUs then do. So it
    stays on only if a product keeps its last bits.
    """
    CPU_MATMUL.fp32_precision = "bf16" if wanted else "ieee"
    fine = torch.full((256, 256), 1 + 2**-20)
    if not torch.equal(fine @ torch.eye(256), fine):
        CPU_MATMUL.fp32_precision = "ieee"


def prepare(device_name: str, width: int = 64) -> torch.device:
    """One thread a run: runs side by side scale far better than threads within a tiny model."""
    torch.set_num_threads(1)
    # A trained softmax is full of denormal numbers, which many CPUs handle very slowly.
    torch.set_flush_denormal(True)
    amd = hardware(torch.device("cpu")).startswith("AMD")
    gains = width >= 128 or _cpu_info("cpu family") != ZEN_4
    use_onednn(amd and gains and torch.backends.cpu.get_cpu_capability() == "AVX512")
    if platform.libc_ver()[0] == "glibc":
        # By default freed tensors go back to the kernel, and every step faults them in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)
    if device_name == "auto":
        device_name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(device_name)
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
    return device


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return _cpu_info("model name") or platform.processor() or platform.machine()


def versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("posbench", "torch", "numpy")}
    return packages | {"python": platform.python_version()}
