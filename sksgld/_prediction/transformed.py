"""Predictive distributions carried back through a monotone transformation of the target."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtr

from sksgld._prediction.mixture import Chunk

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(20)
# The mass of a component that may lie outside the domain of the inverse transformation.
_NEGLIGIBLE = 1e-3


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


class Transformed(Chunk):
    """The distribution of y, given that of `transformer.transform(y)`, target by target."""

    def __init__(self, inner: Chunk, transformer: Any) -> None:
        self._inner, self._transformer = inner, transformer
        quartiles = self._back(inner.ppf(np.array([0.25, 0.75])))
        self._median = quartiles.mean(-1, keepdims=True)
        self._spread = np.abs(np.diff(quartiles))
        self._rising = np.diff(quartiles).sum(0, keepdims=True) >= 0

    def _back(self, values: np.ndarray) -> np.ndarray:
        result = _apply(self._transformer.inverse_transform, values)
        _require(np.isfinite(result), "some predicted values")
        return result

    def component_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Integrate over each component's noise by Gauss-Hermite quadrature."""
        n_draws = self._inner.component_moments()[0].shape[-1]
        picks = (np.arange(n_draws) + 0.5) / n_draws
        center = self._back(self._inner.sample(picks, np.array(0.5)))
        sums = np.zeros((3, *center.shape))
        for node, weight in zip(_NODES, _WEIGHTS / _WEIGHTS.sum(), strict=True):
            points = self._inner.sample(picks, ndtr(node))
            offset = _apply(self._transformer.inverse_transform, points) - center
            valid = np.abs(offset) < 1e150
            offset = np.where(valid, offset, 0)
            sums += weight * np.stack([valid, offset, offset**2])
        _require(sums[0].mean(-1) > 1 - _NEGLIGIBLE, "some predicted values")
        shift, square = sums[1:] / sums[0]
        return center + shift, np.maximum(square - shift**2, 0)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        inner = _apply(self._transformer.transform, y)
        inside = np.isfinite(inner)
        levels = self._inner.cdf(np.where(inside, inner, 0))
        return np.where(inside, np.where(self._rising, levels, 1 - levels), y > self._median)

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        # The Jacobian by central differences, with a step that never crosses zero from nearby.
        size = np.where(y == 0, self._spread, np.minimum(np.abs(y), self._spread))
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
