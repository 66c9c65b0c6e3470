"""What the flexible likelihood reads from y, before sampling and after: its scale and its ends."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sksgld._kernels.constants import POINT
from sksgld._model.likelihoods.base import Caution, Draws, NoiseOptions, Tie
from sksgld._model.likelihoods.flexible.ends import Clipping, evidence_for_end, with_ends
from sksgld._model.likelihoods.flexible.log_scale import choose_scale
from sksgld._model.likelihoods.flexible.ties import censored_support, half_widths, learn_support
from sksgld._model.likelihoods.flexible.warp import WarpedSupport
from sksgld._model.likelihoods.noise_level import NoiseLevel
from sksgld._model.likelihoods.ranges import WHOLE_TAIL, range_targets
from sksgld._model.likelihoods.support import SIGNS, Pair
from sksgld._table.targets.bounds import stated_bounds
from sksgld._table.targets.censoring import Censored
from sksgld._table.targets.labels import name_target
from sksgld._table.targets.observations import Observations
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import Arrays, even_levels, fill_by_chunks
from sksgld._utils.tuning import Tuning

#: Among the draws: (target, 2) flags for those that stop at an uncertain pile.
STOPS_AT_TIES = "stops_at_ties"
_OUT_OF_REACH = 1e6  # Times y's size. So far an end holds nothing back, and would cost y's digits.
_DRAWS_A_CHAIN, _MAX_ROWS, _EXTREMES = 16, 1000, 50
# A prediction is warned of if it is so much likelier to pass an end than any in training.
_CLIPPING_MARGIN = 0.3


def stops_of(hyper: Arrays, target: int) -> np.ndarray | None:
    """Return those marks for one target, if the draws have any."""
    return hyper[STOPS_AT_TIES][:, target] if STOPS_AT_TIES in hyper else None


def _warped(supports: tuple[WarpedSupport, ...], values: np.ndarray) -> np.ndarray:
    columns = zip(supports, values.T, strict=True)
    return np.column_stack([support.warp.forward(y) for support, y in columns])


def _supports(
    observed: Observations, stated: np.ndarray, *, curved: bool
) -> tuple[WarpedSupport, ...]:
    """Read each target's support, for a straight scale or as the start of a `curved` one."""
    sizes = np.abs(observed.values).max(0)[:, None]
    limit = _OUT_OF_REACH * np.where(sizes, sizes, 1)
    stated = np.where(np.abs(stated) > limit, np.copysign(np.inf, stated), stated)
    if isinstance(observed, Censored):
        return (censored_support(observed, tuple(stated[0].tolist()), signed=curved),)
    return tuple(map(learn_support, observed.values.T, stated.tolist()))


def _ends(name: str, support: WarpedSupport, *, stated: bool) -> Iterator[str]:
    for side, (word, end) in enumerate([("floor", support.low), ("ceiling", support.high)]):
        if math.isfinite(tie := support.uncertain[side]):
            yield f"{name} may have a {word} at {tie:.6g}, where rows tie; some draws stop there"
        if math.isfinite(end) and not stated:
            reason = "rows pile up there" if end != support.outer[side] else "it keeps its sign"
            yield f"{name} has a {word} at {end:.6g}, since {reason}"


def _of_target(name: str, support: WarpedSupport, *, stated: bool) -> Iterator[str]:
    if support.step == 1 and support.origin % 1 == 0:
        yield f"{name} is whole numbers"
    elif support.step:
        yield f"{name} goes in steps of {support.step:.6g}"
    yield from _ends(name, support, stated=stated)
    if support.warp.curved:
        unit, knee = support.warp.unit, max(support.warp.knees, key=abs)
        yield (
            f"{name} is on a log scale from a size of about {unit:.2g}, and on a straight one "
            f"again beyond {knee:.3g}"
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Reading(NoiseLevel):
    """A likelihood with a warp and a support for each target."""

    takes_bounds = True

    supports: tuple[WarpedSupport, ...]
    #: (target, 2): the ends that `bounds` stated, or NaN.
    stated: np.ndarray

    @classmethod
    def _read_fields(cls, observed: Observations, options: NoiseOptions) -> dict[str, Any]:
        stated = stated_bounds(options.bounds, observed.values[:0])  # y was checked against them.
        supports = _supports(observed, stated, curved=False)
        # A given prior on the noise is in y's units, and a linear model is to stay linear.
        if options.pilot and options.expressive and options.standardize and not options.noise_prior:
            pairs = enumerate(zip(supports, _supports(observed, stated, curved=True), strict=True))
            supports = tuple(
                choose_scale(*pair, observed, j, options.pilot, options.tuning) for j, pair in pairs
            )
        warped = replace(observed, values=_warped(supports, observed.values))
        fields = cls._noise_fields(warped, replace(options, expressive=True))
        return fields | {"supports": supports, "stated": stated}

    @property
    def is_stated(self) -> bool:
        """Whether the ends are the user's, and no guess."""
        return not np.isnan(self.stated).any()

    @property
    def ends(self) -> list[Pair]:
        if not self.is_stated:
            return [(support.low, support.high) for support in self.supports]
        return [(low, high) for low, high in self.stated.tolist()]

    def continued(self, observed: Observations) -> Self:
        """The scale stays, and the ends are read anew."""
        curved = any(old.warp.curved for old in self.supports)
        read = zip(self.supports, _supports(observed, self.stated, curved=curved), strict=True)
        supports = (replace(new, warp=old.warp) for old, new in read)
        return replace(self, supports=tuple(supports))

    def _to_scale(self, values: np.ndarray) -> np.ndarray:
        return _warped(self.supports, values)

    def _cells(self, values: np.ndarray) -> np.ndarray:
        """Return the targets for values that are exact, but for rounding and piles."""
        reaches = np.empty((2, *values.shape))
        for j, (support, y) in enumerate(zip(self.supports, values.T, strict=True)):
            half = half_widths(y, support)
            cell = support.warp.forward(np.stack([y - half, y, y + half]))
            piles = y <= support.low + support.slack, y >= support.high - support.slack
            widths = np.diff(cell, axis=0) / self.scale[j]
            reaches[..., j] = np.where(piles, WHOLE_TAIL, np.minimum(widths, WHOLE_TAIL))
        scaled = (self._to_scale(values) - self.center) / self.scale
        return np.hstack([scaled, *np.maximum(reaches, POINT)]) if reaches.any() else scaled

    def encode(self, observed: Observations) -> np.ndarray:
        if not isinstance(observed, Censored):
            return self._cells(observed.values)
        targets = range_targets(observed, self.supports[0], self.center[0], self.scale[0])
        if observed.exact.any():
            own = self._cells(observed.values[observed.exact])
            targets[observed.exact, : own.shape[1]] = own
        return targets

    def finish(self, training: TrainingRows, draws: Draws, tuning: Tuning) -> tuple[Self, Arrays]:
        """Weigh the evidence for each end that was guessed, draw by draw."""
        if not training.observed.exact.all():
            return self, {}
        stops = np.ones((draws.n_draws, self.n_targets, 2), draws.dtype)
        marks = even_levels(draws.n_draws)
        for j, support in enumerate(self.supports):
            for side in np.flatnonzero(np.not_equal((support.low, support.high), support.outer)):
                nats = evidence_for_end(self, support, training, draws, j, SIGNS[side])
                stops[:, j, side] = marks < np.interp(nats, tuning.end_nats, (0, 1))
        found = replace(self, supports=tuple(map(with_ends, self.supports, stops.mean(0))))
        if not self.is_stated:
            found = found._with_warned_chances(training, draws.few(_DRAWS_A_CHAIN))
        return found, {STOPS_AT_TIES: stops.reshape(*draws.shape, -1, 2)}

    def _with_warned_chances(self, training: TrainingRows, draws: Draws) -> Self:
        order = np.argsort(training.observed.values, axis=0)
        clippings = self._clippings(draws.hyper)
        extremes = [order[:_EXTREMES], order[-_EXTREMES:]]
        numbers = np.union1d(training.sample(_MAX_ROWS)[0], extremes)

        def piece(some: slice) -> list[np.ndarray]:
            outputs = draws.outputs(training.inputs(numbers[some]))
            return [clipping.chances(outputs[:, j]) for j, clipping in enumerate(clippings)]

        found = fill_by_chunks(len(numbers), draws.chunk_rows, piece)
        supports = (
            replace(support, warned_chances=tuple((chances.max(0) + _CLIPPING_MARGIN).tolist()))
            for support, chances in zip(self.supports, found, strict=True)
        )
        return replace(self, supports=tuple(supports))

    def _clippings(self, hyper: Arrays) -> list[Clipping]:
        return [
            Clipping(
                name_target(j, self.n_targets),
                support,
                (support.thresholds - self.center[j]) / self.scale[j],
                np.mean(hyper["inverse_noise"][:, j] ** -2),
            )
            for j, support in enumerate(self.supports)
        ]

    def cautions(self, hyper: Arrays) -> list[Caution]:
        return [*self._clippings(hyper)]

    def assumptions(self) -> list[str]:
        return [
            sentence
            for j, support in enumerate(self.supports)
            for sentence in _of_target(
                name_target(j, self.n_targets), support, stated=self.is_stated
            )
        ]

    def advice(self, tie: Tie | None, *, exposed: bool) -> str:
        if tie and not tie.at_end:
            return (
                f"{tie.text}, and only a pile at an end can be modelled. Predict that value with a "
                "classifier, and fit the other rows alone."
            )
        return (
            "Its tails or modes are too extreme. If y has many outliers, use "
            "likelihood='student_t'; otherwise raise n_steps."
        )
