"""How the kernels are compiled, and the argument types that they take."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_args, get_type_hints

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from whyserve.core.arrays import digest

LANES = 64  # rows in one word of a bit set

Floats1 = Annotated[NDArray[np.float64], numba.float64[::1]]
Floats2 = Annotated[NDArray[np.float64], numba.float64[:, ::1]]
Floats3 = Annotated[NDArray[np.float64], numba.float64[:, :, ::1]]
Ints1 = Annotated[NDArray[np.int64], numba.int64[::1]]
Ints2 = Annotated[NDArray[np.int64], numba.int64[:, ::1]]
Bools1 = Annotated[NDArray[np.bool_], numba.boolean[::1]]
# Unsigned, so that numba doesn't test for a negative index.
Indices1 = Annotated[NDArray[np.uint32], numba.uint32[::1]]
Indices2 = Annotated[NDArray[np.uint32], numba.uint32[:, ::1]]
Failures = Ints2  # (edges, words), with a row's bit set where it takes the other branch

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
# numba notices a change only in a kernel's own file, and these two are compiled into them.
_SHARED_SOURCE = digest(
    *(Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "vectors.py"))
).hex()[:8]


def kernel(function: Function) -> Function:
    """Compile, or load from disk, on import. With one fixed signature no call can compile."""
    hints = get_type_hints(function, include_extras=True)
    del hints["return"]
    scalars = {int: numba.int64, float: numba.float64}
    signature = numba.void(*(scalars.get(hint) or get_args(hint)[1] for hint in hints.values()))
    function.__qualname__ += f"_{_SHARED_SOURCE}"  # it names the cache's files
    options = {"nogil": True, "no_cfunc_wrapper": True, **_OPTIONS}
    try:
        return cast(Function, numba.njit(signature, cache=True, **options)(function))
    except (RuntimeError, OSError):  # no folder for the cache can be written, or the disk is full
        return cast(Function, numba.njit(signature, **options)(function))


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of a kernel in the same file. Once compiled, `int` and `np.int64` are one type."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)
