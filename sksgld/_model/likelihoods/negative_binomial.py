"""Counts with the mean m and the variance m + m² / r."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special, stats

from sksgld._kernels.constants import NEGATIVE_BINOMIAL
from sksgld._model.likelihoods.base import Batch, Hyper, NoiseOptions
from sksgld._model.likelihoods.components import Components
from sksgld._model.likelihoods.counts import CountLikelihood, Counts
from sksgld._model.likelihoods.metropolis import metropolis_step
from sksgld._table.targets.observations import Observations
from sksgld._utils.arrays import Arrays
from sksgld._utils.late import Array, Tensor, libraries_of
from sksgld._utils.random import RandomSource

_SIZE_PRIOR = (2.0, 3.0)


def _log_sigmoid(x: Array) -> Array:
    xp, _ = libraries_of(x)
    return -xp.logaddexp(xp.zeros_like(x), -x)


def _log_probability(y: Array, log_mean: Array, log_size: Array) -> Array:
    xp, special = libraries_of(log_mean)
    size, logit = xp.exp(log_size), log_mean - log_size
    ways = special.gammaln(y + size) - special.gammaln(size) - special.gammaln(y + 1)
    return ways + y * _log_sigmoid(logit) + size * _log_sigmoid(-logit)


@dataclass(frozen=True, kw_only=True)
class DispersedCounts(Counts):
    """Negative binomial distributions."""

    log_size: np.ndarray

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = np.exp(self.log_mean)
        return mean, mean + np.exp(2 * self.log_mean - self.log_size)

    def _log_probability(self, y: np.ndarray) -> np.ndarray:
        return _log_probability(y, self.log_mean, self.log_size)

    def _tail(self, after: np.ndarray, *, upper: bool) -> np.ndarray:
        odds, shapes = self.log_mean - self.log_size, (np.exp(self.log_size), after)
        first, second = shapes[::-1] if upper else shapes
        return special.betainc(first, second, special.expit(odds if upper else -odds))

    def _quantiles(self, levels: np.ndarray, places: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        log_mean, log_size = self.log_mean[places], self.log_size[places]
        return stats.nbinom.ppf(levels, np.exp(log_size), special.expit(log_size - log_mean))


@dataclass(frozen=True, eq=False, kw_only=True)
class NegativeBinomial(CountLikelihood):
    """Each target has one size r. As that grows, the distribution becomes Poisson's."""

    name, kernel = "negative_binomial", NEGATIVE_BINOMIAL
    #: The mean and the standard deviation of the normal prior on log r.
    size_prior: tuple[float, float]

    @classmethod
    def learn(cls, observed: Observations, options: NoiseOptions) -> Self:
        fields = cls._count_fields(observed, options)
        return cls(**fields, size_prior=_SIZE_PRIOR)

    @property
    def samples_hyper(self) -> bool:
        return True

    def initial_hyper(self, like: Tensor) -> Hyper:
        return {"log_size": like.new_zeros(len(like), self.n_targets, 1)}

    def exported(self, draws: Arrays) -> Arrays:
        return {"dispersion": np.exp(-draws["log_size"][..., 0])}

    def log_density(self, outputs: Tensor, targets: Tensor, hyper: Hyper) -> Tensor:
        return _log_probability(*self._read(outputs, targets, hyper), hyper["log_size"]).sum(1)

    def gradient(self, outputs: Tensor, batch: Batch, hyper: Hyper) -> Tensor:
        y, log_mean = self._read(outputs, batch.targets, hyper)
        logit = log_mean.sub_(hyper["log_size"])
        expected = logit.sigmoid().mul_(hyper["log_size"].exp())
        return expected.sub_(logit.neg_().sigmoid_().mul_(y)).mul_(batch.weights)

    def resample(
        self, outputs: Tensor, batch: Batch, hyper: Hyper, power: Tensor, rng: RandomSource
    ) -> None:
        y, log_mean = (part.double() for part in self._read(outputs, batch.targets, hyper))
        center, std = self.size_prior

        def rows(log_size: Tensor) -> tuple[Tensor, Tensor]:
            log_size = log_size.double()
            size, logit = log_size.exp(), log_mean - log_size
            slope = (y + size).digamma() - size.digamma() + _log_sigmoid(-logit) + logit.sigmoid()
            return _log_probability(y, log_mean, log_size), size * slope - y * (-logit).sigmoid()

        def prior(log_size: Tensor) -> tuple[Tensor, Tensor]:
            z = (log_size - center) / std
            # Beyond five standard deviations, rounding in the rows' terms could outweigh the prior.
            return (-z.square() / 2).masked_fill(z.abs() > 5, -math.inf), -z / std

        hyper["log_size"].copy_(metropolis_step(hyper["log_size"], rows, prior, batch, power, rng))

    def components(self, outputs: np.ndarray, hyper: Arrays) -> list[Components]:
        log_sizes = np.broadcast_to(hyper["log_size"], outputs.shape).transpose(1, 2, 0)
        pairs = zip(self._log_means(outputs, hyper), log_sizes, strict=True)
        return [DispersedCounts(log_mean=m, log_size=r) for m, r in pairs]
