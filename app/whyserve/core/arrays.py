"""Array types, and the bound on how much is held at once."""

import hashlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from whyserve.core.pacing import checkpoint

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

# Models copy and widen their input, so a batch stays far below a request's 256 MB.
BATCH_BYTES = 8 * 2**20
BATCH_ROWS = 16_384


def batches(count: int, width: int) -> Iterator[slice]:
    """Split `count` rows of `width` floats into slices that are safe to hand to a model."""
    return chunks(count, min(BATCH_ROWS, max(1, BATCH_BYTES // (8 * max(width, 1)))))


def chunks(count: int, step: int) -> Iterator[slice]:
    """Slices of at most `step`, with a checkpoint before each."""
    for start in range(0, count, step):
        checkpoint()
        yield slice(start, min(start + step, count))


def digest(*parts: bytes) -> bytes:
    """A hash of the parts that also depends on where each one ends."""
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(len(part).to_bytes(8, "little"))
        hasher.update(part)
    return hasher.digest()


def of_outputs(scores: Floats, outputs: Ints) -> Floats:
    """Each row's scores for its own outputs. It is quicker than `np.take_along_axis`."""
    return scores[np.arange(len(scores))[:, None], outputs]
