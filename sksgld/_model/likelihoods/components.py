"""What the mixture over draws asks of each draw's prediction."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from sksgld._model.likelihoods.support import LINE, Support
from sksgld._utils.arrays import quietly

_OFF_SUPPORT = 1e-6  # Too little probability for any other method to take account of.


class Node(NamedTuple):
    """A term of a quadrature rule. If the `outer` ones rule a sum, it has not converged."""

    points: np.ndarray
    weights: np.ndarray | float
    outer: np.ndarray | bool = False


@dataclass(frozen=True, kw_only=True)
class Components(ABC):
    """Each draw's distribution of one target, for each row of a chunk.

    Array fields are float64 and (row, draw, ...). Methods take (row, 1) values of y, and return
    (row, draw) results.
    """

    #: The array fields that all rows share.
    _shared: ClassVar[tuple[str, ...]] = ()

    support: Support = LINE

    @property
    def _arrays(self) -> dict[str, np.ndarray]:
        values = {
            item.name: getattr(self, item.name)
            for item in fields(self)
            if item.name not in self._shared
        }
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    @property
    def n_draws(self) -> int:
        """The draws of each row."""
        return next(iter(self._arrays.values())).shape[1]

    @property
    def heavy_tailed(self) -> bool:
        """Whether the tails fall as a power."""
        return False

    def select(self, rows: np.ndarray) -> Self:
        """Return the components of some rows."""
        chosen: dict = {name: array[rows] for name, array in self._arrays.items()}
        return replace(self, **chosen)

    @abstractmethod
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the variance."""

    @abstractmethod
    def logpdf(self, y: np.ndarray) -> np.ndarray:
        """Return the log density or, at an atom, the log probability."""

    @abstractmethod
    def cdf(self, y: np.ndarray) -> np.ndarray:
        """Return P(Y ≤ y)."""

    @abstractmethod
    def sf(self, y: np.ndarray) -> np.ndarray:
        """Return P(Y > y), with all its digits in the upper tail."""

    @quietly
    def _never_impossible(self, log_density: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Give a y that is off the support, or too far out for float64, a faint Cauchy density.

        A support is read from the training rows, so it is only a guess.
        """
        kept = self.support.holds(y) & (log_density > -math.inf)
        if kept.all():
            return log_density
        mean, variance = self.moments()
        width = np.maximum(np.sqrt(variance) + self.support.step, 1e-150)
        half_distance = np.hypot(width / 2, y / 2 - mean / 2)
        faint = math.log(_OFF_SUPPORT / (4 * math.pi)) + np.log(width) - 2 * np.log(half_distance)
        return np.where(kept, log_density, faint)

    def slope(self, y: np.ndarray) -> np.ndarray:
        """Return about how fast `cdf` rises. It only guides the search for a quantile."""
        return np.exp(self.logpdf(y)) / (self.support.step or 1)

    @abstractmethod
    def bracket(self, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return (row,) values at most, near and at least the quantile of any mixture of draws."""

    @abstractmethod
    def sample(self, draws: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Turn (row, sample) uniform numbers into samples, each column from one of `draws`.

        With several targets a sample must rise with its number, or their correlation would be lost.
        """

    def quadrature(self) -> Iterator[Node]:
        """Yield a rule for each draw's mean of a smooth function. A lattice needs none."""
        raise NotImplementedError

    def mixture_crps(self, y: np.ndarray) -> np.ndarray | None:
        """Return the (row, 1) CRPS of the mixture over draws, if it has a closed form."""
        return None
