"""What the draws predict for a chunk of rows, in the forms that add up over rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import expit

from sksgld._model.likelihoods.support import LINE
from sksgld._predict.follow_up import warn_of_means
from sksgld._predict.marginal import Marginal
from sksgld._predict.mixture import Mixture
from sksgld._predict.noise import uniforms
from sksgld._utils.arrays import even_levels, quietly

_POINTS = 32  # Of each row's noise, from which its higher moments are estimated.
_REACH = 16  # Their levels have log odds up to this size.


class Chunk(Protocol):
    """Results are (row, outcome, ...)."""

    def means(self) -> np.ndarray:
        """Return each draw's means."""

    def moments(self, keys: np.ndarray) -> list[np.ndarray]:
        """Return those, each draw's variances, and the noise's second to fourth moments.

        The last are means over draws, and need only be right when summed over many rows.
        """

    def samples(self, picks: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Turn (row, sample) uniform `levels` into samples of the draws at the shares `picks`."""

    def supports(self) -> np.ndarray:
        """Return each outcome's step, origin, low and high, as a `Support` has them."""


def _stacked(parts: Sequence[np.ndarray]) -> np.ndarray:
    return np.stack(parts, axis=1) if len(parts) > 1 else parts[0][:, None]


@dataclass(frozen=True)
class TargetChunk:
    """That of a regressor."""

    targets: Sequence[Marginal]
    follow_up: float

    def _checked(self, means: np.ndarray) -> np.ndarray:
        if not np.isfinite(means).all():
            raise ValueError(
                "Through the target's transformer, some rows have an infinite mean: their "
                "predictions reach far beyond the data, or past the transformer's range. Fit y as "
                "it is."
            )
        return means

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        means, variances = map(
            _stacked, zip(*(t.component_moments() for t in self.targets), strict=True)
        )
        if self.follow_up < np.inf:
            warn_of_means(self.follow_up, means.mean(2), means.var(2) + variances.mean(2))
        return self._checked(means), variances

    def means(self) -> np.ndarray:
        if self.follow_up < np.inf:
            return self._moments()[0]
        return self._checked(_stacked([target.component_means() for target in self.targets]))

    @quietly
    def moments(self, keys: np.ndarray) -> list[np.ndarray]:
        """The higher ones come from a stratified sample, which lies mostly in the tails."""
        means, variances = self._moments()
        salts = np.arange(_POINTS, dtype=np.uint64)[None]
        places = (np.arange(_POINTS) + uniforms(keys, salts, None)[:, 0]) / _POINTS
        levels = expit(_REACH * (2 * places - 1))
        picks = even_levels(_POINTS)
        errors = self.samples(picks, levels) - means[..., (picks * means.shape[2]).astype(np.intp)]
        squares = errors**2 * (levels * (1 - levels) * (2 * _REACH / _POINTS))[:, None]
        powers = squares, squares * errors, squares * errors**2
        return [means, variances, np.stack([power.sum(2) for power in powers], axis=2)]

    def samples(self, picks: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return _stacked([target.sample(picks, levels) for target in self.targets])

    def supports(self) -> np.ndarray:
        own = [t.support if isinstance(t, Mixture) else LINE for t in self.targets]
        return np.array([(s.step, s.origin, s.low, s.high) for s in own])


@dataclass(frozen=True)
class ClassChunk:
    """That of a classifier."""

    probabilities: np.ndarray

    def means(self) -> np.ndarray:
        return self.probabilities

    def moments(self, keys: np.ndarray) -> list[np.ndarray]:
        variances = self.probabilities * (1 - self.probabilities)
        second = variances.mean(2)
        third = second - 2 * (variances * self.probabilities).mean(2)
        fourth = second - 3 * np.square(variances).mean(2)
        return [self.probabilities, variances, np.stack([second, third, fourth], axis=2)]

    def samples(self, picks: np.ndarray, levels: np.ndarray) -> np.ndarray:
        _, n_classes, n_draws = self.probabilities.shape
        edges = self.probabilities.cumsum(1)[:, :-1, (picks * n_draws).astype(np.intp)]
        return (levels[:, None] > edges).sum(1, keepdims=True) == np.arange(n_classes)[:, None]

    def supports(self) -> np.ndarray:
        return np.tile([1.0, 0.0, 0.0, 1.0], (self.probabilities.shape[1], 1))
