"""The one way loops are compiled, and the types their signatures use."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.cpython.unsafe import numbers

from idsctl.arrays import Array
from idsctl.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

Record = Any
"""One element of a structured array. Compiled code reads and writes its fields in place."""


def record(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


trailing_zeros: Callable[[Any], int] = cast(Any, numbers.trailing_zeros)
"""The processor's own count of low zero bits, for compiled code only."""


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls. It is cached on disk and runs without the GIL."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """Compile a part of a kernel, to be inlined into it.

    It may not allocate. In return the arrays it is passed are not reference-counted, which would
    cost more than the work itself.
    """
    options: dict[str, Any] = {"forceinline": True, "error_model": "numpy", "_nrt": False}
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # Python never calls it.
    return cast(Function, numba.njit(**options)(function))


@step
def byte(data: Array, at: int) -> int:
    """A byte, signed. Compiled `int` would stay unsigned, and mixing the two gives floats."""
    return np.int64(data[at])  # type: ignore[return-value]
