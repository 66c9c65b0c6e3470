"""Small pieces of matrix operations that stay in registers, written as LLVM instructions.

A tile that would overhang its matrix repeats the last rows, or moves back over columns that are
already done. So no matrix needs padding.
"""

from itertools import chain, product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sksgld._kernels.vectors import FLOATS, FUSE, INT, LANES, address, shuffle, splat

# Enough sums to hide the latency of a multiply-add, in the 16 registers of AVX2.
HEIGHT, BREADTH = 4, 3
_SPANS = [LANES >> shift for shift in range(1, LANES.bit_length())]


class _Operand:
    """A matrix, as the code that is being emitted sees it."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._builder, self._array = builder, (context, builder, kind, value)
        shape = context.make_array(kind)(context, builder, value).shape
        self.n_rows, self.n_columns = cgutils.unpack_tuple(builder, shape)

    def load(self, row: Any, column: Any, width: int) -> Any:
        return self._builder.load(address(*self._array, (row, column), width), align=4)

    def store(self, row: Any, column: Any, values: Any) -> None:
        self._builder.store(values, address(*self._array, (row, column), values.type.count), 4)


def _starts(builder: Any, first: Any, count: int, width: int, end: Any) -> list[Any]:
    """Emit the starts of `count` stretches of `width`, moved back where they would pass `end`."""
    last = builder.sub(end, end.type(width))
    starts = [builder.add(first, first.type(width * n)) for n in range(count)]
    return [builder.select(builder.icmp_signed("<", at, last), at, last) for at in starts]


def _accumulate(builder: Any, sums: list[Any], firsts: list[Any], seconds: list[Any]) -> None:
    for total, (x, y) in zip(sums, product(firsts, seconds), strict=True):
        term = builder.fmul(x, y, flags=FUSE)
        builder.store(builder.fadd(builder.load(total), term, flags=FUSE), total)


def _tile(emit: Any) -> Any:
    """Make an intrinsic of (a, b, out, row, column) from a function that emits its code."""

    @intrinsic
    def tile(_: Any, a: Any, b: Any, out: Any, row: Any, column: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
            matrices = zip((a, b, out), args, strict=False)
            emit(builder, *(_Operand(context, builder, *pair) for pair in matrices), *args[3:])

        return types.none(a, b, out, types.intp, types.intp), generate

    return tile


def product_tile(height: int, breadth: int, width: int) -> Any:
    """Return an intrinsic that sets `height` rows and `breadth` vectors of `out` to a @ b."""

    def emit(builder: Any, a: _Operand, b: _Operand, out: _Operand, row: Any, column: Any) -> None:
        rows = _starts(builder, row, height, 1, out.n_rows)
        columns = _starts(builder, column, breadth, width, out.n_columns)
        zero = ir.VectorType(ir.FloatType(), width)(None)
        sums = [cgutils.alloca_once_value(builder, zero) for _ in range(height * breadth)]
        with cgutils.for_range(builder, a.n_columns) as loop:
            vectors = [b.load(loop.index, j, width) for j in columns]
            for n, i in enumerate(rows):
                number = builder.extract_element(a.load(i, loop.index, 1), INT(0))
                own = sums[n * breadth : (n + 1) * breadth]
                _accumulate(builder, own, [splat(builder, number, width)], vectors)
        for total, (i, j) in zip(sums, product(rows, columns), strict=True):
            out.store(i, j, builder.load(total))

    return _tile(emit)


def _first_halves(span: int) -> list[int]:
    return [lane + (LANES - span) * bool(lane & span) for lane in range(LANES)]


def _halves(builder: Any, first: Any, second: Any, span: int) -> list[Any]:
    """Emit the even and the odd groups of `span` lanes, taken from two vectors in turn."""
    lanes = _first_halves(span)
    return [shuffle(builder, first, second, [n + shift for n in lanes]) for shift in (0, span)]


def _totals(builder: Any, vectors: list[Any]) -> list[Any]:
    """Emit the sum of each vector's lanes, by halving two vectors at a time into one."""
    count = len(vectors)
    places = [[n] * LANES for n in range(count)]
    for span in _SPANS:
        pairs = [(n, min(n + 1, len(vectors) - 1)) for n in range(0, len(vectors), 2)]
        vectors = [builder.fadd(*_halves(builder, vectors[m], vectors[n], span)) for m, n in pairs]
        places = [[(places[m] + places[n])[k] for k in _first_halves(span)] for m, n in pairs]
    found = [divmod(list(chain(*places)).index(n), LANES) for n in range(count)]
    return [shuffle(builder, vectors[n], vectors[n], [lane]) for n, lane in found]


@_tile
def dots_tile(builder: Any, a: _Operand, b: _Operand, out: _Operand, row: Any, column: Any) -> None:
    """Add a @ b.T to HEIGHT rows and BREADTH columns of `out`. The rows are whole vectors."""
    rows = _starts(builder, row, HEIGHT, 1, out.n_rows)
    columns = _starts(builder, column, BREADTH, 1, out.n_columns)
    sums = [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in range(HEIGHT * BREADTH)]
    with cgutils.for_range_slice(builder, row.type(0), a.n_columns, row.type(LANES)) as (k, _):
        vectors = [b.load(j, k, LANES) for j in columns]
        for n, i in enumerate(rows):
            own = sums[n * BREADTH : (n + 1) * BREADTH]
            _accumulate(builder, own, [a.load(i, k, LANES)], vectors)
    cells, totals = list(product(rows, columns)), _totals(builder, list(map(builder.load, sums)))
    before = [out.load(i, j, 1) for i, j in cells]  # All first, because a cell may be repeated.
    for cell, old, total in zip(cells, before, totals, strict=True):
        out.store(*cell, builder.fadd(old, total))


def gather_tile(width: int) -> Any:
    """Return an intrinsic that sets `width` rows and a vector of `out` from table[rows].T."""

    @intrinsic
    def tile(_: Any, table: Any, rows: Any, out: Any, first: Any, column: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
            source = _Operand(context, builder, table, args[0])
            numbers = context.make_array(rows)(context, builder, args[1])
            target = _Operand(context, builder, out, args[2])
            (start,) = _starts(builder, args[4], 1, width, source.n_columns)
            pieces = [
                source.load(builder.load(builder.gep(numbers.data, [n])), start, width)
                for n in _starts(builder, args[3], LANES, 1, numbers.nitems)
            ]
            vectors = [shuffle(builder, v, v, [n % width for n in range(LANES)]) for v in pieces]
            for span in _SPANS:
                vectors = [
                    _halves(builder, vectors[n & ~span], vectors[n | span], span)[bool(n & span)]
                    for n in range(LANES)
                ]
            for n, vector in enumerate(vectors[:width]):
                target.store(builder.add(start, start.type(n)), args[3], vector)

        return types.none(table, rows, out, types.intp, types.intp), generate

    return tile


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to bring matrix[row, column] into the second-level cache."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        place = address(context, builder, matrix, args[0], args[1:], 1)
        place = builder.bitcast(place, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [place.type, INT, INT, INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, INT(0), INT(2), INT(1)])  # To read; how near; as data.

    return types.none(matrix, types.intp, types.intp), generate
