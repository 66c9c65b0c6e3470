"""Predictive distributions carried back through a monotone transformation of the target."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr

from sksgld._prediction.mixture import Chunk

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(20)
# The mass of a component that may lie outside the domain of the inverse transformation.
_NEGLIGIBLE = 1e-3
# Nodes beyond this have a weight of 1e-10. If they rule an integral, it has not converged.
_OUTER_NODE = 6
_PROBE_STEPS = np.r_[0, 2.0 ** np.arange(24)]


def _where_defined(function: Callable[[np.ndarray], Any], rows: np.ndarray) -> np.ndarray:
    """Some transformers refuse a whole array for one value, which halving then isolates."""
    try:
        return np.asarray(function(rows)).reshape(rows.shape)
    except ValueError:
        if len(rows) == 1:
            return np.full(rows.shape, np.nan)
        return np.vstack([_where_defined(function, half) for half in np.array_split(rows, 2)])


def _apply(function: Callable[[np.ndarray], Any], values: np.ndarray) -> np.ndarray:
    """Apply a transformer's method to (row, target, point) values; NaN marks "out of range"."""
    table = np.moveaxis(values, 1, -1)
    flat = table.reshape(-1, table.shape[-1])
    valid = np.isfinite(flat).all(1)
    result = np.full(flat.shape, np.nan)
    if valid.any():
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Transformers warn of the points just described.
            result[valid] = _where_defined(function, flat[valid])
    return np.moveaxis(result.reshape(table.shape), -1, 1)


def _require(valid: np.ndarray, what: str) -> None:
    if not valid.all():
        raise ValueError(
            f"The target's transformer is not defined, or overflows, at {what}. "
            "Use one that covers the whole range of the target and of the predictions."
        )


def _fold(
    rising: Callable[[np.ndarray], np.ndarray], start: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """Find where a function that rises from `start` along `step` turns back, as a square does at 0.

    Arrays are (1, target, 1). With no such point, the result is infinitely far along `step`.
    """

    def bracket(points: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
        values = rising(points)
        with np.errstate(invalid="ignore"):
            falls = np.diff(values) < 0
        first = falls.argmax(-1, keepdims=True)
        around = np.clip(first + np.arange(-1, 2), 0, None)
        heights = np.take_along_axis(values, around, -1)
        ends = np.take_along_axis(points, around[..., ::2], -1)
        return falls.any(-1, keepdims=True), ends, np.ptp(np.nan_to_num(heights) / 4, -1)[..., None]

    turns, ends, coarse = bracket(start + step * _PROBE_STEPS)
    fine = coarse
    for _ in range(8 if turns.any() else 0):
        _, ends, fine = bracket(np.linspace(ends[..., 0], ends[..., 1], 101, axis=-1))
    # At a pole the values draw apart as the bracket narrows, and there is nothing to stop at.
    return np.where(turns & (fine < coarse), ends[..., :1], np.copysign(np.inf, step))


class Transformed(Chunk):
    """The distribution of y, given that of `transformer.transform(y)`, target by target.

    Where the inverse folds back, the mass beyond the fold sits on it: under a square root, what
    is predicted below zero is y = 0.
    """

    def __init__(self, inner: Chunk, transformer: Any) -> None:
        self._inner, self._transformer = inner, transformer
        inverse = partial(_apply, transformer.inverse_transform)
        quartiles = inner.ppf(np.array([0.25, 0.75]))
        step = np.median(np.diff(quartiles), axis=0, keepdims=True) / 2
        # There and back, which lands on the side of any fold that the transformation uses.
        center = np.median(quartiles, axis=(0, 2), keepdims=True)
        start = _apply(transformer.transform, inverse(center))
        start = np.where(np.isfinite(start), start, center)
        self._rising = ~(inverse(start + step) < inverse(start - step))
        sign = np.where(self._rising, 1, -1)
        self._low = _fold(lambda z: -sign * inverse(z), start, -step)
        self._high = _fold(lambda z: sign * inverse(z), start, step)
        quartiles = self._back(quartiles)
        self._median = quartiles.mean(-1, keepdims=True)
        self._spread = np.abs(np.diff(quartiles))

    def _inverse(self, values: np.ndarray) -> np.ndarray:
        return _apply(self._transformer.inverse_transform, np.clip(values, self._low, self._high))

    def _back(self, values: np.ndarray) -> np.ndarray:
        result = self._inverse(values)
        _require(np.isfinite(result), "some predicted values")
        return result

    def component_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Integrate over each component's noise by Gauss-Hermite quadrature."""
        n_draws = self._inner.component_moments()[0].shape[-1]
        picks = (np.arange(n_draws) + 0.5) / n_draws
        center = self._back(self._inner.sample(picks, np.array(0.5)))
        sums, outer = np.zeros((3, *center.shape)), np.zeros(center.shape)
        for node, weight in zip(_NODES, _WEIGHTS / _WEIGHTS.sum(), strict=True):
            points = self._inner.sample(picks, ndtr(node))
            offset = np.clip(self._inverse(points) - center, -1e150, 1e150)
            valid = ~np.isnan(offset)
            offset = np.where(valid, offset, 0)
            sums += weight * np.stack([valid, offset, offset**2])
            outer += (abs(node) > _OUTER_NODE) * weight * offset**2
        _require(sums[0].mean(-1) > 1 - _NEGLIGIBLE, "some predicted values")
        # The 1 spares rows that sit on a fold, where a faint tail is all the variance there is.
        if (outer.mean(-1) > (sums[2] / 2 + center**2).mean(-1) + 1).any():
            raise ValueError(
                "Through the target's transformer, the variance of some predictions is infinite or "
                "too large to integrate, as for Student's t under a logarithm. Use the quantiles "
                "of predict_dist."
            )
        shift, square = sums[1:] / sums[0]
        return center + shift, np.maximum(square - shift**2, 0)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        inner = _apply(self._transformer.transform, y)
        inside = np.isfinite(inner)
        levels = self._inner.cdf(np.where(inside, inner, 0))
        return np.where(inside, np.where(self._rising, levels, 1 - levels), y > self._median)

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        # The Jacobian by central differences, with a step that never crosses zero from nearby.
        spread = np.where(self._spread > 0, self._spread, 1)
        size = np.where(y == 0, spread, np.minimum(np.abs(y), spread))
        step = np.maximum(1e-5 * size, 1e-10 * np.abs(y))
        below, inner, above = (
            _apply(self._transformer.transform, y + shift) for shift in (-step, 0, step)
        )
        with np.errstate(all="ignore"):
            slope = (above - below) / ((y + step) - (y - step))
            slope = np.where(
                np.isfinite(slope), slope, np.fmax(above - inner, inner - below) / step
            )
            inside = np.isfinite(inner) & np.isfinite(slope)
            density = self._inner.logpdf(np.where(inside, inner, 0)) + np.log(np.abs(slope))
        return np.where(inside, density, -np.inf)

    def ppf(self, levels: np.ndarray) -> np.ndarray:
        if self._rising.all():
            return self._back(self._inner.ppf(levels))
        inner = np.where(self._rising, self._inner.ppf(levels), self._inner.ppf(1 - levels))
        return self._back(inner)

    def sample(self, picks: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return self._back(self._inner.sample(picks, levels))
