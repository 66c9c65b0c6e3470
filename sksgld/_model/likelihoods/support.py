"""Where a target's values lie."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sksgld._utils.arrays import as_double
from sksgld._utils.saved import Saved

#: A value for the lower side, and one for the upper.
Pair = tuple[float, float]
ENDLESS: Pair = (-math.inf, math.inf)
SIGNS = (-1, 1)


def with_side(pair: Pair, side: int, value: float) -> Pair:
    """Replace the lower value, on the `side` 0, or the upper one."""
    return (pair[0], value) if side else (value, pair[1])


@dataclass(frozen=True, eq=False, kw_only=True)
class Support(Saved):
    """The values from `low` to `high`: all, or those on the lattice `origin + k * step`.

    The atoms, which are the values with a probability of their own, are the points of a lattice
    and any piles.
    """

    low: float = -math.inf
    high: float = math.inf
    step: float = 0.0
    origin: float = 0.0
    #: How far rounding may have moved a value from its atom.
    slack: float = 0.0
    #: Points of the lattice as y spelled them, in order: 3 * 0.1 is not 0.3.
    spellings: np.ndarray = field(default_factory=lambda: np.empty(0))
    #: The least and the greatest training value, if the shape beyond them is only a guess.
    seen: tuple[float, float] | None = None

    @property
    def piles(self) -> list[float]:
        """The ends that are atoms off a lattice. All that would lie beyond is put on them."""
        return []

    def to_scale(self, y: Tensor) -> Tensor:
        """Map y to the scale on which it is modelled."""
        return y

    def widened(self, side: int, end: float, last: float) -> Self:
        """Return it with another `end` on a `side`, and with values seen as far as the `last`."""
        low, high = with_side((self.low, self.high), side, end)
        seen = self.seen and (min(self.seen[0], last), max(self.seen[1], last))
        return replace(self, low=low, high=high, seen=seen)

    @property
    def is_binary(self) -> bool:
        """Whether it has only two values, its ends."""
        return self.high - self.low < 1.5 * self.step

    def nearest(self, x: Tensor) -> Tensor:
        """Return the nearest value of the support."""
        if self.step:
            x = ((x - self.origin) / self.step).round() * self.step + self.origin
        if len(self.spellings):
            known = as_double(self.spellings)
            places = torch.searchsorted(known, (x - self.step / 2).contiguous())
            spelled = known[places.clamp_max(len(known) - 1)]
            x = spelled.where((spelled - x).abs() < self.step / 2, x)
        return x.clamp(self.low, self.high)

    def nearest_atom(self, x: Tensor) -> Tensor:
        """Return the nearest atom, or an infinity if there is none."""
        if self.step:
            return self.nearest(x)
        piles = x.new_tensor(self.piles or [math.inf])
        return piles[(x[..., None] - piles).abs().argmin(-1)]

    def settle(self, y: Tensor) -> Tensor:
        """Move values that only rounding keeps from an atom onto it."""
        if not self.slack:
            return y
        atom = self.nearest_atom(y)
        return atom.where((y - atom).abs() <= self.slack, y)

    def floor(self, y: Tensor) -> Tensor:
        """Return the greatest point of the lattice, ends aside, that is at most y."""
        point = self.nearest(y)
        return point.where(point <= y, point - self.step)

    def edge(self, y: Tensor) -> Tensor:
        """Return the greatest number of the model's scale that ends up at y or below."""
        edge = self.to_scale(self.floor(y) + self.step / 2 if self.step else y)
        return edge.masked_fill(y < self.low, -math.inf).masked_fill(y >= self.high, math.inf)

    def holds(self, y: Tensor) -> Tensor:
        """Tell which values lie in the support, but for rounding."""
        return (self.nearest(y) - y).abs() <= self.slack


LINE = Support()
