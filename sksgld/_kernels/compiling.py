"""How kernels are compiled."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_type_hints

import numba
import numpy as np
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from sksgld._kernels.cache import KernelCache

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

#: A constant is passed as `np.int64`, or Numba would compile the function anew for its value.
Whole = int | np.int64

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


class _Unfinished(JITCodeLibrary):
    """Code that only other kernels call.

    Numba would optimise it and make machine code of it, and then do both again within each caller,
    and each caller's caller. That is a third of the time spent in LLVM.
    """

    def _optimize_final_module(self) -> None:
        return

    def _finalize_specific(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # It keeps a copy for the callers.
        for function in self.get_defined_functions():
            function.linkage = "available_externally"
        super()._finalize_specific()


class _InnerCompiler(Compiler):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.state.library = _Unfinished(self.state.targetctx.codegen(), "sksgld")


_INNER = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _InnerCompiler}


def inner(function: _Function) -> _Function:
    """Make a function that kernels can call."""
    return numba.njit(**_INNER)(function)


def inline(function: _Function) -> _Function:
    """Make a small function that becomes part of the kernels which call it."""
    return numba.njit(forceinline=True, **_INNER)(function)


def entry(function: _Function) -> _Function:
    """Compile a kernel for Python to call, with the annotated types. It releases the GIL."""
    kernel: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    KernelCache(kernel).compile(_numba_types(function))
    kernel.disable_compile()
    return kernel
