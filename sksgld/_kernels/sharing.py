"""How threads share work inside a kernel, where a trip through Python would cost more than it."""

import ctypes
import sys
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# By name, since the address of the system's function differs between processes that share a cache.
_GIVE_WAY = "sksgld_give_way"
if sys.platform == "win32":
    _function = ctypes.windll.kernel32.SwitchToThread
else:
    _function = ctypes.CDLL(None).sched_yield
binding.add_symbol(_GIVE_WAY, ctypes.cast(_function, ctypes.c_void_p).value)


def _atomic(operation: str) -> Any:
    @intrinsic
    def change(_: Any, counters: Any, place: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            first = context.make_array(counters)(context, builder, args[0]).data
            return builder.atomic_rmw(operation, builder.gep(first, [args[1]]), args[2], "seq_cst")

        return types.int64(counters, types.intp, types.int64), emit

    return change


#: Each changes counters[place] by a value in one indivisible step, and returns the old count. A
#: thread that sees the new count also sees all that was written before it.
add, exchange = _atomic("add"), _atomic("xchg")


@intrinsic
def give_way(_: Any) -> Any:
    """Let another thread have this core, in case there are more threads than cores."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _GIVE_WAY), [])

    return types.none(), emit
