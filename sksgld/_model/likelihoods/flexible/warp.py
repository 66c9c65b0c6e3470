"""The scale on which a target is modelled."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from sksgld._model.likelihoods.support import ENDLESS, SIGNS, Pair, Support, with_side
from sksgld._utils.arrays import quietly
from sksgld._utils.forks import cached_property
from sksgld._utils.saved import Saved


class Tail(NamedTuple):
    """The part of a warp beyond a knee, on the side of that `sign`."""

    sign: int
    #: Where it starts, in y and on the warped scale, and dy/du there.
    knee: float
    start: float
    stretch: float
    #: The distance from the knee to the limit, which may be infinite.
    room: float

    def excess(self, beyond: np.ndarray) -> np.ndarray:
        """Map a distance beyond the knee from the warped scale to y's."""
        straight = beyond * self.stretch
        return straight if math.isinf(self.room) else -self.room * np.expm1(-straight / self.room)


@dataclass(frozen=True, kw_only=True)
class Warp(Saved):
    """A smooth, rising map from y to u, the scale on which the noise is a mixture of normals.

    Between the `knees` it is u = c asinh(y / c), where c is the `unit`: a logarithm of y's size far
    from zero, and a straight line near it. An infinite unit leaves y as it is.

    Beyond a knee, y goes on in a straight line, or else a guessed tail would be exponentiated and
    rule the mean. If that side has a limit, y instead approaches it and never gets there.
    """

    unit: float = math.inf
    knees: Pair = ENDLESS
    limits: Pair = ENDLESS

    @property
    def curved(self) -> bool:
        """Whether it is anything but y between the knees."""
        return math.isfinite(self.unit)

    @quietly
    def bend(self, y: np.ndarray) -> np.ndarray:
        """Map y to u, as if there were no knees."""
        return np.arcsinh(y / self.unit) * self.unit if self.curved else y

    def unbend(self, u: np.ndarray) -> np.ndarray:
        """Undo `bend`."""
        return np.sinh(u / self.unit) * self.unit if self.curved else u

    def _bent(self, y: float) -> float:
        return self.unit * math.asinh(y / self.unit) if self.curved else y

    @cached_property
    def tails(self) -> list[Tail]:
        """Those of the sides that have a knee."""
        return [
            Tail(sign, knee, self._bent(knee), math.hypot(1, knee / self.unit), abs(limit - knee))
            for sign, knee, limit in zip(SIGNS, self.knees, self.limits, strict=True)
            if math.isfinite(knee)
        ]

    def _tails_reached(self, y: np.ndarray) -> list[Tail]:
        return [
            tail for tail in self.tails if (y > tail.knee if tail.sign > 0 else y < tail.knee).any()
        ]

    @quietly
    def forward(self, y: np.ndarray) -> np.ndarray:
        """Map y to u. At a limit and beyond, that is infinite."""
        u = self.bend(y.clip(*self.knees))
        for sign, knee, _, stretch, room in self._tails_reached(y):
            beyond = (sign * (y - knee)).clip(0)
            if math.isfinite(room):
                left = (sign * (self.limits[sign > 0] - y) / room).clip(0, 1)
                beyond = -room * np.log(left)
            u = u + sign / stretch * beyond
        return u

    @quietly
    def inverse(self, u: np.ndarray) -> np.ndarray:
        """Map u to y."""
        y = self.unbend(u.clip(self._bent(self.knees[0]), self._bent(self.knees[1])))
        for sign, knee, start, stretch, room in self.tails:
            beyond = sign * stretch * (u - start)
            if math.isfinite(room):  # From the limit, so that a value near it keeps its digits.
                outer = self.limits[sign > 0] - sign * room * np.exp(-beyond / room)
            else:
                outer = knee + sign * beyond
            y = np.where(beyond > 0, outer, y)
        return y

    @quietly
    def slope(self, y: np.ndarray) -> np.ndarray:
        """Return du/dy."""
        slope = 1 / np.hypot(y.clip(*self.knees) / self.unit, 1)
        for sign, _, _, _, room in self._tails_reached(y):
            if math.isfinite(room):
                slope = slope / (sign * (self.limits[sign > 0] - y) / room).clip(1e-300, 1)
        return slope


STRAIGHT = Warp()


@dataclass(frozen=True, eq=False, kw_only=True)
class WarpedSupport(Support):
    """A finite end that the `warp` can reach is a pile."""

    warp: Warp = STRAIGHT
    #: The ends that hold even if rows tie at `low` or `high` only by chance.
    outer: Pair = ENDLESS
    #: Piles within `low` and `high` that only some of the draws have.
    uncertain: Pair = ENDLESS
    #: The chance of passing each guessed end from which a prediction is warned of.
    warned_chances: Pair = (math.inf, math.inf)

    @property
    def piles(self) -> list[float]:
        """The ends that are atoms, in all draws or in some."""
        ends = self.low, self.high, *self.uncertain
        return [end for end in ends if math.isfinite(end) and end not in self.warp.limits]

    @property
    def has_uncertain_ends(self) -> bool:
        """Whether the draws differ in their ends."""
        return any(map(math.isfinite, self.uncertain))

    @property
    def nearest_ends(self) -> np.ndarray:
        """The ends of a draw that stops at the uncertain piles."""
        return np.clip([self.low, self.high], *self.uncertain)

    @cached_property
    def thresholds(self) -> np.ndarray:
        """Where a prediction passes the nearest end on each side, on the warped scale."""
        ends = self.nearest_ends + np.multiply(SIGNS, self.step / 2)
        for side, limit in enumerate(self.warp.limits):
            if self.seen and math.isfinite(limit) and ends[side] == limit:
                # A straight line on from the knee, or from the last value, is at the limit by now.
                gaps = self.seen[side] - limit, self.warp.knees[side] - limit
                ends[side] = limit + min(gaps, key=abs) / math.e
        return np.where(np.isinf(ends), ends, self.warp.forward(ends))

    def to_scale(self, y: np.ndarray) -> np.ndarray:
        return self.warp.forward(y)

    def widened(self, side: int, end: float, last: float) -> Self:
        """An end that is passed may still be a pile."""
        old, uncertain = (self.low, self.high)[side], self.uncertain
        if old in self.piles and not self.step:
            uncertain = with_side(uncertain, side, old)
        warp = replace(self.warp, limits=with_side(self.warp.limits, side, end))
        return replace(super().widened(side, end, last), uncertain=uncertain, warp=warp)
