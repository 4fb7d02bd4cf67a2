"""Independent random streams of one seed, so that one use never shifts another."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np
import torch


class Stream(IntEnum):
    BACKBONE = 0
    SCHEME = 1
    TRAIN_EXAMPLES = 2
    TRAIN_IDS = 3
    TEST_EXAMPLES = 4
    TEST_IDS = 5
    DROPOUT = 6
    PROBE = 7


def generator(seed: int, stream: Stream, index: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, stream, index])


def torch_seed(seed: int, stream: Stream, index: int = 0) -> int:
    return int(generator(seed, stream, index).integers(2**63))


@contextmanager
def seeded(seed: int, stream: Stream) -> Iterator[None]:
    """Torch's CPU generator on this stream, and afterwards as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(torch_seed(seed, stream))
        yield
