"""Where a target's values lie."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from sksgld._model.likelihoods.flexible.warp import ENDLESS, SIGNS, STRAIGHT, Pair, Warp
from sksgld._utils.arrays import as_double
from sksgld._utils.forks import cached_property
from sksgld._utils.saved import Saved


@dataclass(frozen=True, eq=False, kw_only=True)
class Support(Saved):
    """The values from `low` to `high`: all, or those on the lattice `origin + k * step`.

    The atoms, which are the values with a probability of their own, are the points of a lattice
    and any finite end that the `warp` can reach. Such an end is called a pile, since all that would
    lie beyond is put on it.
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
    warp: Warp = STRAIGHT
    #: The ends that hold even if rows tie at `low` or `high` only by chance.
    outer: Pair = ENDLESS
    #: Piles within `low` and `high` that only some of the draws have.
    doubted: Pair = ENDLESS
    #: The chance of passing each guessed end from which a prediction is warned of.
    leaning: Pair = (math.inf, math.inf)

    @property
    def piles(self) -> list[float]:
        """The ends that are atoms, in all draws or in some."""
        ends = self.low, self.high, *self.doubted
        return [end for end in ends if math.isfinite(end) and end not in self.warp.limits]

    @property
    def doubts(self) -> bool:
        """Whether the draws differ in their ends."""
        return any(map(math.isfinite, self.doubted))

    @property
    def nearest_ends(self) -> np.ndarray:
        """The ends of a draw that stops at the doubted piles."""
        return np.clip([self.low, self.high], *self.doubted)

    @cached_property
    def brinks(self) -> np.ndarray:
        """Where a prediction passes the nearest end on each side, on the warped scale."""
        ends = self.nearest_ends + np.multiply(SIGNS, self.step / 2)
        for side, limit in enumerate(self.warp.limits):
            if self.seen and math.isfinite(limit) and ends[side] == limit:
                # A straight line on from the knee, or from the last value, is at the limit by now.
                gaps = self.seen[side] - limit, self.warp.knees[side] - limit
                ends[side] = limit + min(gaps, key=abs) / math.e
        return np.where(np.isinf(ends), ends, self.warp.forward(as_double(ends)).numpy())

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
        """Return the greatest number of the warped scale that ends up at y or below."""
        edge = self.warp.forward(self.floor(y) + self.step / 2 if self.step else y)
        return edge.masked_fill(y < self.low, -math.inf).masked_fill(y >= self.high, math.inf)

    def holds(self, y: Tensor) -> Tensor:
        """Tell which values lie in the support, but for rounding."""
        return (self.nearest(y) - y).abs() <= self.slack


LINE = Support()
