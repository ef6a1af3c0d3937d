"""Array types, and the bound on how much is held at once."""

import base64
import hashlib
import io
from collections.abc import Iterator, Mapping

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


def row_rng(seed: int, row: Floats) -> np.random.Generator:
    """Randomness from a seed and the row itself, never from its place in a batch."""
    return np.random.default_rng([seed, int.from_bytes(digest(row.tobytes())[:16])])


def packed(array: np.ndarray) -> dict[str, str]:
    """An array for JSON: the bytes of its .npy file, in base64."""
    np.save(file := io.BytesIO(), array)
    return {"b64": base64.b64encode(file.getvalue()).decode()}


def unpacked(file: Mapping[str, str]) -> np.ndarray:
    return np.asarray(np.load(io.BytesIO(base64.b64decode(file["b64"]))))


def of_outputs(scores: Floats, outputs: Ints) -> Floats:
    """Each row's scores for its own outputs. It is quicker than `np.take_along_axis`."""
    return scores[np.arange(len(scores))[:, None], outputs]
