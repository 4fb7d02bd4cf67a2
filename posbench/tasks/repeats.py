"""Finding text that repeats earlier text, whatever its spacing and letter case.

Text is judged in blocks of a few lines. A block is a repeat if most of its windows came before.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from string import whitespace

import numpy as np
from numpy.typing import NDArray

WINDOW = 32  # bytes that are not spaces; about seven words
SHORTEST_BLOCK = 256  # bytes
MOST_BLOCKS, MOST_WINDOWS = 2**16, 2**21  # a large text has larger blocks, and a sample of windows
CHUNK = 2**18  # bytes that are sampled at a time
MIXER = np.uint64(0x9E3779B97F4A7C15)  # any large odd number


def _blocks(text: bytes, size: int) -> Iterator[bytes]:
    """Cut before a line break, where one is near."""
    start = 0
    while len(text) - start >= 2 * size:
        line_break = text.find(b"\n", start + size, start + size + size // 2)
        end = line_break if line_break >= 0 else start + size
        yield text[start:end]
        start = end
    yield text[start:]


def _in_blocks(texts: Sequence[bytes]) -> list[list[bytes]]:
    size = max(SHORTEST_BLOCK, sum(map(len, texts)) // MOST_BLOCKS)
    return [list(_blocks(text, size)) for text in texts]


def _windows(text: bytes) -> tuple[NDArray[np.intp], NDArray[np.uint64]]:
    """Their places and hashes. A window's own bytes say if it is sampled, so its copies agree."""
    padded = text + bytes(WINDOW)
    eight_bytes = np.ndarray(len(padded) - 7, "<u8", padded, strides=1)  # from each place on
    highest = np.uint64((2**64 - 1) // (1 + len(text) // MOST_WINDOWS))
    sampled = (
        start + np.flatnonzero(eight_bytes[: len(text)][start : start + CHUNK] * MIXER <= highest)
        for start in range(0, len(text) + 1, CHUNK)
    )
    places = np.concatenate(list(sampled))
    hashes = np.zeros(len(places), np.uint64)
    for offset in range(0, WINDOW, 8):
        hashes = (hashes ^ (hashes >> np.uint64(32)) ^ eight_bytes[places + offset]) * MIXER
    return places, hashes


def _are_repeats(blocks: list[bytes], sources: int) -> NDArray[np.bool_]:
    """Whether each block repeats earlier ones among the first `sources`."""
    plain = [block.lower().translate(None, whitespace.encode()) for block in blocks]
    places, hashes = _windows(b"".join(plain))
    block_of = np.cumsum(list(map(len, plain))).searchsorted(places, side="right")
    _, first, distinct = np.unique(hashes, return_index=True, return_inverse=True)
    came_before = block_of[first][distinct] < np.minimum(block_of, sources)
    repeated = np.bincount(block_of[came_before], minlength=len(blocks))
    return 2 * repeated > np.bincount(block_of, minlength=len(blocks))


def share(text: bytes, source: bytes) -> float:
    """How much of `text` repeats `source`."""
    earlier, own = _in_blocks([source, text])
    is_repeat = _are_repeats(earlier + own, len(earlier))[len(earlier) :]
    return float(is_repeat @ np.array(list(map(len, own)))) / max(1, len(text))


def removed(documents: Sequence[bytes]) -> list[bytes]:
    """Each document without what came before it, or earlier in it. That may leave it empty."""
    in_blocks = _in_blocks(documents)
    blocks = list(chain.from_iterable(in_blocks))
    is_repeat = iter(_are_repeats(blocks, len(blocks)))
    return [b"".join(block for block in own if not next(is_repeat)) for own in in_blocks]
