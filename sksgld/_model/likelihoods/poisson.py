"""Counts whose variance is their mean."""

from typing import Self

import numpy as np
from scipy import special, stats

from sksgld._kernels.constants import MAX_LOG_MEAN, POISSON
from sksgld._model.likelihoods.base import Batch, Hyper, NoiseOptions, Tie
from sksgld._model.likelihoods.components import Components
from sksgld._model.likelihoods.counts import CountLikelihood, Counts
from sksgld._table.targets.observations import Observations
from sksgld._utils.arrays import Arrays
from sksgld._utils.late import Array, Tensor, libraries_of

_NORMAL = 1e9  # From this mean on the distribution is normal, and SciPy soon finds no quantile.


def _log_probability(y: Array, log_mean: Array) -> Array:
    xp, special = libraries_of(log_mean)
    return y * log_mean - xp.exp(log_mean) - special.gammaln(y + 1)


class PoissonCounts(Counts):
    """Poisson distributions."""

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return np.exp(self.log_mean), np.exp(self.log_mean)

    def _log_probability(self, y: np.ndarray) -> np.ndarray:
        return _log_probability(y, self.log_mean)

    def _tail(self, after: np.ndarray, *, upper: bool) -> np.ndarray:
        return (special.gammainc if upper else special.gammaincc)(after, np.exp(self.log_mean))

    def _quantiles(self, levels: np.ndarray, places: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        mean = np.exp(self.log_mean[places])
        normal = (mean + np.sqrt(mean) * special.ndtri(levels)).round()
        return np.where(mean > _NORMAL, normal, stats.poisson.ppf(levels, mean.clip(max=_NORMAL)))


class Poisson(CountLikelihood):
    """`likelihood="poisson"`."""

    name, kernel = "poisson", POISSON

    @classmethod
    def learn(cls, observed: Observations, options: NoiseOptions) -> Self:
        return cls(**cls._count_fields(observed, options))

    def log_density(self, outputs: Tensor, targets: Tensor, hyper: Hyper) -> Tensor:
        return _log_probability(*self._read(outputs, targets, hyper)).sum(1)

    def gradient(self, outputs: Tensor, batch: Batch, hyper: Hyper) -> Tensor:
        y, log_mean = self._read(outputs, batch.targets, hyper)
        return log_mean.clamp_max_(MAX_LOG_MEAN).exp_().sub_(y).mul_(batch.weights)

    def components(self, outputs: np.ndarray, hyper: Arrays) -> list[Components]:
        return [PoissonCounts(log_mean=log_mean) for log_mean in self._log_means(outputs, hyper)]

    def advice(self, tie: Tie | None, *, exposed: bool) -> str:
        return "Counts that scatter more than Poisson's need likelihood='negative_binomial'."
