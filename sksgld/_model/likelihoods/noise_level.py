"""The size of the noise: an overall level for each target, and a bounded factor for each row."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from sksgld._model.likelihoods.base import Batch, Hyper, NoiseOptions, NumericLikelihood
from sksgld._model.likelihoods.metropolis import Density, metropolis_step
from sksgld._model.likelihoods.normal_cells import LOG2_E, Cell
from sksgld._table.scaling import center_and_scale, has_spread
from sksgld._table.targets.observations import Observations
from sksgld._utils.arrays import Arrays
from sksgld._utils.constants import Constant
from sksgld._utils.forks import cached_property
from sksgld._utils.late import Array, Tensor, libraries_of, torch
from sksgld._utils.random import RandomSource
from sksgld._utils.tuning import Tuning

NOISE_MODELS = ("constant", "heteroscedastic", "mixed")
_CONSTANT_TARGET_WIDTH = 1e-6
_BOUND = 4.0  # How far the log noise variance may move from its overall level.
# The chains' under "mixed". The 0 guards the others against a confident miss.
_MIXED_BOUNDS = (3.0, 0.0, 4.0, 2.0)
_NARROW = 0.01  # In noise scales: a range that is as good as a point.
_PRIOR_SHAPE = 0.1  # The prior on τ² is nearly flat in its logarithm.


def reach(n_rows: int, tuning: Tuning) -> float:
    """Return the share of its full range that so many rows let the noise vary over."""
    return min(1, n_rows / tuning.full_bound_rows) ** 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class NoiseLevel(NumericLikelihood):
    """A likelihood whose noise has the scale σ, where σ² = τ² exp(b tanh(damping g(x) / 2)).

    τ² is known, or has an inverse-gamma prior. g is an output of the network and b a bound: without
    one, a chain can explain everything as noise and wander off. Chains take their b from `bounds`
    in turn; with none, there is no g.

    The targets of a batch are the values and then, if any row stands for a range, its reach below
    and above.
    """

    takes_ranges = True

    #: τ² of each scaled target, or its starting value.
    variance: list[float]
    #: The shape of the prior on τ² and each target's scale; None where τ² is known.
    prior: tuple[float, list[float]] | None
    bounds: tuple[float, ...]
    #: Slows g down, so that a chain fits the mean before it explains errors as noise.
    damping: float

    @classmethod
    def learn(cls, observed: Observations, options: NoiseOptions) -> Self:
        return cls(**cls._noise_fields(observed, options))

    @classmethod
    def _noise_fields(cls, observed: Observations, options: NoiseOptions) -> dict[str, Any]:
        values, weights, tuning = observed.values, observed.weights, options.tuning
        noise, known = options.noise, not isinstance(options.noise, str)
        center, spread = center_and_scale(values, weights)
        varies = has_spread(values.min(0), values.max(0)) & (spread > 0)
        fallback = _CONSTANT_TARGET_WIDTH * np.where(center == 0, 1, np.abs(center))
        spread = np.maximum(np.where(varies, spread, fallback), noise if known else 0)
        center, scale = (center, spread) if options.standardize else (0 * center, 0 * spread + 1)
        if noise == "auto":
            varying = "mixed" if len(values) < tuning.max_mixed_rows else "heteroscedastic"
            noise = varying if options.expressive else "constant"
        variance = (spread / scale) ** 2
        if options.noise_prior is None:
            shape, few = _PRIOR_SHAPE, tuning.noise_prior_rows
            rate = variance * (few / max(weights.sum(), few)) ** 2
        else:
            shape, rate = options.noise_prior[0], options.noise_prior[1] / scale**2
        bounds = {"heteroscedastic": (_BOUND,), "mixed": _MIXED_BOUNDS}
        return {
            "center": center,
            "scale": scale,
            "standardized": options.standardize,
            "noise": noise,
            "variance": ((noise / scale) ** 2 if known else variance / 2).tolist(),
            "prior": None if known else (shape, rate.tolist()),
            "bounds": tuple(reach(len(values), tuning) * b for b in bounds.get(str(noise), ())),
            "damping": tuning.noise_damping,
            "output_gain": tuning.output_gain,
        }

    @property
    def samples_hyper(self) -> bool:
        return self.prior is not None

    def fixed_hyper(self, like: Tensor, chains: Tensor) -> Hyper:
        if not self.bounds:
            return {}
        return {"noise_bound": like.new_tensor(self.bounds)[chains % len(self.bounds), None, None]}

    @property
    def annealed(self) -> tuple[str, ...]:
        return ("noise_bound",) if self.bounds else ()

    def initial_hyper(self, like: Tensor) -> Hyper:
        inverse = like.new_tensor(self.variance).rsqrt()
        return {"inverse_noise": inverse[:, None].repeat(len(like), 1, 1)}

    def chain_groups(self, draws: Arrays) -> np.ndarray:
        return draws["noise_bound"][:, -1, 0, 0] if self.bounds else super().chain_groups(draws)

    def exported(self, draws: Arrays) -> Arrays:
        return {"noise_std": self.scale / draws["inverse_noise"][..., 0]}

    @cached_property
    def _prior_scales(self) -> Constant:
        return Constant(np.array(cast(tuple, self.prior)[1])[:, None])

    def _moved_level(
        self, rows: Density, batch: Batch, hyper: Hyper, power: Tensor, rng: RandomSource
    ) -> Tensor:
        """Return 1 / τ after a Metropolis step, given the `rows`' densities in log τ."""
        level, (degrees, _) = hyper["inverse_noise"], cast(tuple[float, list], self.prior)

        def prior(log_noise: Tensor) -> tuple[Tensor, Tensor]:
            ratio = self._prior_scales.like(level) * (-2 * log_noise).exp()
            return -2 * degrees * log_noise - ratio, 2 * (ratio - degrees)

        return metropolis_step(-level.log(), rows, prior, batch, power, rng).neg().exp()

    def _distances(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return how far f lies from each row's range, (chain, target, row)."""
        values, *reaches = targets.split(self.n_targets, dim=-2)
        gap, (below, above) = outputs[:, : self.n_targets] - values, reaches or (0, 0)
        return torch.maximum(gap - above, -gap - below).clamp_min(0)

    def misfit(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self._distances(outputs, targets).mean(1)

    @abstractmethod
    def _noise_variances(self, outputs: np.ndarray, hyper: Arrays) -> np.ndarray:
        """Return them for the scaled targets, (draw, target, row)."""

    def errors(self, outputs: np.ndarray, targets: np.ndarray, hyper: Arrays) -> list[np.ndarray]:
        """A range takes one Newton step, as if the errors were normal."""
        f = outputs[:, : self.n_targets]
        (values, *reaches) = np.split(targets, len(targets) // self.n_targets)
        errors, variances = values - f.mean(0), self._noise_variances(outputs, hyper).mean(0)
        if not reaches:
            return [f, errors, variances]
        scale = np.sqrt(variances + f.var(0))
        cell = Cell.around(*(torch.from_numpy(a / scale) for a in (errors, *reaches)))
        first, second = (moment.numpy() for moment in cell.moments())
        exact = sum(reaches) < _NARROW * scale
        told = np.where(exact, 1, (first**2 - second).clip(_NARROW, 1))
        errors = np.where(exact, errors, scale * first / told)
        return [f, errors, variances + scale**2 * (1 / told - 1)]

    @staticmethod
    def _inverse_noise(squashed: Array, hyper: Hyper) -> Array:
        """Return 1 / σ, given the sigmoid of damping * g."""
        power = (0.5 - squashed) * (hyper["noise_bound"] * LOG2_E)  # exp2 is faster than exp.
        return libraries_of(power)[0].exp2(power) * hyper["inverse_noise"]

    def _noise_slope_(self, squashed: Tensor, hyper: Hyper) -> Tensor:
        """Turn that sigmoid, in place, into the derivative of log σ in g."""
        squashed.addcmul_(squashed, squashed, value=-1)
        return squashed.mul_(hyper["noise_bound"] * self.damping)
