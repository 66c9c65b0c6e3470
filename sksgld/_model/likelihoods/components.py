"""What the mixture over draws asks of each draw's prediction."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from sksgld._model.likelihoods.support import LINE, Support

_OFF_SUPPORT = 1e-6  # Too little probability for any other method to take account of.


class Node(NamedTuple):
    """A term of a quadrature rule. If the `outer` ones rule a sum, it has not converged."""

    points: np.ndarray
    weights: np.ndarray | float
    outer: np.ndarray | bool = False


@dataclass(frozen=True, kw_only=True)
class Components(ABC):
    """Each draw's distribution of one target, for each row of a chunk.

    Tensor fields are float64 and (row, draw, ...). Methods take (row, 1) values of y, and return
    (row, draw) results.
    """

    support: Support = LINE

    @property
    def _tensors(self) -> dict[str, Tensor]:
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, Tensor)}

    @property
    def n_draws(self) -> int:
        """The draws of each row."""
        return next(iter(self._tensors.values())).shape[1]

    @property
    def heavy_tailed(self) -> bool:
        """Whether the tails fall as a power."""
        return False

    def select(self, rows: Tensor) -> Self:
        """Return the components of some rows."""
        chosen: dict = {name: tensor[rows] for name, tensor in self._tensors.items()}
        return replace(self, **chosen)

    @abstractmethod
    def moments(self) -> tuple[Tensor, Tensor]:
        """Return the mean and the variance."""

    @abstractmethod
    def logpdf(self, y: Tensor) -> Tensor:
        """Return the log density or, at an atom, the log probability."""

    @abstractmethod
    def cdf(self, y: Tensor) -> Tensor:
        """Return P(Y ≤ y)."""

    @abstractmethod
    def sf(self, y: Tensor) -> Tensor:
        """Return P(Y > y), with all its digits in the upper tail."""

    def _never_impossible(self, log_density: Tensor, y: Tensor) -> Tensor:
        """Give a y that is off the support, or too far out for float64, a faint Cauchy density.

        A support is read from the training rows, so it is only a guess.
        """
        kept = self.support.holds(y) & (log_density > -math.inf)
        if kept.all():
            return log_density
        mean, variance = self.moments()
        width = (variance.sqrt() + self.support.step).clamp_min(1e-150)
        half_distance = torch.hypot(width / 2, y / 2 - mean / 2)
        faint = math.log(_OFF_SUPPORT / (4 * math.pi)) + width.log() - 2 * half_distance.log()
        return log_density.where(kept, faint)

    def slope(self, y: Tensor) -> Tensor:
        """Return about how fast `cdf` rises. It only guides the search for a quantile."""
        return self.logpdf(y).exp() / (self.support.step or 1)

    @abstractmethod
    def bracket(self, level: float) -> tuple[Tensor, Tensor, Tensor]:
        """Return (row,) values at most, near and at least the quantile of any mixture of draws."""

    @abstractmethod
    def sample(self, draws: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Turn (row, sample) uniform numbers into samples, each column from one of `draws`.

        With several targets a sample must rise with its number, or their correlation would be lost.
        """

    def quadrature(self) -> Iterator[Node]:
        """Yield a rule for each draw's mean of a smooth function. A lattice needs none."""
        raise NotImplementedError

    def mixture_crps(self, y: Tensor) -> Tensor | None:
        """Return the (row, 1) CRPS of the mixture over draws, if it has a closed form."""
        return None
