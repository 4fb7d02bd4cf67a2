"""How many workers this machine has room for, and which device each one uses."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil
import torch

from posbench.config.settings import SlurmSettings, SweepSettings
from posbench.training import machine

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
WORKER_BYTES = 512 * 2**20
WORKERS_PER_GPU = 2
USABLE_SHARE = 0.85  # of the memory, since a run's need is only an estimate


def _limits(root: Path, membership: Path, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for this process's control groups and those above them."""
    lines = membership.read_text().splitlines() if membership.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        own = root / controllers / path.lstrip("/")
        for folder in (own, *own.parents):
            if folder.is_relative_to(root) and all((folder / name).exists() for name in names):
                words = [word for name in names for word in (folder / name).read_text().split()]
                if all(word.isdigit() for word in words):  # "max" and -1 mean no limit
                    yield list(map(int, words))


def _memory_limits(root: Path, membership: Path) -> list[int]:
    names = ("memory.max", "memory.limit_in_bytes")
    return [size for name in names for (size,) in _limits(root, membership, name)]


def cores(root: Path = CGROUPS, membership: Path = MEMBERSHIP) -> int:
    """Workers that fit the CPU affinity and a container's CPU and memory limits (v2 or v1)."""
    has_affinity = hasattr(os, "sched_getaffinity")
    bounds = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        bounds += [math.ceil(quota / period) for quota, period in _limits(root, membership, *names)]
    # The parent and the dashboard together take about one worker's share.
    bounds += [size // WORKER_BYTES - 1 for size in _memory_limits(root, membership)]
    return max(1, min(bounds))


def uses_gpus(settings: SweepSettings) -> bool:
    """Under the local launcher. `device=cuda` says so also on a machine that has none."""
    return settings.device == "cuda" or machine.devices(settings.device) != ["cpu"]


def cpu_memory() -> float:
    return min([psutil.virtual_memory().total, *_memory_limits(CGROUPS, MEMBERSHIP)])


def memory(settings: SweepSettings) -> float:
    """The most bytes that one run could have, or infinity on a machine that is not at hand."""
    if isinstance(launcher := settings.launcher, SlurmSettings):
        return 2**30 * launcher.memory_gb if launcher.memory_gb and not launcher.gpus else math.inf
    if not uses_gpus(settings):
        return cpu_memory()
    gpus = [device for device in machine.devices("auto") if device != "cpu"]
    sizes = (torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus)
    return min(sizes, default=math.inf)


def shared_memory(settings: SweepSettings) -> float:
    """The bytes that the runs on one device may take together, beside the other programs."""
    whole = memory(settings)
    if settings.launcher.kind == "local" and not uses_gpus(settings):
        whole = min(whole - WORKER_BYTES, psutil.virtual_memory().available)
    return USABLE_SHARE * whole


def slots(device: str, jobs: int | None) -> list[str]:
    """One device name per worker. GPUs are dealt out in turn."""
    devices = machine.devices(device)
    most = cores() if devices == ["cpu"] else min(cores(), WORKERS_PER_GPU * len(devices))
    return [devices[slot % len(devices)] for slot in range(jobs or most)]
