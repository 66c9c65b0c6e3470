"""A Numba type for one register of float32 numbers, with the arithmetic of a number.

Numbers mix freely with vectors. A comparison gives a mask, for `where` and `any_lane`.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)


def _count_lanes() -> int:
    features = config.CPU_FEATURES
    features = binding.get_host_cpu_features().flatten() if features is None else features
    present = features.split(",")
    return 16 if "+avx512f" in present else 8 if "+avx" in present else 4


LANES = _count_lanes()
INT = ir.IntType(32)
FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(INT, LANES)
#: Allows a product and a sum to become one instruction, and nothing else of fast-math.
FUSE = ("contract",)

Vector = Any


class _VectorType(types.Type):
    def can_convert_from(self, typing_context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number) else None


class _MaskType(types.Type):
    pass


VECTOR, _mask = _VectorType("sksgld.vector"), _MaskType("sksgld.mask")
for _kind, _lane in ((_VectorType, ir.FloatType()), (_MaskType, ir.IntType(1))):
    register_model(_kind)(
        lambda manager, kind, lane=_lane: models.PrimitiveModel(
            manager, kind, ir.VectorType(lane, LANES)
        )
    )


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """Emit the vector of those `lanes` of two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(INT, len(lanes))(list(lanes)))


def splat(builder: Any, number: Any, width: int = LANES) -> Any:
    """Emit a vector with the `number` in every lane."""
    one = builder.insert_element(ir.VectorType(number.type, 1)(None), number, INT(0))
    return shuffle(builder, one, one, [0] * width)


def address(context: Any, builder: Any, kind: Any, value: Any, index: Any, width: int) -> Any:
    """Emit a pointer to `width` numbers of a matrix, from (row, column) on."""
    array, checked = context.make_array(kind)(context, builder, value), context.enable_boundscheck
    for column in (builder.add(index[1], index[1].type(width - 1)), index[1]):
        place = [index[0], column]
        start = cgutils.get_item_pointer(context, builder, kind, array, place, boundscheck=checked)
    return builder.bitcast(start, ir.VectorType(ir.FloatType(), width).as_pointer())


@lower_cast(types.Number, _VectorType)
def _broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return splat(builder, context.cast(builder, value, source, types.float32))


@intrinsic
def vector(_: Any, number: Any) -> Any:
    """Return the number in every lane."""
    return VECTOR(VECTOR), lambda context, builder, _, args: args[0]


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return matrix[row, column : column + LANES]."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(address(context, builder, matrix, args[0], args[1:], LANES), align=4)

    return VECTOR(matrix, types.intp, types.intp), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, values: Any) -> Any:
    """Set matrix[row, column : column + LANES]."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[3], address(context, builder, matrix, args[0], args[1:], LANES), align=4)

    return types.none(matrix, types.intp, types.intp, VECTOR), emit


def _define(function: Any, signature: Any, emit: Callable[..., Any]) -> None:
    """Let kernels call `function` with at least one vector or mask."""

    def typer(a: Any, b: Any = None, c: Any = None) -> Any:
        return signature if {a, b, c} & {VECTOR, _mask} else None

    type_callable(function)(lambda _: typer)
    lower_builtin(function, *signature.args)(lambda _, builder, __, args: emit(builder, *args))


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, x: Any) -> Any:
        kind, full_name = ir.FunctionType(FLOATS, [FLOATS]), f"llvm.{name}.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), [x])

    return emit


def where(mask: Any, chosen: Vector, otherwise: Vector) -> Vector:
    """Choose lane by lane."""


def any_lane(mask: Any) -> Any:
    """Tell whether the mask holds anywhere."""


def bits_as_number(x: Vector) -> Vector:
    """Return the integer that has the bits of `x`, rounded to float32."""


def root(x: Vector) -> Vector:
    """Return the square root."""


def nearest_whole(x: Vector) -> Vector:
    """Round, with ties to even."""


def shifted_bits(x: Vector) -> Vector:
    """Return the float32 whose exponent field is the lowest bits of `x`."""


def total(x: Vector) -> Any:
    """Return the sum of the lanes."""


def _total(builder: Any, x: Any) -> Any:
    while half := x.type.count // 2:
        x = builder.fadd(*(shuffle(builder, x, x, range(n, n + half)) for n in (0, half)))
    return builder.extract_element(x, INT(0))


def _any_lane(builder: Any, mask: Any) -> Any:
    bits = builder.bitcast(mask, ir.IntType(LANES))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _shifted_bits(builder: Any, x: Any) -> Any:
    return builder.bitcast(builder.shl(builder.bitcast(x, _INTS), _INTS([23] * LANES)), FLOATS)


_UNARY, _BINARY = VECTOR(VECTOR), VECTOR(VECTOR, VECTOR)
for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define(_operator, _BINARY, lambda b, x, y, c=_code: getattr(b, c)(x, y, flags=FUSE))
for _operator, _code in ((operator.lt, "<"), (operator.gt, ">")):
    _define(_operator, _mask(VECTOR, VECTOR), lambda b, x, y, c=_code: b.fcmp_ordered(c, x, y))
_define(operator.neg, _UNARY, lambda builder, x: builder.fneg(x))
_define(abs, _UNARY, _llvm("fabs"))
_define(bits_as_number, _UNARY, lambda b, x: b.sitofp(b.bitcast(x, _INTS), FLOATS))
_define(root, _UNARY, _llvm("sqrt"))
_define(nearest_whole, _UNARY, _llvm("nearbyint"))
_define(shifted_bits, _UNARY, _shifted_bits)
_define(where, VECTOR(_mask, VECTOR, VECTOR), lambda builder, *args: builder.select(*args))
_define(total, types.float32(VECTOR), _total)
_define(any_lane, types.boolean(_mask), _any_lane)
# Both give their first argument if either is NaN.
_define(min, _BINARY, lambda b, x, y: b.select(b.fcmp_ordered("<", y, x), y, x))
_define(max, _BINARY, lambda b, x, y: b.select(b.fcmp_ordered(">", y, x), y, x))
