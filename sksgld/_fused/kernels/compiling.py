"""How kernels are compiled."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_type_hints

import numba
import numpy as np
from numba import types

from sksgld._fused.kernels.cache import KernelCache

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: Any strides, but only columns that lie side by side can be loaded as a vector.
Matrix = Annotated[np.ndarray, types.float32[:, :]]
Floats = Annotated[np.ndarray, types.float32[::1]]
#: Its rows lie end to end.
PackedMatrix = Annotated[np.ndarray, types.float32[:, ::1]]
Stack = Annotated[np.ndarray, types.float32[:, :, ::1]]
Integers = Annotated[np.ndarray, types.int64[::1]]
IntegerMatrix = Annotated[np.ndarray, types.int64[:, ::1]]
IntegerStack = Annotated[np.ndarray, types.int64[:, :, ::1]]
Words = Annotated[np.ndarray, types.uint64[::1]]

_SCALARS = {bool: types.boolean, int: types.int64, float: types.float64, np.float32: types.float32}
# Kernels allocate nothing, so they need no reference counts, for which threads would contend.
# There is no fast-math either, so a NaN gets through to where divergence is checked.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def _numba_type(hint: Any) -> Any:
    if hasattr(hint, "_fields"):
        return types.BaseTuple.from_types(_numba_types(hint), hint)
    return _SCALARS.get(hint) or hint.__metadata__[0]


def _numba_types(annotated: Any) -> tuple[Any, ...]:
    hints = get_type_hints(annotated, include_extras=True)
    return tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")


def inner(function: _Function) -> _Function:
    """Make a function that kernels can call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inline(function: _Function) -> _Function:
    """Make a small function that becomes part of the kernels which call it."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def spliced(function: _Function) -> _Function:
    """Make a function whose source takes the place of its call.

    An `inner` function is optimised anew with all that it calls. This saves that time for one
    which does little but call large ones.
    """
    return numba.njit(inline="always", **_OPTIONS)(function)


def entry(function: _Function) -> _Function:
    """Compile a kernel for Python to call, with the annotated types. It releases the GIL."""
    kernel: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    KernelCache(kernel).compile(_numba_types(function))
    kernel.disable_compile()
    return kernel
