"""Four numbers in a row for each lane, from a place of the lane's own. They move as one."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sksgld._kernels.vectors import INT, LANES, VECTOR, shuffle

_FOUR, _VECTORS = ir.VectorType(ir.FloatType(), 4), types.UniTuple(VECTOR, 4)


def _pointers(context: Any, builder: Any, kind: Any, flat: Any, starts: Any) -> list[Any]:
    """Emit one for each lane. Lanes are taken out through memory, which is the cheaper way."""
    array = context.make_array(kind)(context, builder, flat)
    kept = cgutils.alloca_once_value(builder, builder.fptosi(starts, ir.VectorType(INT, LANES)))
    first, found = builder.bitcast(kept, INT.as_pointer()), []
    for lane in range(LANES):
        start = builder.load_atomic(builder.gep(first, [INT(lane)]), "monotonic", 4)
        start = builder.zext(start, array.nitems.type)
        if context.enable_boundscheck:
            cgutils.do_boundscheck(
                context, builder, builder.add(start, start.type(3)), array.nitems
            )
        found.append(builder.bitcast(builder.gep(array.data, [start]), _FOUR.as_pointer()))
    return found


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """Emit the transposes of the 4 x 4 squares that four vectors make."""

    def pick(pair: list[Any], lanes: tuple[int, ...]) -> Any:
        own = [n + lane % 4 + lane // 4 * LANES for n in range(0, LANES, 4) for lane in lanes]
        return shuffle(builder, pair[0], pair[1], own)

    low, high = (
        [pick(vectors[n : n + 2], k) for n in (0, 2)] for k in ((0, 4, 1, 5), (2, 6, 3, 7))
    )
    return [pick(pair, lanes) for pair in (low, high) for lanes in ((0, 1, 4, 5), (2, 3, 6, 7))]


@intrinsic
def load_fours(_: Any, flat: Any, starts: Any) -> Any:
    """Return the vectors of flat[starts + n], for n from 0 to 3."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        parts = [builder.load(at, align=4) for at in _pointers(context, builder, flat, *args)]
        while len(parts) > 4:  # In the end, lane n is in the vector n % 4.
            half, lanes = len(parts) // 2, range(2 * parts[0].type.count)
            pairs = [(n // 4 * 8 + n % 4, n // 4 * 8 + n % 4 + 4) for n in range(half)]
            parts = [shuffle(builder, parts[m], parts[n], lanes) for m, n in pairs]
        return context.make_tuple(builder, _VECTORS, _transposed(builder, parts))

    return _VECTORS(flat, VECTOR), emit


@intrinsic
def add_fours(_: Any, flat: Any, starts: Any, values: Any) -> Any:
    """Add the n-th of four vectors to flat[starts + n], lane after lane."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        vectors = _transposed(builder, cgutils.unpack_tuple(builder, args[2]))
        for lane, at in enumerate(_pointers(context, builder, flat, *args[:2])):
            own, first = vectors[lane % 4], lane // 4 * 4
            four = shuffle(builder, own, own, range(first, first + 4))
            builder.store(builder.fadd(builder.load(at, align=4), four), at, align=4)

    return types.none(flat, VECTOR, _VECTORS), emit
