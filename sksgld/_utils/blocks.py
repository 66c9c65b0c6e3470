"""Flat positions seen as a list of matrices."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from typing import NamedTuple

import torch
from torch import Tensor

Shapes = Sequence[tuple[int, int]]


def split_blocks(flat: Tensor, shapes: Shapes) -> list[Tensor]:
    """View a (chain, parameter) tensor as one (chain, rows, columns) tensor for each shape."""
    parts = flat.split([rows * columns for rows, columns in shapes], dim=1)
    return [part.unflatten(1, shape) for part, shape in zip(parts, shapes, strict=True)]


class Role(Flag):
    """What a block of weights does. A linear model's one layer is both INPUT and OUTPUT."""

    #: A layer with a column for each input, and then its biases.
    INPUT = auto()
    #: A layer from hidden units to hidden units.
    HIDDEN = auto()
    #: A layer with a row for each output.
    OUTPUT = auto()
    #: A tensor of a network whose structure is unknown.
    OPAQUE = auto()
    #: The numbers that stand for the levels of categories, in one row.
    EMBEDDING = auto()
    #: The numbers behind the gains on the weights, in one row.
    EFFECT = auto()


class Block(NamedTuple):
    """One matrix of a position."""

    name: str
    role: Role
    rows: int
    columns: int


@dataclass(frozen=True)
class Layout:
    """The blocks of a position, in order."""

    blocks: tuple[Block, ...]

    @property
    def shapes(self) -> Shapes:
        """The rows and columns of each block."""
        return [(block.rows, block.columns) for block in self.blocks]

    @property
    def size(self) -> int:
        """The length of a position."""
        return sum(block.rows * block.columns for block in self.blocks)

    def having(self, role: Role) -> list[Block]:
        """Return the blocks that have the `role`."""
        return [block for block in self.blocks if role in block.role]

    def split(self, flat: Tensor) -> dict[Block, Tensor]:
        """View a (chain, parameter) tensor block by block."""
        return dict(zip(self.blocks, split_blocks(flat, self.shapes), strict=True))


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
