"""Work on arrays a chunk at a time, and their way into NumPy and torch."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sksgld._utils.late import is_tensor
from sksgld._utils.threads import for_each

#: Named arrays, each with the chain first.
Arrays = dict[str, np.ndarray]

CHUNK_CELLS = 2**19
#: Decorates a function whose arithmetic may pass through infinity or NaN on purpose.
quietly = np.errstate(all="ignore")
#: Those that a frame can have and NumPy cannot.
WIDE_INTEGERS = nw.Int128, nw.UInt128


def numpy_readable(data: Any) -> Any:
    """Return a tensor, or a table with `WIDE_INTEGERS`, as an array; other data as they are."""
    if is_tensor(data):
        return data.numpy(force=True)
    table = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(table, nw.Series) and table.dtype in WIDE_INTEGERS:
        values = np.array(items := table.to_list())
        return np.array(items, dtype=object) if values.dtype == float else values
    if isinstance(table, nw.DataFrame) and set(WIDE_INTEGERS) & set(table.schema.dtypes()):
        return np.array(table.rows())
    return data


@quietly
def log_sum_exp(values: np.ndarray, axis: int) -> np.ndarray:
    """Do what SciPy's `logsumexp` does, which takes several times as long."""
    top = values.max(axis, keepdims=True)
    top[np.isinf(top)] = 0
    return np.log(np.exp(values - top).sum(axis)) + top.squeeze(axis)


def midpoints(count: int) -> np.ndarray:
    """Return the middles of so many equal parts of the range from 0 to 1."""
    return (np.arange(count) + 0.5) / count


def even_levels(count: int) -> np.ndarray:
    """Return numbers between 0 and 1 that are evenly spread, in any regular subset of them too."""
    return (np.arange(count) + 0.5) * (5**0.5 - 1) / 2 % 1


def places_in(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each value's place among the sorted `known` ones, or -1."""
    places = known.searchsorted(values)
    return np.where(known.take(places, mode="clip") == values, places, -1)


def trues_first(mask: np.ndarray) -> np.ndarray:
    """Return the numbers of each row's columns: first those that are true, in their order."""
    return np.argsort(~mask, axis=1, kind="stable")


def chunks(count: int, size: int) -> Iterator[slice]:
    """Cut `count` items into slices of at most `size`."""
    return (slice(start, start + size) for start in range(0, count, size))


def chunk_size(width: float) -> int:
    """Return how many items of `width` cells make a chunk."""
    return max(1, int(CHUNK_CELLS / max(width, 1)))


def fill_by_chunks(
    n_rows: int,
    size: int,
    compute: Callable[[slice], Sequence[np.ndarray]],
    *,
    threaded: bool = False,
) -> list[np.ndarray]:
    """Assemble arrays with the row first, holding only one chunk's work for each thread."""
    results: dict[int, np.ndarray] = {}

    @quietly
    def fill(rows: slice) -> None:
        for place, part in enumerate(compute(rows)):
            if place not in results:  # Another thread may yet come first.
                results.setdefault(place, np.empty((n_rows, *part.shape[1:]), dtype=part.dtype))
            results[place][rows] = part

    for_each(fill, chunks(n_rows, size), -(-n_rows // size) if threaded else 1)
    return [results[place] for place in range(len(results))]
