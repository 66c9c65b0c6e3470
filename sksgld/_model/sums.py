"""Sums over the rows of a batch, which come out the same each time and keep a GPU busy."""

from sksgld._utils.late import Tensor, torch

#: The fewest in a part of a `RowSums`.
PART_ROWS = 128


def sums_by_index(values: Tensor, index: Tensor, count: int) -> Tensor:
    """Along the last axis, add up the values that have the same one of `count` numbers.

    CUDA adds in no fixed order, so that a seed would not fix a fit. There the values are counted in
    a tiny unit, as integers have the same sum in any order.
    """
    index, shape = index.expand_as(values), (*values.shape[:-1], count)
    if not values.is_cuda:
        return values.new_zeros(shape).scatter_add_(-1, index, values)
    largest = torch.linalg.vector_norm(values, torch.inf, dim=-1, keepdim=True)
    unit = largest.clamp_min_(2**-60).mul_(values.shape[-1] / 2**62)
    return index.new_zeros(shape).scatter_add_(-1, index, (values / unit).long()) * unit


def row_buffer(like: Tensor, size: int, n_rows: int) -> Tensor:
    """Return (chain, size, row) zeros for the chains of `like`, laid out to suit `RowSums`."""
    if like.is_cuda:
        return like.new_zeros(size, len(like), n_rows).transpose(0, 1)
    return like.new_zeros(len(like), size, n_rows)


class RowSums:
    """Writes a layer's gradient to `out`: the sum over rows of two vectors' outer products.

    A small layer would occupy one of a GPU's processors for each chain. So the rows are cut into
    parts, which count as further chains.
    """

    def __init__(self, out: Tensor, n_rows: int) -> None:
        most = n_rows // max(PART_ROWS, 4 * min(out.shape[1:])) if out.is_cuda else 1
        self._n_parts = next((count for count in range(most, 1, -1) if n_rows % count == 0), 1)
        # `bmm` takes its batched path only when its output is contiguous, which `out` is not.
        self._out, self._parts = out, out.new_empty(len(out), self._n_parts, *out.shape[1:])
        self._products = self._parts.flatten(0, 1)

    def __call__(self, first: Tensor, second: Tensor) -> None:
        """Both are (chain, value, row)."""
        if self._n_parts > 1:
            first, second = (
                factor.unflatten(2, (self._n_parts, -1)).transpose(1, 2).flatten(0, 1)
                for factor in (first, second)
            )
        torch.bmm(first, second.mT, out=self._products)
        torch.sum(self._parts, 1, out=self._out)
