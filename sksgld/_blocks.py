"""Flat positions seen as a list of matrices."""

from collections.abc import Sequence

import torch
from torch import Tensor

Shapes = Sequence[tuple[int, int]]


def split_blocks(flat: Tensor, shapes: Shapes) -> list[Tensor]:
    """View a (chain, parameter) tensor as one (chain, rows, columns) tensor for each shape."""
    parts = flat.split([rows * columns for rows, columns in shapes], dim=1)
    return [part.unflatten(1, shape) for part, shape in zip(parts, shapes, strict=True)]


class BlockBuffer:
    """Contiguous matrices to write products into, and their way back to a flat tensor.

    `bmm` takes its batched path only when its output is contiguous, which a block of a flat
    tensor is not.
    """

    def __init__(self, like: Tensor, shapes: Shapes) -> None:
        self.blocks = [like.new_empty(len(like), *shape) for shape in shapes]
        self._rows = [block.flatten(1) for block in self.blocks]

    def flatten(self, out: Tensor) -> Tensor:
        """Copy the matrices into the (chain, parameter) tensor `out`."""
        return torch.cat(self._rows, dim=1, out=out)
