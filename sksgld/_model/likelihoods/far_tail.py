"""What the wide component predicts, where its rows are a real tail."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special, stats

from sksgld._model.likelihoods.components import Components, Node
from sksgld._table.targets.observations import Observations
from sksgld._table.weighting import FarRows
from sksgld._utils.arrays import even_levels, quietly
from sksgld._utils.saved import Saved

_OPEN_ROOM = 1000  # In mean excesses. With that much room, a beta distribution is a gamma one.
_MAX_SHARE = 0.45
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)


@dataclass(frozen=True, kw_only=True)
class FarTail(Saved):
    """A rare share of one target lies at `edge + reach * B`, where B has a beta distribution.

    The share does not depend on X, but is in proportion to any exposure.
    """

    target: int
    edge: float
    reach: float
    shapes: tuple[float, float]
    #: The furthest value that was seen, and the end of y on that side.
    last: float
    end: float
    #: Of all rows, or for each unit of exposure.
    share: float
    #: As how many events its part of the mean is known, given that their sizes vary too.
    n_events: float

    @classmethod
    def of(cls, far: FarRows, others: Observations) -> Self:
        """Match the far rows' rate, mean and variance."""
        values, weights = far.values, far.observed.weights
        usual, nearest = far.sign * others.values[:, far.target], (far.sign * values).min()
        edge = far.sign * float(usual[usual < nearest].max(initial=nearest - np.ptp(usual)))
        mean = float(np.average(excess := np.abs(values - edge), weights=weights))
        spread = float(np.average((excess / mean - 1) ** 2, weights=weights))
        signed = far.sign * edge < 0 and (values * edge >= 0).all()
        end = (0.0 if signed else far.sign * math.inf) if math.isnan(far.end) else far.end
        room = float(np.clip(abs(end - edge), mean * (1 + 1e-9), mean * _OPEN_ROOM))
        # A few rows understate the spread, and cannot show a longer tail than an exponential one.
        shape = 1 / min(1, spread + 1 / (1 + len(values)))
        return cls(
            target=far.target,
            edge=edge,
            reach=far.sign * min(room, abs(end - edge)),
            shapes=(shape, shape * (room / mean - 1)),
            last=float(far.sign * (far.sign * values).max()),
            end=end,
            share=float(weights.sum() / far.size),
            n_events=float(weights.sum() ** 2 / (weights @ weights)) / (1 + spread),
        )

    def shares(self, exposure: np.ndarray, n_draws: int) -> np.ndarray:
        """Return each (row, draw)'s share. Draws differ as much as so few events leave in doubt."""
        factors = special.gammaincinv(self.n_events, even_levels(n_draws))
        return np.minimum(np.outer(self.share * exposure, factors / factors.mean()), _MAX_SHARE)


@dataclass(frozen=True, kw_only=True)
class FarValues(Components):
    """That distribution, rounded to any lattice. All rows and draws share it."""

    tail: FarTail

    def _values(self, levels: np.ndarray) -> np.ndarray:
        tail = self.tail
        part = special.betaincinv(*tail.shapes, levels if tail.reach > 0 else 1 - levels)
        return self.support.nearest(tail.edge + tail.reach * part)

    @quietly
    def _beyond(self, y: np.ndarray, sign: int) -> np.ndarray:
        tail, step = self.tail, self.support.step
        edge = self.support.floor(y) + step / 2 if step else y
        function = special.betaincc if sign * tail.reach > 0 else special.betainc
        return function(*tail.shapes, ((edge - tail.edge) / tail.reach).clip(0, 1))

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        (first, second), edge, reach = self.tail.shapes, self.tail.edge, self.tail.reach
        mean = first / (first + second)
        variance = mean * (1 - mean) / (first + second + 1)
        return np.array([[edge + reach * mean]]), np.array([[reach**2 * variance]])

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._beyond(y, -1)

    def sf(self, y: np.ndarray) -> np.ndarray:
        return self._beyond(y, 1)

    @quietly
    def logpdf(self, y: np.ndarray) -> np.ndarray:
        tail, step = self.tail, self.support.step
        if step:
            sign = int(math.copysign(1, tail.reach))
            mass = sign * (self._beyond(y - step, sign) - self._beyond(y, sign))
            return np.where(self.support.holds(y), np.log(mass.clip(0)), -math.inf)
        part = (y - tail.edge) / tail.reach
        inside = np.where((part > 0) & (part < 1), part, -1)
        return stats.beta.logpdf(inside, *tail.shapes) - math.log(abs(tail.reach))

    def bracket(self, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        value = self._values(np.array([level]))
        return value, value, value

    def sample(self, draws: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return self._values(uniforms)

    def quadrature(self) -> Iterator[Node]:
        for point, weight in zip(self._values((1 + _NODES) / 2), _WEIGHTS / 2, strict=True):
            yield Node(np.full((1, 1), point), weight)
