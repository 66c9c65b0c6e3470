"""A likelihood that learns its shape: skew, heavy tails, several modes, a lattice and piles."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from sksgld._kernels.constants import FLEXIBLE, POINT
from sksgld._model.likelihoods.base import Batch, Hyper, NoiseOptions
from sksgld._model.likelihoods.components import Components
from sksgld._model.likelihoods.flexible.log_scale import choose_scale
from sksgld._model.likelihoods.flexible.mixture import NormalMixture
from sksgld._model.likelihoods.flexible.ties import MIN_TIES, half_widths, learn_support
from sksgld._model.likelihoods.flexible.warp import Pair
from sksgld._model.likelihoods.noise_level import NoiseLevel, reach
from sksgld._model.likelihoods.normal_cells import LOG2_E, LOG_ROOT_TAU, Cell
from sksgld._model.likelihoods.ranges import WHOLE_TAIL, censored_support, is_point, range_targets
from sksgld._model.likelihoods.support import Support
from sksgld._table.targets.bounds import stated_bounds
from sksgld._table.targets.censoring import Censored
from sksgld._table.targets.observations import Observations
from sksgld._utils.arrays import as_double
from sksgld._utils.random import RandomSource

#: Among the draws: (target, 2) flags for those that stop at a doubted pile.
HEEDS_TIES = "heeds_ties"
_OUT_OF_REACH = 1e6  # Times y's size. So far an end holds nothing back, and would cost y's digits.


def heeds_of(hyper: Hyper, target: int) -> np.ndarray | None:
    """Return those marks for one target, if the draws have any."""
    return hyper[HEEDS_TIES][:, target].numpy() if HEEDS_TIES in hyper else None


_Matrix = tuple[tuple[float, ...], ...]


class _Shape(NamedTuple):
    """Of each normal, (chain, k, target, row). `squashed` is the sigmoid behind `log_scale`."""

    offset: Tensor
    log_scale: Tensor
    share: Tensor
    log_share: Tensor
    squashed: Tensor


class _Terms(NamedTuple):
    """Of each normal: its log share of a row's density, and the derivatives of that.

    They are with respect to the normal's offset, and to the logarithm of its scale.
    """

    log_joint: Tensor
    offset_slope: Tensor
    scale_slope: Tensor


@lru_cache(maxsize=16)
def _constants(
    origin: _Matrix, dampings: tuple[float, ...], dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Keep them on the device, so that a step copies nothing from the host."""
    with torch.inference_mode(False):
        first, second = (torch.tensor(a, dtype=dtype, device=device) for a in (origin, dampings))
        return first[:, :, None, None], second[:, None, None, None]


def _warped(supports: tuple[Support, ...], values: np.ndarray) -> np.ndarray:
    columns = zip(supports, as_double(values.T), strict=True)
    return np.column_stack([support.warp.forward(y).numpy() for support, y in columns])


def _supports(observed: Observations, stated: np.ndarray, *, curved: bool) -> tuple[Support, ...]:
    """Read each target's support, for a straight scale or as the start of a `curved` one."""
    sizes = np.abs(observed.values).max(0)[:, None]
    limit = _OUT_OF_REACH * np.where(sizes, sizes, 1)
    stated = np.where(np.abs(stated) > limit, np.copysign(np.inf, stated), stated)
    if isinstance(observed, Censored):
        return (censored_support(observed, tuple(stated[0].tolist()), signed=curved),)
    return tuple(map(learn_support, observed.values.T, stated.tolist()))


@dataclass(frozen=True, eq=False, kw_only=True)
class Flexible(NoiseLevel):
    """y is f(x) + σ(x) z, unwarped and moved to the nearest value of its support.

    z is a mixture of normals. The outputs are f, g, and then every normal's offset, log scale and
    logit, each for all targets. A tied value counts as a cell, and a pile as a whole tail, so no
    density gains by a spike.
    """

    name, kernel = "flexible", FLEXIBLE
    supports: tuple[Support, ...]
    #: (target, 2): the ends that `bounds` stated, or NaN. None in a model of version 0.2, which
    #: keeps its supports.
    stated: np.ndarray | None
    #: The arguments of `half_widths`.
    min_ties: int = MIN_TIES
    passed_share: float = 0.1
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
        values, tuning = observed.values, options.tuning
        stated = stated_bounds(options.bounds, values[:0])  # They were checked as y was read.
        supports = _supports(observed, stated, curved=False)
        # A given prior on the noise is in y's units, and a linear model is to stay linear.
        if options.pilot and options.expressive and options.standardize and not options.noise_prior:
            pairs = enumerate(zip(supports, _supports(observed, stated, curved=True), strict=True))
            supports = tuple(
                choose_scale(*pair, observed, j, options.pilot, tuning) for j, pair in pairs
            )
        warped = replace(observed, values=_warped(supports, values))
        fields = cls._noise_fields(warped, replace(options, expressive=True))
        zeros = (0.0,) * len(tuning.normal_offsets)
        gains = [fields["output_gain"]] * 2 + [tuning.shape_gain] * 3 * len(zeros)
        fields["output_gain"] = tuple(np.repeat(gains, values.shape[1]).tolist())
        return cls(
            **fields,
            supports=supports,
            stated=stated,
            origin=(tuning.normal_offsets, zeros, zeros),
            shape_damping=tuning.shape_damping,
            scale_bound=tuning.normal_scale_bound * reach(len(values), tuning),
        )

    def continued(self, observed: Observations) -> Self:
        """The scale stays, and the ends are read anew."""
        if self.stated is None:
            return self
        curved = any(old.warp.curved for old in self.supports)
        read = zip(self.supports, _supports(observed, self.stated, curved=curved), strict=True)
        supports = (replace(new, warp=old.warp) for old, new in read)
        return replace(self, supports=tuple(supports))

    def _warped(self, values: np.ndarray) -> np.ndarray:
        return _warped(self.supports, values)

    @property
    def is_stated(self) -> bool:
        """Whether the ends are the user's, and no guess."""
        return self.stated is not None and not np.isnan(self.stated).any()

    @property
    def ends(self) -> list[Pair]:
        if self.stated is None or not self.is_stated:
            return [(support.low, support.high) for support in self.supports]
        return [(low, high) for low, high in self.stated.tolist()]

    @property
    def n_outputs(self) -> int:
        return self.n_targets * (2 + 3 * len(self.origin[0]))

    def initial_hyper(self, like: Tensor) -> Hyper:
        freedom = like.new_ones(len(like), self.n_targets, 1)
        return super().initial_hyper(like) | {"shape_freedom": freedom}

    @property
    def annealed(self) -> tuple[str, ...]:
        return (*super().annealed, "shape_freedom")

    def _cells(self, values: np.ndarray) -> np.ndarray:
        """Return the targets for values that are exact, but for rounding and piles."""
        reaches = np.empty((2, *values.shape))
        for j, (support, y) in enumerate(zip(self.supports, values.T, strict=True)):
            half = half_widths(y, support, self.min_ties, self.passed_share)
            cell = support.warp.forward(as_double(np.stack([y - half, y, y + half]))).numpy()
            piles = y <= support.low + support.slack, y >= support.high - support.slack
            widths = np.diff(cell, axis=0) / self.scale[j]
            reaches[..., j] = np.where(piles, WHOLE_TAIL, np.minimum(widths, WHOLE_TAIL))
        scaled = (self._warped(values) - self.center) / self.scale
        return np.hstack([scaled, *np.maximum(reaches, POINT)]) if reaches.any() else scaled

    def encode(self, observed: Observations) -> np.ndarray:
        if not isinstance(observed, Censored):
            return self._cells(observed.values)
        targets = range_targets(observed, self.supports[0], self.center[0], self.scale[0])
        if observed.exact.any():
            own = self._cells(observed.values[observed.exact])
            targets[observed.exact, : own.shape[1]] = own
        return targets

    def _read(self, outputs: Tensor, hyper: Hyper) -> tuple[Tensor, Tensor, _Shape]:
        """Return f, the sigmoid of damping * g, and the shape."""
        blocks = outputs.unflatten(1, (-1, self.n_targets))
        origin, dampings = _constants(
            self.origin, self.shape_damping, outputs.dtype, outputs.device
        )
        freedom = hyper["shape_freedom"][:, None]
        damped = torch.addcmul(
            origin, blocks[:, 2:].unflatten(1, (3, -1)), dampings * freedom[:, None]
        )
        offset, raw, logit = damped.unbind(1)
        squashed = raw.mul(2 / self.scale_bound).sigmoid_()
        log_scale = squashed.mul(2 * self.scale_bound).sub_(self.scale_bound)
        log_share, share = logit.log_softmax(1), logit.softmax(1)
        # With z centred, τ cannot move the mean. Otherwise a precise mean would hold τ fast.
        offset = offset - (offset * share).sum(1, keepdim=True)
        shape = _Shape(offset, log_scale, share, log_share, squashed)
        return blocks[:, 0], blocks[:, 1].mul(self.damping).sigmoid_(), shape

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
        squash_slope = shape.squashed.addcmul_(shape.squashed, shape.squashed, value=-1)
        freedom = hyper["shape_freedom"][:, None]
        offsets, scales, logits = (freedom * factor for factor in self.shape_damping)
        offset_slope = terms.offset_slope.sum(1, keepdim=True)
        recentring = shape.share * offset_slope
        slopes = [
            offset_slope.mul_(inverse[:, None]),
            widening.mul_(self._noise_slope_(squashed, hyper))[:, None],
            terms.offset_slope.sub_(recentring).mul_(offsets),
            terms.scale_slope.mul_(squash_slope).mul_(4 * scales),
            parts.sub_(shape.share).addcmul_(recentring, shape.offset, value=-1).mul_(logits),
        ]
        return torch.cat(slopes, dim=1).flatten(1, 2).mul_(-batch.weights)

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

    def components(self, outputs: Tensor, hyper: Hyper) -> list[Components]:
        mean, squashed, shape = self._read(outputs, hyper)
        center, scale = (as_double(a)[:, None] for a in (self.center, self.scale))
        noise = (scale / self._inverse_noise(squashed, hyper))[:, None]
        fields = {
            "share": shape.share,
            "loc": (mean * scale + center)[:, None] + noise * shape.offset,
            "scale": noise * shape.log_scale.exp(),
        }
        return [
            NormalMixture(
                support=support,
                heeds=heeds_of(hyper, j),
                **{name: a[:, :, j].permute(2, 0, 1).contiguous() for name, a in fields.items()},
            )
            for j, support in enumerate(self.supports)
        ]
