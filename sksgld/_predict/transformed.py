"""Predictive distributions carried back through a monotone transformation of the target."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin

from sksgld._model.likelihoods.components import Node
from sksgld._predict.edges import Map, find_edge
from sksgld._predict.marginal import LatticeGaps, Marginal
from sksgld._utils.arrays import quietly

_ROUNDING = 1e-10  # The relative error that a trip through a transformer and back may bring.
_HUGE = 1e150  # Much more cannot be squared.
_TINY = np.finfo(float).tiny
_BODY = np.array([0.05, 0.5, 0.95])
_NEARLY_ALL = np.array([1e-4, 0.5, 1 - 1e-4])


def _where_defined(function: Callable[[np.ndarray], Any], rows: np.ndarray) -> np.ndarray:
    """Some transformers refuse a whole array for one value, which halving then isolates."""
    try:
        return np.asarray(function(rows)).reshape(rows.shape)
    except ValueError:
        if len(rows) == 1:
            return np.full(rows.shape, np.nan)
        return np.vstack([_where_defined(function, half) for half in np.array_split(rows, 2)])


def _apply(
    function: Callable[[np.ndarray], Any], row: np.ndarray, target: int, values: np.ndarray
) -> np.ndarray:
    """Apply a transformer's method to one target's `values`, with the others' taken from `row`."""
    table = np.tile(row, (values.size, 1))
    table[:, target] = values.ravel()
    valid, result = np.isfinite(table).all(1), np.full(values.size, np.nan)
    if valid.any():
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Transformers warn of the points just described.
            result[valid] = _where_defined(function, table[valid])[:, target]
    return result.reshape(values.shape)


def _same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.isclose(first, second, rtol=_ROUNDING, atol=1e-15)


def _defined(values: np.ndarray) -> np.ndarray:
    if np.isnan(values).any():
        raise ValueError(
            "The target's transformer is not defined at some predicted values. Use one that is "
            "monotone over the whole range of the target and of the predictions."
        )
    return values


def _within_range(inverse: Map, values: np.ndarray) -> np.ndarray:
    """Fall back on 0, where scikit-learn's transformers can all be inverted."""
    return np.where(np.isfinite(inverse(values)), values, 0)


class Transformed(Marginal):
    """The distribution of y, given that of `forward(y)` and its `quartiles`.

    Where the inverse folds back or ends, the mass beyond sits on that edge. Under a square root,
    what is predicted below zero is y = 0, and beyond a pole y is infinite.
    """

    def __init__(self, inner: Marginal, quartiles: np.ndarray, forward: Map, inverse: Map) -> None:
        self._inner, self._forward, self._unfolded = inner, forward, inverse
        center = _within_range(inverse, np.median(quartiles, keepdims=True))
        step = float(np.median(np.diff(quartiles))) / 2
        step = step if step > 0 else 1e-3 * max(abs(center.item()), 1)  # Both on one atom.
        # There and back, which lands on the side of any fold that the transformation uses.
        self._typical = inverse(center)
        start = forward(self._typical)
        start = np.where(np.isfinite(start), start, center).item()
        self._rising = not (np.diff(inverse(start + step * np.array([-1, 1]))) < 0).item()
        sign = 1 if self._rising else -1
        self._low = find_edge(inverse, start, -step, -sign)
        self._high = find_edge(inverse, start, step, sign)
        self._spread = np.abs(np.diff(np.nan_to_num(self._back(quartiles)) / 2)) * 2
        self.seen = None if inner.seen is None else np.sort(self._inverse(inner.seen))

    @property
    def heavy_tailed(self) -> bool:
        return self._inner.heavy_tailed

    @property
    def _has_pole(self) -> bool:
        return self._low.is_pole or self._high.is_pole

    def _inverse(self, values: np.ndarray) -> np.ndarray:
        low, high = self._low, self._high
        inside = self._unfolded(np.clip(values, low.at, high.at))
        return np.select([values <= low.at, values >= high.at], [low.value, high.value], inside)

    def _back(self, values: np.ndarray) -> np.ndarray:
        """Transform back. An atom comes back as the round number that it was."""
        result = _defined(self._inverse(values))
        if (atoms := self._inner.is_atom(np.where(np.isinf(values), 0, values))).any():
            for decimals in (9, 0):
                with np.errstate(over="ignore"):
                    tidy = np.round(result, decimals) + 0.0
                result = np.where(atoms & _same(self._forward(tidy), values), tidy, result)
        return result

    def _piles(self, y: np.ndarray) -> np.ndarray:
        """Return the probability that y has as an edge, or NaN where it is none."""
        masses = np.full(y.shape, np.nan)
        for edge in (self._low, self._high):
            if edge.is_atom and (y == edge.value).any():
                at = np.full((len(y), 1), edge.at)
                below = self._inner.cdf(at)
                mass = below if edge is self._low else 1 - below + self._inner.mass(at)
                masses = np.where(y == edge.value, np.maximum(mass, _TINY), masses)
        return masses

    def _there(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return y transformed (or 0), exactly onto any atom, and where that is defined."""
        inner = self._forward(y)
        inside = np.isfinite(inner)
        inner = np.where(inside, inner, 0)
        atom = self._inner.nearest_atom(inner)
        return np.where(_same(inner, atom), atom, inner), inside

    def nearest_atom(self, y: np.ndarray) -> np.ndarray:
        return self._inverse(self._inner.nearest_atom(self._there(y)[0]))

    def is_atom(self, y: np.ndarray) -> np.ndarray:
        inner, inside = self._there(y)
        piles = [edge.value for edge in (self._low, self._high) if edge.is_atom]
        return (inside & self._inner.is_atom(inner)) | np.isin(y, piles)

    def _straight_beyond(self, levels: np.ndarray, seen: np.ndarray | None) -> Map:
        """Return the inverse, carried on in a straight line past the data and each row's body."""
        low, median, high = np.hsplit(self._inner.ppf(levels), 3)
        if seen is not None:
            low, high = np.minimum(low, seen[:, :1]), np.maximum(high, seen[:, 1:])
        knots = np.hstack([low, median, high])
        runs, heights = np.diff(knots), self._inverse(knots)
        heights[np.isinf(heights).any(1)] = 0  # Such a row is infinite at the end of its body.
        slopes = np.diff(heights) / np.where(runs > 0, runs, np.inf)
        slopes = np.where(runs > 0, slopes, slopes[:, ::-1])  # The median may be the last value.

        def inverse(values: np.ndarray) -> np.ndarray:
            inside = np.clip(values, low, high)
            slope = np.where(values < inside, slopes[:, :1], slopes[:, 1:])
            return self._inverse(inside) + slope * (values - inside)

        return inverse

    def quadrature(self) -> Iterator[Node]:
        inverse: Map = self._inverse
        if (seen := self._inner.seen) is not None:
            # A learned tail is a guess out there, which under an exponential rules the moments.
            inverse = self._straight_beyond(_BODY, seen)
        elif self._has_pole:
            # Any mass at a pole, however faint, would make them infinite.
            inverse = self._straight_beyond(_NEARLY_ALL, None)
        return (node._replace(points=inverse(node.points)) for node in self._inner.quadrature())

    def gaps(self, y: np.ndarray) -> LatticeGaps | None:
        gaps = self._inner.gaps(self._there(y)[0])
        if gaps is None:
            return None
        start, end, span = map(self._back, (gaps.start, gaps.end, gaps.span))
        if self._rising:
            return LatticeGaps(start, end, gaps.level, gaps.weight, span)
        return LatticeGaps(end, start, 1 - gaps.level, gaps.weight, span[:, ::-1])

    def component_moments(self) -> tuple[np.ndarray, np.ndarray]:
        center = _defined(self._inverse(self._inner.component_means()))
        endless = np.abs(center) > _HUGE
        center = np.where(endless, 0, center)
        sums, outer = np.zeros((2, 3, *center.shape))
        for node in self.quadrature():
            endless |= np.isinf(node.points) & (node.weights != 0)
            offset = np.clip(_defined(node.points) - center, -_HUGE, _HUGE)
            terms = node.weights * np.stack([np.ones_like(offset), offset, offset**2])
            sums += terms
            outer += node.outer * terms
        # The 1 spares rows that sit on a fold, where a faint tail is all the variance there is.
        sizes = np.abs(sums[1:]) / 2 + np.stack([np.abs(center), center**2]) + 1
        no_mean, no_variance = (np.abs(outer[1:]) - sizes).mean(-1, keepdims=True) > 0
        no_mean |= endless.any(1, keepdims=True)
        no_variance |= no_mean
        if no_variance.any() and self.heavy_tailed:
            raise ValueError(
                "Through the target's transformer, Student's t gives some predictions an infinite "
                "variance, as it does under a logarithm. Use the quantiles of predict_dist."
            )
        shift, square = sums[1:] / sums[0]
        infinity = np.copysign(np.inf, shift.sum(1, keepdims=True))
        variances = np.where(no_variance, np.inf, np.maximum(square - shift**2, 0))
        return np.where(no_mean, infinity, center + shift), variances

    @quietly
    def mean(self) -> np.ndarray:
        return super().mean()

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        with np.errstate(invalid="ignore"):
            mean, epistemic, noise = super().moments()
        return mean, np.where(np.isinf(mean), np.inf, epistemic), noise

    def cdf(self, y: np.ndarray) -> np.ndarray:
        inner, inside = self._there(y)
        levels = self._inner.cdf(inner)
        if not self._rising:
            levels = np.minimum(1 - levels + self._inner.mass(inner), 1)
        least, greatest = sorted([self._low.value, self._high.value])
        piles = np.nan_to_num(self._piles(y))
        levels = np.where(inside, levels, y > self._typical)
        return np.select([y < least, y >= greatest, y == least], [0, 1, piles], levels)

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        # The Jacobian by central differences, with a step that never crosses zero from nearby.
        spread = np.where(self._spread > 0, self._spread, 1)
        size = np.where(y == 0, spread, np.minimum(np.abs(y), spread))
        step = np.maximum(1e-5 * size, 1e-10 * np.abs(y))
        below, above = self._forward(y - step), self._forward(y + step)
        inner, inside = self._there(y)
        with np.errstate(all="ignore"):
            slope = (above - below) / ((y + step) - (y - step))
            slope = np.where(
                np.isfinite(slope), slope, np.fmax(above - inner, inner - below) / step
            )
            slope = np.where(self._inner.is_atom(inner), 1, slope)  # A probability has no Jacobian.
            density = self._inner.logpdf(inner) + np.log(np.abs(slope))
        density, piles = np.where(inside & np.isfinite(slope), density, -np.inf), self._piles(y)
        return np.where(np.isnan(piles), density, np.log(piles))

    def crps(self, y: np.ndarray) -> np.ndarray:
        if not self._has_pole:
            return super().crps(y)
        endless = np.isinf(self.ppf(_NEARLY_ALL)).any(1, keepdims=True)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.where(endless, np.inf, super().crps(y))

    def ppf(self, levels: np.ndarray, tolerance: float = 1e-12) -> np.ndarray:
        return self._back(self._inner.ppf(levels if self._rising else 1 - levels, tolerance))

    def sample(self, picks: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return self._back(self._inner.sample(picks, uniforms))


def transformed(targets: Sequence[Marginal], transformer: TransformerMixin) -> list[Marginal]:
    """Return the distributions of y's targets, given those of `transformer.transform(y)`."""
    quartiles = [target.ppf(np.array([0.25, 0.75])) for target in targets]
    row = np.median(quartiles, axis=(1, 2))
    inverses = [partial(_apply, transformer.inverse_transform, row, j) for j in range(len(row))]
    y_row = np.array([f(_within_range(f, value)) for f, value in zip(inverses, row, strict=True)])
    return [
        Transformed(target, quartiles[j], partial(_apply, transformer.transform, y_row, j), inverse)
        for j, (target, inverse) in enumerate(zip(targets, inverses, strict=True))
    ]
