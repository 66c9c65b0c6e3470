"""Flat positions seen as a list of matrices."""

from collections.abc import Container, Sequence
from itertools import accumulate, pairwise

from sksgld._utils.late import Array, Tensor, torch

Shapes = Sequence[tuple[int, int]]


def total_size(shapes: Shapes) -> int:
    """Return how many numbers the matrices hold."""
    return sum(rows * columns for rows, columns in shapes)


def split_blocks(flat: Array, shapes: Shapes) -> list[Array]:
    """View (chain, parameter) numbers as (chain, rows, columns) ones, for each shape."""
    spans = pairwise(accumulate((rows * columns for rows, columns in shapes), initial=0))
    return [flat[:, a:b].reshape(len(flat), *s) for (a, b), s in zip(spans, shapes, strict=True)]


class BlockBuffer:
    """Contiguous matrices to write products into, and their way back to a flat tensor.

    `bmm` takes its batched path only when its output is contiguous, which a block of a flat
    tensor is not. Blocks that are `kept` need no product, and are read from `like` as they are.
    """

    def __init__(self, like: Tensor, shapes: Shapes, kept: Container[int] = ()) -> None:
        self.blocks = [
            block if number in kept else block.new_empty(block.shape)
            for number, block in enumerate(split_blocks(like, shapes))
        ]
        self._rows = [block.flatten(1) for block in self.blocks]

    def flatten(self, out: Tensor) -> Tensor:
        """Copy the matrices into the (chain, parameter) tensor `out`."""
        return torch.cat(self._rows, dim=1, out=out)
