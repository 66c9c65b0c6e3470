"""A likelihood that learns its shape: skew, heavy tails, several modes, a lattice and piles."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sksgld._kernels.constants import FLEXIBLE, POINT
from sksgld._model.likelihoods.base import Batch, Hyper, NoiseOptions
from sksgld._model.likelihoods.components import Components
from sksgld._model.likelihoods.flexible.mixture import NormalMixture
from sksgld._model.likelihoods.flexible.reading import Reading, stops_of
from sksgld._model.likelihoods.noise_level import reach
from sksgld._model.likelihoods.normal_cells import LOG2_E, LOG_ROOT_TAU, Cell
from sksgld._model.likelihoods.ranges import is_point
from sksgld._table.targets.observations import Observations
from sksgld._utils.arrays import Arrays
from sksgld._utils.constants import Constant
from sksgld._utils.forks import cached_property
from sksgld._utils.late import Array, Tensor, add_product, libraries_of, torch
from sksgld._utils.random import RandomSource

_Matrix = tuple[tuple[float, ...], ...]
# Where the normals start, in noise scales. They must start apart.
_OFFSETS = (-0.75, -0.25, 0.25, 0.75)


class _Shape(NamedTuple):
    """Of each normal, (chain, k, target, row). `squashed` is the sigmoid behind `log_scale`."""

    offset: Array
    log_scale: Array
    share: Array
    log_share: Array
    squashed: Array
    #: (chain, output, target, 1): what each output was multiplied by.
    factors: Array


class _Terms(NamedTuple):
    """Of each normal: its log share of a row's density, and the derivatives of that.

    They are with respect to the normal's offset, and to the logarithm of its scale.
    """

    log_joint: Tensor
    offset_slope: Tensor
    scale_slope: Tensor


@dataclass(frozen=True, eq=False, kw_only=True)
class Flexible(Reading):
    """y is f(x) + σ(x) z, unwarped and moved to the nearest value of its support.

    z is a mixture of normals. The outputs are f, g, and then every normal's offset, log scale and
    logit, each for all targets. A tied value counts as a cell, and a pile as a whole tail, so no
    density gains by a spike.
    """

    name, kernel = "flexible", FLEXIBLE
    #: Each normal's offset, log scale and logit where the outputs are 0.
    origin: _Matrix
    #: The factors on those three kinds of output.
    shape_damping: tuple[float, float, float]
    #: How far a normal's log scale may move.
    scale_bound: float

    @classmethod
    def learn(cls, observed: Observations, options: NoiseOptions) -> Self:
        if options.noise not in ("auto", "heteroscedastic", "mixed"):
            raise ValueError(
                f"likelihood='flexible' lets the noise vary with X, so it cannot have "
                f"noise={options.noise!r}. Use noise='auto', or likelihood='gaussian'."
            )
        values = observed.values
        tuning = options.tuning
        fields = cls._read_fields(observed, options)
        zeros = (0.0,) * len(_OFFSETS)
        gains = [fields["output_gain"]] * 2 + [tuning.shape_gain] * 3 * len(zeros)
        fields["output_gain"] = tuple(np.repeat(gains, values.shape[1]).tolist())
        return cls(
            **fields,
            origin=(_OFFSETS, zeros, zeros),
            shape_damping=tuning.shape_damping,
            scale_bound=tuning.normal_scale_bound * reach(len(values), tuning),
        )

    @property
    def n_outputs(self) -> int:
        return self.n_targets * (2 + 3 * len(self.origin[0]))

    def initial_hyper(self, like: Tensor) -> Hyper:
        freedom = like.new_ones(len(like), self.n_targets, 1)
        return super().initial_hyper(like) | {"shape_freedom": freedom}

    @property
    def annealed(self) -> tuple[str, ...]:
        return (*super().annealed, "shape_freedom")

    @cached_property
    def _damping(self) -> Constant:
        """Of each kind of output: its origin, its fixed factor, and its factor on the freedom.

        The last row turns the derivative in what those give into the energy's.
        """
        (offsets, scales, logits), steep = self.origin, 2 / self.scale_bound
        origin = np.r_[0, 0, offsets, np.multiply(scales, steep), logits]
        shaping = np.repeat(np.multiply(self.shape_damping, [1, steep, 1]), len(offsets))
        ranges = np.r_[1, 1, np.repeat([1, 2 * self.scale_bound, 1], len(offsets))]
        rows = origin, np.r_[1, self.damping, 0 * shaping], np.r_[0, 0, shaping], -ranges
        return Constant(np.array(rows)[..., None, None])

    def _read(self, outputs: Array, hyper: Hyper) -> tuple[Array, Array, _Shape]:
        """Return f, the sigmoid of damping * g, and the shape."""
        (xp, special), (n_chains, _, n_rows) = libraries_of(outputs), outputs.shape
        origin, fixed, free, _ = self._damping.like(outputs)
        factors = add_product(fixed, free, hyper["shape_freedom"][:, None])
        blocks = outputs.reshape(n_chains, -1, self.n_targets, n_rows)
        damped = add_product(origin, blocks, factors)
        offset, raw, logit = (
            damped[:, 2:].reshape(n_chains, 3, -1, *blocks.shape[2:]).swapaxes(0, 1)
        )
        squashed = special.expit(raw)
        log_scale = squashed * (2 * self.scale_bound) - self.scale_bound
        share = xp.exp(log_share := special.log_softmax(logit, 1))
        # With z centred, τ cannot move the mean. Otherwise a precise mean would hold τ fast.
        offset = offset - (offset * share).sum(1, keepdims=True)
        shape = _Shape(offset, log_scale, share, log_share, squashed, factors)
        return blocks[:, 0], special.expit(damped[:, 1]), shape

    def _terms(self, mean: Tensor, inverse: Tensor, shape: _Shape, targets: Tensor) -> _Terms:
        """`log_joint` leaves out what all normals have in common: see `_log_density`."""
        values, *reaches = targets.split(self.n_targets, dim=-2)
        narrowing = shape.log_scale.mul(-LOG2_E).exp2_()
        z = ((values - mean).mul_(inverse)[:, None] - shape.offset).mul_(narrowing)
        if not reaches:
            squares = z.square()
            log_joint = (shape.log_share - shape.log_scale).sub_(squares, alpha=0.5)
            return _Terms(log_joint, z.mul_(narrowing), squares.sub_(1))
        unit = (narrowing * inverse[:, None]).double()
        cell = Cell.around(z.double(), *(unit * side.double().unsqueeze(-3) for side in reaches))
        offset_slope, scale_slope = (moment.to(z) for moment in cell.moments())
        log_joint = cell.log_probability().to(z).add_(shape.log_share)
        return _Terms(log_joint, offset_slope.mul_(narrowing), scale_slope)

    def _log_density(self, terms: _Terms, inverse: Tensor, targets: Tensor) -> Tensor:
        _, *reaches = targets.split(self.n_targets, dim=-2)
        total = terms.log_joint.logsumexp(1)
        if not reaches:
            return total + inverse.log() - LOG_ROOT_TAU
        return total - torch.where(is_point(*reaches), math.log(2 * POINT), 0)

    def log_density(self, outputs: Tensor, targets: Tensor, hyper: Hyper) -> Tensor:
        mean, squashed, shape = self._read(outputs, hyper)
        inverse = self._inverse_noise(squashed, hyper)
        terms = self._terms(mean, inverse, shape, targets)
        return self._log_density(terms, inverse, targets).sum(1)

    @staticmethod
    def _slopes_(terms: _Terms, shape: _Shape) -> tuple[Tensor, Tensor]:
        """Weigh the terms in place by each normal's part in a row. Return those parts too.

        The other result is the slope of the log density in log σ.
        """
        parts = terms.log_joint.softmax(1)
        offset_slope, scale_slope = terms.offset_slope.mul_(parts), terms.scale_slope.mul_(parts)
        return parts, torch.addcmul(scale_slope, offset_slope, shape.offset).sum(1)

    def gradient(self, outputs: Tensor, batch: Batch, hyper: Hyper) -> Tensor:
        mean, squashed, shape = self._read(outputs, hyper)
        inverse = self._inverse_noise(squashed, hyper)
        terms = self._terms(mean, inverse, shape, batch.targets)
        parts, widening = self._slopes_(terms, shape)
        slopes = torch.empty_like(outputs).unflatten(1, (-1, self.n_targets))
        offsets, scales, logits = slopes[:, 2:].chunk(3, dim=1)
        through_sigmoid = torch.ops.aten.sigmoid_backward.grad_input
        offset_slope = terms.offset_slope.sum(1, keepdim=True)
        recentring = shape.share * offset_slope
        torch.mul(offset_slope[:, 0], inverse, out=slopes[:, 0])
        through_sigmoid(widening.mul_(hyper["noise_bound"]), squashed, grad_input=slopes[:, 1])
        torch.sub(terms.offset_slope, recentring, out=offsets)
        through_sigmoid(terms.scale_slope, shape.squashed, grad_input=scales)
        torch.addcmul(parts.sub_(shape.share), recentring, shape.offset, value=-1, out=logits)
        slopes.mul_(shape.factors * self._damping.like(outputs)[-1])
        return slopes.flatten(1, 2).mul_(batch.weights)

    def resample(
        self, outputs: Tensor, batch: Batch, hyper: Hyper, power: Tensor, rng: RandomSource
    ) -> None:
        """Take a Metropolis step in log τ."""
        mean, squashed, shape = self._read(outputs, hyper)
        relative = self._inverse_noise(squashed, hyper) / hyper["inverse_noise"]

        def rows(log_noise: Tensor) -> tuple[Tensor, Tensor]:
            inverse = relative * log_noise.neg().exp()
            terms = self._terms(mean, inverse, shape, batch.targets)
            return self._log_density(terms, inverse, batch.targets), self._slopes_(terms, shape)[1]

        level, moved = hyper["inverse_noise"], self._moved_level(rows, batch, hyper, power, rng)
        for j, support in enumerate(self.supports):
            if not support.is_binary:  # Two tails tell only f / σ. As in a probit model, τ stays.
                level[:, j] = moved[:, j]

    def _noise_variances(self, outputs: np.ndarray, hyper: Arrays) -> np.ndarray:
        _, squashed, shape = self._read(outputs, hyper)
        spread = (shape.share * (shape.offset**2 + np.exp(2 * shape.log_scale))).sum(1)
        return spread / self._inverse_noise(squashed, hyper) ** 2

    def components(self, outputs: np.ndarray, hyper: Arrays) -> list[Components]:
        mean, squashed, shape = self._read(outputs, hyper)
        center, scale = (a[:, None] for a in (self.center, self.scale))
        noise = (scale / self._inverse_noise(squashed, hyper))[:, None]
        fields = {
            "share": shape.share,
            "loc": (mean * scale + center)[:, None] + noise * shape.offset,
            "scale": noise * np.exp(shape.log_scale),
        }
        # In memory the normals come first, since NumPy is slow to sum over a short last axis.
        fields = {name: a.transpose(2, 1, 3, 0).copy() for name, a in fields.items()}
        return [
            NormalMixture(
                support=support,
                stops=stops_of(hyper, j),
                **{name: a[j].transpose(1, 2, 0) for name, a in fields.items()},
            )
            for j, support in enumerate(self.supports)
        ]
