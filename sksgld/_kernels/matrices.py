"""Operations on matrices that are small enough to stay in the cache."""

from typing import Any

from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from sksgld._kernels import tiles
from sksgld._kernels.compiling import Integers, Matrix, PackedMatrix, inner
from sksgld._kernels.vectors import LANES, load, store

_wide_tile = tiles.product_tile(tiles.HEIGHT, tiles.BREADTH, LANES)
_short_tile = tiles.product_tile(tiles.HEIGHT - 1, tiles.BREADTH, LANES)
_double_tile = tiles.product_tile(tiles.HEIGHT, 2, LANES)
_NARROW = 4  # A table has an input, the constant, a target and a weight.
_square_gather, _narrow_gather = map(tiles.gather_tile, (LANES, _NARROW))
_LINE = 16  # The numbers in a cache line.
_TALL = 2 * tiles.HEIGHT
_single_tile, _scalar_tile = (tiles.product_tile(_TALL, 1, width) for width in (LANES, 1))


@intrinsic
def block(_: Any, flat: Any, start: Any, n_rows: Any, n_columns: Any) -> Any:
    """View contiguous numbers from `start` on as a matrix. Slicing compiles far more slowly."""
    kind = types.float32[:, :]

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        source, (first, *shape) = context.make_array(flat)(context, builder, args[0]), args[1:]
        if context.enable_boundscheck:
            end = builder.add(first, builder.mul(*shape))
            with builder.if_then(builder.icmp_unsigned(">", end, source.nitems)):
                context.call_conv.return_user_exc(builder, IndexError, ("block out of bounds",))
        view, item = context.make_array(kind)(context, builder), first.type(4)
        strides = [builder.mul(shape[1], item), item]
        populate_array(view, builder.gep(source.data, [first]), shape, strides, item, None)
        return view._getvalue()

    return kind(flat, types.intp, types.intp, types.intp), emit


@inner
def product(a: Matrix, b: Matrix, out: Matrix) -> None:
    """Set `out` to a @ b. Only `a` may be a transposed view."""
    (n_rows, n_columns), j = out.shape, 0
    while j < n_columns:
        vectors = (n_columns - j + LANES - 1) // LANES
        if n_columns < LANES:
            for i in range(0, n_rows, _TALL):
                _scalar_tile(a, b, out, i, j)
            j += 1
        elif vectors == 1:
            for i in range(0, n_rows, _TALL):
                _single_tile(a, b, out, i, j)
            j += LANES
        elif vectors % tiles.BREADTH:
            for i in range(0, n_rows, tiles.HEIGHT):
                _double_tile(a, b, out, i, j)
            j += 2 * LANES
        else:
            # Short tiles come first, so that the last one need not repeat rows.
            short = min(-n_rows % tiles.HEIGHT * (tiles.HEIGHT - 1), n_rows)
            for i in range(0, short, tiles.HEIGHT - 1):
                _short_tile(a, b, out, i, j)
            for i in range(short, n_rows, tiles.HEIGHT):
                _wide_tile(a, b, out, i, j)
            j += tiles.BREADTH * LANES


@inner
def add_dots(a: Matrix, b: Matrix, out: Matrix, table: PackedMatrix, upcoming: Integers) -> None:
    """Add a @ b.T to `out`. The rows of `a` and `b` must be whole vectors.

    Meanwhile the `upcoming` rows of a table are fetched, which `gather` would have to wait for.
    """
    (n_rows, n_columns), last = out.shape, table.shape[1] - 1
    for i in range(0, n_rows, tiles.HEIGHT):
        start, end = i * len(upcoming) // n_rows, (i + tiles.HEIGHT) * len(upcoming) // n_rows
        for n in range(start, min(end, len(upcoming))):
            for column in range(0, last + _LINE, _LINE):
                tiles.prefetch(table, upcoming[n], min(column, last))
        for j in range(0, n_columns, tiles.BREADTH):
            tiles.dots_tile(a, b, out, i, j)


@inner
def gather(table: PackedMatrix, rows: Integers, out: PackedMatrix) -> None:
    """Write table[rows].T, with the last row repeated up to a whole vector."""
    for first in range(0, len(rows), LANES):
        if table.shape[1] >= LANES:
            for column in range(0, table.shape[1], LANES):
                _square_gather(table, rows, out, first, column)
        else:
            for column in range(0, table.shape[1], _NARROW):
                _narrow_gather(table, rows, out, first, column)


@inner
def copy(source: Matrix, out: Matrix) -> None:
    """Copy a matrix with any strides."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = source[i, j]


@inner
def copy_vectors(source: Matrix, out: PackedMatrix, first: int) -> None:
    """Copy rows of whole vectors to the columns of `out` from `first` on."""
    for i in range(len(source)):
        for r in range(0, source.shape[1], LANES):
            store(out, i, first + r, load(source, i, r))
