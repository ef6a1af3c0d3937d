"""How the kernels are compiled, and the argument types that they take."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.uint32]  # unsigned, so that numba doesn't test for a negative index
Words = NDArray[np.int64]  # bit sets: one bit for each of LANES rows

LANES = 64

_TYPES = {
    "i": numba.int64,
    "f": numba.float64,
    "u": numba.uint32,
    "b": numba.boolean,
}


def kernel(signature: str) -> Callable[[Callable[..., None]], Any]:
    """Compile, or load from disk, on import. With one fixed signature no call can compile.

    The signature has a word per argument: i, f, u or b for its type, then its axes if any.
    """
    arguments = [
        numba.types.Array(_TYPES[word[0]], int(word[1]), "C") if word[1:] else _TYPES[word]
        for word in signature.split()
    ]
    return numba.njit(
        numba.void(*arguments),
        cache=True,
        nogil=True,
        error_model="numpy",
        fastmath={"contract"},
    )
