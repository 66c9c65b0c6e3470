"""Counts with the mean m = (y's mean) exp(f(x)) and the variance m + m² / r."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import special, stats
from torch import Tensor
from torch.nn.functional import logsigmoid

from sksgld._arrays import Arrays, as_double
from sksgld._input.observations import Observations
from sksgld._input.scaling import center_and_scale
from sksgld._random import RandomSource
from sksgld._responses.base import Batch, Hyper, NoiseOptions, NumericResponse
from sksgld._responses.components import Components
from sksgld._responses.metropolis import metropolis_step
from sksgld._responses.support import Support
from sksgld._responses.warp import Pair

_COUNTS = Support(low=0.0, step=1.0)
_MAX_COUNT = 1e9  # Beyond, differences of log-gamma functions lose their digits.
_MAX_LOG_MEAN = 30  # Far from the data, a mean stops at 1e13.


def _log_probability(y: Tensor, log_mean: Tensor, log_size: Tensor) -> Tensor:
    size, logit = log_size.exp(), log_mean - log_size
    ways = (y + size).lgamma() - size.lgamma() - (y + 1).lgamma()
    return ways + y * logsigmoid(logit) + size * logsigmoid(-logit)


def _check_counts(values: np.ndarray) -> None:
    if len(odd := values[(values < 0) | (values % 1 != 0) | (values > _MAX_COUNT)]):
        raise ValueError(
            "likelihood='negative_binomial' needs counts, which are whole numbers from 0 to "
            f"{_MAX_COUNT:.0e}, but y holds {odd[0].item()!r}. Use likelihood='flexible'."
        )


@dataclass(frozen=True, kw_only=True)
class Counts(Components):
    """Negative binomial distributions."""

    log_mean: Tensor
    log_size: Tensor

    def moments(self) -> tuple[Tensor, Tensor]:
        mean = self.log_mean.exp()
        return mean, mean + (2 * self.log_mean - self.log_size).exp()

    def logpdf(self, y: Tensor) -> Tensor:
        values = _log_probability(self.support.nearest(y), self.log_mean, self.log_size)
        return self._never_impossible(values, y)

    def _tail(self, y: Tensor, *, upper: bool) -> Tensor:
        odds = self.log_mean - self.log_size
        shapes = self.log_size.exp().numpy(), y.floor().clamp(0, 1e30).numpy() + 1
        first, second = shapes[::-1] if upper else shapes
        values = special.betainc(first, second, (odds if upper else -odds).sigmoid().numpy())
        return torch.from_numpy(values).masked_fill(y < 0, float(upper))

    def cdf(self, y: Tensor) -> Tensor:
        return self._tail(y, upper=False)

    def sf(self, y: Tensor) -> Tensor:
        return self._tail(y, upper=True)

    def bracket(self, level: float) -> tuple[Tensor, Tensor, Tensor]:
        """Cantelli's inequality gives the ends."""
        mean, variance = self.moments()
        std, odds = variance.sqrt(), math.sqrt(level / (1 - level))
        guess = (mean + std * float(special.ndtri(level))).median(1).values
        return (mean - std / odds).amin(1).floor(), guess, (mean + std * odds).amax(1).ceil()

    def sample(self, draws: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        size, chance = self.log_size.exp(), (self.log_size - self.log_mean).sigmoid()
        return stats.nbinom.ppf(uniforms, size.numpy()[:, draws], chance.numpy()[:, draws])


@dataclass(frozen=True, eq=False, kw_only=True)
class NegativeBinomial(NumericResponse):
    """Targets are the counts themselves. Each has one size r; as that grows, it is Poisson's."""

    name = "negative_binomial"

    #: The mean and the standard deviation of the normal prior on log r.
    size_prior: tuple[float, float]

    @classmethod
    def learn(cls, observed: Observations, options: NoiseOptions) -> Self:
        if options.noise not in ("auto", "constant") or options.noise_prior:
            raise ValueError(
                "With likelihood='negative_binomial' the noise follows from the mean and one "
                "learned dispersion. Leave noise and noise_prior at 'auto'."
            )
        _check_counts(observed.values)
        mean, spread = center_and_scale(observed.values, observed.weights)
        return cls(
            center=np.maximum(mean, 0.5 / observed.weights.sum())
            if options.standardize
            else 0 * mean + 1,
            scale=np.maximum(spread, 1),
            standardized=options.standardize,
            noise="constant",
            output_gain=options.tuning.count_gain,
            size_prior=options.tuning.count_size_prior,
        )

    def continued(self, observed: Observations) -> Self:
        _check_counts(observed.values)
        return super().continued(observed)

    @property
    def n_outputs(self) -> int:
        return self.n_targets

    @property
    def ends(self) -> list[Pair]:
        return [(_COUNTS.low, _COUNTS.high)] * self.n_targets

    @property
    def samples_hyper(self) -> bool:
        return True

    def encode(self, observed: Observations) -> np.ndarray:
        return observed.values

    def scaled(self, targets: np.ndarray) -> np.ndarray:
        return self._plain_outputs(as_double(targets.T)).T.numpy()

    def fixed_hyper(self, like: Tensor, chains: Tensor) -> Hyper:
        return {"log_center": like.new_tensor(np.log(self.center))[:, None].repeat(len(like), 1, 1)}

    def initial_hyper(self, like: Tensor) -> Hyper:
        return {"log_size": like.new_zeros(len(like), self.n_targets, 1)}

    def exported(self, draws: Arrays) -> Arrays:
        return {"dispersion": np.exp(-draws["log_size"][..., 0])}

    def log_density(self, outputs: Tensor, targets: Tensor, hyper: Hyper) -> Tensor:
        return _log_probability(targets, outputs + hyper["log_center"], hyper["log_size"]).sum(1)

    def gradient(self, outputs: Tensor, batch: Batch, hyper: Hyper) -> Tensor:
        logit = outputs + (hyper["log_center"] - hyper["log_size"])
        expected = logit.sigmoid().mul_(hyper["log_size"].exp())
        return expected.sub_(logit.neg_().sigmoid_().mul_(batch.targets)).mul_(batch.weights)

    def resample(
        self, outputs: Tensor, batch: Batch, hyper: Hyper, power: Tensor, rng: RandomSource
    ) -> None:
        y, log_mean = batch.targets.double(), (outputs + hyper["log_center"]).double()
        center, std = self.size_prior

        def rows(log_size: Tensor) -> tuple[Tensor, Tensor]:
            log_size = log_size.double()
            size, logit = log_size.exp(), log_mean - log_size
            slope = (y + size).digamma() - size.digamma() + logsigmoid(-logit) + logit.sigmoid()
            return _log_probability(y, log_mean, log_size), size * slope - y * (-logit).sigmoid()

        def prior(log_size: Tensor) -> tuple[Tensor, Tensor]:
            z = (log_size - center) / std
            # Beyond five standard deviations, rounding in the rows' terms could outweigh the prior.
            return (-z.square() / 2).masked_fill(z.abs() > 5, -math.inf), -z / std

        hyper["log_size"].copy_(metropolis_step(hyper["log_size"], rows, prior, batch, power, rng))

    def components(self, outputs: Tensor, hyper: Hyper) -> list[Components]:
        log_mean = (outputs + hyper["log_center"]).clamp_max(_MAX_LOG_MEAN)
        pairs = (a.permute(1, 2, 0) for a in (log_mean, hyper["log_size"].expand_as(log_mean)))
        return [
            Counts(support=_COUNTS, log_mean=m, log_size=r) for m, r in zip(*pairs, strict=True)
        ]

    def _plain_outputs(self, targets: Tensor) -> Tensor:
        """Return outputs that would about fit each count."""
        center = targets.new_tensor(self.center)[:, None]
        return ((targets + 0.5) / (center + 0.5)).log()

    def misfit(self, outputs: Tensor, targets: Tensor) -> Tensor:
        # No output is too low for a count of 0.
        gap = outputs - self._plain_outputs(targets)
        return gap.abs().where(targets > 0, gap.clamp_min(0)).mean(1)

    def null_misfit(self, targets: Tensor) -> Tensor:
        return self._plain_outputs(targets).abs().mean(0)
