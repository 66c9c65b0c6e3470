"""Where a target's values lie."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sksgld._utils.arrays import quietly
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

    def to_scale(self, y: np.ndarray) -> np.ndarray:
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

    @quietly
    def nearest(self, x: np.ndarray) -> np.ndarray:
        """Return the nearest value of the support."""
        if self.step:
            x = ((x - self.origin) / self.step).round() * self.step + self.origin
        if len(self.spellings):
            spelled = self.spellings.take(
                self.spellings.searchsorted(x - self.step / 2), mode="clip"
            )
            x = np.where(np.abs(spelled - x) < self.step / 2, spelled, x)
        return x.clip(self.low, self.high)

    @quietly
    def nearest_atom(self, x: np.ndarray) -> np.ndarray:
        """Return the nearest atom, or an infinity if there is none."""
        if self.step:
            return self.nearest(x)
        piles = np.array(self.piles or [math.inf])
        return piles[np.abs(x[..., None] - piles).argmin(-1)]

    @quietly
    def settle(self, y: np.ndarray) -> np.ndarray:
        """Move values that only rounding keeps from an atom onto it."""
        if not self.slack:
            return y
        atom = self.nearest_atom(y)
        return np.where(np.abs(y - atom) <= self.slack, atom, y)

    def floor(self, y: np.ndarray) -> np.ndarray:
        """Return the greatest point of the lattice, ends aside, that is at most y."""
        point = self.nearest(y)
        return np.where(point <= y, point, point - self.step)

    def edge(self, y: np.ndarray) -> np.ndarray:
        """Return the greatest number of the model's scale that ends up at y or below."""
        edge = self.to_scale(self.floor(y) + self.step / 2 if self.step else y)
        return np.where(y >= self.high, math.inf, np.where(y < self.low, -math.inf, edge))

    @quietly
    def holds(self, y: np.ndarray) -> np.ndarray:
        """Tell which values lie in the support, but for rounding."""
        return np.abs(self.nearest(y) - y) <= self.slack


LINE = Support()
