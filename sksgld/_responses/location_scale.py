"""Responses y = f(x) + (noise standard deviation) * z, with z from a noise family."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor

from sksgld._arrays import Arrays
from sksgld._input.scaling import center_and_scale, has_spread
from sksgld._random import RandomSource
from sksgld._responses.base import Batch, Hyper, NoiseOptions, NumericResponse
from sksgld._responses.components import Components, Node

# How far the log noise variance may move from its overall level, for each chain in turn. Under
# "mixed", the chain with constant noise guards the others against a confident miss.
NOISE_BOUNDS = {"constant": (), "heteroscedastic": (4.0,), "mixed": (3.0, 0.0, 4.0, 2.0)}
_MAX_MIXED_ROWS = 2000  # More rows pin the noise down, and the guard only widens intervals.
# With fewer rows, some draws give a row a huge variance, which then rules the mean variance.
_MIN_FULL_BOUND_ROWS = 200
_CONSTANT_TARGET_WIDTH = 1e-6
_DAMPING, _OUTPUT_GAIN = 0.2, 8
_LOG2_E = math.log2(math.e)
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(20)
_OUTER_NODE = 6  # Nodes beyond this have a weight of 1e-10.


class NoiseFamily(ABC):
    """A symmetric distribution of unit variance that is a scale mixture of normals."""

    #: Whether the family discounts outliers, so that they should not set the target's scale.
    robust: bool

    @abstractmethod
    def log_density(self, z: Tensor) -> Tensor:
        """Return the log density."""

    @abstractmethod
    def score(self, z: Tensor) -> Tensor:
        """Return minus the derivative of the log density."""

    @abstractmethod
    def weighted_squares(self, z: Tensor, weights: Tensor, rng: RandomSource) -> Tensor:
        """Return z² times the latent precision, drawn given z, summed over `weights` copies."""

    @abstractmethod
    def cdf(self, z: Tensor) -> Tensor:
        """Return the distribution function."""

    @abstractmethod
    def ppf(self, q: np.ndarray) -> np.ndarray:
        """Return the quantile function."""

    def mixture_crps(self, loc: Tensor, scale: Tensor, y: Tensor) -> Tensor | None:
        """Return the CRPS of (row, component) mixtures at (row,) `y`, given a closed form."""
        return None


@dataclass(frozen=True, kw_only=True)
class ShiftedNoise(Components):
    """Noise of one family, with a mean and a standard deviation for each row and draw."""

    family: NoiseFamily
    loc: Tensor
    scale: Tensor

    def moments(self) -> tuple[Tensor, Tensor]:
        return self.loc, self.scale.square()

    def logpdf(self, y: Tensor) -> Tensor:
        return self.family.log_density((y - self.loc) / self.scale) - self.scale.log()

    def cdf(self, y: Tensor) -> Tensor:
        return self.family.cdf((y - self.loc) / self.scale)

    def sf(self, y: Tensor) -> Tensor:
        return self.family.cdf((self.loc - y) / self.scale)

    def slope(self, y: Tensor) -> Tensor:
        return self.family.log_density((y - self.loc) / self.scale).exp() / self.scale

    def bracket(self, level: float) -> tuple[Tensor, Tensor, Tensor]:
        ends = self.loc + self.scale * float(self.family.ppf(np.array(level)))
        return ends.amin(1), ends.mean(1), ends.amax(1)

    def sample(self, draws: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return self.loc.numpy()[:, draws] + self.scale.numpy()[:, draws] * self.family.ppf(uniforms)

    def quadrature(self) -> Iterator[Node]:
        """Gauss-Hermite, in the normal scores of the noise."""
        for node, weight in zip(_NODES, _WEIGHTS / _WEIGHTS.sum(), strict=True):
            points = self.loc + self.scale * float(self.family.ppf(ndtr(node)))
            yield Node(points.numpy(), weight, bool(abs(node) > _OUTER_NODE))

    def mixture_crps(self, y: Tensor) -> Tensor | None:
        exact = self.family.mixture_crps(self.loc, self.scale, y[:, 0])
        return None if exact is None else exact[:, None]


@dataclass(frozen=True, eq=False, kw_only=True)
class LocationScale(NumericResponse):
    """Noise of variance τ² exp(b tanh(damping g(x) / 2)), for each target.

    τ² is known, or has an inverse-gamma prior and is drawn from its exact conditional. g is a
    second output of the network and b a bound: without one, a chain can explain everything as
    noise and wander off. Chains take their b from `bounds` in turn; with none, there is no g.
    """

    family: ClassVar[NoiseFamily]

    #: τ² of each scaled target, or its starting value.
    variance: list[float]
    #: The shape of the prior on τ² and each target's scale; None where τ² is known.
    prior: tuple[float, list[float]] | None
    bounds: tuple[float, ...]
    #: Slows g down, so that a chain fits the mean before it explains errors as noise.
    damping: float

    @classmethod
    def learn(cls, values: np.ndarray, weights: np.ndarray, options: NoiseOptions) -> Self:
        noise, known = options.noise, not isinstance(options.noise, str)
        center, spread = center_and_scale(values, weights, robust=cls.family.robust)
        varies = has_spread(values.min(0), values.max(0)) & (spread > 0)
        fallback = _CONSTANT_TARGET_WIDTH * np.where(center == 0, 1, np.abs(center))
        spread = np.maximum(np.where(varies, spread, fallback), noise if known else 0)
        center, scale = (center, spread) if options.standardize else (0 * center, 0 * spread + 1)
        if noise == "auto":
            varying = "mixed" if len(values) < _MAX_MIXED_ROWS else "heteroscedastic"
            noise = varying if options.expressive else "constant"
        reach = min(1, len(values) / _MIN_FULL_BOUND_ROWS) ** 0.5
        variance = (spread / scale) ** 2
        if options.noise_prior is None:
            # A few rows cannot show that the noise is tiny, and many can.
            shape, rate = 0.1, variance * (6 / max(weights.sum(), 6)) ** 2
        else:
            shape, rate = options.noise_prior[0], options.noise_prior[1] / scale**2
        return cls(
            center=center,
            scale=scale,
            standardized=options.standardize,
            noise=noise,
            variance=((noise / scale) ** 2 if known else variance / 2).tolist(),
            prior=None if known else (shape, rate.tolist()),
            bounds=tuple(reach * bound for bound in NOISE_BOUNDS.get(str(noise), ())),
            damping=_DAMPING,
            output_gain=_OUTPUT_GAIN,
        )

    @property
    def n_outputs(self) -> int:
        return self.n_targets * (2 if self.bounds else 1)

    @property
    def samples_hyper(self) -> bool:
        return self.prior is not None

    def fixed_hyper(self, like: Tensor, chains: Tensor) -> Hyper:
        if not self.bounds:
            return {}
        return {"noise_bound": like.new_tensor(self.bounds)[chains % len(self.bounds), None, None]}

    def initial_hyper(self, like: Tensor) -> Hyper:
        inverse = like.new_tensor(self.variance).rsqrt()
        return {"inverse_noise": inverse[:, None].repeat(len(like), 1, 1)}

    def chain_groups(self, draws: Arrays) -> np.ndarray:
        return draws["noise_bound"][:, -1, 0, 0] if self.bounds else super().chain_groups(draws)

    def exported(self, draws: Arrays) -> Arrays:
        return {"noise_std": self.scale / draws["inverse_noise"][..., 0]}

    def components(self, outputs: Tensor, hyper: Hyper) -> list[Components]:
        mean, inverse = self.parameters(outputs, hyper)
        return [
            ShiftedNoise(
                family=self.family,
                loc=(mean[:, j].T * scale + center).contiguous(),
                scale=(scale / inverse[:, j].T).contiguous(),
            )
            for j, (center, scale) in enumerate(np.column_stack([self.center, self.scale]).tolist())
        ]

    def parameters(self, outputs: Tensor, hyper: Hyper) -> tuple[Tensor, Tensor]:
        """Return the mean and the reciprocal noise standard deviation, (chain, target, row)."""
        if not self.bounds:
            return outputs, hyper["inverse_noise"].expand_as(outputs)
        mean, raw = outputs.chunk(2, dim=1)
        return mean, self._inverse_noise(raw.mul(self.damping).sigmoid_(), hyper)

    @staticmethod
    def _inverse_noise(squashed: Tensor, hyper: Hyper) -> Tensor:
        # exp(b (1/2 - squashed)); torch's exp2 is faster than its exp.
        bound = hyper["noise_bound"] * (_LOG2_E / 2)
        return torch.addcmul(bound, squashed, bound, value=-2).exp2_() * hyper["inverse_noise"]

    def log_density(self, outputs: Tensor, targets: Tensor, hyper: Hyper) -> Tensor:
        mean, inverse = self.parameters(outputs, hyper)
        return (self.family.log_density((mean - targets) * inverse) + inverse.log()).sum(1)

    def gradient(self, outputs: Tensor, batch: Batch, hyper: Hyper) -> Tensor:
        if not self.bounds:
            inverse = hyper["inverse_noise"]
            score = self.family.score((outputs - batch.targets).mul_(inverse))
            return score.mul_(inverse).mul_(batch.weights)
        mean, raw = outputs.chunk(2, dim=1)
        squashed = raw.mul(self.damping).sigmoid_()
        inverse = self._inverse_noise(squashed, hyper)
        z = (mean - batch.targets).mul_(inverse)
        score = self.family.score(z)
        slope = squashed.addcmul_(squashed, squashed, value=-1).mul_(
            hyper["noise_bound"] * self.damping
        )
        gradients = inverse.mul_(score), slope.addcmul_(slope, score.mul_(z), value=-1)
        return torch.cat(gradients, dim=1).mul_(batch.weights)

    def resample(
        self, outputs: Tensor, batch: Batch, hyper: Hyper, power: Tensor, rng: RandomSource
    ) -> None:
        if self.prior is None:
            return
        shape, scale = self.prior
        mean, inverse = self.parameters(outputs, hyper)
        weights = batch.weights * power[:, :, None]
        squares = self.family.weighted_squares((mean - batch.targets) * inverse, weights, rng)
        squares = squares.sum(2, keepdim=True) / hyper["inverse_noise"].square()
        precision = rng.gamma(
            shape + weights.sum(2, keepdim=True) / 2,
            squares.new_tensor(scale)[:, None] + squares / 2,
        )
        hyper["inverse_noise"].copy_(precision.sqrt())

    def misfit(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs[:, : self.n_targets] - targets).abs().mean(1)

    def null_misfit(self, targets: Tensor) -> Tensor:
        return targets.abs().mean(0)

    def summary(self, outputs: Tensor, targets: Tensor, hyper: Hyper) -> tuple[Tensor, Tensor]:
        mean, inverse = self.parameters(outputs, hyper)
        return mean, inverse**-2
