"""Where a target's values lie."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from sksgld._arrays import as_double
from sksgld._saved import Saved


@dataclass(frozen=True, eq=False, kw_only=True)
class Support(Saved):
    """The values from `low` to `high`: all, or those on the lattice `origin + k * step`.

    The atoms, which are the values with a probability of their own, are the points of a lattice
    and any finite end. Such an end is called a pile, since all that would lie beyond is put on it.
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
    def has_atoms(self) -> bool:
        """Whether any value has a probability of its own."""
        return bool(self.step) or math.isfinite(self.low) or math.isfinite(self.high)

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
        return torch.where(x - self.low <= self.high - x, x.new_tensor(self.low), self.high)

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
        """Return the greatest number that `nearest` moves to y or below."""
        edge = self.floor(y) + self.step / 2 if self.step else y
        return edge.masked_fill(y < self.low, -math.inf).masked_fill(y >= self.high, math.inf)

    def holds(self, y: Tensor) -> Tensor:
        """Tell which values lie in the support, but for rounding."""
        return (self.nearest(y) - y).abs() <= self.slack


LINE = Support()
